// What is worth storing in 8 bits. It does not depend on the target, so one calibration serves all.
#ifndef THIMBLE_BUILDER_PASSES_QUANTIZE_CANDIDATES_H
#define THIMBLE_BUILDER_PASSES_QUANTIZE_CANDIDATES_H

#include "builder/ir/graph.h"

// Whether the node is a product whose float weights may become bytes.
bool takes_byte_weights(const Node *node);

// Tensors that must share a scale, since views, concatenations and pooling join them.
typedef struct ByteGroup {
    TensorList sources; // these are quantised
    TensorList moved;   // these only pick elements of the others
    NodeList products;  // that would multiply them
    bool is_signed;     // unless it is proved that no element is negative
} ByteGroup;

typedef struct ByteCandidates {
    LIST(ByteGroup *) groups;
    ByteGroup **group_of; // by tensor id; NULL for one that stays float
    bool *is_moved;       // by tensor id
    bool *keeps_floats;   // by tensor id: a source whose bytes are a copy
} ByteCandidates;

// For a graph whose epilogues are fused.
ByteCandidates find_candidates(Graph *graph);

#endif
