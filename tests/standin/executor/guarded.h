// Memory in which mistakes show: it starts as NaN in every float format, and lies between ranges
// that cannot be touched. It serves as device memory and as shared memory.
#ifndef THIMBLE_STANDIN_GUARDED_H
#define THIMBLE_STANDIN_GUARDED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    POISON_BYTE = 0xff,
    GUARD_BYTES = 1 << 20
};

typedef struct Guarded {
    char *bytes;
    size_t size;
    char *pages; // `bytes` is as near to their end as its alignment allows
    size_t page_bytes;
} Guarded;

bool guarded_create(Guarded *memory, size_t size, size_t alignment);
// Returns false if something wrote to the spare bytes on either side.
bool guarded_destroy(Guarded *memory);
void guarded_allow_access(const Guarded *memory, bool is_allowed);
bool guarded_holds(const Guarded *memory, uintptr_t address, size_t size);

// Untouched pages above a guard, never freed. Returns NULL on failure.
char *guarded_stack(size_t size);

#endif
