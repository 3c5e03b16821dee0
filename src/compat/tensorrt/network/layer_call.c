// Reading the properties of the layer that is translated.
#include "compat/tensorrt/network/layer_call.h"

#include <inttypes.h>

Numbers dims_of_shape(const thimble_shape *shape) {
    Numbers dims = {0};
    for (; dims.count < shape->rank; dims.count++) {
        dims.at[dims.count] = shape->dims[dims.count];
    }
    return dims;
}

Numbers repeated_number(int64_t value, int count) {
    Numbers numbers = {0};
    while (numbers.count < count && numbers.count < (int)COUNT_OF(numbers.at)) {
        numbers.at[numbers.count++] = value;
    }
    return numbers;
}

Numbers numbers_between(int first, int end) {
    Numbers numbers = repeated_number(first, end - first);
    for (int i = 0; i < numbers.count; i++) {
        numbers.at[i] += i;
    }
    return numbers;
}

Numbers joined_numbers(Numbers a, Numbers b) {
    for (int i = 0; i < b.count && a.count < (int)COUNT_OF(a.at); i++) {
        a.at[a.count++] = b.at[i];
    }
    return a;
}

// The widest that is asked for, of the layer or of its outputs.
static thimble_precision least_precision(const NetworkPart *layer) {
    thimble_precision precision = THIMBLE_PRECISION_MODEL;
    for (int i = -1; i < layer->outputs.count; i++) {
        thimble_type type =
            i < 0 ? asked_type(layer, "precision", 0) : asked_type(layer, "output_type", i);
        if (type == THIMBLE_FLOAT32 || type == THIMBLE_BFLOAT16) {
            return THIMBLE_PRECISION_FP32;
        }
        precision = type == THIMBLE_FLOAT16 ? THIMBLE_PRECISION_FP16 : precision;
    }
    return precision;
}

LayerCall layer_call(Translation *translation, const NetworkPart *layer) {
    Work *work = translation->work;
    return (LayerCall){translation,
                       layer,
                       translation->batch_axes,
                       WORK_NEW(work, GraphValue *, (size_t)layer->inputs.count + 1),
                       layer->inputs.count,
                       WORK_NEW(work, GraphValue *, (size_t)layer->outputs.count + 1),
                       least_precision(layer)};
}

void layer_fail(const LayerCall *call, const char *format, ...) {
    thimble_error reason;
    va_list list;
    va_start(list, format);
    error_set_list(&reason, THIMBLE_ERROR_MODEL, format, list);
    va_end(list);
    work_fail(call->translation->work, THIMBLE_ERROR_MODEL, "layer \"%s\": %s",
              part_name(call->layer), reason.message);
}

GraphValue *layer_input(const LayerCall *call, int index) {
    return index < call->input_count ? call->inputs[index] : NULL;
}

int layer_rank(const LayerCall *call) {
    return rank_of_value(call->inputs[0]) - call->batch_axes;
}

int64_t layer_integer(const LayerCall *call, const char *property) {
    const Statement *setting = find_setting(call->layer, property, 0);
    const LayerProperty *row = find_property(call->layer, property);
    if (setting) {
        return *(const int64_t *)setting->value.data;
    }
    if (row->kind == PROPERTY_CHANNEL_AXIS || row->kind == PROPERTY_CHANNEL_MASK) {
        int axis = channel_axis_for(layer_rank(call));
        return row->kind == PROPERTY_CHANNEL_AXIS ? axis : (int64_t)1 << axis;
    }
    return (int64_t)row->fallback;
}

double layer_real(const LayerCall *call, const char *property) {
    const Statement *setting = find_setting(call->layer, property, 0);
    return setting ? *(const double *)setting->value.data
                   : find_property(call->layer, property)->fallback;
}

const char *layer_text(const LayerCall *call, const char *property) {
    const Statement *setting = find_setting(call->layer, property, 0);
    return setting ? setting->value.data : "";
}

Numbers layer_numbers(const LayerCall *call, const char *property, int count) {
    const Statement *setting = find_setting(call->layer, property, 0);
    const LayerProperty *row = find_property(call->layer, property);
    if (!setting && row->kind == PROPERTY_PERMUTATION) {
        return numbers_between(0, count);
    }
    if (!setting && row->kind == PROPERTY_PER_AXIS) {
        return repeated_number((int64_t)row->fallback, count);
    }
    if (!setting) {
        layer_fail(call, "it needs its %s", property);
    }
    Numbers numbers = {(int)setting->value.count};
    for (int i = 0; i < numbers.count; i++) {
        numbers.at[i] = ((const int64_t *)setting->value.data)[i];
    }
    if (row->kind == PROPERTY_PERMUTATION && numbers.count > count) {
        numbers.count = count;
    }
    if (count != THIMBLE_UNKNOWN && numbers.count != count) {
        layer_fail(call, "its %s has %d values, but needs %d", property, numbers.count, count);
    }
    return numbers;
}

int layer_axis(const LayerCall *call, const char *property) {
    int64_t axis = layer_integer(call, property);
    int rank = layer_rank(call);
    if (axis < -rank || axis >= rank) {
        layer_fail(call, "its %s is %" PRId64 ", but its input has %d axes", property, axis, rank);
    }
    return (int)(axis < 0 ? axis + rank : axis) + call->batch_axes;
}

Numbers layer_axes(const LayerCall *call, const char *property) {
    uint64_t mask = (uint64_t)layer_integer(call, property);
    int rank = layer_rank(call);
    if (mask == 0 || mask >> rank) {
        layer_fail(call,
                   "its %s are %#" PRIx64 ", but must be bits for some of its input's %d axes",
                   property, mask, rank);
    }
    Numbers axes = {0};
    for (int axis = 0; axis < rank; axis++) {
        if (mask >> axis & 1) {
            axes.at[axes.count++] = axis + call->batch_axes;
        }
    }
    return axes;
}

GraphValue *layer_weights(const LayerCall *call, const char *property, int index, Numbers shape) {
    const Statement *setting = find_setting(call->layer, property, index);
    if (!setting || setting->value.count == 0) {
        return NULL;
    }
    int64_t count = setting->value.count;
    int64_t product = 1;
    int64_t *open = NULL;
    bool is_valid = true;
    for (int axis = 0; axis < shape.count; axis++) {
        if (shape.at[axis] == -1 && !open) {
            open = &shape.at[axis];
        } else {
            is_valid &=
                shape.at[axis] > 0 && !__builtin_mul_overflow(product, shape.at[axis], &product);
        }
    }
    if (!is_valid || (open ? count % product != 0 : count != product)) {
        layer_fail(call, "its %s has %" PRId64 " values, but needs %s%" PRId64, property, count,
                   open ? "a multiple of " : "", is_valid ? product : 0);
    }
    if (open) {
        *open = count / product;
    }
    return constant_over(call, property, setting->value.type, shape, setting->value.data);
}
