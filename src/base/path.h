// Paths and directories.
#ifndef THIMBLE_BASE_PATH_H
#define THIMBLE_BASE_PATH_H

#include "base/os_file.h"
#include "base/status.h"

typedef struct Path {
    char text[PATH_CAPACITY];
} Path;

// Empty if it does not fit, so that no file has it as its name.
Path path_format(const char *format, ...) PRINTF_LIKE(1);
// What comes after the last separator.
const char *path_base_name(const char *path);
bool path_exists(const char *path);
bool path_is_directory(const char *path);
// The absolute path of an existing file, with links and dots resolved, and forward slashes.
thimble_status path_resolve(const char *path, char resolved[PATH_CAPACITY], thimble_error *error);

// Creates a directory and any missing parents.
thimble_status make_directories(const char *path, thimble_error *error);
// Behind thimble_default_cache_directory.
bool default_cache_directory(char path[PATH_CAPACITY]);
// $TMPDIR, or else a directory on a disk if there is one. Whole engines go there, and on a tmpfs
// they would take memory that no prediction counts.
Path temporary_directory(void);
// A new one in that, of this user's own.
thimble_status make_temporary_directory(Path *directory, thimble_error *error);

// The names in a directory, sorted. A zeroed DirectoryListing is empty.
typedef struct DirectoryListing {
    int count;
    char **names;
} DirectoryListing;

thimble_status listing_read(DirectoryListing *listing, const char *directory, thimble_error *error);
void listing_release(DirectoryListing *listing);

// Offers `accept` each path below `root` that matches a pattern such as "/lib*/a.so", last name
// first, until it takes one.
bool find_path(const char *root, const char *pattern,
               bool (*accept)(void *argument, const char *path), void *argument);

#endif
