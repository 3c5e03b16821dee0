// A map's launch: its axes in the order of memory, merged where they can be, with the two that
// make the best strips last.
#include "builder/targets/cpu/lower.h"

#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"

enum {
    // A reduced axis shorter than this, such as the taps of a pooling window, is better as a loop
    // around a strip of outputs than as a side of the strip.
    SHORT_REDUCTION = 12,
    // Below this many elements, a piece costs more to start than its conditions do to evaluate.
    SMALLEST_MEAN_PIECE = 64
};

typedef struct Loops {
    Axis axes[MAX_AXES];
    int count;
    bool shrinks;
    const PlanBuilder *plan;
} Loops;

static int64_t typical_extent(const Loops *loops, const Axis *axis) {
    return plan_estimate(loops->plan, axis->window.extent);
}

static ExprList reads_of(const Formula *formula) {
    ExprList reads = {0};
    for (int i = 0; i < formula->result_count; i++) {
        expr_collect_loads(formula->results[i].value, &reads);
    }
    return reads;
}

static void merge_loops(Loops *loops, Formula *formula) {
    int count = 0;
    for (int i = 0; i < loops->count; i++) {
        Axis axis = loops->axes[i];
        if (axis_is_trivial(&axis)) {
            continue;
        }
        if (count > 0 && merge_axes(formula, 1, &loops->axes[count - 1], &axis)) {
            count--;
        }
        loops->axes[count++] = axis;
    }
    loops->count = count;
}

static void move_axis(Loops *loops, int from, int to) {
    Axis axis = loops->axes[from];
    for (int i = from; i < to; i++) {
        loops->axes[i] = loops->axes[i + 1];
    }
    loops->axes[to] = axis;
}

// Gives `place` the innermost axis before it that is kept, if the one there is a short reduction
// and the kept one may be longer. Returns the extent of the reduction if it does.
static const Expr *prefer_kept_axis(Loops *loops, int place, bool trusts_estimates) {
    const Axis current = loops->axes[place];
    int64_t length =
        trusts_estimates ? typical_extent(loops, &current) : current.window.extent->max;
    if (!current.is_reduced || length >= SHORT_REDUCTION) {
        return NULL;
    }
    for (int i = place - 1; i >= 0; i--) {
        if (!loops->axes[i].is_reduced) {
            if (loops->axes[i].window.extent->max <= length) {
                return NULL;
            }
            move_axis(loops, i, place);
            return current.window.extent;
        }
    }
    return NULL;
}

// A strip over a plane of a few elements costs more to start than to compute. Returns the condition
// on the sizes under which the longer rows that this chooses are better.
static const Expr *prefer_long_rows(Loops *loops, Graph *graph) {
    enum {
        TINY_STRIP = 64,
        FEWEST_PLANES = 16, // where their size is not known
        LEAST_GAIN = 4
    };
    const Axis *rows = &loops->axes[loops->count - 2];
    const Expr *height = rows[0].window.extent;
    const Expr *width = rows[1].window.extent;
    const Expr *is_tiny =
        expr_less_equal(expr_multiply(height, width), expr_integer(graph, TINY_STRIP));
    bool is_known = expr_is(is_tiny, 1);
    bool is_dynamic_plane = !expr_is_constant(height) && !expr_is_constant(width) &&
                            !(is_tiny->contents & HAS_REPEAT_INDEX);
    if (!rows[0].is_reduced && !rows[1].is_reduced && (is_known || is_dynamic_plane)) {
        int64_t least = is_known ? LEAST_GAIN * height->max : FEWEST_PLANES;
        for (int i = loops->count - 3; i >= 0; i--) {
            const Axis *axis = &loops->axes[i];
            if (!axis->is_reduced && typical_extent(loops, axis) >= least &&
                (is_known || expr_is_constant(axis->window.extent))) {
                move_axis(loops, i, loops->count - 2);
                return is_tiny;
            }
        }
    }
    return expr_integer(graph, 0);
}

// The axis along which a read is contiguous while the columns stride through it, or -1.
static int find_transposed_axis(const Loops *loops, const Expr *read) {
    const Expr *rest = NULL;
    const Expr *stride = NULL;
    int columns = loops->axes[loops->count - 1].index;
    if (columns == NO_INDEX || !expr_split_linear(read->arguments[1], columns, &rest, &stride) ||
        plan_estimate(loops->plan, stride) < CPU_PANEL) {
        return -1;
    }
    for (int i = loops->count - 2; i >= 0; i--) {
        int index = loops->axes[i].index;
        if (index != NO_INDEX && expr_split_linear(read->arguments[1], index, &rest, &stride) &&
            expr_is(stride, 1) && typical_extent(loops, &loops->axes[i]) >= CPU_PANEL / 2) {
            return i;
        }
    }
    return -1;
}

// A transposition goes by squares of vectors if the rows are the axis that its input runs along.
static void prefer_transposed_rows(Loops *loops, const Formula *formula) {
    ExprList reads = reads_of(formula);
    int axis = reads.count == 1 ? find_transposed_axis(loops, reads.items[0]) : -1;
    if (axis >= 0) {
        move_axis(loops, axis, loops->count - 2);
    }
}

// Whether every sample steps evenly along the axis, so that their places are worked out only once.
static bool is_channel_axis(const ExprList *samples, const Axis *axis) {
    bool is_channel = axis->index != NO_INDEX;
    for (int i = 0; is_channel && i < samples->count; i++) {
        const Expr *const *arguments = samples->items[i]->arguments;
        const Expr *rest = NULL;
        const Expr *stride = NULL;
        is_channel = !(arguments[0]->axes >> axis->index & 1) &&
                     expr_split_linear(arguments[1], axis->index, &rest, &stride) &&
                     !expr_is(stride, 0);
    }
    return is_channel;
}

// Where planes are sampled at places that data gives, a strip has many places by many channels.
static void prefer_channel_rows(Loops *loops, Formula *formula) {
    enum {
        FEWEST_SAMPLES = 4,
        SHORT_ROW = 32
    };
    ExprList samples = reads_of(formula);
    int count = 0;
    for (int i = 0; i < samples.count; i++) {
        if (samples.items[i]->arguments[1]->contents & HAS_LOAD) {
            samples.items[count++] = samples.items[i];
        }
    }
    samples.count = count;
    int axis = loops->count - 1;
    while (axis >= 0 && !is_channel_axis(&samples, &loops->axes[axis])) {
        axis--;
    }
    if (count < FEWEST_SAMPLES || axis < 0) {
        return;
    }
    // The innermost axis of places takes in the one before it if it is short.
    int places = loops->count - (axis == loops->count - 1 ? 2 : 1);
    Axis *inner = &loops->axes[places];
    if (places > 0 && axis != places - 1 && inner->extent->max < SHORT_ROW &&
        flatten_axes(formula, inner - 1, inner)) {
        move_axis(loops, places - 1, loops->count - 1);
        loops->count--;
    }
    if (axis < loops->count - 2) {
        move_axis(loops, axis, loops->count - 2);
    }
}

// Copies along a row, such as Tile makes, go far faster as rows of their own than element by
// element.
static void unflatten_columns(Loops *loops, Formula *formula) {
    uint32_t used = 0;
    for (int i = 0; i < loops->count; i++) {
        used |= loops->axes[i].index == NO_INDEX ? 0 : 1U << loops->axes[i].index;
    }
    Axis periods = {.index = __builtin_ctz(~used)};
    Axis columns = loops->axes[loops->count - 1];
    if (periods.index < MAX_AXES && loops->count < MAX_AXES &&
        unflatten_axis(formula, &periods, &columns, 2 * (int64_t)CPU_PANEL)) {
        loops->axes[loops->count - 1] = periods;
        loops->axes[loops->count++] = columns;
        // A few copies would make a small strip.
        if (typical_extent(loops, &loops->axes[loops->count - 3]) >
            typical_extent(loops, &periods)) {
            move_axis(loops, loops->count - 3, loops->count - 2);
        }
    }
}

// Rows of a point's or a box's few coordinates fill little of a vector, and cannot be taken as one
// long row if each has a factor of its own.
static void prefer_long_columns(Loops *loops, const Formula *formula) {
    enum {
        MOST_COORDINATES = 4
    };
    const Axis *rows = &loops->axes[loops->count - 2];
    if (rows[1].window.extent->max <= MOST_COORDINATES &&
        plan_high_estimate(loops->plan, rows->window.extent) >= CPU_PANEL &&
        formula_spreads_rows(formula, rows, rows + 1)) {
        move_axis(loops, loops->count - 2, loops->count - 1);
    }
}

// Returns the condition on the sizes under which the choice is a good one.
static const Expr *choose_strip_axes(Loops *loops, Graph *graph, bool trusts_estimates) {
    const Expr *is_good = expr_integer(graph, 1);
    for (int place = loops->count - 1; place >= loops->count - 2; place--) {
        const Expr *length = prefer_kept_axis(loops, place, trusts_estimates);
        if (length) {
            is_good = expr_and(is_good, expr_less(length, expr_integer(graph, SHORT_REDUCTION)));
        }
    }
    return is_good;
}

// Where `runs` is 0, its kept axes are empty.
static void encode_loops(Encoder *encoder, const Loops *loops, const Formula *formula,
                         const Expr *runs) {
    CpuMapHeader header = {.axis_count = (uint32_t)loops->count, .shrinks = loops->shrinks};
    for (int i = 0; i < loops->count; i++) {
        header.reduced |= (uint32_t)loops->axes[i].is_reduced << i;
    }
    encode_words(encoder, &header, sizeof header);
    for (int i = 0; i < loops->count; i++) {
        Window window = loops->axes[i].window;
        if (!loops->axes[i].is_reduced) {
            window.extent = expr_select(runs, window.extent, expr_integer(encoder->graph, 0));
        }
        CpuRange range = encode_range(encoder, window);
        encode_words(encoder, &range, sizeof range);
    }
    encode_formula(encoder, formula, loops->axes, loops->count);
}

// A reduction that is only expected to be short gets a second part, for when it is not, and so does
// a plane that may be tiny.
static void encode_part(Encoder *encoder, Loops loops, Formula formula) {
    merge_loops(&loops, &formula);
    for (; loops.count < 2; loops.count++) {
        loops.axes[1] = loops.axes[0];
        loops.axes[0] = spare_axis(encoder->graph);
    }
    bool reduces = false;
    for (int i = 0; i < loops.count; i++) {
        reduces |= loops.axes[i].is_reduced;
    }
    if (!reduces) {
        unflatten_columns(&loops, &formula);
        prefer_transposed_rows(&loops, &formula);
        prefer_channel_rows(&loops, &formula);
        prefer_long_columns(&loops, &formula);
    }
    Loops otherwise = loops;
    const Expr *is_good = choose_strip_axes(&loops, encoder->graph, true);
    Loops long_rows = loops;
    const Expr *is_tiny = prefer_long_rows(&long_rows, encoder->graph);
    if (!expr_is(is_tiny, 0)) {
        encode_loops(encoder, &long_rows, &formula, expr_and(is_good, is_tiny));
    }
    if (!expr_is(is_tiny, 1)) {
        encode_loops(encoder, &loops, &formula, expr_and(is_good, expr_not(is_tiny)));
    }
    if (!expr_is(is_good, 1)) {
        choose_strip_axes(&otherwise, encoder->graph, false);
        encode_loops(encoder, &otherwise, &formula, expr_not(is_good));
    }
}

// A concatenation gains, since each of its pieces makes fewer reads than the whole. So does a
// swap of long runs, whose pieces read evenly.
static bool pieces_help(const Formula *formula, const Axis *axis, const Piece *pieces, int count,
                        double elements) {
    int reads = reads_of(formula).count;
    bool is_even = formula_is_linear(formula, axis);
    for (int i = 0; i < count; i++) {
        bool evens_out = !is_even && pieces[i].extent->min >= CPU_PANEL && reads > 1 &&
                         formula_is_linear(&pieces[i].formula, axis);
        if (reads_of(&pieces[i].formula).count >= reads && !evens_out) {
            return false;
        }
    }
    return elements >= (double)count * SMALLEST_MEAN_PIECE;
}

// Cuts along the axes from `first_axis` on, until there are about `most_parts` parts.
static void encode_parts(Encoder *encoder, const Loops *loops, const Formula *formula,
                         int first_axis, int most_parts) {
    double elements = 1;
    for (int i = 0; i < loops->count; i++) {
        elements *= (double)plan_high_estimate(loops->plan, loops->axes[i].window.extent);
    }
    Piece *pieces = WORK_NEW(encoder->graph->work, Piece, CPU_MAX_PIECES);
    for (int axis = first_axis; axis < loops->count; axis++) {
        int count = split_into_pieces(formula, &loops->axes[axis], pieces);
        if (count > most_parts ||
            !pieces_help(formula, &loops->axes[axis], pieces, count, elements)) {
            continue;
        }
        for (int i = 0; i < count; i++) {
            Loops part = *loops;
            part.axes[axis] = whole_axis(loops->axes[axis].index, pieces[i].extent);
            encode_parts(encoder, &part, &pieces[i].formula, axis + 1, most_parts / count);
        }
        return;
    }
    encode_part(encoder, *loops, *formula);
}

void lower_map(PlanBuilder *plan, const Node *node) {
    int order[MAX_AXES];
    node_loop_order(node, order);
    Loops loops = {.plan = plan, .count = node->axis_count, .shrinks = node_shrinks(node)};
    for (int i = 0; i < node->axis_count; i++) {
        loops.axes[i] = axis_of_node(node, order[i]);
    }
    Formula formula = formula_of_outputs(plan, node);
    Encoder encoder = encoder_begin(node->outputs[0]->graph, plan, CPU_LAUNCH_MAP);
    encode_parts(&encoder, &loops, &formula, 0, CPU_MAX_PIECES);
    const char *reduction = loops.shrinks ? "reduce" : "reduce and map";
    encoder_finish(&encoder, node->reduced ? reduction : "map");
}

uint32_t lower_map_to_scratch(PlanBuilder *plan, const Shape *shape, const Expr *value,
                              const char *kernel) {
    Graph *graph = value->graph;
    const Expr *bytes = expr_times(shape_element_count(graph, shape), sizeof(float));
    uint32_t buffer = plan_scratch(plan, bytes, false);

    const Expr *indices[MAX_RANK];
    shape_indices(shape, indices);
    const Expr *offset = flatten_indices(graph, indices, shape->dims, shape->rank);
    Result result = {.value = apply_layouts(value),
                     .offset = offset,
                     .buffer = buffer,
                     .stored_type = THIMBLE_FLOAT32};
    Formula formula = {.result_count = 1, .results = {result}};
    Loops loops = {.plan = plan, .count = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        loops.axes[axis] = whole_axis(axis, shape->dims[axis]);
    }
    Encoder encoder = encoder_begin(graph, plan, CPU_LAUNCH_MAP);
    encode_part(&encoder, loops, formula);
    encoder_finish(&encoder, kernel);
    return buffer;
}
