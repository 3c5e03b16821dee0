// The computations that maps cannot express in their own order of cost. Each reads and writes dense
// row-major tensors, and takes its sizes as arguments; this is what builder and kernels agree on.
#ifndef THIMBLE_FORMAT_ALGORITHM_H
#define THIMBLE_FORMAT_ALGORITHM_H

// Engine files store these numbers, so a new one goes at the end.
typedef enum AlgorithmKind {
    // x[outer, length, inner] -> each element joined with all before it along the middle axis.
    // Both are float32, float64 or int64.
    ALGORITHM_SCAN,
    // bool flags[length] -> int32 positions[length] of those that are set, and their int64 count.
    // Positions from the count on mean nothing.
    ALGORITHM_COMPACT,
    ALGORITHM_COUNT
} AlgorithmKind;

enum {
    MAX_ALGORITHM_TENSORS = 12, // inputs and outputs together
    MAX_ALGORITHM_ARGUMENTS = 16
};

// ---- The arguments of each, in order ----

enum {
    SCAN_OUTER,
    SCAN_LENGTH,
    SCAN_INNER,
    SCAN_OPERATION, // OP_ADD or OP_MULTIPLY
    SCAN_ARGUMENTS
};

enum {
    COMPACT_LENGTH,
    COMPACT_ARGUMENTS
};

#endif
