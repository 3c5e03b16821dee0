#include "builder/onnx/ops/compose.h"

Call inner_call(const Call *call, const char *name, TensorList inputs) {
    Call inner = *call;
    inner.opset = NEWEST_OPSET;
    inner.op = find_operator(name, inner.opset);
    inner.attributes = (AttributeList){0};
    inner.input_count = inputs.count;
    inner.inputs = WORK_NEW(call->graph->work, Tensor *, inputs.count);
    for (int i = 0; i < inputs.count; i++) {
        inner.inputs[i] = inputs.items[i];
    }
    want_outputs(&inner, 1);
    return inner;
}

void use_opset(Call *inner, int64_t opset) {
    inner->opset = opset;
    inner->op = find_operator(inner->op->name, opset);
}

void want_same_outputs(Call *inner, const Call *call) {
    inner->node = call->node;
    inner->outputs = call->outputs;
    inner->output_count = call->output_count;
}

void want_outputs(Call *inner, int count) {
    Work *work = inner->graph->work;
    OnnxNode *node = WORK_NEW(work, OnnxNode, 1);
    *node = *inner->node;
    node->outputs = (NameList){0};
    for (int i = 0; i < count; i++) {
        LIST_PUSH(work, node->outputs, "wanted");
    }
    inner->node = node;
    inner->outputs = WORK_NEW(work, Tensor *, count);
    inner->output_count = count;
}

static void give(Call *inner, OnnxAttribute attribute) {
    LIST_PUSH(inner->graph->work, inner->attributes, attribute);
}

void give_integer(Call *inner, const char *name, int64_t value) {
    give(inner, (OnnxAttribute){name, "", ATTRIBUTE_INTEGER, .integer = value});
}

void give_real(Call *inner, const char *name, double value) {
    give(inner, (OnnxAttribute){name, "", ATTRIBUTE_FLOAT, .real = value});
}

void give_string(Call *inner, const char *name, const char *value) {
    give(inner, (OnnxAttribute){name, "", ATTRIBUTE_STRING, .string = value});
}

void give_integers(Call *inner, const char *name, IntegerList values) {
    give(inner, (OnnxAttribute){name, "", ATTRIBUTE_INTEGERS, .integers = values});
}

// Of two with one name, find_attribute takes the first.
void pass_attributes(Call *inner, const Call *call) {
    for (int i = 0; i < call->attributes.count; i++) {
        if (operator_has_attribute(inner->op, call->attributes.items[i].name)) {
            give(inner, call->attributes.items[i]);
        }
    }
}

Tensor *result_of(Call *inner) {
    check_signature(inner);
    inner->op->lower(inner);
    return inner->outputs[0];
}

Tensor *apply(const Call *call, const char *name, TensorList inputs) {
    Call inner = inner_call(call, name, inputs);
    return result_of(&inner);
}

Tensor *apply_with_attributes(const Call *call, const char *name, TensorList inputs) {
    Call inner = inner_call(call, name, inputs);
    pass_attributes(&inner, call);
    return result_of(&inner);
}

Tensor *plus(const Call *call, Tensor *x, Tensor *addend) {
    if (!addend) {
        return x;
    }
    const Expr *own = load_in_place(x);
    const Expr *other = expr_convert(load_stretched(call, addend, &x->shape), own->type);
    return map_like(x, expr_add(own, other));
}

Tensor *to_channels_first(Tensor *x, bool last) {
    int permutation[MAX_RANK] = {0, x->shape.rank - 1};
    for (int axis = 2; axis < x->shape.rank; axis++) {
        permutation[axis] = axis - 1;
    }
    return last && x->shape.rank > 2 ? view_transpose(x, permutation) : x;
}

Tensor *to_channels_last(Tensor *x, bool last) {
    int permutation[MAX_RANK] = {0};
    for (int axis = 1; axis < x->shape.rank; axis++) {
        permutation[axis] = axis + 1 < x->shape.rank ? axis + 1 : 1;
    }
    return last && x->shape.rank > 2 ? view_transpose(x, permutation) : x;
}
