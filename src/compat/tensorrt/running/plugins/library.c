// A library of plugins that the program names.
#include "base/options.h"
#include "base/system.h"

#include <thimble/trt_plugin.h>

// Creators are C++ objects, so the headers give any library that has one this function.
typedef void RegisterListed(AnyFunction list_creators, AnyFunction set_logger_finder);

static int count_creators(void) {
    int count = 0;
    while (thimble_trt_creator_at(count)) {
        count++;
    }
    return count;
}

thimble_status thimble_trt_load_library(const char *path, void **library, thimble_error *error) {
    CHECK_NOT_NULL(library, error);
    *library = NULL;
    CHECK_NOT_NULL(path, error);
    int creators = count_creators();
    void *opened = library_open(path);
    if (!opened) {
        return FAIL(error, THIMBLE_ERROR_FILE, "cannot load the plugin library %s: %s", path,
                    library_error());
    }
    RegisterListed *register_listed =
        (RegisterListed *)library_function(opened, "thimble_trt_register_listed");
    if (!register_listed && count_creators() == creators &&
        !library_function(opened, "thimble_plugin_list")) {
        library_close(opened);
        return FAIL(error, THIMBLE_ERROR_FILE,
                    "%s has no plugin: it neither defines thimble_plugin_list nor has a creator. "
                    "One for TensorRT must be compiled again; see docs/plugins.md",
                    path);
    }
    AnyFunction list = library_function(opened, "getCreators");
    list = list ? list : library_function(opened, "getPluginCreators");
    if (register_listed && list) {
        register_listed(list, library_function(opened, "setLoggerFinder"));
    }
    *library = opened;
    return THIMBLE_OK;
}
