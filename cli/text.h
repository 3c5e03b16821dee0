// Small questions about strings and file names.
#ifndef THIMBLE_CLI_TEXT_H
#define THIMBLE_CLI_TEXT_H

#include <stdbool.h>
#include <string.h>
#include <strings.h>

// What the names of the files that Thimble makes are spelled with.
#define PLAIN_NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

static inline bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

// Ignores case.
static inline bool has_extension(const char *path, const char *extension) {
    size_t length = strlen(path);
    size_t extension_length = strlen(extension);
    return length >= extension_length &&
           strcasecmp(path + length - extension_length, extension) == 0;
}

#endif
