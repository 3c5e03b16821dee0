#include "inference/plugins.h"

#include "base/file.h"
#include "base/system.h"
#include "format/plugin_step.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <thimble/trt_plugin.h>

typedef const thimble_plugin *ListFunction(int *count);

thimble_status plugins_add_path(Plugins *plugins, const char *path, thimble_error *error) {
    size_t bytes = ((size_t)plugins->path_count + 1) * sizeof *plugins->paths;
    const char **paths = (const char **)realloc((void *)plugins->paths, bytes);
    if (!paths) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    plugins->paths = paths;
    paths[plugins->path_count++] = path;
    return THIMBLE_OK;
}

thimble_status plugins_check_guard(const Plugins *plugins, const Guard *guard,
                                   thimble_error *error) {
    for (int i = 0; i < plugins->path_count; i++) {
        TRY(guard_check_input(guard, plugins->paths[i], "a plugin", error));
    }
    return THIMBLE_OK;
}

// A library of TensorRT's kind has none: it registers its creators.
static thimble_status find_list_function(const char *path, ListFunction **list,
                                         thimble_error *error) {
    // A name without a slash would be searched for among the system's libraries.
    char file[PATH_CAPACITY + 2];
    snprintf(file, sizeof file, "%s%s", path_base_name(path) != path ? "" : "./", path);
    void *library = NULL;
    TRY(thimble_trt_load_library(file, &library, error));
    *list = (ListFunction *)library_function(library, "thimble_plugin_list");
    return THIMBLE_OK;
}

static thimble_status load_library(Plugins *plugins, const char *path, thimble_error *error) {
    ListFunction *list = NULL;
    TRY(find_list_function(path, &list, error));
    int count = 0;
    const thimble_plugin *listed = list ? list(&count) : NULL;
    thimble_error fault;
    if (plugins_check(listed, count, &fault) != THIMBLE_OK) {
        return FAIL(error, fault.status, "in %s, %s", path, fault.message);
    }
    size_t capacity = (size_t)plugins->count + (size_t)count + 1;
    thimble_plugin *items = realloc(plugins->items, capacity * sizeof *items);
    if (!items) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    plugins->items = items;
    for (int i = 0; i < count; i++) {
        items[plugins->count++] = listed[i];
    }
    return THIMBLE_OK;
}

thimble_status plugins_load(Plugins *plugins, thimble_error *error) {
    for (int i = 0; i < plugins->path_count; i++) {
        TRY(load_library(plugins, plugins->paths[i], error));
    }
    return plugins_check(plugins->items, plugins->count, error);
}

void plugins_release(Plugins *plugins) {
    free((void *)plugins->paths);
    free(plugins->items);
    *plugins = (Plugins){0};
}
