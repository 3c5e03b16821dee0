// Nodes for the algorithms of format/algorithm.h. To the passes they are as opaque as a plugin's.
#ifndef THIMBLE_BUILDER_IR_ALGORITHMS_ALGORITHM_H
#define THIMBLE_BUILDER_IR_ALGORITHMS_ALGORITHM_H

#include "builder/ir/opaque_call.h"
#include "format/algorithm.h"

// Row-major elements for value_load and value_store. A 16-bit float may be held as a float32.
typedef struct HostElements {
    void *data; // NULL for an input that is left out
    thimble_type type;
} HostElements;

typedef struct Algorithm {
    AlgorithmKind kind;
    const char *name;
    // Its definition: the plainest code that gives its results.
    void (*interpret)(Work *work, const HostElements *inputs, const HostElements *outputs,
                      const Value *arguments);
    // About how many operations that takes.
    double (*steps)(const Value *arguments);
    bool works_in_place; // its first output may have the memory of its first input
    // If an output's elements are indices, from 0 to below a size, that size. Either may be NULL.
    const Expr *(*index_end)(const Expr *const *arguments, int output);
} Algorithm;

typedef struct AlgorithmCall {
    const Algorithm *algorithm;
    int input_count;
    Tensor *inputs[MAX_ALGORITHM_TENSORS]; // NULL where one is left out
    int output_count;
    Tensor *outputs[MAX_NODE_OUTPUTS]; // new tensors; each is large enough for any data
    int argument_count;
    const Expr *arguments[MAX_ALGORITHM_ARGUMENTS]; // sizes, of any type
} AlgorithmCall;

// Adds the node. If all that it reads is constant, it replaces the outputs with constants instead.
void graph_algorithm(AlgorithmCall *call);
void evaluate_arguments(const OpaqueCall *call, const SymbolValues *symbols, Value *values);

// What Algorithm.index_end says of the tensor, if an algorithm computes it; or NULL.
const Expr *algorithm_index_end(const Tensor *tensor);

// The type in which elements of this type are added: float32, float64 or int64.
thimble_type arithmetic_type(thimble_type type);
// The tensor itself, or a cast of it.
Tensor *tensor_as(Tensor *x, thimble_type type);

#endif
