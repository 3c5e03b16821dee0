#include "executor/guarded.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Unlike POISON_BYTE, so that copying unwritten memory out of bounds shows too.
enum {
    SPARE_BYTE = 0xfd
};

// Null unless the process has AddressSanitizer, which then catches reads of the spare bytes too.
void poison(const void *start, size_t size) __asm__("__asan_poison_memory_region")
    __attribute__((weak));
void unpoison(const void *start, size_t size) __asm__("__asan_unpoison_memory_region")
    __attribute__((weak));

static size_t round_up(size_t size, size_t unit) {
    return (size + unit - 1) / unit * unit;
}

static size_t mapped_bytes(size_t page_bytes) {
    return GUARD_BYTES + page_bytes + GUARD_BYTES;
}

bool guarded_create(Guarded *memory, size_t size, size_t alignment) {
    size_t page_bytes = round_up(size, (size_t)sysconf(_SC_PAGESIZE));
    char *start =
        mmap(NULL, mapped_bytes(page_bytes), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        return false;
    }
    char *pages = start + GUARD_BYTES;
    if (size > 0 && mprotect(pages, page_bytes, PROT_READ | PROT_WRITE) != 0) {
        munmap(start, mapped_bytes(page_bytes));
        return false;
    }
    size_t lead = page_bytes - round_up(size, alignment);
    *memory = (Guarded){pages + lead, size, pages, page_bytes};
    memset(pages, SPARE_BYTE, lead);
    memset(memory->bytes, POISON_BYTE, size);
    memset(memory->bytes + size, SPARE_BYTE, page_bytes - lead - size);
    if (poison) {
        poison(pages, lead);
        poison(memory->bytes + size, page_bytes - lead - size);
    }
    return true;
}

static bool is_untouched(const char *start, const char *end) {
    for (const char *next = start; next < end; next++) {
        if ((unsigned char)*next != SPARE_BYTE) {
            return false;
        }
    }
    return true;
}

bool guarded_destroy(Guarded *memory) {
    guarded_allow_access(memory, true);
    if (unpoison) {
        unpoison(memory->pages, memory->page_bytes);
    }
    bool is_intact = is_untouched(memory->pages, memory->bytes) &&
                     is_untouched(memory->bytes + memory->size, memory->pages + memory->page_bytes);
    munmap(memory->pages - GUARD_BYTES, mapped_bytes(memory->page_bytes));
    return is_intact;
}

void guarded_allow_access(const Guarded *memory, bool is_allowed) {
    mprotect(memory->pages, memory->page_bytes, is_allowed ? PROT_READ | PROT_WRITE : PROT_NONE);
}

bool guarded_holds(const Guarded *memory, uintptr_t address, size_t size) {
    uintptr_t offset = address - (uintptr_t)memory->bytes;
    return offset <= memory->size && size <= memory->size - offset;
}

char *guarded_stack(size_t size) {
    char *start = mmap(NULL, GUARD_BYTES + size, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED || mprotect(start + GUARD_BYTES, size, PROT_READ | PROT_WRITE) != 0) {
        return NULL;
    }
    return start + GUARD_BYTES;
}
