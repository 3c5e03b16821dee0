// Loops and conditionals. In a build each is one node, whose body has the layers that depend on the
// values that enter it. In a draft, the layers that bound one only stand for their shapes.
#include "compat/tensorrt/network/layers/families.h"

// TensorRT's TripLimit and LoopOutput.
enum {
    COUNT_LIMIT,
    WHILE_LIMIT
};

enum {
    LAST_VALUE,
    CONCATENATED,
    REVERSED
};

// A value of which only the type and the shape are known.
static GraphValue *unknown_like(const LayerCall *call, thimble_port port) {
    port.name = take_name(call->translation, part_name(call->layer));
    return graph_input_for(call, &port);
}

// From all the rounds' values, along a first axis, to a loop's output.
static GraphValue *arrange_rounds(const LayerCall *call, GraphValue *rounds, GraphValue *length) {
    int rank = rank_of_value(rounds);
    int64_t axis = layer_integer(call, "axis");
    if (axis < -rank || axis >= rank) {
        layer_fail(call, "its axis must be one of its output's %d", rank);
    }
    GraphValue *first = vector_constant(call, NUMBERS(0));
    if (layer_integer(call, "mode") == REVERSED) {
        GraphValue *back = vector_constant(call, NUMBERS(-1));
        rounds = NODE(call, "Slice", rounds, back, vector_constant(call, NUMBERS(INT64_MIN)), first,
                      back);
    }
    if (length) {
        rounds = NODE(call, "StridedSlice", rounds, first, reshape_value(call, length, NUMBERS(1)),
                      vector_constant(call, NUMBERS(1)), NULL, first);
        with_text(in_domain(rounds, "thimble", 1), "mode", "fill");
    }
    return transpose_value(call, rounds,
                           order_moving(rank, 0, (int)(axis < 0 ? axis + rank : axis)));
}

static GraphValue *element_at(const LayerCall *call, GraphValue *step) {
    int axis = layer_axis(call, "axis");
    if (layer_integer(call, "is_reversed")) {
        step = NODE(call, "Sub", scalar_constant(call, THIMBLE_INT64, -1), step);
    }
    return with_integer(NODE(call, "Gather", call->inputs[0], step), "axis", axis);
}

// ---- In a draft ----

static GraphValue *draft_unknown(LayerCall *call) {
    return unknown_like(call, *port_of_value(call->inputs[0]));
}

static GraphValue *draft_same(LayerCall *call) {
    return call->inputs[0];
}

static GraphValue *draft_iterator(LayerCall *call) {
    GraphValue *first = element_at(call, scalar_constant(call, THIMBLE_INT64, 0));
    return unknown_like(call, *port_of_value(first));
}

static GraphValue *draft_loop_output(LayerCall *call) {
    if (layer_integer(call, "mode") == LAST_VALUE) {
        return call->inputs[0];
    }
    thimble_port port = *port_of_value(unsqueeze_value(call, call->inputs[0], NUMBERS(0)));
    port.shape.dims[0] = THIMBLE_UNKNOWN;
    return arrange_rounds(call, unknown_like(call, port), layer_input(call, 1));
}

static GraphValue *draft_conditional_output(LayerCall *call) {
    thimble_port port = *port_of_value(call->inputs[0]);
    if (rank_of_value(call->inputs[1]) != port.shape.rank) {
        layer_fail(call, "its branches give different numbers of axes");
    }
    for (int axis = 0; axis < port.shape.rank; axis++) {
        if (port.shape.dims[axis] != dim_of_value(call->inputs[1], axis)) {
            port.shape.dims[axis] = THIMBLE_UNKNOWN;
            port.dim_names[axis] = "";
        }
    }
    return unknown_like(call, port);
}

// ---- Bodies ----

// `mode` is that of a trip limit or a loop's output, or THIMBLE_UNKNOWN for any.
static PartList members_of(const LayerCall *call, thimble_trt_layer_type type, int mode) {
    PartList found = {0};
    for (int i = 0; i < call->layer->members.count; i++) {
        NetworkPart *member = call->layer->members.items[i];
        const LayerCall own = layer_call(call->translation, member);
        if (is_layer_of(member, type) &&
            (mode == THIMBLE_UNKNOWN || layer_integer(&own, "mode") == mode)) {
            LIST_PUSH(call->translation->work, found, member);
        }
    }
    return found;
}

// A member's input, with whatever that needs of the open bodies.
static GraphValue *member_input(Translation *translation, const NetworkPart *member, int index) {
    NetworkPart *tensor = index < member->inputs.count ? member->inputs.items[index] : NULL;
    if (!tensor) {
        const LayerCall own = layer_call(translation, member);
        layer_fail(&own, "it lacks input %d", index);
    }
    translate_open_layers(translation, (PartList){&tensor->producer, 1});
    return value_of_tensor(translation, tensor);
}

// NULL if there is none.
static GraphValue *only_input(const LayerCall *call, PartList members) {
    if (members.count > 1) {
        layer_fail(call, "it has %d limits or conditions of one kind", members.count);
    }
    return members.count ? member_input(call->translation, members.items[0], 0) : NULL;
}

// Returns the graph around it.
static thimble_graph *enter_subgraph(Translation *translation) {
    thimble_graph *outer = translation->graph;
    work_check(translation->work, thimble_graph_add_subgraph(outer, &translation->graph,
                                                             work_error(translation->work)));
    return outer;
}

static thimble_attribute leave_subgraph(Translation *translation, thimble_graph *outer,
                                        const char *name) {
    const thimble_attribute body = {name, THIMBLE_ATTRIBUTE_GRAPH, .graph = translation->graph};
    translation->graph = outer;
    return body;
}

static void add_body_output(Translation *translation, GraphValue *value) {
    const thimble_port port = {add_to_graph(value)};
    work_check(translation->work,
               thimble_graph_add_output(translation->graph, &port, work_error(translation->work)));
}

// ---- Loops ----

typedef struct LoopParts {
    const LayerCall *call;
    PartList recurrences;
    PartList iterators;
    PartList collectors;
    PartList conditions;
} LoopParts;

static int begin_round(const LoopParts *loop, GraphValue *step, GraphValue *const *carried) {
    Translation *translation = loop->call->translation;
    int mark = open_body(translation, loop->call->layer);
    for (int i = 0; i < loop->recurrences.count; i++) {
        bind_entry(translation, loop->recurrences.items[i], carried[i]);
    }
    for (int i = 0; i < loop->iterators.count; i++) {
        NetworkPart *iterator = loop->iterators.items[i];
        LayerCall own = layer_call(translation, iterator);
        own.inputs[0] = member_input(translation, iterator, 0);
        bind_entry(translation, iterator, element_at(&own, step));
    }
    return mark;
}

// TensorRT asks before each round, and ONNX before the first and after each.
static GraphValue *condition_at(const LoopParts *loop, GraphValue *step,
                                GraphValue *const *carried) {
    int mark = begin_round(loop, step, carried);
    GraphValue *condition = only_input(loop->call, loop->conditions);
    close_body(loop->call->translation, loop->call->layer, mark);
    return condition;
}

static thimble_attribute make_loop_body(const LoopParts *loop, GraphValue *const *initial) {
    const LayerCall *call = loop->call;
    Translation *translation = call->translation;
    int count = loop->recurrences.count;
    GraphValue **values =
        WORK_NEW(translation->work, GraphValue *, (size_t)count + (size_t)loop->collectors.count);
    thimble_graph *outer = enter_subgraph(translation);
    GraphValue *step = unknown_like(call, (thimble_port){.type = THIMBLE_INT64});
    GraphValue *goes_on = unknown_like(call, (thimble_port){.type = THIMBLE_BOOL});
    for (int i = 0; i < count; i++) {
        values[i] = unknown_like(call, *port_of_value(initial[i]));
    }
    int mark = begin_round(loop, step, values);
    for (int i = 0; i < count; i++) {
        GraphValue *next = member_input(translation, loop->recurrences.items[i], 1);
        values[i] = cast_value(call, next, type_of_value(initial[i]));
    }
    for (int i = 0; i < loop->collectors.count; i++) {
        values[count + i] = member_input(translation, loop->collectors.items[i], 0);
    }
    close_body(translation, call->layer, mark);
    if (loop->conditions.count > 0) {
        step = NODE(call, "Add", step, scalar_constant(call, THIMBLE_INT64, 1));
        goes_on = condition_at(loop, step, values);
    }
    add_body_output(translation, goes_on);
    for (int i = 0; i < count + loop->collectors.count; i++) {
        add_body_output(translation, values[i]);
    }
    return leave_subgraph(translation, outer, "body");
}

static GraphValue *collector_length(Translation *translation, const NetworkPart *collector) {
    return collector->inputs.count > 1 ? member_input(translation, collector, 1) : NULL;
}

static void give_loop_outputs(const LoopParts *loop, GraphValue *first) {
    Translation *translation = loop->call->translation;
    int count = loop->recurrences.count;
    GraphValue **results =
        WORK_NEW(translation->work, GraphValue *, (size_t)count + (size_t)loop->collectors.count);
    for (int i = 0; i < count + loop->collectors.count; i++) {
        results[i] = i == 0 ? first : another_output(first);
    }
    const PartList lasts = members_of(loop->call, THIMBLE_TRT_LOOP_OUTPUT, LAST_VALUE);
    for (int i = 0; i < lasts.count; i++) {
        const LayerCall own = layer_call(translation, lasts.items[i]);
        const NetworkPart *tensor = own.input_count ? own.layer->inputs.items[0] : NULL;
        int place = 0;
        while (place < count && (!tensor || loop->recurrences.items[place] != tensor->producer)) {
            place++;
        }
        if (place == count) {
            layer_fail(&own, "a last value must be the output of one of its loop's recurrences");
        }
        state_of_part(translation, own.layer)->value = results[place];
    }
    for (int i = 0; i < loop->collectors.count; i++) {
        const LayerCall own = layer_call(translation, loop->collectors.items[i]);
        state_of_part(translation, own.layer)->value =
            arrange_rounds(&own, results[count + i], collector_length(translation, own.layer));
    }
}

static GraphValue *translate_loop(LayerCall *call) {
    Translation *translation = call->translation;
    LoopParts loop = {call, members_of(call, THIMBLE_TRT_RECURRENCE, THIMBLE_UNKNOWN),
                      members_of(call, THIMBLE_TRT_ITERATOR, THIMBLE_UNKNOWN),
                      members_of(call, THIMBLE_TRT_LOOP_OUTPUT, CONCATENATED),
                      members_of(call, THIMBLE_TRT_TRIP_LIMIT, WHILE_LIMIT)};
    const PartList reversed = members_of(call, THIMBLE_TRT_LOOP_OUTPUT, REVERSED);
    for (int i = 0; i < reversed.count; i++) {
        LIST_PUSH(translation->work, loop.collectors, reversed.items[i]);
    }
    GraphValue **inputs =
        WORK_NEW(translation->work, GraphValue *, 2 + (size_t)loop.recurrences.count);
    GraphValue *count = only_input(call, members_of(call, THIMBLE_TRT_TRIP_LIMIT, COUNT_LIMIT));
    if (!count && loop.conditions.count == 0) {
        layer_fail(call, "it needs a trip limit");
    }
    // An output's length is at least the number of rounds, and so bounds the memory.
    if (!count && loop.collectors.count > 0) {
        count = collector_length(translation, loop.collectors.items[0]);
    }
    inputs[0] = cast_value(call, count, THIMBLE_INT64);
    for (int i = 0; i < loop.recurrences.count; i++) {
        inputs[2 + i] = member_input(translation, loop.recurrences.items[i], 0);
    }
    if (loop.conditions.count > 0) {
        inputs[1] = condition_at(&loop, scalar_constant(call, THIMBLE_INT64, 0), inputs + 2);
    }
    const thimble_attribute body = make_loop_body(&loop, inputs + 2);
    give_loop_outputs(
        &loop, with_attribute(node_over(call, "Loop", inputs, 2 + loop.recurrences.count), body));
    return NULL;
}

// ---- Conditionals ----

static thimble_attribute make_branch(const LayerCall *call, PartList outputs, int side) {
    Translation *translation = call->translation;
    const PartList entries = members_of(call, THIMBLE_TRT_CONDITIONAL_INPUT, THIMBLE_UNKNOWN);
    thimble_graph *outer = enter_subgraph(translation);
    int mark = open_body(translation, call->layer);
    for (int i = 0; i < entries.count; i++) {
        bind_entry(translation, entries.items[i], member_input(translation, entries.items[i], 0));
    }
    for (int i = 0; i < outputs.count; i++) {
        add_body_output(translation, member_input(translation, outputs.items[i], side));
    }
    close_body(translation, call->layer, mark);
    return leave_subgraph(translation, outer, side ? "else_branch" : "then_branch");
}

static GraphValue *translate_conditional(LayerCall *call) {
    GraphValue *condition =
        only_input(call, members_of(call, THIMBLE_TRT_CONDITION, THIMBLE_UNKNOWN));
    if (!condition) {
        layer_fail(call, "it needs a condition");
    }
    const PartList outputs = members_of(call, THIMBLE_TRT_CONDITIONAL_OUTPUT, THIMBLE_UNKNOWN);
    GraphValue *first = NODE(call, "If", condition);
    with_attribute(first, make_branch(call, outputs, 0));
    with_attribute(first, make_branch(call, outputs, 1));
    for (int i = 0; i < outputs.count; i++) {
        state_of_part(call->translation, outputs.items[i])->value =
            i == 0 ? first : another_output(first);
    }
    return NULL;
}

const LayerKind CONTROL_LAYERS[] = {
    {THIMBLE_TRT_LOOP, "Loop", translate_loop, .output_count = -1, .needs_explicit_batch = true},
    {THIMBLE_TRT_TRIP_LIMIT, "TripLimit", draft_same, 1, 1,
     PROPERTIES({"mode", PROPERTY_INTEGER, 0, 2}), .output_count = -1},
    {THIMBLE_TRT_RECURRENCE, "Recurrence", draft_unknown, 1, 2},
    {THIMBLE_TRT_ITERATOR, "Iterator", draft_iterator, 1, 1,
     PROPERTIES({"axis"}, {"is_reversed", PROPERTY_INTEGER, 0, 2})},
    {THIMBLE_TRT_LOOP_OUTPUT, "LoopOutput", draft_loop_output, 1, 2,
     PROPERTIES({"axis"}, {"mode", PROPERTY_INTEGER, 0, 3}), "Loop Scan", .shape_inputs = 0x2},
    {THIMBLE_TRT_CONDITIONAL, "IfConditional", translate_conditional, .output_count = -1,
     .needs_explicit_batch = true},
    {THIMBLE_TRT_CONDITION, "Condition", draft_same, 1, 1, .output_count = -1},
    {THIMBLE_TRT_CONDITIONAL_INPUT, "IfConditionalInput", draft_same, 1, 1},
    {THIMBLE_TRT_CONDITIONAL_OUTPUT, "IfConditionalOutput", draft_conditional_output, 2, 2, NULL,
     "If"},
    {0},
};
