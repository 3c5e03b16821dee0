// How a group runs on a target that has no kernel for it: its members take turns on a band of rows
// at a time, so the inner tensors need room for one band however many rows there are.
#ifndef THIMBLE_BUILDER_PLAN_GROUP_BANDS_H
#define THIMBLE_BUILDER_PLAN_GROUP_BANDS_H

#include "builder/plan/target.h"

enum {
    GROUP_THRIFT_LEVELS = 6 // each has a quarter of the band of the one before
};

// Whether the inner tensors can be too large to store whole, at the node's `band_thrift`.
bool group_needs_bands(const Node *node, const Target *target);

typedef struct BandCosts {
    int64_t bytes; // of the inner tensors
    int64_t rounds;
} BandCosts;

BandCosts group_band_costs(const Node *node, const Target *target, const SymbolValues *symbols);
// The nodes to lower in the group's place. If they run in bands, they have a repeat of their own.
NodeList group_in_bands(const Node *node, const Target *target);

#endif
