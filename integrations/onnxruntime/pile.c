#include "pile.h"

#include <stdlib.h>
#include <string.h>

typedef struct PileBlock {
    struct PileBlock *below;
    max_align_t bytes[];
} PileBlock;

void *pile_take(Pile *pile, size_t count, size_t size) {
    PileBlock *piece = count < SIZE_MAX / 2 / size ? calloc(1, sizeof *piece + count * size) : NULL;
    if (!piece) {
        return NULL;
    }
    piece->below = pile->top;
    pile->top = piece;
    return piece->bytes;
}

thimble_status pile_copy_text(Pile *pile, const char *text, char **copy, thimble_error *error) {
    size_t size = strlen(text) + 1;
    TAKE(pile, *copy, size);
    memcpy(*copy, text, size);
    return THIMBLE_OK;
}

void pile_release(Pile *pile) {
    while (pile->top) {
        PileBlock *piece = pile->top;
        pile->top = piece->below;
        free(piece);
    }
}
