// A file in the temporary directory, which has no name and vanishes with the process.
#ifndef THIMBLE_BASE_TEMPORARY_H
#define THIMBLE_BASE_TEMPORARY_H

#include "base/file.h"

// A zeroed one is closed.
typedef struct TemporaryFile {
    Source source; // for reading what has been appended
    Path directory;
} TemporaryFile;

thimble_status temporary_file_open(TemporaryFile *file, thimble_error *error);
thimble_status temporary_file_append(TemporaryFile *file, const void *bytes, size_t size,
                                     thimble_error *error);
void temporary_file_close(TemporaryFile *file);

#endif
