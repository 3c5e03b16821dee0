// Operands for arithmetic on FP16 or INT8. They are moved as they are, so each must be readable
// as aligned chunks of 16 bytes: along the depth, or for a right operand also across the columns.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_CHUNKS_H
#define THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_CHUNKS_H

#include "builder/targets/cuda/products/gemm.h"

// In elements.
enum {
    HALF_CHUNK = 8,
    INT8_CHUNK = 16
};

// One way to cut an operand into chunks.
typedef struct Chunks {
    const Expr *value;  // at one lane of a chunk, with layouts applied
    const Expr *length; // of the run of elements that is cut
    const Expr *chunk;  // its number in that run
    int lanes;
} Chunks;

int chunk_length(const Gemm *gemm);
// The index of a lane, in a run of `length` elements.
const Expr *chunk_lane(const Expr *length, int lanes);
// A read's offset for lane 0, or NULL unless its lanes are consecutive and aligned.
const Expr *chunk_start(const Expr *read, const Chunks *chunks);
bool chunks_are_readable(const Chunks *chunks);
// Ends a function that returns a Chunk. It is empty unless `exists`.
void emit_chunk_return(Scope *body, Kernel *kernel, const Chunks *chunks, const Expr *exists);

// The depth that a kernel steps through: each run of channels is rounded up to whole chunks.
const Expr *padded_depth(const Gemm *gemm);
bool can_cut(const Gemm *gemm, OperandSide side, const Expr *operand, bool runs_across);
// Whether it can be cut in either direction.
bool mma_can_read(const Gemm *gemm, OperandSide side, const Expr *operand);
bool right_runs_across(const Gemm *gemm);
// The operand's own, with none past its end.
Chunks chunks_along_depth(const Gemm *gemm, OperandSide side);
// Adds `Chunk name(batch, row or column, depth)`, where the direction that chunks run
// in is counted in chunks. The kernel may ask for up to `depth` elements, past the operand's end.
void emit_chunk_function(Kernel *kernel, const Gemm *gemm, OperandSide side, const char *name,
                         const Expr *depth);
// Defines what both matrix kernels need to know about the types of their operands.
void define_operand_types(Kernel *kernel, const Node *node, const Gemm *gemm);
// Defines WEIGHTS_COME_FIRST, and returns it for KernelLaunch.waits_itself. `is_able` says whether
// the body could ask for them alone. Call it once the rest of the kernel has been written.
bool define_weights_first(Kernel *kernel, const Gemm *gemm, const Expr *blocks, bool is_able);

#endif
