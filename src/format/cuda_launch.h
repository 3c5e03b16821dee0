// The words of a launch step in a CUDA plan.
//
// A kernel's parameters are 8 bytes each: a pointer for each of the step's operands, then the Value
// of each size that follows the fixed words. A launch with an empty grid is skipped.
#ifndef THIMBLE_FORMAT_CUDA_LAUNCH_H
#define THIMBLE_FORMAT_CUDA_LAUNCH_H

enum {
    CUDA_WORD_KERNEL,       // an index into PlanTarget.kernels
    CUDA_WORD_BLOCKS,       // a SizeId; the grid has one dimension
    CUDA_WORD_THREADS,      // so has a block
    CUDA_WORD_SHARED_BYTES, // dynamic shared memory
    CUDA_FIXED_WORDS
};

enum {
    CUDA_MAX_PARAMETERS = 256
};

#endif
