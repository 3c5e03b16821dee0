#include "arguments/options.h"

#include "arguments/combinations.h"
#include "arguments/help.h"
#include "arguments/wrong.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const InputArgument *find_binding(const Bindings *bindings, const char *name) {
    for (int i = 0; i < bindings->count; i++) {
        if (strcmp(bindings->items[i].name, name) == 0) {
            return &bindings->items[i];
        }
    }
    return NULL;
}

const char *find_input_file(const Options *options, const char *input) {
    const InputArgument *file = find_binding(&options->inputs, input);
    if (file) {
        return file->path;
    }
    return find_binding(&options->pins, input) ? NULL : options->input_archive;
}

bool has_profile(const Options *options, const char *input) {
    int count = 0;
    const thimble_profile_entry *entries = NULL;
    for (int i = 0; (entries = thimble_settings_profile(options->settings, i, &count)); i++) {
        for (int k = 0; k < count; k++) {
            if (strcmp(entries[k].input, input) == 0) {
                return true;
            }
        }
    }
    return false;
}

typedef struct Parser {
    Options *options;
    char **next;
    char **end;
    bool is_given[MAX_FLAGS]; // for each of FLAGS
} Parser;

static thimble_status refuse_flag(Command command, const char *name, thimble_error *error) {
    Suggestion suggestion = {name};
    for (const Flag *flag = FLAGS; flag < FLAGS + FLAG_COUNT; flag++) {
        if (flag->group == GROUP_GENERAL || flag->commands & command) {
            suggestion_consider(&suggestion, flag->name);
        }
    }
    error_set(error, THIMBLE_ERROR_ARGUMENT, "%s is not an option%s%s", name, command ? " of " : "",
              command_name(command));
    suggestion_append(&suggestion, error);
    return THIMBLE_ERROR_ARGUMENT;
}

static thimble_status parse_value(Options *options, const Flag *flag, char *value,
                                  thimble_error *error) {
    if (!flag->parse) {
        return thimble_settings_set(options->settings, flag->option, value, error);
    }
    char as_typed[256]; // parsing cuts the value up
    snprintf(as_typed, sizeof as_typed, "%s", value);
    thimble_error cause;
    thimble_status status = flag->parse(options, value, &cause);
    if (status != THIMBLE_OK) {
        error_set(error, status, "%s %s: %s", flag->name, as_typed, cause.message);
    }
    return status;
}

// Takes "--flag", "--flag value" or "--flag=value".
static thimble_status parse_flag(Parser *parser, char *word, thimble_error *error) {
    Options *options = parser->options;
    char *value = word;
    const char *name = cut_at(&value, '=');
    const Flag *flag = find_flag(name);
    if (!flag) {
        return refuse_flag(options->command, name, error);
    }
    if (flag->group != GROUP_GENERAL && options->command == COMMAND_NONE) {
        return WRONG(error, "give the command before %s", name);
    }
    if (flag->group != GROUP_GENERAL && !(flag->commands & options->command)) {
        return refuse_flag(options->command, name, error);
    }
    parser->is_given[flag - FLAGS] = true;
    if (!flag->value_name && value) {
        return WRONG(error, "%s takes no value", name);
    }
    if (!flag->value_name && flag->option) {
        return parse_value(options, flag, flag->turns_off ? "false" : "true", error);
    }
    if (!flag->value_name) {
        *(bool *)((char *)options + flag->switch_offset) = true;
        return THIMBLE_OK;
    }
    if (!value && parser->next < parser->end && !find_flag(*parser->next)) {
        value = *parser->next++;
    }
    if (!value) {
        return WRONG(error, "%s needs a value: %s", name, flag->value_name);
    }
    return parse_value(options, flag, value, error);
}

// By its name, or else by its first byte: ONNX opens with the key of its ir_version field.
static bool is_model(const char *path) {
    enum {
        IR_VERSION_KEY = 0x08
    };
    if (has_extension(path, ".onnx")) {
        return true;
    }
    Source source = {0};
    uint8_t first = 0;
    if (source_open(&source, path, NULL) == THIMBLE_OK) {
        source_read(&source, 0, &first, 1, NULL);
        source_close(&source);
    }
    return first == IR_VERSION_KEY;
}

#define BINDING_LISTS(options)                                                                     \
    {                                                                                              \
        &(options)->shapes, &(options)->pins, &(options)->inputs, &(options)->input_formats,       \
            &(options)->pitches, &(options)->output_pictures                                       \
    }

// No list can be longer than the command line.
bool options_init(Options *options, int argument_count) {
    size_t capacity = (size_t)argument_count + 1;
    *options = (Options){.duration_seconds = 1, .fixed_cost = THIMBLE_UNKNOWN};
    options->files = (const char **)calloc(capacity, sizeof *options->files);
    bool is_allocated =
        options->files && thimble_settings_create(&options->settings, NULL) == THIMBLE_OK;
    Bindings *lists[] = BINDING_LISTS(options);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        lists[i]->items = calloc(capacity, sizeof(InputArgument));
        is_allocated &= lists[i]->items != NULL;
    }
    return is_allocated;
}

thimble_status options_parse(Options *options, int count, char **arguments, thimble_error *error) {
    Parser parser = {.options = options, .next = arguments, .end = arguments + count};
    bool flags_ended = false;
    while (parser.next < parser.end) {
        char *word = *parser.next++;
        if (!flags_ended && strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (!flags_ended && word[0] == '-') {
            TRY(parse_flag(&parser, word, error));
        } else if (options->command != COMMAND_NONE) {
            options->files[options->file_count++] = word;
        } else if (strcmp(word, "help") == 0) {
            options->help = true;
        } else {
            TRY(command_parse(word, &options->command, error));
        }
    }
    if (options->help || options->version) {
        return THIMBLE_OK;
    }
    if (options->file_count > 0) {
        bool takes_only_models = options->command & (COMMAND_BUILD | COMMAND_VERIFY);
        options->is_model = takes_only_models || is_model(options->files[0]);
    }
    options->build = thimble_settings_build_options(options->settings);
    return check_combinations(options, parser.is_given, error);
}

void options_release(Options *options) {
    plugins_release(&options->plugins);
    thimble_settings_destroy(options->settings);
    free((void *)options->files);
    Bindings *lists[] = BINDING_LISTS(options);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        free(lists[i]->items);
    }
}
