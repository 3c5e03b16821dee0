// The GPUs that can be given by name, and their memory.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_BOARDS_H
#define THIMBLE_BUILDER_TARGETS_CUDA_BOARDS_H

// Of a whole GPU.
typedef struct MemorySystem {
    double bytes_per_clock; // the peak between memory and the chip
    double cache_bytes;     // L2
} MemorySystem;

// A listed board's own, so that it gets the same engine by name as on the board. Any other GPU has
// what its driver `reported`, or if that is 0, its share of the most similar board's.
MemorySystem board_memory(int architecture, int multiprocessors, MemorySystem reported);

#endif
