#include "builder/onnx/call.h"

#include <stdio.h>
#include <string.h>

enum {
    MESSAGE_CAPACITY = 1024
};

static _Noreturn void fail_with(const Call *call, thimble_status status, const char *message) {
    graph_fail(call->graph, status, "%s (opset %" PRId64 "): %s", call->node->op_type, call->opset,
               message);
}

void call_fail(const Call *call, const char *format, ...) {
    char message[MESSAGE_CAPACITY];
    va_list list;
    va_start(list, format);
    vsnprintf(message, sizeof message, format, list);
    va_end(list);
    fail_with(call, THIMBLE_ERROR_MODEL, message);
}

void call_refuse(const Call *call, const char *format, ...) {
    char message[MESSAGE_CAPACITY];
    va_list list;
    va_start(list, format);
    vsnprintf(message, sizeof message, format, list);
    va_end(list);
    fail_with(call, THIMBLE_ERROR_UNSUPPORTED, message);
}

// ---- Inputs and outputs ----

Tensor *call_input(const Call *call, int index) {
    return index < call->input_count ? call->inputs[index] : NULL;
}

Tensor *ranked_input(const Call *call, int index, int min_rank, int max_rank) {
    Tensor *input = call_input(call, index);
    if (!input || (input->shape.rank >= min_rank && input->shape.rank <= max_rank)) {
        return input;
    }
    const char *shape = shape_to_string(call->graph, &input->shape);
    if (min_rank == max_rank) {
        call_fail(call, "input %d has the shape %s, but must have rank %d", index, shape, min_rank);
    }
    call_fail(call, "input %d has the shape %s, but must have a rank from %d to %d", index, shape,
              min_rank, max_rank);
}

Tensor *shaped_input(const Call *call, int index, const Shape *shape) {
    Tensor *input = ranked_input(call, index, shape->rank, shape->rank);
    for (int axis = 0; input && axis < shape->rank; axis++) {
        if (input->shape.dims[axis] != shape->dims[axis]) {
            const char *subject = work_format(
                call->graph->work, "axis %d of input %d and the size that the other inputs imply",
                axis, index);
            graph_require_equal(call->graph, input->shape.dims[axis], shape->dims[axis], subject);
        }
    }
    return input;
}

static void require_one_element(const Call *call, int index) {
    const Shape *shape = &call->inputs[index]->shape;
    if (!expr_is(shape_element_count(call->graph, shape), 1)) {
        call_fail(call, "input %d has the shape %s, but must have one element", index,
                  shape_to_string(call->graph, shape));
    }
}

const Expr *scalar_input(const Call *call, int index) {
    Tensor *input = call_input(call, index);
    if (!input) {
        return NULL;
    }
    const Expr *count = shape_element_count(call->graph, &input->shape);
    if (expr_is_constant(count)) {
        require_one_element(call, index);
    }
    graph_require_equal(call->graph, count, expr_integer(call->graph, 1),
                        "the number of elements of a scalar input and 1");
    const Expr *zeros[MAX_RANK];
    for (int axis = 0; axis < input->shape.rank; axis++) {
        zeros[axis] = expr_integer(call->graph, 0);
    }
    return input->elements ? input->elements[0] : expr_load(input, zeros);
}

bool wants_output(const Call *call, int index) {
    return index < call->output_count && call->node->outputs.items[index][0];
}

void set_output(Call *call, int index, Tensor *value) {
    if (index < call->output_count) {
        call->outputs[index] = value;
    }
}

static ExprList known_elements(const Call *call, int index, bool must_be_constant) {
    ExprList list = {0};
    Tensor *input = call_input(call, index);
    if (!input || expr_is(shape_element_count(call->graph, &input->shape), 0)) {
        return list;
    }
    int count;
    const Expr *const *elements =
        graph_known_elements(call->graph, input, must_be_constant, &count);
    for (int i = 0; i < count; i++) {
        LIST_PUSH(call->graph->work, list, elements[i]);
    }
    return list;
}

ExprList known_values(const Call *call, int index) {
    return known_elements(call, index, false);
}

static const Expr *as_size(const Expr *value) {
    return value->type == VALUE_INTEGER ? graph_read_integer(value) : value;
}

ExprList known_sizes(const Call *call, int index) {
    ExprList sizes = known_values(call, index);
    for (int i = 0; i < sizes.count; i++) {
        sizes.items[i] = as_size(sizes.items[i]);
    }
    return sizes;
}

IntegerList known_integers(const Call *call, int index) {
    ExprList elements = known_elements(call, index, true);
    IntegerList list = {0};
    for (int i = 0; i < elements.count; i++) {
        const Expr *integer = expr_convert(elements.items[i], VALUE_INTEGER);
        LIST_PUSH(call->graph->work, list, integer->value.integer);
    }
    return list;
}

Shape known_shape(const Call *call, int index) {
    ExprList sizes = known_values(call, index);
    require_rank_fits(call, sizes.count);
    Shape shape = {sizes.count};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = checked_dim(call, sizes.items[axis]);
    }
    return shape;
}

static const Expr *known_element(const Call *call, int index, bool must_be_constant) {
    require_one_element(call, index);
    int count;
    return graph_known_elements(call->graph, call->inputs[index], must_be_constant, &count)[0];
}

const Expr *known_value(const Call *call, int index) {
    return known_element(call, index, false);
}

const Expr *known_size(const Call *call, int index) {
    return as_size(known_value(call, index));
}

int64_t known_integer(const Call *call, int index) {
    return expr_convert(known_element(call, index, true), VALUE_INTEGER)->value.integer;
}

// ---- Attributes ----

const OnnxAttribute *find_attribute(const Call *call, const char *name, AttributeType type) {
    static const char *const TYPE_NAMES[] = {
        [ATTRIBUTE_FLOAT] = "a float",
        [ATTRIBUTE_INTEGER] = "an integer",
        [ATTRIBUTE_STRING] = "a string",
        [ATTRIBUTE_TENSOR] = "a tensor",
        [ATTRIBUTE_GRAPH] = "a graph",
        [ATTRIBUTE_FLOATS] = "a list of floats",
        [ATTRIBUTE_INTEGERS] = "a list of integers",
        [ATTRIBUTE_STRINGS] = "a list of strings",
    };
    for (int i = 0; i < call->attributes.count; i++) {
        const OnnxAttribute *attribute = &call->attributes.items[i];
        if (strcmp(attribute->name, name) != 0) {
            continue;
        }
        if (attribute->type != type) {
            call_fail(call, "the attribute \"%s\" must be %s", name, TYPE_NAMES[type]);
        }
        return attribute;
    }
    return NULL;
}

const OnnxAttribute *required_attribute(const Call *call, const char *name, AttributeType type) {
    const OnnxAttribute *attribute = find_attribute(call, name, type);
    if (!attribute) {
        call_fail(call, "the attribute \"%s\" is missing", name);
    }
    return attribute;
}

int64_t integer_attribute(const Call *call, const char *name, int64_t fallback) {
    const OnnxAttribute *attribute = find_attribute(call, name, ATTRIBUTE_INTEGER);
    return attribute ? attribute->integer : fallback;
}

int64_t count_attribute(const Call *call, const char *name, int64_t fallback) {
    int64_t count = fallback > 0 ? integer_attribute(call, name, fallback)
                                 : required_attribute(call, name, ATTRIBUTE_INTEGER)->integer;
    if (count < 1 || count > MAX_DIMENSION) {
        call_fail(call, "the attribute \"%s\" is %" PRId64 ", but must be from 1 to %d", name,
                  count, MAX_DIMENSION);
    }
    return count;
}

bool flag_attribute(const Call *call, const char *name, bool fallback) {
    int64_t flag = integer_attribute(call, name, fallback);
    if (flag != 0 && flag != 1) {
        call_fail(call, "the attribute \"%s\" is %" PRId64 ", but must be 0 or 1", name, flag);
    }
    return flag == 1;
}

double real_attribute(const Call *call, const char *name, double fallback) {
    const OnnxAttribute *attribute = find_attribute(call, name, ATTRIBUTE_FLOAT);
    return attribute ? attribute->real : fallback;
}

const OnnxGraph *graph_attribute(const Call *call, const char *name) {
    return required_attribute(call, name, ATTRIBUTE_GRAPH)->graph;
}

IntegerList integers_attribute(const Call *call, const char *name) {
    const OnnxAttribute *attribute = find_attribute(call, name, ATTRIBUTE_INTEGERS);
    return attribute ? attribute->integers : (IntegerList){0};
}

int choice_attribute(const Call *call, const char *name, const char *const *choices) {
    const OnnxAttribute *attribute = find_attribute(call, name, ATTRIBUTE_STRING);
    if (!attribute) {
        return 0;
    }
    for (int i = 0; choices[i]; i++) {
        if (strcmp(attribute->string, choices[i]) == 0) {
            return i;
        }
    }
    Text list = {call->graph->work};
    for (int i = 0; choices[i]; i++) {
        text_append(&list, "%s%s", i > 0 ? ", " : "", choices[i]);
    }
    call_fail(call, "the attribute \"%s\" is \"%s\", but must be one of: %s", name,
              attribute->string, text_string(&list));
}

thimble_type type_attribute(const Call *call, const char *name, thimble_type fallback) {
    int64_t type = fallback ? integer_attribute(call, name, 0)
                            : required_attribute(call, name, ATTRIBUTE_INTEGER)->integer;
    if (type == 0 && fallback) {
        return fallback;
    }
    if (!onnx_type_is_supported(type)) {
        call_refuse(call, "the type %s is not supported", onnx_type_name(type));
    }
    return (thimble_type)type;
}

IntegerList integers_from_either(const Call *call, const char *attribute, int input) {
    return call_input(call, input) ? known_integers(call, input)
                                   : integers_attribute(call, attribute);
}

ExprList values_from_either(const Call *call, const char *attribute, int input) {
    ExprList sizes = known_values(call, input);
    IntegerList integers = integers_attribute(call, attribute);
    for (int i = 0; i < integers.count; i++) {
        LIST_PUSH(call->graph->work, sizes, expr_integer(call->graph, integers.items[i]));
    }
    return sizes;
}

// ---- Axes and sizes ----

int checked_axis(const Call *call, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank) {
        call_fail(call, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    }
    return (int)(axis < 0 ? axis + rank : axis);
}

int axis_attribute(const Call *call, int64_t fallback, int rank) {
    return checked_axis(call, integer_attribute(call, "axis", fallback), rank);
}

uint32_t checked_axes(const Call *call, IntegerList axes, int rank) {
    uint32_t mask = 0;
    for (int i = 0; i < axes.count; i++) {
        int axis = checked_axis(call, axes.items[i], rank);
        if (mask & (1U << axis)) {
            call_fail(call, "axis %d is given twice", axis);
        }
        mask |= 1U << axis;
    }
    return mask;
}

IntegerList axes_or_first(const Call *call, IntegerList axes, int fallback_count, int rank) {
    IntegerList result = {0};
    checked_axes(call, axes, rank);
    for (int i = 0; i < (axes.count ? axes.count : fallback_count); i++) {
        int64_t axis = checked_axis(call, axes.count ? axes.items[i] : i, rank);
        LIST_PUSH(call->graph->work, result, axis);
    }
    return result;
}

void require_rank_fits(const Call *call, int rank) {
    if (rank > MAX_RANK) {
        call_refuse(call, "it needs a tensor of rank %d; the limit is %d", rank, MAX_RANK);
    }
}

void require_count(const Call *call, int count, int expected, const char *subject) {
    if (count != expected) {
        call_fail(call, "%s has %d values, but must have %d", subject, count, expected);
    }
}

const Expr *checked_dim(const Call *call, const Expr *size) {
    if (size->max < 0) {
        call_fail(call, "a dimension would be %s", expr_to_string(size));
    }
    if (size->min > MAX_DIMENSION) {
        call_refuse(call, "a dimension would be %s; the limit is %d", expr_to_string(size),
                    MAX_DIMENSION);
    }
    size = graph_read_size(size, NULL);
    const Expr *zero = expr_integer(call->graph, 0);
    graph_require_at_most(call->graph, expr_subtract(zero, size), zero,
                          "the amount by which a dimension is negative");
    // Only what is never negative keeps its bound in a product.
    return size->contents & HAS_BOUNDED_SIZE ? expr_max(size, zero) : size;
}

int64_t fixed_size(const Call *call, const Expr *size, const char *subject) {
    if (!expr_is_constant(size)) {
        refuse_unknown(size, work_format(call->graph->work, "%s (opset %" PRId64 "): %s",
                                         call->node->op_type, call->opset, subject));
    }
    return size->value.integer;
}

const Expr *exact_quotient(const Call *call, const Expr *size, int64_t divisor,
                           const char *subject) {
    const Expr *quotient = expr_floor_divide(size, expr_integer(call->graph, divisor));
    graph_require_equal(
        call->graph, size, expr_times(quotient, divisor),
        work_format(call->graph->work, "%s and a multiple of %" PRId64, subject, divisor));
    return quotient;
}
