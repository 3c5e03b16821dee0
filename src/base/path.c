#include "base/path.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

thimble_status path_resolve(const char *path, char resolved[PATH_CAPACITY], thimble_error *error) {
    char *absolute = realpath(path, NULL);
    if (!absolute) {
        return FAIL(error, THIMBLE_ERROR_FILE, "cannot open %s: %s", path, strerror(errno));
    }
    int length = snprintf(resolved, PATH_CAPACITY, "%s", absolute);
    free(absolute);
    if (length >= PATH_CAPACITY) {
        return FAIL(error, THIMBLE_ERROR_FILE, "cannot open %s: its path is too long", path);
    }
    return THIMBLE_OK;
}
