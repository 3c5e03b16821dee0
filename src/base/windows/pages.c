#include "base/pages.h"

#include <windows.h>

size_t page_size(void) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwPageSize;
}

void *pages_allocate(size_t bytes) {
    return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void *pages_resize(void *memory, size_t bytes, size_t new_bytes) {
    (void)memory, (void)bytes, (void)new_bytes;
    return NULL;
}

void pages_release(void *memory, size_t bytes) {
    (void)bytes;
    VirtualFree(memory, 0, MEM_RELEASE);
}
