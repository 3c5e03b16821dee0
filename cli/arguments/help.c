#include "arguments/help.h"

#include "arguments/flags.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

typedef struct CommandHelp {
    Command command;
    const char *name;
    const char *operands;
    const char *summary;
    const char *examples[3]; // what follows the command's name
} CommandHelp;

static const CommandHelp COMMANDS[] = {
    {COMMAND_BUILD,
     "build",
     "MODEL.onnx -o ENGINE",
     "Compile an ONNX model into an engine file",
     {"model.onnx -o model.engine --precision fp16 --budget 64MiB",
      "model.onnx -o model.engine --profile x=1x3x32x32:1x3x64x64:4x3x96x96",
      "model.onnx -o model.engine --arch orin-nano --input-format x=nv12"}},
    {COMMAND_RUN,
     "run",
     "MODEL_OR_ENGINE --input NAME=FILE... --output-dir DIR",
     "Run once and write the outputs",
     {"model.engine --input x=x.npy --output-dir results",
      "model.onnx --input x=cat.jpg --fit crop --mean 0.5 --std 0.5 --top 5",
      "model.onnx --input x=cat.jpg --output-picture y=mask.png"}},
    {COMMAND_INSPECT,
     "inspect",
     "ENGINE...",
     "Show an engine's steps and memory, without a GPU or its weights",
     {"model.engine --shape x=1x3x64x64", "model.engine --shape x=1x3x64x64 --html memory.html"}},
    {COMMAND_BENCH,
     "bench",
     "MODEL_OR_ENGINE",
     "Measure time and memory",
     {"model.engine --layers", "model.onnx --precision fp16 --json"}},
    {COMMAND_VERIFY,
     "verify",
     "MODEL.onnx",
     "Compare an engine with the reference interpreter",
     {"model.onnx --precision fp16 --input x=x.npy", "model.onnx --engine model.engine"}},
    {COMMAND_DOCTOR,
     "doctor",
     "",
     "Describe this machine's devices, and measure their fixed cost",
     {"--json"}},
    {COMMAND_PATH,
     "path",
     "libonnxruntime|provider",
     "Print where a library for ONNX Runtime's programs is",
     {"libonnxruntime", "provider"}},
};

static const char *const GROUP_TITLES[GROUP_COUNT] = {
    [GROUP_COMMAND] = "Options",
    [GROUP_BUILD] = "Building a model",
    [GROUP_PICTURE] = "Pictures",
    [GROUP_GENERAL] = "General",
};

static const CommandHelp *find_command(Command command) {
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        if (COMMANDS[i].command == command) {
            return &COMMANDS[i];
        }
    }
    return NULL;
}

const char *command_name(Command command) {
    const CommandHelp *help = find_command(command);
    return help ? help->name : "";
}

const char *command_operands(Command command) {
    const CommandHelp *help = find_command(command);
    return help ? help->operands : "";
}

thimble_status command_parse(const char *word, Command *command, thimble_error *error) {
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        if (strcmp(word, COMMANDS[i].name) == 0) {
            *command = COMMANDS[i].command;
            return THIMBLE_OK;
        }
    }
    error_set(error, THIMBLE_ERROR_ARGUMENT, "\"%s\" is not a command; the commands are", word);
    Suggestion suggestion = {word};
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        error_append(error, "%s %s", i ? "," : "", COMMANDS[i].name);
        suggestion_consider(&suggestion, COMMANDS[i].name);
    }
    suggestion_append(&suggestion, error);
    return THIMBLE_ERROR_ARGUMENT;
}

static void print_flags(Command command, FlagGroup group) {
    bool titled = false;
    for (const Flag *flag = FLAGS; flag < FLAGS + FLAG_COUNT; flag++) {
        if (flag->group != group || !(flag->commands & command)) {
            continue;
        }
        if (!titled) {
            printf("\n%s:\n", GROUP_TITLES[group]);
            titled = true;
        }
        char spelling[64];
        snprintf(spelling, sizeof spelling, "%s%s%s %s", flag->short_name ? flag->short_name : "",
                 flag->short_name ? ", " : "", flag->name,
                 flag->value_name ? flag->value_name : "");
        printf("  %-27s %s\n", spelling, flag->help);
    }
}

static void print_examples(const CommandHelp *help, size_t most) {
    for (size_t i = 0; i < most && help->examples[i]; i++) {
        printf("  thimble %s %s\n", help->name, help->examples[i]);
    }
}

static void print_command_help(const CommandHelp *help) {
    printf("Usage: thimble %s%s%s [options]\n\n%s.\n", help->name, *help->operands ? " " : "",
           help->operands, help->summary);
    for (int group = 0; group < GROUP_COUNT; group++) {
        print_flags(help->command, (FlagGroup)group);
    }
    printf("\nExamples:\n");
    print_examples(help, COUNT_OF(help->examples));
}

static void print_overview(void) {
    printf("Usage: thimble COMMAND [options]\n\n"
           "Thimble runs ONNX models on an NVIDIA GPU or a CPU, in memory known beforehand.\n\n"
           "Commands:\n");
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        printf("  %-9s %s\n", COMMANDS[i].name, COMMANDS[i].summary);
    }
    printf("\nExamples:\n");
    print_examples(find_command(COMMAND_BUILD), 1);
    print_examples(find_command(COMMAND_RUN), 1);
    printf("\n`thimble COMMAND --help` lists a command's options.\n");
}

void print_help(Command command) {
    const CommandHelp *help = find_command(command);
    if (help) {
        print_command_help(help);
    } else {
        print_overview();
    }
}
