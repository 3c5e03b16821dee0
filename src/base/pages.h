// Large host blocks, straight from the system. Unlike the C library's heap, they stop being
// resident the moment that they are released.
#ifndef THIMBLE_BASE_PAGES_H
#define THIMBLE_BASE_PAGES_H

#include <stddef.h>

size_t page_size(void);

// Aligned to a page. Returns NULL on failure.
void *pages_allocate(size_t bytes);
// Keeps the pages that both sizes have, though they may move. Returns NULL and leaves the block as
// it was if the system cannot.
void *pages_resize(void *memory, size_t bytes, size_t new_bytes);
void pages_release(void *memory, size_t bytes);

#endif
