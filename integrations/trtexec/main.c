// `thimble-trtexec`: Thimble behind the flags and the output of TensorRT's trtexec.
#include "base/file.h"
#include "console.h"
#include "engine_build.h"
#include "layers.h"
#include "machine/host.h"
#include "measure.h"
#include "usage.h"

#include <stdlib.h>
#include <string.h>

// Where an engine is built without --saveEngine. Both are empty if there is no such place.
typedef struct ScratchFiles {
    Path folder;
    Path engine;
} ScratchFiles;

static void remove_scratch(const ScratchFiles *scratch) {
    if (scratch->engine.text[0]) {
        os_remove(scratch->engine.text);
        os_remove_directory(scratch->folder.text);
    }
}

static thimble_status open_engine(Session *session, const Settings *settings, ScratchFiles *scratch,
                                  thimble_error *error) {
    if (settings->load_path) {
        return session_open(session, settings, settings->load_path, error);
    }
    const char *path = settings->save_path;
    if (!path) {
        TRY(make_temporary_directory(&scratch->folder, error));
        scratch->engine = path_format("%s/engine", scratch->folder.text);
        path = scratch->engine.text;
    }
    TRY(build_engine_file(settings, path, error));
    return session_open(session, settings, path, error);
}

static thimble_status execute(Settings *settings, thimble_error *error) {
    console_set_verbose(settings->verbose);
    TRY(plugins_load(&settings->plugins, error));
    Session session = {0};
    ScratchFiles scratch = {0};
    thimble_status status = open_engine(&session, settings, &scratch, error);
    remove_scratch(&scratch); // now, since only a signal ends --duration=-1
    if (status == THIMBLE_OK) {
        status = report_layers(&session, error);
    }
    if (status == THIMBLE_OK && !settings->skips_inference) {
        status = measure_and_report(&session, error);
    }
    session_close(&session);
    remove_scratch(&scratch); // Windows keeps a file that is in use
    return status;
}

// A copy, since parsing cuts the arguments up. NULL if out of memory.
static char *join_arguments(int count, char **arguments) {
    size_t size = 1;
    for (int i = 0; i < count; i++) {
        size += strlen(arguments[i]) + 1;
    }
    char *line = calloc(size, 1);
    size_t used = 0;
    for (int i = 0; line && i < count; i++) {
        used += (size_t)snprintf(line + used, size - used, " %s", arguments[i]);
    }
    return line;
}

static void print_verdict(const char *verdict, const char *command_line) {
    printf("&&&& %s TensorRT.trtexec [Thimble v%s] #%s\n", verdict, thimble_version(),
           command_line ? command_line : "");
    fflush(stdout);
}

int program_main(int count, char **arguments) {
    char *command_line = join_arguments(count, arguments);
    Settings settings;
    thimble_error error = {0};
    print_verdict("RUNNING", command_line);
    thimble_status status = settings_parse(&settings, count - 1, arguments + 1, &error);
    if (status == THIMBLE_OK && settings.help) {
        print_usage();
    } else {
        status = status == THIMBLE_OK ? execute(&settings, &error) : status;
        if (status != THIMBLE_OK) {
            say_error("%s", with_switches(error.message).message);
        }
        print_verdict(status == THIMBLE_OK ? "PASSED" : "FAILED", command_line);
    }
    settings_release(&settings);
    free(command_line);
    return status == THIMBLE_OK && !ferror(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}
