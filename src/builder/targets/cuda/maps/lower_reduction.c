// Maps with reductions. A team of threads shares each row and makes one pass over its terms for
// each level of nesting, then one more if the row is stored whole.
#include "base/element.h"
#include "builder/ir/node.h"
#include "builder/targets/cuda/lower.h"
#include "builder/targets/cuda/maps/split_reduction.h"
#include "builder/targets/cuda/source/axes.h"

enum {
    MOST_JOINED = 24,    // totals that cross warps at once, which bounds the shared memory
    BUSY_THREADS = 128,  // for each multiprocessor: with fewer, small blocks spread further
    FULL_THREADS = 1024, // likewise: more would not be faster
    SMALL_BLOCK = 128,
    LARGE_BLOCK = 256,
    MOST_TURNS_UNSPLIT = 24,
    TURNS_IN_A_SLICE = 4,
    MOST_SLICES = 512
};

typedef struct TeamTotal {
    const Expr *reduction; // of a term in which earlier totals are placeholders
    const Expr *placeholder;
    int level;
} TeamTotal;

typedef struct Reducer {
    const Lowering *lowering;
    const Node *map;
    AxisGroup rows;
    AxisGroup terms;
    int threads;
    int team;
    bool is_interleaved; // neighbouring threads have neighbouring rows, not neighbouring terms
    LIST(TeamTotal) totals;
    int shared_bytes;
} Reducer;

// ---- Sharing out the work ----

static int power_of_two_below(int64_t limit, int most) {
    int value = 1;
    while (value < most && 2 * (int64_t)value <= limit) {
        value *= 2;
    }
    return value;
}

static int64_t least_of(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t greatest_of(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// A thread reads a vector along whichever of the rows and the terms are neighbours in memory.
static void choose_lanes(Reducer *reducer, int64_t points) {
    const Expr *largest = largest_load(reducer->map);
    int widest = largest && type_size(largest->tensor->stored_type) <= 2 ? 8 : 4;
    int64_t full = (int64_t)FULL_THREADS * reducer->lowering->device->multiprocessors;
    while (widest > 2 && reducer->is_interleaved && points < widest * full) {
        widest /= 2;
    }
    AxisGroup *contiguous = reducer->is_interleaved ? &reducer->rows : &reducer->terms;
    contiguous->lanes = group_widest_lanes(contiguous, widest);
}

// Teams grow until the device is full or each member is down to a term or two.
static void choose_team_size(Reducer *reducer, int64_t rows, int64_t terms) {
    enum {
        MOST_ROWS_ACROSS = 8,   // of interleaved teams, so that a block reads runs of memory
        LONGEST_WARP_ROW = 256, // terms that one warp takes, however idle the device is
        MOST_TURNS = 16         // before a team grows, however full the device is
    };
    int64_t multiprocessors = reducer->lowering->device->multiprocessors;
    // A small team would be very slow on a row that turns out long. Where the rows are known to be
    // few, a large one takes only threads that are idle.
    int64_t assumed =
        expr_is_constant(group_size(&reducer->rows)) ? 2 * LONGEST_WARP_ROW : WARP_THREADS;
    terms = greatest_of(terms, least_of(assumed, group_size(&reducer->terms)->max));
    int64_t to_fill = FULL_THREADS * multiprocessors / greatest_of(rows, 1);
    if (reducer->is_interleaved) {
        int across = power_of_two_below(2 * rows - 1, MOST_ROWS_ACROSS);
        reducer->team = power_of_two_below(least_of(to_fill, terms / 2), LARGE_BLOCK / across);
        reducer->threads = reducer->team * across > SMALL_BLOCK ? LARGE_BLOCK : SMALL_BLOCK;
        return;
    }
    int64_t wanted = terms <= LONGEST_WARP_ROW ? WARP_THREADS : greatest_of(to_fill, WARP_THREADS);
    if (plan_high_estimate(reducer->lowering->plan, group_size(&reducer->rows)) >
        FULL_THREADS * multiprocessors) {
        // A team that is larger than it must be would be slow if the rows turn out many.
        wanted = least_of(wanted, greatest_of(terms / TURNS_IN_A_SLICE, WARP_THREADS));
    }
    wanted = greatest_of(wanted, terms / MOST_TURNS);
    reducer->team = power_of_two_below(least_of(wanted, 2 * terms - 1), LARGE_BLOCK);
    bool has_few_rows = rows * reducer->team < BUSY_THREADS * multiprocessors;
    reducer->threads = (int)greatest_of(reducer->team, has_few_rows ? WARP_THREADS : SMALL_BLOCK);
}

static int64_t estimate_points(const Reducer *reducer, const AxisGroup *group) {
    return plan_estimate(reducer->lowering->plan, group_size(group));
}

static void choose_teams_in_order(Reducer *reducer, const int *order) {
    const Node *map = reducer->map;
    AxisGroup all = axis_group(map, ~0U, order);
    reducer->rows = axis_group(map, ~map->reduced, order);
    reducer->terms = axis_group(map, map->reduced, order);
    reducer->is_interleaved = all.count > 0 && !(map->reduced >> all.axes[all.count - 1] & 1);
    choose_lanes(reducer, estimate_points(reducer, &all));
    choose_team_size(reducer, estimate_points(reducer, &reducer->rows),
                     estimate_points(reducer, &reducer->terms));
}

static void choose_teams(Reducer *reducer) {
    int order[MAX_AXES];
    node_loop_order(reducer->map, order);
    choose_teams_in_order(reducer, order);
}

// Slices number their rows and terms through several axes, which hides their strides.
static void choose_teams_for_stage(Reducer *stage, const Reducer *whole, bool is_slices) {
    if (is_slices) {
        choose_teams_in_order(stage, slices_loop_order(whole->is_interleaved));
    } else {
        choose_teams(stage);
    }
}

// ---- Totals ----

static int level_of(const Reducer *reducer, const Expr *term) {
    ExprList parts = {0};
    expr_collect(term, &parts);
    int level = 0;
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op == OP_ACCUMULATOR) {
            int inner = reducer->totals.items[parts.items[i]->value.integer].level;
            level = inner >= level ? inner + 1 : level;
        }
    }
    return level;
}

static const Expr *name_total(const Expr *part, void *user) {
    Reducer *reducer = user;
    if (!operation_is_reduction(part->op)) {
        return part;
    }
    for (int i = 0; i < reducer->totals.count; i++) {
        if (reducer->totals.items[i].reduction == part) {
            return reducer->totals.items[i].placeholder;
        }
    }
    TeamTotal total = {part, expr_placeholder(part->graph, part->type, reducer->totals.count),
                       level_of(reducer, part->arguments[0])};
    LIST_PUSH(part->graph->work, reducer->totals, total);
    return total.placeholder;
}

// The indices of one lane of this thread's row. The reduced ones stay as they are.
static void row_indices(const Reducer *reducer, int lane, const Expr **indices) {
    const Node *map = reducer->map;
    start_indices(map, indices);
    move_indices(&reducer->rows, expr_index(AXIS_ROW, group_size(&reducer->rows)),
                 expr_integer(reducer->lowering->graph, lane), indices);
    for (int axis = 0; axis < map->axis_count; axis++) {
        indices[axis] = map->reduced >> axis & 1 ? node_index(map, axis) : indices[axis];
    }
}

static void move_to_term(const Reducer *reducer, int lane, const Expr **indices) {
    Graph *graph = reducer->lowering->graph;
    for (int axis = 0; axis < reducer->map->axis_count; axis++) {
        indices[axis] = reducer->map->reduced >> axis & 1 ? expr_integer(graph, 0) : indices[axis];
    }
    move_indices(&reducer->terms, expr_index(AXIS_TERM, group_size(&reducer->terms)),
                 expr_integer(graph, lane), indices);
}

// ---- Code ----

typedef struct TermLoop {
    Scope *loop;
    Scope *step; // runs for each of this thread's terms; it may be the loop itself
} TermLoop;

static TermLoop open_pass(const Reducer *reducer, Scope *body) {
    const Expr *terms = group_size(&reducer->terms);
    // Unrolled whole, a short row is read once and kept in registers for the later passes.
    if (expr_is_constant(terms) && terms->max <= 8 * (int64_t)reducer->team) {
        emit_line(body, "#pragma unroll");
        Scope *loop = open_block(body, "for (int first = 0; first < terms(); first += TEAM)");
        emit_line(loop, "const int term = first + member;");
        bind_axis(loop, AXIS_TERM, "term");
        return (TermLoop){loop, open_block(loop, "if (terms() % TEAM == 0 || term < terms())")};
    }
    // With no condition inside the loop, the reads of several turns are in flight at once. The
    // largest team has only that to hide the memory's delay.
    bool is_lone = reducer->team == LARGE_BLOCK && reducer->terms.lanes == 1;
    emit_line(body, "#pragma unroll %d", is_lone ? 8 : 4);
    Scope *loop = open_block(body, "for (int term = member; term < terms(); term += TEAM)");
    bind_axis(loop, AXIS_TERM, "term");
    return (TermLoop){loop, loop};
}

static void close_pass(TermLoop pass) {
    if (pass.step != pass.loop) {
        close_scope(pass.step);
    }
    close_scope(pass.loop);
}

static const char *joiner_name(const Expr *reduction) {
    static const char *const names[] = {[OP_REDUCE_SUM] = "Sum",
                                        [OP_REDUCE_PRODUCT] = "Product",
                                        [OP_REDUCE_MIN] = "Least",
                                        [OP_REDUCE_MAX] = "Greatest"};
    return names[reduction->op];
}

// Totals of one level, operation and type are an array, which the team joins together.
typedef struct Bundle {
    const Expr *first;
    int name;
    int count;
} Bundle;

typedef struct Pass {
    LIST(Bundle) bundles;
    LIST(const char *) places; // for each total
    ExprList reductions;       // likewise
    ExprList terms;            // for each lane of each total
} Pass;

static const char *place_total(Pass *pass, const TeamTotal *total, int number) {
    Work *work = total->reduction->graph->work;
    Bundle *bundle = NULL;
    for (int i = 0; i < pass->bundles.count; i++) {
        Bundle *other = &pass->bundles.items[i];
        if (other->first->op == total->reduction->op &&
            other->first->type == total->reduction->type &&
            other->count < MOST_JOINED / (other->first->type == VALUE_FLOAT ? 1 : 2)) {
            bundle = other;
        }
    }
    if (!bundle) {
        LIST_PUSH(work, pass->bundles, ((Bundle){total->reduction, number}));
        bundle = &pass->bundles.items[pass->bundles.count - 1];
    }
    return work_format(work, "totals%d[%d]", bundle->name, bundle->count++);
}

static Pass plan_pass(const Reducer *reducer, Scope *body, int level) {
    Work *work = reducer->lowering->graph->work;
    Pass pass = {0};
    for (int i = 0; i < reducer->totals.count; i++) {
        const TeamTotal *total = &reducer->totals.items[i];
        if (total->level != level) {
            continue;
        }
        const char *place = place_total(&pass, total, i);
        LIST_PUSH(work, pass.places, place);
        LIST_PUSH(work, pass.reductions, total->reduction);
        bind_value(body, total->placeholder, place);
        for (int lane = 0; lane < reducer->terms.lanes; lane++) {
            const Expr *indices[MAX_AXES] = {0};
            move_to_term(reducer, lane, indices);
            LIST_PUSH(work, pass.terms,
                      value_at(reducer->map, total->reduction->arguments[0], indices));
        }
    }
    return pass;
}

// Returns false if the level has no totals.
static bool emit_pass(Reducer *reducer, Scope *body, int level) {
    Pass pass = plan_pass(reducer, body, level);
    if (pass.places.count == 0) {
        return false;
    }
    for (int i = 0; i < pass.bundles.count; i++) {
        const Bundle *bundle = &pass.bundles.items[i];
        emit_line(body, "%s totals%d[%d];", value_type_name(bundle->first->type), bundle->name,
                  bundle->count);
    }
    for (int i = 0; i < pass.places.count; i++) {
        emit_line(body, "%s = %s;", pass.places.items[i],
                  emit_value(body, reduction_start(pass.reductions.items[i])));
    }
    emit_invariants(body, &pass.terms, 1U << AXIS_TERM);

    TermLoop loop = open_pass(reducer, body);
    const char *const *names = emit_values(loop.step, &pass.terms);
    for (int i = 0; i < pass.terms.count; i++) {
        const char *place = pass.places.items[i / reducer->terms.lanes];
        const Expr *reduction = pass.reductions.items[i / reducer->terms.lanes];
        emit_line(loop.step, "%s = %s::join(%s, (%s)%s);", place, joiner_name(reduction), place,
                  value_type_name(reduction->type), names[i]);
    }
    close_pass(loop);

    bool spans_warps = reducer->team > (reducer->is_interleaved ? 1 : WARP_THREADS);
    for (int i = 0; i < pass.bundles.count; i++) {
        const Bundle *bundle = &pass.bundles.items[i];
        emit_line(body, "join_team<%s, %d>(*this, totals%d, shared);", joiner_name(bundle->first),
                  bundle->count, bundle->name);
        int bytes = bundle->count * reducer->threads * (bundle->first->type == VALUE_FLOAT ? 4 : 8);
        if (spans_warps && bytes > reducer->shared_bytes) {
            reducer->shared_bytes = bytes;
        }
    }
    return true;
}

static StoreList find_stores(Reducer *reducer) {
    const Node *map = reducer->map;
    int term_lanes = node_shrinks(map) ? 1 : reducer->terms.lanes;
    StoreList stores = {0};
    for (int output = 0; output < map->output_count; output++) {
        for (int row_lane = 0; row_lane < reducer->rows.lanes; row_lane++) {
            const Expr *indices[MAX_AXES];
            row_indices(reducer, row_lane, indices);
            const Expr *value = expr_substitute(map->values[output], indices, map->axis_count);
            value = expr_rewrite(value, name_total, reducer);
            for (int lane = 0; lane < term_lanes; lane++) {
                move_to_term(reducer, lane, indices);
                LIST_PUSH(value->graph->work, stores, store_at(map, output, value, indices));
            }
        }
    }
    return stores;
}

static void emit_final_stores(const Reducer *reducer, Scope *body, const StoreList *stores) {
    bool shrinks = node_shrinks(reducer->map);
    Scope *guarded = open_block(body, shrinks ? "if (is_stored && member == 0)" : "if (is_stored)");
    if (shrinks) {
        emit_stores(guarded, stores);
    } else {
        ExprList values = {0};
        for (int i = 0; i < stores->count; i++) {
            LIST_PUSH(reducer->lowering->graph->work, values, stores->items[i].value);
        }
        emit_invariants(guarded, &values, 1U << AXIS_TERM);
        TermLoop loop = open_pass(reducer, guarded);
        emit_stores(loop.step, stores);
        close_pass(loop);
    }
    close_scope(guarded);
}

static void launch_reduction(Reducer *reducer, const char *role) {
    Graph *graph = reducer->lowering->graph;
    StoreList stores = find_stores(reducer);
    int teams = reducer->threads / reducer->team;
    const Expr *rows = group_size(&reducer->rows);

    Kernel kernel = kernel_begin(reducer->lowering, reducer->map);
    kernel_define(&kernel, "TEAM", reducer->team);
    kernel_define(&kernel, "TEAM_STRIDE", reducer->is_interleaved && reducer->team > 1 ? teams : 1);
    kernel_define_size(&kernel, "rows", rows);
    kernel_define_size(&kernel, "terms", group_size(&reducer->terms));
    // The loop over the terms ends up to a team past them.
    kernel_assume_small(&kernel, expr_plus(group_size(&reducer->terms), reducer->team - 1));
    Scope *body = open_function(
        &kernel, "void compute_row(int row, int member, bool is_stored, char *shared)");
    bind_axis(body, AXIS_ROW, "row");
    int level = 0;
    while (emit_pass(reducer, body, level)) {
        level++;
    }
    emit_final_stores(reducer, body, &stores);
    close_scope(body);

    const char *description =
        work_format(graph->work, "%s (threads per row: %d, vectors of %d)", role, reducer->team,
                    reducer->rows.lanes * reducer->terms.lanes);
    const KernelLaunch launch = {.family = "reduce",
                                 .description = description,
                                 .blocks = expr_ceil_divide(rows, expr_integer(graph, teams)),
                                 .threads = reducer->threads,
                                 .shared_bytes = reducer->shared_bytes};
    kernel_launch(&kernel, &launch);
}

// ---- A few long rows ----

// How many pieces each row should be cut into, so that they still fill the device.
static int choose_slices(const Reducer *reducer) {
    int64_t turns = estimate_points(reducer, &reducer->terms) / reducer->team;
    int64_t blocks =
        estimate_points(reducer, &reducer->rows) * reducer->team / reducer->threads + 1;
    int64_t to_fill = 4 * (int64_t)reducer->lowering->device->multiprocessors / blocks;
    if (turns <= MOST_TURNS_UNSPLIT || to_fill < 4) {
        return 1;
    }
    return power_of_two_below(least_of(to_fill, turns / TURNS_IN_A_SLICE), MOST_SLICES);
}

// Whether the rows may turn out so much longer than the estimate that they need kernels of their
// own.
static bool may_be_long(const Reducer *reducer) {
    enum {
        SURPRISE = 8
    };
    int64_t most = expr_over_all_rounds(group_size(&reducer->terms))->max / SURPRISE;
    return !reducer->map->repeat && most > estimate_points(reducer, &reducer->terms) &&
           most > (int64_t)MOST_TURNS_UNSPLIT * reducer->team;
}

// Adds kernels for the shapes at which `usual` would leave most of the device idle. Returns the
// lowering for the other shapes.
static Lowering launch_for_long_rows(const Reducer *usual) {
    const Lowering *lowering = usual->lowering;
    Graph *graph = lowering->graph;
    const Expr *terms = group_size(&usual->terms);
    const Expr *rows = group_size(&usual->rows);
    int64_t most_rows = (int64_t)FULL_THREADS / 2 * lowering->device->multiprocessors / usual->team;
    const Expr *is_long =
        expr_and(expr_less(expr_integer(graph, (int64_t)MOST_TURNS_UNSPLIT * usual->team), terms),
                 expr_less_equal(rows, expr_integer(graph, most_rows)));
    if (expr_is(is_long, 0)) {
        return *lowering;
    }
    const Lowering if_long = lowering_if(lowering, is_long);
    int64_t few_rows = usual->is_interleaved ? least_of(rows->max, WARP_THREADS) : 1;
    Reducer widest = *usual;
    widest.lowering = &if_long;
    choose_team_size(&widest, few_rows, INT32_MAX);

    const Expr *slice_terms = expr_integer(graph, (int64_t)2 * TURNS_IN_A_SLICE * widest.team);
    const Expr *slices = expr_max(expr_ceil_divide(terms, slice_terms), expr_integer(graph, 1));
    const Slicing slicing = {expr_min(slices, expr_integer(graph, MOST_SLICES)),
                             most_rows * usual->rows.lanes};
    Node stages[2];
    if (split_reduction(&usual->terms, &usual->rows, &slicing, &stages[0], &stages[1])) {
        for (int i = 0; i < 2; i++) {
            Reducer stage = {&if_long, &stages[i]};
            choose_teams_for_stage(&stage, usual, i == 0);
            choose_team_size(&stage, few_rows, i == 0 ? slice_terms->max : WARP_THREADS);
            launch_reduction(&stage, i == 0 ? "reduce slices if long" : "join slices if long");
        }
    } else if (widest.team > usual->team) {
        launch_reduction(&widest, node_shrinks(usual->map) ? "reduce if long" : "row if long");
    } else {
        return *lowering;
    }
    return lowering_if(lowering, expr_not(is_long));
}

void cuda_lower_reduction(const Lowering *lowering, const Node *map, const char *role) {
    Reducer whole = {lowering, map};
    choose_teams(&whole);
    Node partial;
    Node finish;
    const Slicing slicing = {expr_integer(lowering->graph, choose_slices(&whole))};
    if (!split_reduction(&whole.terms, &whole.rows, &slicing, &partial, &finish)) {
        const Lowering rest = may_be_long(&whole) ? launch_for_long_rows(&whole) : *lowering;
        whole.lowering = &rest;
        const char *usual_role = node_shrinks(map) ? "reduce" : "row";
        launch_reduction(&whole, role ? role : usual_role);
        return;
    }
    Reducer stages[] = {{lowering, &partial}, {lowering, &finish}};
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        choose_teams_for_stage(&stages[i], &whole, i == 0);
        launch_reduction(&stages[i], i == 0 ? "reduce slices" : "join slices");
        plan_count_effort(lowering->plan, stages[i].map);
    }
}
