// Writing one operator in terms of others. An inner call's errors name the node of the outer one.
#ifndef THIMBLE_BUILDER_ONNX_OPS_COMPOSE_H
#define THIMBLE_BUILDER_ONNX_OPS_COMPOSE_H

#include "builder/onnx/ops/shared.h"

// NULL leaves an input out.
#define TENSORS(...)                                                                               \
    ((TensorList){(Tensor *[]){__VA_ARGS__}, (int)COUNT_OF(((Tensor *[]){__VA_ARGS__}))})

// A call of an operator as the newest opset defines it, with no attributes and one output.
Call inner_call(const Call *call, const char *name, TensorList inputs);
void use_opset(Call *inner, int64_t opset);
// It is to give the outputs that the outer call is asked for, or else its first `count`.
void want_same_outputs(Call *inner, const Call *call);
void want_outputs(Call *inner, int count);

void give_integer(Call *inner, const char *name, int64_t value);
void give_real(Call *inner, const char *name, double value);
void give_string(Call *inner, const char *name, const char *value);
void give_integers(Call *inner, const char *name, IntegerList values);
// Adds those of the outer call that the inner operator has, and that were not given yet.
void pass_attributes(Call *inner, const Call *call);

// Lowers it, and returns its first output.
Tensor *result_of(Call *inner);
// The result of an inner call with no attributes, or with those of the outer call.
Tensor *apply(const Call *call, const char *name, TensorList inputs);
Tensor *apply_with_attributes(const Call *call, const char *name, TensorList inputs);

// x + addend, which is broadcast to x and may be NULL.
Tensor *plus(const Call *call, Tensor *x, Tensor *addend);
// Views of x, which return it as it is unless its channels, or those of the result, are `last`.
Tensor *to_channels_first(Tensor *x, bool last);
Tensor *to_channels_last(Tensor *x, bool last);

#endif
