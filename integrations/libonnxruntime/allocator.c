#include "allocator.h"

#include "api.h"
#include "gpu_heap.h"
#include "pairs.h"

#include <string.h>

enum {
    // Says that there are no functions after `Info`.
    ALLOCATOR_VERSION = 17
};

typedef struct OwnAllocator {
    OrtAllocator interface;
    void *later_functions[8]; // NULL, for a caller that does not look at the version
    OrtMemoryInfo memory;
} OwnAllocator;

static const OrtMemoryInfo *memory_of(const OrtAllocator *allocator) {
    return &((const OwnAllocator *)allocator)->memory;
}

static void *take_from_host(OrtAllocator *allocator, size_t bytes) {
    (void)allocator;
    return bytes ? host_allocate(bytes, HOST_ALIGNMENT) : NULL;
}

static void give_to_host(OrtAllocator *allocator, void *memory) {
    (void)allocator;
    host_release(memory);
}

static void *take_from_gpu(OrtAllocator *allocator, size_t bytes) {
    void *memory = NULL;
    ReleaseStatus(gpu_heap_take(memory_of(allocator), bytes, &memory));
    return memory;
}

static void give_to_gpu(OrtAllocator *allocator, void *memory) {
    gpu_heap_give_back(memory_of(allocator)->gpu, memory);
}

static OwnAllocator host = {{ALLOCATOR_VERSION, take_from_host, give_to_host, memory_of},
                            .memory = {PLACE_HOST, 0, "Cpu"}};

bool is_host_allocator(const OrtAllocator *allocator) {
    return allocator == &host.interface;
}

OrtStatus *allocator_of(const OrtMemoryInfo *memory, OrtAllocator **allocator) {
    static Monitor lock = MONITOR_INITIALIZER;
    static OwnAllocator of_gpus[MOST_GPUS][2];
    if (memory->place == PLACE_HOST) {
        *allocator = &host.interface;
        return NULL;
    }
    if (memory->gpu < 0 || memory->gpu >= MOST_GPUS) {
        return REFUSE("there is no GPU number %d", memory->gpu);
    }
    OwnAllocator *own = &of_gpus[memory->gpu][memory->place == PLACE_PINNED];
    monitor_lock(&lock);
    if (!own->interface.version) {
        *own = (OwnAllocator){{ALLOCATOR_VERSION, take_from_gpu, give_to_gpu, memory_of},
                              .memory = memory_at(memory->place, memory->gpu)};
    }
    monitor_unlock(&lock);
    *allocator = &own->interface;
    return NULL;
}

OrtStatus *AllocatorAlloc(OrtAllocator *allocator, size_t bytes, void **memory) {
    NEED(allocator);
    if (allocator->Alloc == take_from_gpu) {
        return gpu_heap_take(memory_of(allocator), bytes, memory);
    }
    *memory = allocator->Alloc(allocator, bytes);
    return *memory || !bytes ? NULL : out_of_memory();
}

OrtStatus *hand_out_text(OrtAllocator *allocator, const char *text, char **copy) {
    size_t size = strlen(text) + 1;
    void *memory = NULL;
    PASS_ON(AllocatorAlloc(allocator, size, &memory));
    *copy = memcpy(memory, text, size);
    return NULL;
}

static OrtStatus *AllocatorFree(OrtAllocator *allocator, void *memory) {
    allocator->Free(allocator, memory);
    return NULL;
}

static OrtStatus *AllocatorGetInfo(const OrtAllocator *allocator, const OrtMemoryInfo **memory) {
    *memory = allocator->Info(allocator);
    return NULL;
}

static OrtStatus *AllocatorGetStats(const OrtAllocator *allocator, OrtKeyValuePairs **stats) {
    (void)allocator;
    return pairs_clone(&(OrtKeyValuePairs){0}, stats);
}

static OrtStatus *GetAllocatorWithDefaultOptions(OrtAllocator **allocator) {
    return allocator_of(&HOST_MEMORY, allocator);
}

static OrtStatus *GetSharedAllocator(OrtEnv *env, const OrtMemoryInfo *memory,
                                     OrtAllocator **allocator) {
    (void)env;
    NEED(memory);
    return allocator_of(memory, allocator);
}

// Engines plan their own memory, so what would configure ONNX Runtime's arenas is an empty handle.
static OrtStatus *CreateArenaCfgV2(const char *const *keys, const size_t *values, size_t count,
                                   OrtArenaCfg **arena) {
    (void)keys, (void)values, (void)count;
    static max_align_t nothing;
    *arena = (OrtArenaCfg *)&nothing;
    return NULL;
}

static OrtStatus *CreateArenaCfg(size_t most, int strategy, int first_chunk, int most_waste,
                                 OrtArenaCfg **arena) {
    (void)most, (void)strategy, (void)first_chunk, (void)most_waste;
    return CreateArenaCfgV2(NULL, NULL, 0, arena);
}

void give_allocator_calls(OrtApi *api) {
    GIVE(AllocatorAlloc);
    GIVE(AllocatorFree);
    GIVE(AllocatorGetInfo);
    GIVE(AllocatorGetStats);
    GIVE(GetAllocatorWithDefaultOptions);
    GIVE(GetSharedAllocator);
    GIVE(CreateArenaCfg);
    GIVE(CreateArenaCfgV2);
    ACCEPT(ReleaseAllocator);
    ACCEPT(ReleaseArenaCfg);
    ACCEPT(CreateAndRegisterAllocator);
    ACCEPT(CreateAndRegisterAllocatorV2);
    ACCEPT(RegisterAllocator);
    ACCEPT(UnregisterAllocator);
}
