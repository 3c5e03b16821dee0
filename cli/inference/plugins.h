// The libraries that --plugin names. They stay loaded until the program ends.
#ifndef THIMBLE_CLI_INFERENCE_PLUGINS_H
#define THIMBLE_CLI_INFERENCE_PLUGINS_H

#include "base/guard.h"

#include <thimble/plugin.h>

// A zeroed one is empty.
typedef struct Plugins {
    const char **paths;
    int path_count;
    thimble_plugin *items;
    int count;
} Plugins;

thimble_status plugins_add_path(Plugins *plugins, const char *path, thimble_error *error);
thimble_status plugins_check_guard(const Plugins *plugins, const Guard *guard,
                                   thimble_error *error);
// Opens the libraries, and collects their plugins.
thimble_status plugins_load(Plugins *plugins, thimble_error *error);
void plugins_release(Plugins *plugins);

#endif
