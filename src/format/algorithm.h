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
    // data[outer, places, inner] or none for zeros, int64 indices[outer, count, inner], and
    // updates[outer, count, inner] -> the data with each update, in order, merged into the place
    // that its index names. Negative ones count from the end, and those out of range are skipped.
    // To replace, any type will do; otherwise it is float32, float64 or int64.
    ALGORITHM_SCATTER,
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

enum {
    SCATTER_OUTER,
    SCATTER_PLACES,
    SCATTER_COUNT,
    SCATTER_INNER,
    SCATTER_MOVES_ROWS, // the indices lack the inner axis
    SCATTER_MERGE,      // OP_ADD, OP_MULTIPLY, OP_MIN, OP_MAX or SCATTER_REPLACE
    SCATTER_ARGUMENTS
};

#define SCATTER_REPLACE OP_SELECT

#endif
