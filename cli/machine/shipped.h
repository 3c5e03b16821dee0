// The libraries that come with the program, for other programs to load.
#ifndef THIMBLE_CLI_MACHINE_SHIPPED_H
#define THIMBLE_CLI_MACHINE_SHIPPED_H

#include "base/path.h"

typedef struct ShippedLibrary ShippedLibrary;

// NULL if there is none of that name.
const ShippedLibrary *find_shipped_library(const char *name);
// The path is absolute.
thimble_status locate_shipped_library(const ShippedLibrary *library, Path *path,
                                      thimble_error *error);

#endif
