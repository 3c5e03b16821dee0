// The kernel families. Each adds the launches that compute a node.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_LOWER_H
#define THIMBLE_BUILDER_TARGETS_CUDA_LOWER_H

#include "builder/plan/target.h"
#include "builder/targets/cuda/source/kernel.h"

// Any map. `role` describes it for people, or is NULL.
void cuda_lower_map(const Lowering *lowering, const Node *map, const char *role);
// A map with a reduction, other than a variance.
void cuda_lower_reduction(const Lowering *lowering, const Node *map, const char *role);
// A convolution or a matmul.
// For a matmul too.
void cuda_lower_projection(const Lowering *lowering, const Node *node);
bool projection_fits(const Node *group);
// See Target.packed_weight.
const Expr *cuda_packed_weight(const Target *target, const Node *matmul);
void cuda_lower_product(const Lowering *lowering, const Node *node);
// For the whole of a chain with a depthwise convolution; see Target.chain_saving.
double depthwise_chain_saving(const DeviceTraits *device, const ConvChain *chain);
void cuda_lower_depthwise_chain(const Lowering *lowering, const ConvChain *chain);
// Returns false unless that kernel is the best for a convolution alone.
bool try_lower_depthwise(const Lowering *lowering, const Node *conv);
// The same for a chain without one.
double dense_chain_saving(const DeviceTraits *device, const ConvChain *chain);
void cuda_lower_dense_chain(const Lowering *lowering, const ConvChain *chain);
// A group for which attention_fits.
void cuda_lower_attention(const Lowering *lowering, const Node *group);

// A group for which excitation_fits.
void cuda_lower_excitation(const Lowering *lowering, const Node *group);
bool excitation_fits(const DeviceTraits *device, const Node *group);

// The sizes at which the attention that follows a map does the map's work too.
const Expr *attention_takes_over(const Lowering *lowering, const Node *map);
bool attention_fits(const DeviceTraits *device, const Node *group);
// See Target.gains_by_absorbing.
bool product_gains_by_absorbing(const DeviceTraits *device, const Node *conv, const Expr *operand);
// See Target.can_read.
bool product_can_read(const DeviceTraits *device, const Node *node, OperandSide side,
                      const Expr *operand);

#endif
