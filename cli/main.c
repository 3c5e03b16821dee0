// The `thimble` program. docs/cli.md describes it.
#include "arguments/help.h"
#include "arguments/mentions.h"
#include "commands/commands.h"
#include "machine/host.h"
#include "output/log.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    EXIT_WRONG_USAGE = 2
};

static thimble_status dispatch(const Options *options, thimble_error *error) {
    if (options->version) {
        printf("thimble %s\n", thimble_version());
        return THIMBLE_OK;
    }
    switch (options->help ? COMMAND_NONE : options->command) {
    case COMMAND_BUILD:
        return command_build(options, error);
    case COMMAND_RUN:
        return command_run(options, error);
    case COMMAND_INSPECT:
        return command_inspect(options, error);
    case COMMAND_BENCH:
        return command_bench(options, error);
    case COMMAND_VERIFY:
        return command_verify(options, error);
    case COMMAND_DOCTOR:
        return command_doctor(options, error);
    case COMMAND_PATH:
        return command_path(options, error);
    default:
        print_help(options->command);
        return THIMBLE_OK;
    }
}

static int execute(Options *options) {
    // Each connection to the GPU costs host memory, and one stream needs only one.
    if (!getenv("CUDA_DEVICE_MAX_CONNECTIONS")) {
        set_variable("CUDA_DEVICE_MAX_CONNECTIONS", "1");
    }
    log_set_verbose(options->verbose);

    thimble_error error = {0};
    thimble_status status = plugins_load(&options->plugins, &error);
    if (status == THIMBLE_OK) {
        status = dispatch(options, &error);
    }
    if (status == THIMBLE_OK && (fflush(stdout) != 0 || ferror(stdout))) {
        status = FAIL(&error, THIMBLE_ERROR_FILE, "cannot write to standard output: %s",
                      strerror(errno));
    }
    if (status != THIMBLE_OK) {
        fprintf(stderr, "thimble: error: %s\n", with_flags(error.message).text);
        return EXIT_FAILURE;
    }
    log_print_notes();
    return EXIT_SUCCESS;
}

int program_main(int count, char **arguments) {
    Options options;
    thimble_error error = {0};
    int exit_status = EXIT_WRONG_USAGE;
    if (!options_init(&options, count)) {
        fprintf(stderr, "thimble: error: out of memory\n");
        exit_status = EXIT_FAILURE;
    } else if (options_parse(&options, count - 1, arguments + 1, &error) == THIMBLE_OK) {
        exit_status = execute(&options);
    } else {
        const char *command = command_name(options.command);
        fprintf(stderr, "thimble: error: %s\nSee `thimble %s%s--help`.\n",
                with_flags(error.message).text, command, *command ? " " : "");
    }
    options_release(&options);
    return exit_status;
}
