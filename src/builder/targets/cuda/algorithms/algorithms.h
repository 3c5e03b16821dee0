// The launches for each of format/algorithm.h.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_ALGORITHMS_ALGORITHMS_H
#define THIMBLE_BUILDER_TARGETS_CUDA_ALGORITHMS_ALGORITHMS_H

#include "builder/ir/algorithms/algorithm.h"
#include "builder/targets/cuda/source/emit.h"

typedef void LowerAlgorithm(const Lowering *lowering, const Node *node);

LowerAlgorithm cuda_lower_algorithm;

LowerAlgorithm cuda_lower_bit_cast;
LowerAlgorithm cuda_lower_regions;
LowerAlgorithm cuda_lower_determinant;
LowerAlgorithm cuda_lower_scan;
LowerAlgorithm cuda_lower_compact;
LowerAlgorithm cuda_lower_scatter;
LowerAlgorithm cuda_lower_top_k;
LowerAlgorithm cuda_lower_nms;
LowerAlgorithm cuda_lower_fourier;
LowerAlgorithm cuda_lower_recurrence;

// Gives Args a method of one short statement.
void define_method(Kernel *kernel, const char *head, const char *format, ...) PRINTF_LIKE(3);
// A vector that lives from the first to the last of the node's launches that use it.
Tensor *scratch_vector(thimble_type type, const Expr *length);
// Give Args a method, such as "const float *x()", for the elements of a tensor that may be NULL.
void define_pointer(Kernel *kernel, const char *head, Tensor *tensor);
void define_written_pointer(Kernel *kernel, const char *head, Tensor *tensor);

#endif
