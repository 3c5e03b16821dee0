// What TensorRT's networks and layers mean in Thimble. A layer is a record of parameters, which
// becomes ONNX nodes when a shape is asked for or an engine is built. In libthimble-builder.
//
// A network and its parts go by numbers: 0 is the network itself, and any other is a layer, a
// tensor, a loop or a conditional. All that can be said of a part is one of its properties.
#ifndef THIMBLE_TRT_NETWORK_H
#define THIMBLE_TRT_NETWORK_H

#include <thimble/graph.h>
#include <thimble/trt_plugin.h>
#include <thimble/trt_runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

// An INetworkDefinition. Belongs to one thread at a time.
typedef struct thimble_trt_network thimble_trt_network;

// Whether tensors have a leading axis that their dimensions leave out, as they may in 8.x.
typedef enum thimble_trt_batch {
    THIMBLE_TRT_EXPLICIT_BATCH,
    THIMBLE_TRT_IMPLICIT_BATCH,
    // For a program that may be written for 8.x or for 10.x. The batch is implicit if the first
    // convolution or pooling lacks that axis, or if a build is given a maximum batch size above 1.
    THIMBLE_TRT_EITHER_BATCH
} thimble_trt_batch;

typedef struct thimble_trt_network_options {
    thimble_logger logger;
    thimble_trt_batch batch; // that of a parsed model is always explicit
    bool has_int32_shapes;   // as in 8.x
    THIMBLE_ROOM_TO_GROW;
} thimble_trt_network_options;

THIMBLE_API thimble_status thimble_trt_network_create(const thimble_trt_network_options *options,
                                                      thimble_trt_network **network,
                                                      thimble_error *error);
THIMBLE_API void thimble_trt_network_destroy(thimble_trt_network *network);

// Adds a model's inputs and outputs, and a layer for each of its nodes and initializers. `bytes`
// are copied. Without them the model is read from `path`, which otherwise only locates weights.
THIMBLE_API thimble_status thimble_trt_network_parse(thimble_trt_network *network,
                                                     const void *bytes, size_t size,
                                                     const char *path, thimble_error *error);
// The value of the parser's ErrorCode for such a failure.
THIMBLE_API int thimble_trt_parser_error_code(thimble_status status, bool is_at_node);

// ---- Layers ----

// Up to THIMBLE_TRT_CUMULATIVE, the values are those of TensorRT 10's LayerType.
typedef enum thimble_trt_layer_type {
    THIMBLE_TRT_CONVOLUTION,
    THIMBLE_TRT_CAST,
    THIMBLE_TRT_ACTIVATION,
    THIMBLE_TRT_POOLING,
    THIMBLE_TRT_LRN,
    THIMBLE_TRT_SCALE,
    THIMBLE_TRT_SOFTMAX,
    THIMBLE_TRT_DECONVOLUTION,
    THIMBLE_TRT_CONCATENATION,
    THIMBLE_TRT_ELEMENTWISE,
    THIMBLE_TRT_PLUGIN, // also a parsed node that TensorRT has no layer for
    THIMBLE_TRT_UNARY,
    THIMBLE_TRT_PADDING,
    THIMBLE_TRT_SHUFFLE,
    THIMBLE_TRT_REDUCE,
    THIMBLE_TRT_TOPK,
    THIMBLE_TRT_GATHER,
    THIMBLE_TRT_MATRIX_MULTIPLY,
    THIMBLE_TRT_RAGGED_SOFTMAX,
    THIMBLE_TRT_CONSTANT,
    THIMBLE_TRT_IDENTITY,
    THIMBLE_TRT_PLUGIN_V2,
    THIMBLE_TRT_SLICE,
    THIMBLE_TRT_SHAPE,
    THIMBLE_TRT_PARAMETRIC_RELU,
    THIMBLE_TRT_RESIZE,
    THIMBLE_TRT_TRIP_LIMIT,
    THIMBLE_TRT_RECURRENCE,
    THIMBLE_TRT_ITERATOR,
    THIMBLE_TRT_LOOP_OUTPUT,
    THIMBLE_TRT_SELECT,
    THIMBLE_TRT_FILL,
    THIMBLE_TRT_QUANTIZE,
    THIMBLE_TRT_DEQUANTIZE,
    THIMBLE_TRT_CONDITION,
    THIMBLE_TRT_CONDITIONAL_INPUT,
    THIMBLE_TRT_CONDITIONAL_OUTPUT,
    THIMBLE_TRT_SCATTER,
    THIMBLE_TRT_EINSUM,
    THIMBLE_TRT_ASSERTION,
    THIMBLE_TRT_ONE_HOT,
    THIMBLE_TRT_NON_ZERO,
    THIMBLE_TRT_GRID_SAMPLE,
    THIMBLE_TRT_NMS,
    THIMBLE_TRT_REVERSE_SEQUENCE,
    THIMBLE_TRT_NORMALIZATION,
    THIMBLE_TRT_PLUGIN_V3,
    THIMBLE_TRT_SQUEEZE,
    THIMBLE_TRT_UNSQUEEZE,
    THIMBLE_TRT_CUMULATIVE,
    // Only in 8.x.
    THIMBLE_TRT_FULLY_CONNECTED = 100,
    THIMBLE_TRT_RNN_V2,
    // These are added as layers are, but the network does not list them among its layers.
    THIMBLE_TRT_INPUT = 200, // set its output's "name", "data_type" and "shape"
    THIMBLE_TRT_LOOP,
    THIMBLE_TRT_CONDITIONAL
} thimble_trt_layer_type;

// `owner` is the loop or the conditional of a layer that bounds one, and otherwise 0. An input of 0
// is left out.
THIMBLE_API thimble_status thimble_trt_network_add(thimble_trt_network *network,
                                                   thimble_trt_layer_type type, int owner,
                                                   const int *inputs, int input_count, int *layer,
                                                   thimble_error *error);
// Adds a layer of one of the plugins' types, and takes over the plugin even if it fails. The last
// `shape_input_count` of the inputs are shape inputs.
THIMBLE_API thimble_status thimble_trt_network_add_plugin(
    thimble_trt_network *network, thimble_trt_layer_type type, thimble_trt_plugin *plugin,
    const int *inputs, int input_count, int shape_input_count, int *layer, thimble_error *error);

// ---- Properties ----

// Integers, flags, enumerations, dimensions and parts are THIMBLE_INT64, and reals THIMBLE_FLOAT64.
// Text is THIMBLE_UINT8, and is given out with a 0 after it. Weights may have any type, and alone
// are not copied: they last until the last build.
typedef struct thimble_trt_array {
    thimble_type type;
    int64_t count; // THIMBLE_UNKNOWN for dimensions whose rank is
    const void *data;
} thimble_trt_array;

// The index of an RNN's "gate_weights" and "gate_bias". `gate` is the value of an RNNGateType.
#define THIMBLE_TRT_GATE_INDEX(layer, gate, is_for_input)                                          \
    (16 * (layer) + 2 * (gate) + (is_for_input))

// Enumerations have TensorRT's values, and a data type of -1 is none. Those with [] take an index,
// and those with * cannot be set.
//
//   any part       name, type* (-1 for a tensor and for the network)
//   the network    layers*, inputs*, outputs*, has_implicit_batch*, has_dynamic_ranges*,
//                  failed_node* (of the last parse)
//   a tensor       shape, data_type, dimension_name[], dynamic_range (empty, or two reals),
//   formats,
//                  location, is_input*, is_output, is_shape*
//   a layer        input[], inputs*, outputs*, owner*, precision, output_type[], metadata, and the
//                  parameters of its type, as NvInfer.h spells them
//
// What is given out lasts until the network's next call; text and weights as long as the network.
THIMBLE_API thimble_status thimble_trt_network_get(thimble_trt_network *network, int part,
                                                   const char *property, int index,
                                                   thimble_trt_array *value, thimble_error *error);
// Most of TensorRT's setters cannot fail, so a refusal also fails every build, until
// that property is set again.
THIMBLE_API thimble_status thimble_trt_network_set(thimble_trt_network *network, int part,
                                                   const char *property, int index,
                                                   const thimble_trt_array *value,
                                                   thimble_error *error);
// Names the weights at this address for a refitter, in each layer that has them.
THIMBLE_API thimble_status thimble_trt_network_name_weights(thimble_trt_network *network,
                                                            const void *weights, const char *name,
                                                            thimble_error *error);

// ---- As bytes ----

// Gives the sink all that was said of the network, which must have no plugin layer. A model that
// was parsed from a file goes by its path, unless `holds_model`.
THIMBLE_API thimble_status thimble_trt_network_save(thimble_trt_network *network, bool holds_model,
                                                    const thimble_trt_sink *sink,
                                                    thimble_error *error);
// Says it all again to an empty network. `bytes` outlives that, and is aligned to 8.
THIMBLE_API thimble_status thimble_trt_network_restore(thimble_trt_network *network,
                                                       const void *bytes, size_t size,
                                                       thimble_error *error);

#ifdef __cplusplus
}
#endif

#endif
