// Convolutions and matrix products, which are one thing here: a matrix's rows are positions with
// one tap.
//
// A task is a tile of the last two position axes and a part of the output channels. Its sum goes in
// chunks of taps and input channels. For each chunk the kernels read the tile's input where it lies
// if they can, and otherwise from a patch: a dense copy with the padding, and any view, applied.
// A patch holds each input element once, however many taps read it.
#ifndef THIMBLE_RUNTIME_CPU_PRODUCT_H
#define THIMBLE_RUNTIME_CPU_PRODUCT_H

#include "runtime/cpu/machine.h"

enum {
    WIDEST_BLOCK = 64, // outputs
    MAX_TILE_POSITIONS = CPU_ROW_TABLE_BYTES / (2 * sizeof(ptrdiff_t))
};

typedef struct Position {
    int64_t begin;
    int64_t extent;
    int64_t input_extent;
    int64_t padding;
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t tile;       // outputs of a task; 1 except on the last two axes
    int64_t chunk_taps; // likewise
} Position;

typedef struct Product {
    const Launch *launch;
    const CpuProduct *words;
    CpuProductScratch scratch;
    CpuWeightLayout layout;
    int position_count;
    Position positions[CPU_MAX_AXES];
    Position *y; // the last two
    Position *x;
    int64_t taps;
    int64_t groups;
    int64_t inputs;  // of a group
    int64_t outputs; // of a group
    // The outputs to compute in each group. Weights are used from the start of a panel, so sums
    // start at `first_sum`, and any before `first_output` are dropped.
    int64_t first_sum;
    int64_t first_output;
    int64_t end_output;
    const CpuAccess *plain_input; // set if the input is one tensor with contiguous channels

    int64_t chunk_inputs;
    int64_t part_outputs;
    int64_t part_count;
    int64_t tile_count;   // in all groups
    bool parts_are_outer; // so that a thread keeps to its weights, and not to its input
    int threads;
} Product;

// A box of the input or the output: one index on each outer axis, and ranges on the rest.
typedef struct Box {
    int64_t corner[CPU_MAX_AXES]; // the positions, then the channel
    int height;
    int width;
    int channels;
} Box;

// Floats with contiguous channels.
typedef struct Image {
    float *data;
    ptrdiff_t y_step;
    ptrdiff_t x_step;
} Image;

// A thread's scratch, divided up.
typedef struct Workspace {
    ptrdiff_t *left_rows;
    ptrdiff_t *sum_rows;
    void *operand_strips;
    Machine *epilogue; // NULL if it is empty
    float *weight_block;
    float *sum_tile;
    float *patch;
} Workspace;

// The input positions that this many outputs and taps reach over.
static inline int64_t input_span(const Position *axis, int64_t outputs, int64_t taps) {
    return (outputs - 1) * axis->stride + (taps - 1) * axis->dilation + 1;
}

// ---- product_tiling.c ----

// Fills in the tiles, chunks, parts and threads. The chunks decide the order of each sum, and do
// not depend on the number of threads.
void choose_tiling(Product *product);

// ---- product_operands.c ----

// Returns false unless the box can be read where it lies.
bool find_input(const Product *product, const Box *box, Image *image);
// Copies a box of the input, which may reach into the padding.
void gather_input(const Product *product, const Workspace *space, const Box *box, Image patch);
// Evaluates the weights' formula into panels of `inputs` rows, for a box of the output.
void gather_weights(const Product *product, const Workspace *space, const Box *box,
                    int64_t first_input, int inputs);

#endif
