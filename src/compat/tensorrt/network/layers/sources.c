// Layers that read no tensor's elements: inputs, constants, shapes and fills.
#include "compat/tensorrt/network/layers/families.h"
#include "compat/tensorrt/values.h"

static GraphValue *translate_input(LayerCall *call) {
    Translation *translation = call->translation;
    const NetworkPart *tensor = call->layer->outputs.items[0];
    const thimble_port own = declared_input(tensor);
    thimble_port port = own;
    if (!tensor->declared && (!port.type || port.shape.rank == THIMBLE_UNKNOWN ||
                              port.shape.rank + call->batch_axes > THIMBLE_MAX_RANK)) {
        work_fail(translation->work, THIMBLE_ERROR_ARGUMENT,
                  "input \"%s\" needs a type, and a shape of at most %d axes", port.name,
                  THIMBLE_MAX_RANK - call->batch_axes);
    }
    if (call->batch_axes) {
        port.shape =
            (thimble_shape){own.shape.rank + 1, {translation->max_batch > 1 ? THIMBLE_UNKNOWN : 1}};
        port.dim_names[0] = TRT_BATCH_AXIS;
        for (int axis = 0; axis < own.shape.rank; axis++) {
            port.shape.dims[axis + 1] = own.shape.dims[axis];
            port.dim_names[axis + 1] = own.dim_names[axis];
        }
    }
    port.name = translation->is_draft ? take_name(translation, port.name) : port.name;
    GraphValue *input = graph_input_for(call, &port);
    float magnitude = range_magnitude(tensor);
    if (port.type == THIMBLE_INT8 && magnitude > 0 && !tensor->declared) {
        input = NODE(call, "DequantizeLinear", input,
                     scalar_constant(call, THIMBLE_FLOAT32, magnitude / INT8_MAX));
        add_to_graph(input);
    }
    return input;
}

static GraphValue *translate_constant(LayerCall *call) {
    const Numbers shape = joined_numbers(repeated_number(1, call->batch_axes),
                                         layer_numbers(call, "shape", THIMBLE_UNKNOWN));
    GraphValue *weights = layer_weights(call, "weights", 0, shape);
    const Statement *setting = find_setting(call->layer, "weights", 0);
    for (int axis = 0; axis < shape.count && !weights && setting; axis++) {
        if (shape.at[axis] == 0) {
            weights = constant_over(call, "weights", setting->value.type, shape, NULL);
        }
    }
    if (!weights) {
        layer_fail(call, "it needs weights");
    }
    return weights;
}

static GraphValue *translate_shape(LayerCall *call) {
    GraphValue *shape = NODE(call, "Shape", call->inputs[0]);
    return call->translation->network->options.has_int32_shapes
               ? cast_value(call, shape, THIMBLE_INT32)
               : shape;
}

// TensorRT's FillOperation.
enum {
    LINEAR_FILL,
    UNIFORM_FILL,
    NORMAL_FILL,
    FILL_OPERATION_COUNT
};

// start + the sum over the axes of position * step
static GraphValue *fill_linearly(const LayerCall *call, GraphValue *shape, GraphValue *start,
                                 GraphValue *steps) {
    int rank = rank_of_value(shape) == 1 ? (int)dim_of_value(shape, 0) : THIMBLE_UNKNOWN;
    if (rank < 0 || rank > THIMBLE_MAX_RANK) {
        layer_fail(call, "its shape must be a vector of at most %d sizes", THIMBLE_MAX_RANK);
    }
    steps = reshape_value(call, steps, NUMBERS(rank));
    GraphValue *y = reshape_value(call, start, (Numbers){0});
    thimble_type type = type_of_value(start);
    for (int axis = 0; axis < rank; axis++) {
        GraphValue *place = scalar_constant(call, THIMBLE_INT64, axis);
        GraphValue *positions =
            NODE(call, "Range", scalar_constant(call, THIMBLE_INT64, 0),
                 NODE(call, "Gather", shape, place), scalar_constant(call, THIMBLE_INT64, 1));
        positions = unsqueeze_value(call, cast_value(call, positions, type),
                                    numbers_between(1, rank - axis));
        y = NODE(call, "Add", y, NODE(call, "Mul", positions, NODE(call, "Gather", steps, place)));
    }
    return y;
}

static GraphValue *translate_fill(LayerCall *call) {
    GraphValue *shape = cast_value(call, layer_input(call, 0), THIMBLE_INT64);
    shape = shape ? shape : vector_constant(call, layer_numbers(call, "shape", THIMBLE_UNKNOWN));
    GraphValue *alpha = layer_input(call, 1);
    GraphValue *beta = layer_input(call, 2);
    thimble_type type = asked_type(call->layer, "to_type", 0);
    type = type ? type : asked_type(call->layer, "output_type", 0);
    type = type ? type : (alpha ? type_of_value(alpha) : THIMBLE_FLOAT32);
    alpha = alpha ? cast_value(call, alpha, type)
                  : scalar_constant(call, type, layer_real(call, "alpha"));
    beta =
        beta ? cast_value(call, beta, type) : scalar_constant(call, type, layer_real(call, "beta"));
    int64_t operation = layer_integer(call, "operation");
    if (operation == LINEAR_FILL) {
        return fill_linearly(call, shape, alpha, beta);
    }
    GraphValue *noise =
        NODE(call, operation == UNIFORM_FILL ? "RandomUniformLike" : "RandomNormalLike",
             NODE(call, "ConstantOfShape", shape));
    GraphValue *spread = operation == UNIFORM_FILL ? NODE(call, "Sub", beta, alpha) : beta;
    return NODE(call, "Add", NODE(call, "Mul", cast_value(call, noise, type), spread), alpha);
}

// The network's outputs are made to pass through it.
static GraphValue *translate_assertion(LayerCall *call) {
    (void)call;
    return NULL;
}

const LayerKind SOURCE_LAYERS[] = {
    {THIMBLE_TRT_INPUT, "Input", translate_input},
    {THIMBLE_TRT_CONSTANT, "Constant", translate_constant, 0, 0,
     PROPERTIES({"shape", PROPERTY_DIMS}, {"weights", PROPERTY_WEIGHTS}), "Constant"},
    {THIMBLE_TRT_SHAPE, "Shape", translate_shape, 1, 1, NULL, "Shape Size",
     .needs_explicit_batch = true},
    {THIMBLE_TRT_FILL, "Fill", translate_fill, 0, 3,
     PROPERTIES({"shape", PROPERTY_DIMS}, {"operation", PROPERTY_INTEGER, 0, FILL_OPERATION_COUNT},
                {"alpha", PROPERTY_REAL}, {"beta", PROPERTY_REAL, 1},
                {"to_type", PROPERTY_DATA_TYPE, -1}),
     "Range ConstantOfShape RandomUniform RandomUniformLike RandomNormal RandomNormalLike",
     .shape_inputs = 0x1, .needs_explicit_batch = true},
    {THIMBLE_TRT_ASSERTION, "Assertion", translate_assertion, 1, 1,
     PROPERTIES({"message", PROPERTY_TEXT}), .output_count = -1, .shape_inputs = 0x1,
     .needs_explicit_batch = true},
    {0},
};
