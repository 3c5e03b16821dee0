// The system's calls on files, the same on every system. Paths are UTF-8. A call that fails
// returns false or -1, and leaves the reason in errno.
#ifndef THIMBLE_BASE_OS_FILE_H
#define THIMBLE_BASE_OS_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum {
    PATH_CAPACITY = 4096
};

typedef enum FileKind {
    FILE_REGULAR,
    FILE_DIRECTORY,
    FILE_SPECIAL // a pipe or a device
} FileKind;

// Times are nanoseconds since 1970.
typedef struct FileFacts {
    FileKind kind;
    uint64_t size;
    uint64_t volume; // these two tell files apart
    uint64_t number;
    int64_t accessed;
    int64_t modified;
    int64_t changed; // unlike `modified`, a program cannot set it back
} FileFacts;

bool os_describe_path(const char *path, FileFacts *facts);
bool os_describe(int descriptor, FileFacts *facts);

// ---- Descriptors ----

// Does not wait for a pipe's writer.
int os_open_to_read(const char *path);
// Fails if the file exists. It can be read too.
int os_create(const char *path);
// A file that vanishes with the process unless it is given a name. Not every system has them.
int os_create_unnamed(const char *directory);
bool os_give_name(int descriptor, const char *path);
// Gives an open file the permissions of the one at `path`, and its owner and group where the
// process may. Some file systems keep none of them, which is no failure.
void os_copy_permissions(const char *path, int descriptor);
int os_duplicate(int descriptor);
bool os_close(int descriptor);
// The caller closes it with fclose.
FILE *os_open_stream(const char *path);

// These return the bytes done, which may be fewer than asked for, and keep no position.
int64_t os_read(int descriptor, uint64_t offset, void *buffer, size_t size);
int64_t os_write(int descriptor, uint64_t offset, const void *bytes, size_t size);
bool os_truncate(int descriptor, uint64_t size);
bool os_sync(int descriptor);
// Whether the byte can be read without waiting for a disk. False if the system cannot say.
bool os_is_cached(int descriptor, uint64_t offset);
void os_prefetch(int descriptor, uint64_t offset, size_t size);

// A mapping's offset is a multiple of this.
size_t os_mapping_alignment(void);
// Read-only. Returns NULL on failure.
void *os_map(int descriptor, uint64_t offset, size_t size);
void os_unmap(void *pages, size_t size);

// ---- Names ----

// Replaces `to` in one step.
bool os_rename(const char *from, const char *to);
bool os_remove(const char *path);
// Sets the time of access to now. A new time of modification would make whoever has an engine
// loaded verify it again.
bool os_mark_used(const char *path);
// Absolute, with links and dots resolved, and with forward slashes.
bool os_resolve(const char *path, char resolved[PATH_CAPACITY]);

// A private directory is closed to other users.
bool os_make_directory(const char *path, bool is_private);
bool os_remove_directory(const char *path);
// Visits each name but "." and "..", in no order.
bool os_list(const char *directory, void (*visit)(void *user, const char *name), void *user);

#endif
