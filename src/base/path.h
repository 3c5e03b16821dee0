// Where a path really leads.
#ifndef THIMBLE_BASE_PATH_H
#define THIMBLE_BASE_PATH_H

#include "base/file.h"

// The absolute path of an existing file, with links and dots resolved.
thimble_status path_resolve(const char *path, char resolved[PATH_CAPACITY], thimble_error *error);

#endif
