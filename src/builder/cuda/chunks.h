// Operands for arithmetic on halves. They are moved as they are, so each must be readable as
// aligned chunks of 8 consecutive halves: along the depth, or for a right operand also across the
// columns.
#ifndef THIMBLE_BUILDER_CUDA_CHUNKS_H
#define THIMBLE_BUILDER_CUDA_CHUNKS_H

#include "builder/cuda/gemm.h"

enum {
    CHUNK = 8
};

// One way to cut an operand into chunks.
typedef struct Chunks {
    const Expr *value; // at one lane of a chunk, with layouts applied
    const Expr *bytes;
    bool has_lanes;  // more than one
    bool may_be_cut; // short of 16 bytes, at the end of a run
} Chunks;

// The lane's index, and the bytes of one chunk, in a run of `length` halves.
const Expr *chunk_lane(const Expr *length);
const Expr *chunk_bytes(const Expr *length, const Expr *chunk);
bool chunks_are_readable(const Chunks *chunks);
// Ends a function that returns a Chunk.
void emit_chunk_return(Scope *body, Kernel *kernel, const Chunks *chunks);

// The depth that a kernel steps through: each run of channels is rounded up to whole chunks.
const Expr *padded_depth(const Gemm *gemm);
bool can_cut(const Gemm *gemm, OperandSide side, const Expr *operand, bool runs_across);
// Whether it can be cut in either direction.
bool mma_can_read(const Gemm *gemm, OperandSide side, const Expr *operand);
bool right_runs_across(const Gemm *gemm);
// Adds `Chunk name(PARAMETERS, batch, row or column, depth)`, where the direction that chunks run
// in is counted in chunks. The kernel may ask for up to `depth` halves, past the operand's end.
void emit_chunk_function(Kernel *kernel, const Gemm *gemm, OperandSide side, const char *name,
                         const Expr *depth);

#endif
