// Rewrites a product so that its 8-bit operands are the stored integers themselves, which a kernel
// moves as they are. The epilogue makes up the difference.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_STORED_OPERANDS_H
#define THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_STORED_OPERANDS_H

#include "builder/targets/cuda/products/gemm.h"

// For a product with byte weights. kernels/chunks.cuh divides them by 128 as it widens them.
Node with_narrow_weights(const Node *node);
// For an INT8 GEMM. `node` becomes the rewritten one, from which `gemm` is made.
void gemm_from_int8(Node *node, Family family, Gemm *gemm);
// `value` where the input exists, and elsewhere the gemm's padding for that channel.
const Expr *padded_value(const Gemm *gemm, const Expr *value, const Expr *is_inside,
                         const Expr *channel);
bool has_signed_bytes(const Node *node);

#endif
