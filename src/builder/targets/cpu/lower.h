// The launches of each kind of node.
#ifndef THIMBLE_BUILDER_TARGETS_CPU_LOWER_H
#define THIMBLE_BUILDER_TARGETS_CPU_LOWER_H

#include "builder/ir/conv_chain.h"
#include "builder/targets/cpu/encoder.h"

void lower_map(PlanBuilder *plan, const Node *node);
// The same map, over axes that it need not divide.
Node unflatten_map(const Node *node);
// A launch that stores `value`, which is over shape_indices(shape), row-major in a scratch buffer.
uint32_t lower_map_to_scratch(PlanBuilder *plan, const Shape *shape, const Expr *value,
                              const char *kernel);

// Whether the tuned kernels serve a convolution or matmul. If not, it runs as a map.
bool product_has_kernel(const Node *node);
void lower_product(PlanBuilder *plan, const Node *node);
// The same for a group, which otherwise runs in bands.
bool attention_has_kernel(const Node *group);
void lower_attention(PlanBuilder *plan, const Node *group);
// Adds one or two matmuls, whose positions go alike. Returns a description of the last.
const char *encode_matmuls(Encoder *encoder, const Node *matmuls, int count);
bool cpu_projection_fits(const Node *group);
void cpu_lower_projection(Target *target, PlanBuilder *plan, const Node *group);
// Adds a convolution with all its position axes, and returns a description.
const char *encode_conv(Encoder *encoder, const Node *conv);
double cpu_chain_saving(const Target *target, const ConvChain *chain);
void cpu_lower_chain(PlanBuilder *plan, const Node *group);
void lower_algorithm(PlanBuilder *plan, const Node *node);

#endif
