#include "base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

void *pages_allocate(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    // Fewer faults and TLB misses. A huge page never reaches outside the block, so it costs nothing
    // beyond what was counted.
    madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

void *pages_resize(void *memory, size_t bytes, size_t new_bytes) {
#ifdef MREMAP_MAYMOVE
    void *moved = mremap(memory, bytes, new_bytes, MREMAP_MAYMOVE);
    return moved == MAP_FAILED ? NULL : moved;
#else
    (void)memory, (void)bytes, (void)new_bytes;
    return NULL;
#endif
}

void pages_release(void *memory, size_t bytes) {
    munmap(memory, bytes);
}
