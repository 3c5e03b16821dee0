#include "builder/onnx/ops/tensorrt/fields.h"

#include <string.h>

static Tensor *numbers_of(const Call *call, const OnnxAttribute *field) {
    Graph *graph = call->graph;
    switch (field->type) {
    case ATTRIBUTE_FLOAT:
        return map_filled(graph, THIMBLE_FLOAT64, &(Shape){0}, field->real);
    case ATTRIBUTE_INTEGER:
        return map_filled(graph, THIMBLE_FLOAT64, &(Shape){0}, (double)field->integer);
    case ATTRIBUTE_FLOATS:
        return literal_from(graph, THIMBLE_FLOAT64, field->reals.items, field->reals.count);
    case ATTRIBUTE_INTEGERS:
        return literal_from(graph, THIMBLE_INT64, field->integers.items, field->integers.count);
    case ATTRIBUTE_TENSOR:
        return lower_tensor(call, field->tensor);
    default:
        call_fail(call, "the attribute \"%s\" must hold numbers", field->name);
    }
}

Tensor *vector_field(const Call *call, const char *name) {
    for (int i = 0; i < call->attributes.count; i++) {
        if (strcmp(call->attributes.items[i].name, name) == 0) {
            return view_flat(numbers_of(call, &call->attributes.items[i]));
        }
    }
    return NULL;
}

static const Expr *number_field(const Call *call, const char *name, ValueType type) {
    const Tensor *field = vector_field(call, name);
    if (field && !expr_is(field->shape.dims[0], 1)) {
        call_fail(call, "the attribute \"%s\" must be one number", name);
    }
    return field ? expr_convert(field->elements[0], type) : NULL;
}

double real_field(const Call *call, const char *name, double fallback) {
    const Expr *number = number_field(call, name, VALUE_DOUBLE);
    return number ? number->value.real : fallback;
}

int64_t integer_field(const Call *call, const char *name, int64_t fallback) {
    const Expr *number = number_field(call, name, VALUE_INTEGER);
    return number ? number->value.integer : fallback;
}
