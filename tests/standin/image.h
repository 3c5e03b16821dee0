// What the stand-in compiler hands to the stand-in driver, in place of a cubin or of PTX.
//
// Both start with one line: the kind, the architecture, the compiler's version and the size of a
// shared library for the host. The library follows, as it is in a cubin, and in PTX, which must be
// text, as two letters from 'a' to 'p' for each byte, low half first.
#ifndef THIMBLE_STANDIN_IMAGE_H
#define THIMBLE_STANDIN_IMAGE_H

#define CUBIN_PREFIX "stand-in cubin sm_"
#define PTX_PREFIX "// stand-in PTX sm_"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Image {
    bool is_ptx;
    int architecture;
    int compiler_version;
    size_t library_size;
    const char *payload;
} Image;

static inline bool parse_image(const char *text, Image *image) {
    image->is_ptx = strncmp(text, PTX_PREFIX, strlen(PTX_PREFIX)) == 0;
    if (!image->is_ptx && strncmp(text, CUBIN_PREFIX, strlen(CUBIN_PREFIX)) != 0) {
        return false;
    }
    char *rest;
    text += strlen(image->is_ptx ? PTX_PREFIX : CUBIN_PREFIX);
    image->architecture = (int)strtol(text, &rest, 10);
    image->compiler_version = (int)strtol(rest, &rest, 10);
    image->library_size = strtoul(rest, &rest, 10);
    image->payload = rest + 1;
    return true;
}

static inline char library_byte(const Image *image, size_t index) {
    if (!image->is_ptx) {
        return image->payload[index];
    }
    const char *letters = &image->payload[2 * index];
    return (char)((letters[0] - 'a') + 16 * (letters[1] - 'a'));
}

// The caller frees `*text`. `*size` leaves out its terminating zero.
static inline void write_image(const Image *image, bool as_ptx, char **text, size_t *size) {
    FILE *file = open_memstream(text, size);
    fprintf(file, "%s%d %d %zu\n", as_ptx ? PTX_PREFIX : CUBIN_PREFIX, image->architecture,
            image->compiler_version, image->library_size);
    for (size_t i = 0; i < image->library_size; i++) {
        unsigned char byte = (unsigned char)library_byte(image, i);
        if (as_ptx) {
            putc_unlocked('a' + byte % 16, file);
        }
        putc_unlocked(as_ptx ? 'a' + byte / 16 : byte, file);
    }
    fclose(file);
}

#endif
