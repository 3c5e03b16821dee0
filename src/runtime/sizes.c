#include "runtime/sizes.h"

#include "format/plan_check.h"

Sizes sizes_carve(const Plan *plan, const uint64_t *repeat_masks, Carver *carver) {
    Sizes sizes = {.plan = plan, .repeat_masks = repeat_masks};
    sizes.symbols = CARVE(carver, int64_t, plan->symbol_count);
    sizes.spans = CARVE(carver, SizeSpan, plan->symbol_count);
    sizes.values = CARVE(carver, Value, plan->size_count);
    sizes.has_wrapped = CARVE(carver, bool, plan->size_count);
    sizes.is_absent = CARVE(carver, bool, plan->input_count);
    return sizes;
}

static bool wraps(const PlanSize *size, const Value *arguments) {
    int64_t result = 0;
    if (size->type == VALUE_INTEGER && size->op == OP_ADD) {
        return __builtin_add_overflow(arguments[0].integer, arguments[1].integer, &result);
    }
    if (size->type == VALUE_INTEGER && size->op == OP_MULTIPLY) {
        return __builtin_mul_overflow(arguments[0].integer, arguments[1].integer, &result);
    }
    return false;
}

void sizes_evaluate_one(Sizes *sizes, SizeId id) {
    const PlanSize *size = &sizes->plan->sizes[id];
    if (size->op == OP_CONSTANT) {
        sizes->values[id] = size->value;
        return;
    }
    if (size->op == OP_SYMBOL || size->op == OP_LOAD) {
        sizes->values[id].integer = size->op == OP_SYMBOL ? sizes->symbols[size->value.integer] : 0;
        sizes->has_wrapped[id] = false;
        return;
    }
    Value arguments[3] = {0};
    ValueType argument_type = VALUE_INTEGER;
    bool has_wrapped = false;
    for (int i = 0; i < operation_arity(size->op); i++) {
        SizeId argument = size->arguments[i];
        arguments[i] = sizes->values[argument];
        argument_type = sizes->plan->sizes[argument].type;
        bool is_discarded = size->op == OP_SELECT && i == (arguments[0].integer ? 2 : 1);
        has_wrapped |= sizes->has_wrapped[argument] && !is_discarded;
    }
    sizes->values[id] = operation_apply(size->op, size->type, argument_type, arguments);
    sizes->has_wrapped[id] = has_wrapped || wraps(size, arguments);
}

void sizes_evaluate(Sizes *sizes) {
    for (SizeId id = 0; id < sizes->plan->size_count; id++) {
        sizes_evaluate_one(sizes, id);
    }
}

static SizeSpan find_span(const Sizes *sizes, uint64_t bit) {
    SizeSpan span = {0, sizes->plan->size_count};
    while (span.begin < span.end && !(sizes->repeat_masks[span.begin] & bit)) {
        span.begin++;
    }
    while (span.begin < span.end && !(sizes->repeat_masks[span.end - 1] & bit)) {
        span.end--;
    }
    return span;
}

void sizes_set_index(Sizes *sizes, uint32_t index_symbol, int64_t index) {
    if (sizes->symbols[index_symbol] == index) {
        return;
    }
    sizes->symbols[index_symbol] = index;
    uint64_t bit = repeat_bit(index_symbol);
    SizeSpan *span = &sizes->spans[index_symbol];
    if (span->end == 0) {
        *span = find_span(sizes, bit);
    }
    for (SizeId id = span->begin; id < span->end; id++) {
        if (sizes->repeat_masks[id] & bit) {
            sizes_evaluate_one(sizes, id);
        }
    }
}

static bool rank_depends_on_data(const Sizes *sizes, const PlanPort *port) {
    return port->varying_rank && sizes->repeat_masks[port->varying_rank - 1] != 0;
}

static int rank_of(const Sizes *sizes, const PlanPort *port) {
    int64_t rank = port->varying_rank ? sizes_integer(sizes, port->varying_rank - 1) : port->rank;
    return (int)(rank >= 0 && rank < port->rank ? rank : port->rank);
}

bool sizes_depend_on_data(const Sizes *sizes, const PlanPort *port) {
    bool depends = rank_depends_on_data(sizes, port);
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        depends |= sizes->repeat_masks[port->dims[axis]] != 0;
    }
    return depends;
}

bool sizes_lack_bound(const Sizes *sizes, const PlanPort *port) {
    bool lacks = false;
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        lacks |= sizes->repeat_masks[sizes_largest_dim(sizes, port, axis)] != 0;
    }
    return lacks;
}

thimble_shape sizes_shape(const Sizes *sizes, const PlanPort *port) {
    thimble_shape shape = {rank_depends_on_data(sizes, port) ? (int)port->rank
                                                             : rank_of(sizes, port)};
    for (uint32_t axis = 0; axis < (uint32_t)shape.rank; axis++) {
        SizeId largest = sizes_largest_dim(sizes, port, axis);
        shape.dims[axis] =
            sizes->repeat_masks[largest] ? THIMBLE_UNKNOWN : sizes_integer(sizes, largest);
    }
    return shape;
}

thimble_shape sizes_result_shape(const Sizes *sizes, const PlanPort *port) {
    thimble_shape shape = {rank_of(sizes, port)};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = sizes_integer(sizes, port->dims[axis]);
    }
    return shape;
}
