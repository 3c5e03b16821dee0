// A value that a loop carries is some tensors: itself, the items of a list, or a packed sequence's.
#include "builder/onnx/values/carried.h"

#include "base/invariant.h"
#include "builder/onnx/values/choice.h"
#include "builder/onnx/values/sequence.h"

enum {
    MOST_WIDENINGS = 3 // bounds that still rise after that many never stop
};

// ---- Optionals ----

static Tensor *as_list(Tensor *optional, void *user) {
    (void)user;
    Sequence list = {0};
    if (!optional->compound) {
        LIST_PUSH(optional->graph->work, list.items, optional);
    }
    return sequence_value(optional->graph, list);
}

static Tensor **only_item(void *list, bool has_one) {
    const Tensor *value = list;
    Graph *graph = value->graph;
    Tensor **item = WORK_NEW(graph->work, Tensor *, 1);
    *item = has_one ? sequence_item(graph, &value->compound->sequence, expr_integer(graph, 0))
                    : no_element(graph);
    return item;
}

static Tensor *as_optional(Tensor *list) {
    const Expr *length = sequence_length(list->graph, &list->compound->sequence);
    return *lower_fork(
        &(Fork){expr_less(expr_integer(list->graph, 0), length), 1, only_item, list});
}

// ---- To and from its tensors ----

static Tensor *first_value(const Carried *carried) {
    return carried->is_optional ? as_list(carried->initial, NULL) : carried->initial;
}

static TensorList parts_of(const Carried *carried, Tensor *value) {
    Graph *graph = value->graph;
    if (value->compound && !carried->packing.type) {
        return value->compound->sequence.items;
    }
    Sequence packed = {.rows = value};
    if (value->compound) {
        packed = sequence_pack(graph, &value->compound->sequence, &carried->packing);
    }
    TensorList parts = {0};
    LIST_PUSH(graph->work, parts, packed.rows);
    if (packed.table) {
        LIST_PUSH(graph->work, parts, packed.table);
    }
    return parts;
}

static Tensor *value_of(const Carried *carried, TensorList parts) {
    INVARIANT(parts.items || (carried->initial->compound && !carried->packing.type));
    if (!carried->is_optional && !carried->initial->compound) {
        return parts.items[0];
    }
    Sequence sequence = {parts};
    if (carried->packing.type) {
        sequence = (Sequence){.packing = carried->packing,
                              .rows = parts.items[0],
                              .table = carried->packing.ragged ? parts.items[1] : NULL};
    }
    Tensor *value = sequence_value(carried->initial->graph, sequence);
    return carried->is_optional ? as_optional(value) : value;
}

void carry_value(Carried *carried) {
    carried->is_optional |= value_is(carried->initial, COMPOUND_NONE);
    const TensorList parts = parts_of(carried, first_value(carried));
    if (!carried->parts) {
        carried->part_count = parts.count;
        carried->parts = WORK_NEW(carried->initial->graph->work, CarriedTensor, parts.count + 1);
    }
    for (int i = 0; i < parts.count; i++) {
        carried->parts[i].loop = carried->loop;
        carried->parts[i].name = carried->name;
        carry_tensor(&carried->parts[i], parts.items[i]);
    }
}

Tensor *read_carried(Carried *carried) {
    TensorList parts = {0};
    for (int i = 0; i < carried->part_count; i++) {
        Tensor *part = read_carried_tensor(&carried->parts[i]);
        LIST_PUSH(part->graph->work, parts, part);
    }
    return value_of(carried, parts);
}

// ---- What the next round gets ----

static bool has_same_ranks(const Carried *carried, const TensorList *parts) {
    bool is_same = parts->count == carried->part_count;
    for (int i = 0; is_same && i < parts->count; i++) {
        const Tensor *initial = carried->parts[i].initial;
        if (parts->items[i]->type != initial->type) {
            graph_fail(initial->graph, THIMBLE_ERROR_MODEL,
                       "a value changes its type from one step to the next");
        }
        is_same = parts->items[i]->shape.rank == initial->shape.rank;
    }
    return is_same;
}

static void start_afresh(Carried *carried) {
    carried->parts = NULL;
    carried->loop->needs_attempt = true;
}

static bool widen(Carried *carried, const Sequence *next) {
    Packing packing = carried->packing;
    if (!widen_packing(&packing, &first_value(carried)->compound->sequence) ||
        !widen_packing(&packing, next)) {
        return false;
    }
    for (int axis = 0; axis < packing.shape.rank; axis++) {
        const Expr *dim = packing.shape.dims[axis];
        if (dim && !is_loop_invariant(carried->loop, dim)) {
            make_ragged(&packing, axis, dim);
        }
    }
    if (carried->packing.type && packing.ragged == carried->packing.ragged &&
        shape_equal(&packing.shape, &carried->packing.shape)) {
        return true;
    }
    carried->widenings++;
    for (int axis = 0; carried->widenings > MOST_WIDENINGS && axis < packing.shape.rank; axis++) {
        if (packing.ragged >> axis & 1) {
            make_ragged(&packing, axis, NULL);
        }
    }
    carried->packing = packing;
    start_afresh(carried);
    return true;
}

bool check_carried(Carried *carried, Tensor *next) {
    bool was_sequence = value_is(carried->initial, COMPOUND_SEQUENCE);
    if (value_may_be(next, COMPOUND_SEQUENCE) != was_sequence) {
        return false;
    }
    if (!carried->is_optional && !was_sequence && value_may_be(next, COMPOUND_NONE)) {
        carried->is_optional = true;
        start_afresh(carried);
        return true;
    }
    next = carried->is_optional ? for_each_side(next, as_list, NULL) : next;
    if (value_is(next, COMPOUND_CHOICE) || value_is(next, COMPOUND_NONE)) {
        return false;
    }
    const Sequence *sequence = next->compound ? &next->compound->sequence : NULL;
    bool stays_listed = sequence && !carried->packing.type && !sequence->rows &&
                        sequence->items.count == carried->part_count;
    if (sequence && !stays_listed && !widen(carried, sequence)) {
        return false;
    }
    if (!carried->parts) {
        return true;
    }
    carried->next = parts_of(carried, next);
    if (!has_same_ranks(carried, &carried->next)) {
        return false;
    }
    for (int i = 0; i < carried->part_count; i++) {
        check_carried_tensor(&carried->parts[i], carried->next.items[i]);
    }
    return true;
}

void write_carried(const Carried *carried) {
    for (int i = 0; i < carried->part_count; i++) {
        write_carried_tensor(&carried->parts[i], carried->next.items[i]);
    }
}

bool value_needs_rounds(const Carried *carried) {
    bool needs = false;
    for (int i = 0; i < carried->part_count; i++) {
        needs |= tensor_needs_rounds(&carried->parts[i]);
    }
    return needs;
}

Tensor *last_carried(const Carried *carried, const Expr *rounds) {
    TensorList parts = {0};
    for (int i = 0; i < carried->part_count; i++) {
        Tensor *part = last_carried_tensor(&carried->parts[i], rounds);
        LIST_PUSH(part->graph->work, parts, part);
    }
    return value_of(carried, parts);
}
