#include "builder/targets/cpu/formula.h"

#include "builder/ir/layout.h"
#include "builder/ir/node.h"

_Static_assert((int)MAX_AXES <= CPU_MAX_AXES && (int)MAX_MAP_OUTPUTS <= CPU_MAX_OUTPUTS,
               "any node fits the words of a launch");

Axis axis_of_node(const Node *node, int index) {
    return (Axis){index, node->extents[index], node_window(node, index),
                  (node->reduced >> index) & 1};
}

Axis whole_axis(int index, const Expr *extent) {
    return (Axis){index, extent, {expr_integer(extent->graph, 0), extent}};
}

Axis spare_axis(Graph *graph) {
    return whole_axis(NO_INDEX, expr_integer(graph, 1));
}

static bool axis_is_whole(const Axis *axis) {
    return expr_is(axis->window.begin, 0) && axis->window.extent == axis->extent;
}

bool axis_is_trivial(const Axis *axis) {
    return axis_is_whole(axis) && expr_is(axis->extent, 1);
}

Formula formula_of_operand(const Expr *value) {
    return (Formula){.result_count = 1, .results = {{.value = apply_layouts(value)}}};
}

Formula formula_of_outputs(PlanBuilder *plan, const Node *node) {
    Formula formula = {.result_count = node->output_count};
    for (int i = 0; i < node->output_count; i++) {
        Tensor *output = node->outputs[i];
        formula.results[i] = (Result){apply_layouts(node->values[i]), node_store_offset(node, i),
                                      plan_buffer(plan, output), output->stored_type};
    }
    return formula;
}

static uint32_t axis_bit(const Axis *axis) {
    return axis->index == NO_INDEX ? 0 : 1U << axis->index;
}

bool formula_uses(const Formula *formula, const Axis *axis) {
    uint32_t axes = 0;
    for (int i = 0; i < formula->result_count; i++) {
        const Result *result = &formula->results[i];
        axes |= result->value->axes | (result->offset ? result->offset->axes : 0);
    }
    return axes & axis_bit(axis);
}

static ExprList parts_of(const Formula *formula) {
    ExprList parts = {0};
    for (int i = 0; i < formula->result_count; i++) {
        expr_collect(formula->results[i].value, &parts);
    }
    return parts;
}

static void substitute(Formula *formula, const Expr *const *indices) {
    for (int i = 0; i < formula->result_count; i++) {
        Result *result = &formula->results[i];
        result->value = expr_substitute(result->value, indices, MAX_AXES);
        result->offset = result->offset ? expr_substitute(result->offset, indices, MAX_AXES) : NULL;
    }
}

// ---- Merging ----

static bool walks_as_one(const Expr *offset, const Axis *outer, const Axis *inner) {
    const Expr *outer_stride = NULL;
    const Expr *inner_stride = NULL;
    return expr_split_linear(offset, outer->index, &offset, &outer_stride) &&
           expr_split_linear(offset, inner->index, &offset, &inner_stride) &&
           outer_stride == expr_multiply(inner_stride, inner->extent);
}

// Whether `value` uses any of `axes` other than through its reads.
static bool computes_with(const Expr *value, uint32_t axes, Table *visited) {
    if (!(value->axes & axes) || value->op == OP_READ ||
        table_find(visited, &value->id, sizeof value->id)) {
        return false;
    }
    table_put(visited, &value->id, sizeof value->id, visited);
    for (int i = 0; i < value->argument_count; i++) {
        if (computes_with(value->arguments[i], axes, visited)) {
            return true;
        }
    }
    return value->op == OP_INDEX;
}

bool formula_is_linear(const Formula *formula, const Axis *axis) {
    Table visited = {axis->extent->graph->work};
    for (int i = 0; i < formula->result_count; i++) {
        if (computes_with(formula->results[i].value, axis_bit(axis), &visited)) {
            return false;
        }
    }
    ExprList parts = parts_of(formula);
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        const Expr *rest = NULL;
        const Expr *stride = NULL;
        if (part->op == OP_READ &&
            (part->arguments[0]->axes & axis_bit(axis) ||
             !expr_split_linear(part->arguments[1], axis->index, &rest, &stride))) {
            return false;
        }
    }
    return true;
}

static const Expr *hide_read(const Expr *part, void *user) {
    (void)user;
    return part->op == OP_READ ? expr_placeholder(part->graph, part->type, part->id) : part;
}

// A gather's offset may follow the axes through its indices, which are reads in their own right.
static bool can_merge(const Formula *formula, const Axis *outer, const Axis *inner) {
    uint32_t axes = axis_bit(outer) | axis_bit(inner);
    Table visited = {inner->extent->graph->work};
    for (int i = 0; i < formula->result_count; i++) {
        const Result *result = &formula->results[i];
        if (computes_with(result->value, axes, &visited) ||
            (result->offset && !walks_as_one(result->offset, outer, inner))) {
            return false;
        }
    }
    ExprList parts = parts_of(formula);
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        if (part->op == OP_READ &&
            (computes_with(part->arguments[0], axes, &visited) ||
             !walks_as_one(expr_rewrite(part->arguments[1], hide_read, NULL), outer, inner))) {
            return false;
        }
    }
    return true;
}

bool merge_axes(Formula *formulas, int formula_count, const Axis *outer, Axis *inner) {
    if (outer->is_reduced != inner->is_reduced || !axis_is_whole(inner)) {
        return false;
    }
    for (int i = 0; i < formula_count; i++) {
        if (!can_merge(&formulas[i], outer, inner)) {
            return false;
        }
    }
    inner->window = (Window){expr_multiply(outer->window.begin, inner->extent),
                             expr_multiply(outer->window.extent, inner->extent)};
    inner->extent = expr_multiply(outer->extent, inner->extent);
    const Expr *indices[MAX_AXES] = {0};
    indices[outer->index] = expr_integer(inner->extent->graph, 0);
    indices[inner->index] = expr_index(inner->index, inner->extent);
    for (int i = 0; i < formula_count; i++) {
        substitute(&formulas[i], indices);
    }
    return true;
}

bool flatten_axes(Formula *formula, const Axis *outer, Axis *inner) {
    if (!axis_is_whole(outer) || !axis_is_whole(inner) || !expr_is_constant(inner->extent) ||
        outer->index == NO_INDEX || inner->extent->min < 1) {
        return false;
    }
    const Expr *length = inner->extent;
    *inner = whole_axis(inner->index, expr_multiply(outer->extent, length));
    const Expr *position = expr_index(inner->index, inner->extent);
    const Expr *indices[MAX_AXES] = {0};
    indices[outer->index] = expr_floor_divide(position, length);
    indices[inner->index] = expr_modulo(position, length);
    substitute(formula, indices);
    for (int i = 0; i < formula->result_count; i++) {
        formula->results[i].offset = expr_recombine(formula->results[i].offset);
    }
    return true;
}

bool unflatten_axis(Formula *formula, Axis *outer, Axis *inner, int64_t shortest) {
    ExprList parts = axis_is_whole(inner) && !inner->is_reduced ? parts_of(formula) : (ExprList){0};
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        bool divides = part->op == OP_MODULO || part->op == OP_FLOOR_DIVIDE;
        const Expr *period = divides && part->axes & axis_bit(inner) ? part->arguments[1] : NULL;
        if (!period || !expr_is_constant(period) || period->min < shortest ||
            !expr_is_multiple(inner->extent, period->min)) {
            continue;
        }
        const Axis periods = whole_axis(outer->index, expr_floor_divide(inner->extent, period));
        const Axis within = whole_axis(inner->index, period);
        const Expr *indices[MAX_AXES] = {0};
        indices[inner->index] =
            expr_add(expr_multiply(expr_index(periods.index, periods.extent), period),
                     expr_index(within.index, period));
        Formula split = *formula;
        substitute(&split, indices);
        if (!formula_is_linear(&split, &within)) {
            return false;
        }
        *formula = split;
        *outer = periods;
        *inner = within;
        return true;
    }
    return false;
}

bool formula_spreads_rows(const Formula *formula, const Axis *rows, const Axis *columns) {
    ExprList parts = parts_of(formula);
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        for (int k = 0; part->type == VALUE_FLOAT && part->op != OP_READ &&
                        part->axes & axis_bit(columns) && k < part->argument_count;
             k++) {
            uint32_t axes = part->arguments[k]->axes;
            if (axes & axis_bit(rows) && !(axes & axis_bit(columns))) {
                return true;
            }
        }
    }
    return false;
}

// ---- Pieces ----

typedef struct Cuts {
    int64_t positions[CPU_MAX_PIECES + 1]; // ascending, from 0 to the axis's extent
    int count;
    bool overflows;
} Cuts;

static void add_cut(Cuts *cuts, int64_t position) {
    int place = 0;
    while (place < cuts->count && cuts->positions[place] < position) {
        place++;
    }
    if (place == 0 || place == cuts->count || cuts->positions[place] == position) {
        return;
    }
    if (cuts->count > CPU_MAX_PIECES) {
        cuts->overflows = true;
        return;
    }
    for (int i = cuts->count++; i > place; i--) {
        cuts->positions[i] = cuts->positions[i - 1];
    }
    cuts->positions[place] = position;
}

// A comparison of the index, or its negation, with a constant changes at that constant.
static void cut_at_comparison(Cuts *cuts, const Expr *part, const Axis *axis) {
    if ((part->op != OP_LESS && part->op != OP_EQUAL) || part->axes != axis_bit(axis) ||
        part->arguments[0]->type != VALUE_INTEGER) {
        return;
    }
    const Expr *difference = expr_subtract(part->arguments[0], part->arguments[1]);
    const Expr *rest = NULL;
    const Expr *stride = NULL;
    if (!expr_split_linear(difference, axis->index, &rest, &stride) || !expr_is_constant(rest) ||
        rest->min < -MAX_DIMENSION || rest->max > MAX_DIMENSION) {
        return;
    }
    bool rises = expr_is(stride, 1);
    if (!rises && !expr_is(stride, -1)) {
        return;
    }
    int64_t zero = rises ? -rest->value.integer : rest->value.integer;
    if (part->op == OP_EQUAL || rises) {
        add_cut(cuts, zero);
    }
    if (part->op == OP_EQUAL || !rises) {
        add_cut(cuts, zero + 1);
    }
}

int split_into_pieces(const Formula *formula, const Axis *axis, Piece pieces[CPU_MAX_PIECES]) {
    Graph *graph = axis->extent->graph;
    pieces[0] = (Piece){expr_integer(graph, 0), axis->extent, *formula};
    if (axis->is_reduced || !axis_is_whole(axis) || !expr_is_constant(axis->extent)) {
        return 1;
    }
    Cuts cuts = {.positions = {0, axis->extent->value.integer}, .count = 2};
    ExprList parts = parts_of(formula);
    for (int i = 0; i < parts.count; i++) {
        cut_at_comparison(&cuts, parts.items[i], axis);
    }
    if (cuts.overflows || cuts.count == 2) {
        return 1;
    }
    for (int i = 0; i + 1 < cuts.count; i++) {
        Piece *piece = &pieces[i];
        *piece = (Piece){expr_integer(graph, cuts.positions[i]),
                         expr_integer(graph, cuts.positions[i + 1] - cuts.positions[i]), *formula};
        const Expr *indices[MAX_AXES] = {0};
        indices[axis->index] = expr_add(piece->begin, expr_index(axis->index, piece->extent));
        substitute(&piece->formula, indices);
    }
    return cuts.count - 1;
}
