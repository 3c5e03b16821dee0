#include "gpu_heap.h"

#include <stdlib.h>
#include <string.h>

enum {
    SMALLEST_BLOCK = 256,
    PINNED_ALIGNMENT = 1 << 16, // the largest page of any system
    // A spare block goes back to the driver once this many requests have passed it over.
    IDLE_REQUESTS = 1024
};

typedef struct HeapBlock {
    struct HeapBlock *next;
    void *memory;
    size_t bytes;
    MemoryPlace place;
    bool is_locked;
    bool is_used;
    uint64_t last_use;
} HeapBlock;

typedef struct GpuHeap {
    thimble_gpu *gpu;
    int holders;
    HeapBlock *blocks;
    uint64_t requests;
} GpuHeap;

static Monitor lock = MONITOR_INITIALIZER;
static GpuHeap heaps[MOST_GPUS];

// ---- With the lock held ----

static void free_spare_blocks(GpuHeap *heap, uint64_t least_idle) {
    for (HeapBlock **link = &heap->blocks; *link;) {
        HeapBlock *block = *link;
        if (block->is_used || heap->requests - block->last_use < least_idle) {
            link = &block->next;
            continue;
        }
        if (block->is_locked) {
            thimble_gpu_unlock_pages(heap->gpu, block->memory);
        }
        if (block->place == PLACE_DEVICE) {
            thimble_gpu_free(heap->gpu, block->memory);
        } else {
            host_release(block->memory);
        }
        *link = block->next;
        free(block);
    }
}

// Four sizes for each doubling, so that a cache which grows by a token seldom needs a new block.
static size_t size_class(size_t bytes, size_t least_step) {
    size_t step = least_step;
    while (step <= bytes / 8) {
        step *= 2;
    }
    return bytes > 0 ? (bytes + step - 1) / step * step : step;
}

static OrtStatus *fill_block(GpuHeap *heap, HeapBlock *block) {
    if (block->place == PLACE_PINNED) {
        block->memory = host_allocate(block->bytes, PINNED_ALIGNMENT);
        // Where pages cannot be locked, copies are only slower.
        block->is_locked =
            block->memory &&
            thimble_gpu_lock_pages(heap->gpu, block->memory, block->bytes, NULL) == THIMBLE_OK;
        return block->memory ? NULL : out_of_memory();
    }
    if (thimble_gpu_allocate(heap->gpu, block->bytes, &block->memory, NULL) != THIMBLE_OK) {
        free_spare_blocks(heap, 0);
        CALL(thimble_gpu_allocate(heap->gpu, block->bytes, &block->memory, &error));
    }
    return NULL;
}

static OrtStatus *take_block(GpuHeap *heap, MemoryPlace place, size_t bytes, void **memory) {
    bytes = size_class(bytes, place == PLACE_PINNED ? PINNED_ALIGNMENT : SMALLEST_BLOCK);
    heap->requests++;
    HeapBlock *block = heap->blocks;
    while (block && (block->is_used || block->place != place || block->bytes != bytes)) {
        block = block->next;
    }
    if (!block) {
        free_spare_blocks(heap, IDLE_REQUESTS);
        ALLOCATE(block, 0);
        *block = (HeapBlock){.bytes = bytes, .place = place};
        OrtStatus *status = fill_block(heap, block);
        if (status) {
            free(block);
            return status;
        }
        block->next = heap->blocks;
        heap->blocks = block;
    }
    block->is_used = true;
    *memory = block->memory;
    return NULL;
}

// ---- For any thread ----

OrtStatus *gpu_hold(int ordinal, const thimble_gpu **gpu) {
    if (ordinal < 0 || ordinal >= MOST_GPUS) {
        return REFUSE("there is no GPU number %d", ordinal);
    }
    GpuHeap *heap = &heaps[ordinal];
    thimble_error error;
    monitor_lock(&lock);
    bool is_open = heap->gpu || thimble_gpu_open(ordinal, &heap->gpu, &error) == THIMBLE_OK;
    heap->holders += is_open;
    if (gpu) {
        *gpu = heap->gpu;
    }
    monitor_unlock(&lock);
    return is_open ? NULL : status_of_error(&error);
}

void gpu_let_go(int ordinal) {
    GpuHeap *heap = &heaps[ordinal];
    monitor_lock(&lock);
    if (--heap->holders == 0) {
        free_spare_blocks(heap, 0);
        thimble_gpu_close(heap->gpu);
        heap->gpu = NULL;
    }
    monitor_unlock(&lock);
}

OrtStatus *gpu_heap_take(const OrtMemoryInfo *where, size_t bytes, void **memory) {
    if (bytes > SIZE_MAX / 2) {
        return out_of_memory();
    }
    PASS_ON(gpu_hold(where->gpu, NULL));
    monitor_lock(&lock);
    OrtStatus *status = take_block(&heaps[where->gpu], where->place, bytes, memory);
    monitor_unlock(&lock);
    if (status) {
        gpu_let_go(where->gpu);
    }
    return status;
}

void gpu_heap_give_back(int ordinal, void *memory) {
    GpuHeap *heap = &heaps[ordinal];
    monitor_lock(&lock);
    HeapBlock *block = heap->blocks;
    while (block && !(block->is_used && block->memory == memory)) {
        block = block->next;
    }
    if (block) {
        block->is_used = false;
        block->last_use = heap->requests;
    }
    monitor_unlock(&lock);
    if (block) {
        gpu_let_go(ordinal);
    }
}

OrtStatus *copy_bytes(void *to, const OrtMemoryInfo *to_memory, const void *from,
                      const OrtMemoryInfo *from_memory, size_t bytes) {
    bool goes_to_device = to_memory->place == PLACE_DEVICE;
    bool comes_from_device = from_memory->place == PLACE_DEVICE;
    if (bytes == 0 || to == from) {
        return NULL;
    }
    if (!goes_to_device && !comes_from_device) {
        memmove(to, from, bytes);
        return NULL;
    }
    int ordinal = goes_to_device ? to_memory->gpu : from_memory->gpu;
    const thimble_gpu *gpu = NULL;
    PASS_ON(gpu_hold(ordinal, &gpu));
    thimble_error error;
    thimble_status status =
        (!comes_from_device ? thimble_gpu_upload
         : goes_to_device   ? thimble_gpu_copy
                            : thimble_gpu_download)(gpu, to, from, bytes, NULL, &error);
    status = status == THIMBLE_OK ? thimble_stream_synchronize(gpu, NULL, &error) : status;
    gpu_let_go(ordinal);
    return status == THIMBLE_OK ? NULL : status_of_error(&error);
}
