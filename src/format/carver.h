// Cuts arrays out of one block. Code runs twice over a carver: with a zeroed one, which only
// counts, and then with a block of the size found. So the count cannot differ from the use.
#ifndef THIMBLE_FORMAT_CARVER_H
#define THIMBLE_FORMAT_CARVER_H

#include "format/bytes.h"

#include <stddef.h>

typedef struct Carver {
    uint8_t *block;
    size_t capacity;
    size_t used;
} Carver;

// NULL while counting, and once the block is exhausted.
static inline void *carve_bytes(Carver *carver, size_t bytes, size_t alignment) {
    size_t start = align_up(carver->used, alignment);
    carver->used = start + bytes;
    return carver->block && carver->used <= carver->capacity ? carver->block + start : NULL;
}

#define CARVE(carver, type, count)                                                                 \
    ((type *)carve_bytes((carver), sizeof(type) * (size_t)(count), _Alignof(type)))

#endif
