#include "builder/targets/cuda/device.h"

#include "base/status.h"

#include <math.h>

enum {
    K = 1024
};

// Each row has the fields of DeviceTraits in their order, up to products_per_clock. An architecture
// that is not listed is taken to be like the nearest one below it.
static const DeviceTraits DEVICES[] = {
    {50, 5, 48 * K, 64 * K, 64 * K, 128, FAMILY_FLOAT32},
    {53, 1, 48 * K, 64 * K, 32 * K, 128, FAMILY_HALF2, 200},
    {60, 56, 48 * K, 64 * K, 64 * K, 64, FAMILY_HALF2, 100},
    {61, 10, 48 * K, 96 * K, 64 * K, 128, FAMILY_FLOAT32},
    {62, 2, 48 * K, 64 * K, 32 * K, 128, FAMILY_HALF2, 200},
    {70, 80, 96 * K, 96 * K, 64 * K, 64, FAMILY_VOLTA, 512},
    {72, 6, 96 * K, 96 * K, 64 * K, 64, FAMILY_VOLTA, 512},
    {75, 36, 64 * K, 64 * K, 64 * K, 64, FAMILY_MMA, 256},
    {80, 108, 163 * K, 164 * K, 64 * K, 64, FAMILY_MMA, 1024},
    {86, 28, 99 * K, 100 * K, 64 * K, 128, FAMILY_MMA, 256},
    {87, 8, 163 * K, 164 * K, 64 * K, 128, FAMILY_MMA, 512},
    {88, 12, 99 * K, 100 * K, 64 * K, 128, FAMILY_MMA, 256},
    {89, 46, 99 * K, 100 * K, 64 * K, 128, FAMILY_MMA, 256},
    {90, 132, 227 * K, 228 * K, 64 * K, 128, FAMILY_MMA, 1150},
    {101, 48, 99 * K, 100 * K, 64 * K, 128, FAMILY_MMA, 512},
};

static Family byte_family_of(int architecture) {
    if (architecture >= 75) {
        return FAMILY_MMA;
    }
    if (architecture == 72) {
        return FAMILY_WMMA;
    }
    return architecture >= 61 ? FAMILY_DP4A : FAMILY_FLOAT32;
}

DeviceTraits device_traits(GpuChoice gpu) {
    int architecture = gpu.architecture;
    DeviceTraits traits = DEVICES[0];
    for (size_t i = 0; i < COUNT_OF(DEVICES) && DEVICES[i].architecture <= architecture; i++) {
        traits = DEVICES[i];
    }
    traits.architecture = architecture;
    traits.multiprocessors = gpu.multiprocessors > 0 ? gpu.multiprocessors : traits.multiprocessors;
    traits.memory = board_memory(architecture, traits.multiprocessors, gpu.memory);
    traits.int8_family = byte_family_of(architecture);
    traits.has_async_copies = architecture >= 80;
    traits.has_early_starts = architecture >= 90;
    traits.has_clusters = architecture == 90;
    traits.has_wgmma = architecture == 90;
    traits.has_byte_wgmma = traits.has_wgmma;
    return traits;
}

double moving_clocks(const DeviceTraits *device, double bytes, double working_set) {
    const double sustained_share = 0.85;
    const double cached_bytes_per_clock = 32; // for each multiprocessor
    // A cache starts to evict well before it is full, and a large one holds some lines twice.
    double held = fmin(1, device->memory.cache_bytes / 2 / fmax(working_set, 1));
    return fmax(bytes / (cached_bytes_per_clock * device->multiprocessors),
                bytes * (1 - held * held) / (sustained_share * device->memory.bytes_per_clock));
}

int multiprocessors_for_clusters(const DeviceTraits *device, int cluster_blocks) {
    const double large_cluster_share = 0.905;
    return (int)ceil(device->multiprocessors * (cluster_blocks > 2 ? large_cluster_share : 1));
}

void device_suit_compiler(DeviceTraits *device, int version) {
    device->has_wgmma &= version >= 12000;
    device->has_byte_wgmma &= version >= 12040; // whose PTX brought unsigned times signed
}

void device_make_portable(DeviceTraits *device) {
    device->has_wgmma = false;
    for (size_t i = 0; i < COUNT_OF(DEVICES); i++) {
        const DeviceTraits *other = &DEVICES[i];
        if (other->architecture > device->architecture &&
            other->shared_bytes < device->shared_bytes) {
            device->shared_bytes = other->shared_bytes;
        }
    }
}
