// Reading a file or a block of memory, and replacing a file all at once.
#ifndef THIMBLE_BASE_FILE_H
#define THIMBLE_BASE_FILE_H

#include "base/path.h"

// Bytes that can be read at any offset, from any thread. A zeroed Source is closed.
typedef struct Source {
    const char *name;     // for messages; the caller's string
    const uint8_t *bytes; // set when the source is memory
    bool is_file;
    int descriptor;
    uint64_t size;
    int64_t modified; // when it was opened, as in FileFacts
} Source;

thimble_status source_open(Source *source, const char *path, thimble_error *error);
// Takes a duplicate of the descriptor.
thimble_status source_open_descriptor(Source *source, int descriptor, thimble_error *error);
Source source_from_bytes(const void *bytes, size_t size);
void source_close(Source *source);
// Reads exactly `size` bytes. It copies, because touched pages of a mapping count as resident.
thimble_status source_read(const Source *source, uint64_t offset, void *buffer, size_t size,
                           thimble_error *error);

// Whether the byte at `offset` can be read without waiting for a disk. False if the system cannot
// say.
bool source_is_cached(const Source *source, uint64_t offset);
// Asks the system to start bringing a range into its cache. It may take less than a long range.
void source_prefetch(const Source *source, uint64_t offset, size_t size);

// A read-only range of a source, which outlives source_close. A zeroed Mapping is empty.
typedef struct Mapping {
    const uint8_t *bytes;
    void *pages; // NULL when nothing had to be mapped
    size_t page_bytes;
} Mapping;

thimble_status source_map(const Source *source, uint64_t offset, size_t size, Mapping *mapping,
                          thimble_error *error);
void mapping_close(Mapping *mapping);

// A file that appears at its path only when it is complete, with the permissions of the one that it
// replaces. A zeroed OutputFile is closed.
typedef struct OutputFile {
    bool is_open;
    int descriptor; // can be read too
    char path[PATH_CAPACITY];
    char temporary_path[PATH_CAPACITY]; // empty while the file has no name
} OutputFile;

thimble_status output_file_open(OutputFile *file, const char *path, thimble_error *error);
thimble_status output_file_write(OutputFile *file, uint64_t offset, const void *bytes, size_t size,
                                 thimble_error *error);
thimble_status output_file_truncate(OutputFile *file, uint64_t size, thimble_error *error);
// Renames into place, after syncing if `durable`. On failure it discards.
thimble_status output_file_commit(OutputFile *file, bool durable, thimble_error *error);
// Removes the temporary file. Does nothing to a closed file.
void output_file_discard(OutputFile *file);
// Opens, writes and commits, without syncing.
thimble_status replace_file(const char *path, const void *bytes, size_t size, thimble_error *error);

#endif
