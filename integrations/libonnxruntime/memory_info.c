#include "memory_info.h"

#include "api.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const NAMES[] = {
    [PLACE_HOST] = "Cpu", [PLACE_PINNED] = "CudaPinned", [PLACE_DEVICE] = "Cuda"};

const OrtMemoryInfo HOST_MEMORY = {PLACE_HOST, 0, "Cpu"};

static OrtMemoryInfo named_memory(MemoryPlace place, int gpu, const char *name) {
    OrtMemoryInfo memory = {place, place == PLACE_HOST ? 0 : gpu};
    memory.memory_type = place == PLACE_PINNED ? OrtMemTypeCPUOutput : OrtMemTypeDefault;
    snprintf(memory.name, sizeof memory.name, "%s", name);
    return memory;
}

OrtMemoryInfo memory_at(MemoryPlace place, int gpu) {
    return named_memory(place, gpu, NAMES[place]);
}

static OrtStatus *create(OrtMemoryInfo memory, OrtAllocatorType allocator_type,
                         OrtMemType memory_type, OrtMemoryInfo **info) {
    *info = malloc(sizeof **info);
    if (!*info) {
        return out_of_memory();
    }
    memory.allocator_type = allocator_type;
    memory.memory_type = memory_type;
    **info = memory;
    return NULL;
}

static OrtStatus *CreateCpuMemoryInfo(OrtAllocatorType allocator_type, OrtMemType memory_type,
                                      OrtMemoryInfo **info) {
    return create(HOST_MEMORY, allocator_type, memory_type, info);
}

static OrtStatus *CreateMemoryInfo(const char *name, OrtAllocatorType allocator_type, int gpu,
                                   OrtMemType memory_type, OrtMemoryInfo **info) {
    NEED(name);
    for (MemoryPlace place = PLACE_HOST; place <= PLACE_DEVICE; place++) {
        if (strcmp(name, NAMES[place]) == 0) {
            return create(memory_at(place, gpu), allocator_type, memory_type, info);
        }
    }
    return REFUSE("there is no memory named \"%s\"; give Cpu, Cuda or CudaPinned", name);
}

static OrtStatus *CreateMemoryInfo_V2(const char *name, OrtMemoryInfoDeviceType device,
                                      uint32_t vendor, int32_t gpu, OrtDeviceMemoryType access,
                                      size_t alignment, OrtAllocatorType allocator_type,
                                      OrtMemoryInfo **info) {
    (void)alignment;
    NEED(name);
    bool is_gpu = device == OrtMemoryInfoDeviceType_GPU && (!vendor || vendor == NVIDIA_VENDOR_ID);
    if (!is_gpu && device != OrtMemoryInfoDeviceType_CPU) {
        return REFUSE("memory must be that of the CPU or of an NVIDIA GPU");
    }
    MemoryPlace place = access == OrtDeviceMemoryType_DEFAULT ? PLACE_DEVICE : PLACE_PINNED;
    OrtMemoryInfo memory = named_memory(is_gpu ? place : PLACE_HOST, gpu, name);
    return create(memory, allocator_type, memory.memory_type, info);
}

static void ReleaseMemoryInfo(OrtMemoryInfo *info) {
    free(info);
}

static OrtStatus *CompareMemoryInfo(const OrtMemoryInfo *a, const OrtMemoryInfo *b, int *order) {
    bool are_equal = a->place == b->place && a->gpu == b->gpu && a->memory_type == b->memory_type &&
                     a->allocator_type == b->allocator_type;
    *order = are_equal ? 0 : -1;
    return NULL;
}

static OrtStatus *MemoryInfoGetName(const OrtMemoryInfo *info, const char **name) {
    *name = info->name;
    return NULL;
}

static OrtStatus *MemoryInfoGetId(const OrtMemoryInfo *info, int *gpu) {
    *gpu = info->gpu;
    return NULL;
}

static OrtStatus *MemoryInfoGetMemType(const OrtMemoryInfo *info, OrtMemType *type) {
    *type = info->memory_type;
    return NULL;
}

static OrtStatus *MemoryInfoGetType(const OrtMemoryInfo *info, OrtAllocatorType *type) {
    *type = info->allocator_type;
    return NULL;
}

// Pinned memory is the CPU's up to ONNX Runtime 1.22, and programs ask in order to read it.
static void MemoryInfoGetDeviceType(const OrtMemoryInfo *info, OrtMemoryInfoDeviceType *type) {
    *type = info->place == PLACE_DEVICE ? OrtMemoryInfoDeviceType_GPU : OrtMemoryInfoDeviceType_CPU;
}

static OrtDeviceMemoryType MemoryInfoGetDeviceMemType(const OrtMemoryInfo *info) {
    return info->place == PLACE_PINNED ? OrtDeviceMemoryType_HOST_ACCESSIBLE
                                       : OrtDeviceMemoryType_DEFAULT;
}

static uint32_t MemoryInfoGetVendorId(const OrtMemoryInfo *info) {
    return info->place == PLACE_HOST ? 0 : NVIDIA_VENDOR_ID;
}

void give_memory_info_calls(OrtApi *api) {
    GIVE(CreateCpuMemoryInfo);
    GIVE(CreateMemoryInfo);
    GIVE(CreateMemoryInfo_V2);
    GIVE(ReleaseMemoryInfo);
    GIVE(CompareMemoryInfo);
    GIVE(MemoryInfoGetName);
    GIVE(MemoryInfoGetId);
    GIVE(MemoryInfoGetMemType);
    GIVE(MemoryInfoGetType);
    GIVE(MemoryInfoGetDeviceType);
    GIVE(MemoryInfoGetDeviceMemType);
    GIVE(MemoryInfoGetVendorId);
}
