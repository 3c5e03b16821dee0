#include "commands/commands.h"

#include "machine/shipped.h"
#include "output/report.h"

#include <stdio.h>

thimble_status command_path(const Options *options, thimble_error *error) {
    Path path;
    TRY(locate_shipped_library(find_shipped_library(options->files[0]), &path, error));
    if (options->json) {
        Json json = {0};
        json_open_report(&json);
        json_string(&json, "path", path.text);
        json_close_object(&json);
    } else {
        puts(path.text);
    }
    return THIMBLE_OK;
}
