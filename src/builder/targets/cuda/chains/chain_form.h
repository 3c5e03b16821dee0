// The chains that kernels/conv_chain.cu runs, taken apart.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_CHAIN_FORM_H
#define THIMBLE_BUILDER_TARGETS_CUDA_CHAINS_CHAIN_FORM_H

#include "builder/ir/conv_chain.h"
#include "builder/targets/cuda/products/chunks.h"

enum {
    CHAIN_AXIS_Y = 2,
    CHAIN_AXIS_X = 3,
    CHAIN_RANK = 4
};

// All but `filter` may be NULL.
typedef struct ChainForm {
    const Node *expand;
    const Node *filter; // the depthwise convolution
    const Node *project;
    const Node *tail;
    const Node *first;
    const Node *last;
    ConvChain
        after_patch; // from the one that reads the patch, up to the last that has taps or strides
} ChainForm;

// Whether its weights and inner tensors are 16-bit floats; and whether its input may be made so.
bool is_short_float_chain(const ConvChain *chain);
bool can_round_input(const ChainForm *form);
// Returns false if the kernel cannot run it. A lone depthwise convolution counts as a chain here.
bool take_chain_apart(const ConvChain *chain, ChainForm *form);

// The terms of one result: taps, and within those channels.
int64_t conv_depth(const Node *conv);

// The most, up to a chunk, that make whole vectors of a run of elements.
int lanes_dividing(int64_t length);

// The indices of a channel at the kernel's Spot, among the results or in the patches under them.
void result_indices(const ChainForm *form, const Expr *channel, const Expr **indices);
void patch_indices(const ChainForm *form, const Expr *channel, const Expr **indices);
// Whether that place in the patches is no padding, and is within reach of the window's results.
const Expr *is_inside_patches(const ChainForm *form);
// Term number `term` of the expansion there, or else that channel of the patch; 0 if there is none.
const Expr *chain_input(const ChainForm *form, const Expr *term);
// The same for a chunk of the kernel's. Returns false if it is not in memory as such.
bool cut_chain_input(const ChainForm *form, Chunks *chunks);
// The index of such a chunk, which may be past the end.
const Expr *chain_input_chunk(const ChainForm *form);

#endif
