// Checks an ONNX model and lowers it to the graph.
#ifndef THIMBLE_BUILDER_ONNX_IMPORT_H
#define THIMBLE_BUILDER_ONNX_IMPORT_H

#include "builder/ir/graph.h"

typedef struct OnnxModel OnnxModel;

// A snapshot of a model that was read or made, ready to be lowered. It shares the model's memory.
// Fails, listing them all, if there are operators that are neither supported nor among the plugins.
const OnnxModel *onnx_prepare(Work *work, const OnnxModel *original);

// Those that a run may leave out come last. What is dynamic, a rank too, is THIMBLE_UNKNOWN.
const thimble_port *onnx_inputs(const OnnxModel *model, int *count, int *required_count);
NameList onnx_output_names(Work *work, const OnnxModel *model);
// The model itself, and then the files of its external data.
const Source *const *onnx_sources(const OnnxModel *model, int *count);
const struct thimble_plugin *onnx_plugins(const OnnxModel *model, int *count);
// Whether it needs others: those of single nodes, or of the process.
bool onnx_has_other_plugins(Work *work, const OnnxModel *model);
// FP16 if the model's float weights, or without any its float inputs, are mostly float16.
thimble_precision onnx_precision(const OnnxModel *model);
// From the name of each node that has a precision of its own, to that thimble_precision.
Table onnx_node_precisions(Work *work, const OnnxModel *model);

// Adds the model's nodes and outputs to a graph, whose Work may differ from the model's. `inputs`
// has a tensor, an input or a pinned literal, for each of onnx_inputs. One that may be left out
// is instead a choice between that and no element, or NULL if it always is.
void onnx_lower(const OnnxModel *model, Graph *graph, Tensor *const *inputs);

#endif
