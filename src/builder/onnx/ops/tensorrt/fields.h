// A plugin's fields. TensorRT gives it each attribute as an array, so exporters are free to write a
// number as a list of one, and to write a whole number for a float.
#ifndef THIMBLE_BUILDER_ONNX_OPS_TENSORRT_FIELDS_H
#define THIMBLE_BUILDER_ONNX_OPS_TENSORRT_FIELDS_H

#include "builder/onnx/ops/compose.h"

// TensorRT's parser finds the plugin by these.
#define PLUGIN_ATTRIBUTES "plugin_namespace plugin_version "

// A vector of its numbers, or NULL if it is absent.
Tensor *vector_field(const Call *call, const char *name);
double real_field(const Call *call, const char *name, double fallback);
int64_t integer_field(const Call *call, const char *name, int64_t fallback);

#endif
