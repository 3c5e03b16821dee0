#include "machine/shipped.h"

#include "base/system.h"

#include <string.h>

struct ShippedLibrary {
    const char *name;
    const char *built;     // under the build folder
    const char *installed; // under the folder of libraries
    const char *why_missing;
};

static const ShippedLibrary LIBRARIES[] = {
    {"libonnxruntime", "onnxruntime/libonnxruntime.so.1", "thimble-onnxruntime/libonnxruntime.so.1",
     "it is built only for Linux"},
    {"provider", "libthimble-onnxruntime" MODULE_SUFFIX, "libthimble-onnxruntime" MODULE_SUFFIX,
     "building it needs ONNX Runtime's headers, from conda-forge or $ONNXRUNTIME_ROOT"},
};

const ShippedLibrary *find_shipped_library(const char *name) {
    for (size_t i = 0; i < COUNT_OF(LIBRARIES); i++) {
        if (strcmp(name, LIBRARIES[i].name) == 0) {
            return &LIBRARIES[i];
        }
    }
    return NULL;
}

// It is found from the program, since an installed tree can move.
thimble_status locate_shipped_library(const ShippedLibrary *library, Path *path,
                                      thimble_error *error) {
    Path folder;
    if (!library_path_of((AnyFunction)locate_shipped_library, folder.text)) {
        return FAIL(error, THIMBLE_ERROR_FILE, "cannot tell where this program is");
    }
    folder.text[path_base_name(folder.text) - folder.text] = '\0';
    const Path places[] = {
        path_format("%s%s", folder.text, library->built),
        path_format("%s" LIBRARIES_FROM_PROGRAM "/%s", folder.text, library->installed),
        path_format("%s../lib/%s", folder.text, library->installed), // the Python package
    };
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (path_exists(places[i].text)) {
            return path_resolve(places[i].text, path->text, error);
        }
    }
    return FAIL(error, THIMBLE_ERROR_FILE, "this installation has no %s; %s",
                path_base_name(library->installed), library->why_missing);
}
