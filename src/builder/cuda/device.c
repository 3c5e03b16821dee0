#include "builder/cuda/device.h"

#include "base/status.h"

enum {
    KIB = 1024
};

// An architecture that is not listed is taken to be like the nearest one below it.
static const DeviceTraits DEVICES[] = {
    {50, 1, 48 * KIB, false},         {60, 10, 48 * KIB, false},
    {62, 2, 48 * KIB, false},         {70, 80, 96 * KIB, false},
    {72, 6, 96 * KIB, false},         {75, 36, 64 * KIB, false},
    {80, 108, 163 * KIB, true, 1024}, {86, 28, 99 * KIB, true, 256},
    {87, 8, 163 * KIB, true, 512},    {88, 12, 99 * KIB, true, 256},
    {89, 46, 99 * KIB, true, 256},    {90, 132, 227 * KIB, true, 1150},
    {101, 48, 99 * KIB, true, 512},
};

DeviceTraits device_traits(int architecture, int multiprocessors) {
    DeviceTraits traits = DEVICES[0];
    for (size_t i = 0; i < COUNT_OF(DEVICES) && DEVICES[i].architecture <= architecture; i++) {
        traits = DEVICES[i];
    }
    traits.architecture = architecture;
    traits.multiprocessors = multiprocessors > 0 ? multiprocessors : traits.multiprocessors;
    traits.has_clusters = architecture == 90;
    traits.has_wgmma = architecture == 90;
    return traits;
}
