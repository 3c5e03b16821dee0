// Memory that is taken piece by piece, and released all at once.
#ifndef THIMBLE_ONNXRUNTIME_PILE_H
#define THIMBLE_ONNXRUNTIME_PILE_H

#include "base/status.h"

// A zeroed Pile is empty.
typedef struct Pile {
    struct PileBlock *top;
} Pile;

// Zeroed. Returns NULL if there is no memory.
void *pile_take(Pile *pile, size_t count, size_t size);
thimble_status pile_copy_text(Pile *pile, const char *text, char **copy, thimble_error *error);
void pile_release(Pile *pile);

// Points `pointer` at `count` items, or returns from a function that has an `error`.
#define TAKE(pile, pointer, count)                                                                 \
    do {                                                                                           \
        (pointer) = pile_take((pile), (count), sizeof *(pointer));                                 \
        if (!(pointer)) {                                                                          \
            return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");                             \
        }                                                                                          \
    } while (0)

#endif
