// Which of a processor's quicker ways to multiply would keep a product's results good enough.
#ifndef THIMBLE_BUILDER_TARGETS_CPU_SHORTCUTS_H
#define THIMBLE_BUILDER_TARGETS_CPU_SHORTCUTS_H

#include "builder/targets/cpu/weights.h"

typedef struct AllowedShortcuts {
    uint32_t kinds;    // a bit for each CpuShortcut
    float weight_size; // as in CpuShortcuts
    size_t spare_scratch;
} AllowedShortcuts;

// `rows` is the most positions that it has.
AllowedShortcuts allow_shortcuts(const Node *node, const PackedWeights *weights, double rows);

#endif
