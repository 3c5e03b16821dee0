// Finds the pooling in a map. The interpreter starts an instruction for each tap, so windows along
// one axis, or over two that lie next to each other, go to a kernel.
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/targets/cpu/dense.h"
#include "format/cpu_launch.h"

#include <math.h>
#include <string.h>

enum {
    // The kernel folds at every position of a line, so it wastes what the stride skips.
    LONGEST_STRIDE = 16,
    FEWEST_CHANNELS = 8,
    LONGEST_LINE = CPU_MAP_STRIP_BYTES / sizeof(float),
    LONGEST_SPAN = LONGEST_LINE / 4
};

static const Algorithm POOLING = {ALGORITHM_POOL, "pooling"};

typedef struct Pooling {
    const Node *map;
    const Expr *reduction;
    const Expr *load;
    uint32_t sliding; // the axes that are not read in place
    int y;            // of those, or -1
    int x;
    const Expr *arguments[POOL_ARGUMENTS];
} Pooling;

static const Expr *only_reduction(const Expr *value) {
    ExprList parts = {0};
    expr_collect(value, &parts);
    const Expr *found = NULL;
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        if (part->op == OP_REDUCE_MAX || part->op == OP_REDUCE_SUM) {
            if (found) {
                return NULL;
            }
            found = part;
        }
    }
    bool is_alone =
        found && !(expr_replace(value, found, found->arguments[0])->contents & HAS_REDUCTION);
    return is_alone ? found : NULL;
}

// The load of a term that changes nothing where that is not valid; or else NULL.
static const Expr *load_of_term(const Expr *reduction) {
    const Expr *term = reduction->arguments[0];
    const Expr *load = term->op == OP_SELECT ? term->arguments[1] : term;
    if (load->op != OP_LOAD || load->tensor->stored_type != THIMBLE_FLOAT32) {
        return NULL;
    }
    const Expr *lowest = expr_number(term->graph, VALUE_FLOAT, -INFINITY);
    bool is_sum = reduction->op == OP_REDUCE_SUM;
    return term == (is_sum ? load : expr_select(load->arguments[0], load, lowest)) ? load : NULL;
}

// A load leaves out the bounds that it cannot cross, so any choice of them means all.
static bool is_valid_where_inside(const Pooling *pooling) {
    const Expr *load = pooling->load;
    const Expr *zero = expr_integer(load->graph, 0);
    for (unsigned choice = 0; choice < 1U << 2 * __builtin_popcount(pooling->sliding); choice++) {
        const Expr *is_inside = expr_integer(load->graph, 1);
        unsigned bits = choice;
        for (uint32_t axes = pooling->sliding; axes; axes &= axes - 1, bits >>= 2) {
            int axis = __builtin_ctz(axes);
            const Expr *at = load->arguments[1 + axis];
            const Expr *size = load->tensor->shape.dims[axis];
            is_inside = bits & 1 ? expr_and(is_inside, expr_not(expr_less(at, zero))) : is_inside;
            is_inside = bits & 2 ? expr_and(is_inside, expr_less(at, size)) : is_inside;
        }
        if (is_inside == load->arguments[0]) {
            return true;
        }
    }
    return false;
}

static void describe_plain_axis(const Expr *extent, const Expr **arguments) {
    arguments[POOL_INPUT] = arguments[POOL_OUTPUT] = extent;
    arguments[POOL_TAPS] = arguments[POOL_STRIDE] = arguments[POOL_DILATION] =
        expr_integer(extent->graph, 1);
    arguments[POOL_PADDING] = arguments[POOL_FACTOR_STEP] = expr_integer(extent->graph, 0);
}

static bool is_step(const Expr *x) {
    return expr_is_constant(x) && x->min >= 1 && x->max <= CPU_MAX_STEP;
}

// Takes the axis of its taps out of `unused`.
static bool describe_axis(const Pooling *pooling, int axis, uint32_t *unused,
                          const Expr **arguments) {
    const Expr *rest = pooling->load->arguments[1 + axis];
    describe_plain_axis(pooling->load->tensor->shape.dims[axis], arguments);
    arguments[POOL_OUTPUT] = pooling->map->extents[axis];
    uint32_t taps = rest->axes & *unused;
    if (taps) {
        int tap = __builtin_ctz(taps);
        *unused &= ~(1U << tap);
        arguments[POOL_TAPS] = pooling->map->extents[tap];
        if (!expr_split_linear(rest, tap, &rest, &arguments[POOL_DILATION])) {
            return false;
        }
    }
    if (!expr_split_linear(rest, axis, &rest, &arguments[POOL_STRIDE]) || !expr_is_size(rest)) {
        return false;
    }
    arguments[POOL_PADDING] = expr_times(rest, -1);
    return is_step(arguments[POOL_TAPS]) && is_step(arguments[POOL_STRIDE]) &&
           is_step(arguments[POOL_DILATION]);
}

static const Expr *size_between(const Tensor *x, int first_place, int end_place) {
    const Expr *size = expr_integer(x->graph, 1);
    for (int place = first_place; place < end_place; place++) {
        size = expr_multiply(size, x->shape.dims[x->order[place]]);
    }
    return size;
}

static bool describe_axes(Pooling *pooling) {
    const Tensor *x = pooling->load->tensor;
    const Expr **arguments = pooling->arguments;
    int rank = x->shape.rank;
    while (!(pooling->sliding >> x->order[rank - 1] & 1) &&
           expr_is(x->shape.dims[x->order[rank - 1]], 1)) {
        rank--;
    }
    int first = 0;
    while (!(pooling->sliding >> x->order[first] & 1)) {
        first++;
    }
    bool is_single = pooling->sliding == 1U << x->order[first];
    int last = is_single ? rank - 1 : first + 1;
    if (!is_single && pooling->sliding != (1U << x->order[first] | 1U << x->order[last])) {
        return false;
    }
    pooling->y = first < rank - 1 ? x->order[first] : -1;
    pooling->x = is_single && first < rank - 1 ? -1 : x->order[last];
    const Expr *channels = size_between(x, last + 1, rank);
    if (channels->max > 1 && (channels->min < FEWEST_CHANNELS || channels->max > LONGEST_LINE)) {
        return false;
    }
    arguments[POOL_CHANNELS] = channels;
    arguments[POOL_PLANES] = size_between(x, 0, first);
    describe_plain_axis(expr_integer(x->graph, 1), arguments + POOL_Y);
    describe_plain_axis(size_between(x, first + 1, rank), arguments + POOL_X);
    uint32_t unused = pooling->map->reduced;
    const Expr **along = arguments + POOL_X;
    return (pooling->y < 0 || describe_axis(pooling, pooling->y, &unused, arguments + POOL_Y)) &&
           (pooling->x < 0 || describe_axis(pooling, pooling->x, &unused, along)) && !unused &&
           along[POOL_STRIDE]->max <= LONGEST_STRIDE &&
           along[POOL_TAPS]->max * along[POOL_DILATION]->max * channels->max <=
               (channels->max > 1 ? LONGEST_LINE : LONGEST_SPAN);
}

static bool is_whole(const Tensor *tensor) {
    return !tensor->ring && !tensor->band && !tensor->slice && !tensor->is_constant &&
           tensor->row_alignment <= 1;
}

static bool find_pooling(const Node *map, Pooling *pooling) {
    int rank = map->outputs[0]->shape.rank;
    if (map->output_count != 1 || !map->reduced || map->reduced & ((1U << rank) - 1) ||
        has_windows(map)) {
        return false;
    }
    *pooling = (Pooling){map, only_reduction(map->values[0])};
    pooling->load = pooling->reduction ? load_of_term(pooling->reduction) : NULL;
    const Tensor *x = pooling->load ? pooling->load->tensor : NULL;
    if (!x || !is_whole(x) || x->shape.rank != rank) {
        return false;
    }
    for (int axis = 0; axis < rank; axis++) {
        bool is_in_place = pooling->load->arguments[1 + axis] == node_index(map, axis) &&
                           x->shape.dims[axis] == map->extents[axis];
        pooling->sliding |= (uint32_t)!is_in_place << axis;
    }
    return pooling->sliding && describe_axes(pooling) && is_valid_where_inside(pooling);
}

// What the reduction is multiplied by to make the map's value, if all planes have the same.
static const Expr *find_factor(const Pooling *pooling) {
    const Expr *value = pooling->map->values[0];
    for (int i = 0; value->op == OP_MULTIPLY && i < 2; i++) {
        const Expr *factor = value->arguments[i];
        if (value->arguments[1 - i] == pooling->reduction && !(factor->axes & ~pooling->sliding) &&
            !(factor->contents & HAS_REDUCTION)) {
            return factor;
        }
    }
    return NULL;
}

static Tensor *store_factors(PlanBuilder *plan, Pooling *pooling, const Expr *factor) {
    const int axes[] = {pooling->y, pooling->x};
    const Expr *indices[MAX_AXES] = {0};
    const Expr *step = expr_integer(factor->graph, 1);
    Shape shape = {2, {step, step}};
    for (int place = 1; place >= 0; place--) {
        if (axes[place] >= 0 && factor->axes >> axes[place] & 1) {
            shape.dims[place] = pooling->map->extents[axes[place]];
            indices[axes[place]] = expr_index(place, shape.dims[place]);
            pooling->arguments[(place ? POOL_X : POOL_Y) + POOL_FACTOR_STEP] = step;
            step = shape.dims[place];
        }
    }
    return dense_copy(plan, THIMBLE_FLOAT32, &shape, expr_substitute(factor, indices, MAX_AXES));
}

bool try_lower_pooling(PlanBuilder *plan, const Node *map) {
    Pooling pooling;
    if (!find_pooling(map, &pooling)) {
        return false;
    }
    Tensor *x = pooling.load->tensor;
    Tensor *output = map->outputs[0];
    size_t order_bytes = sizeof *x->order * (size_t)x->shape.rank;
    const Expr *factor = find_factor(&pooling);
    const Expr *pooled = factor ? map->values[0] : pooling.reduction;
    bool is_final = pooled == map->values[0] && output->stored_type == THIMBLE_FLOAT32 &&
                    is_whole(output) && memcmp(output->order, x->order, order_bytes) == 0;
    if (!is_final && map->saves_scratch) {
        return false;
    }
    Tensor *result = output;
    if (!is_final) {
        result = dense_scratch(THIMBLE_FLOAT32, &output->shape, x->graph);
        memcpy(result->order, x->order, order_bytes);
    }
    AlgorithmCall call = {&POOLING, 2, {x}, 1, {result}, POOL_ARGUMENTS};
    call.inputs[1] = factor ? store_factors(plan, &pooling, factor) : NULL;
    pooling.arguments[POOL_OPERATION] = expr_integer(x->graph, pooling.reduction->op);
    memcpy(call.arguments, pooling.arguments, sizeof pooling.arguments);
    launch_dense(plan, &call);
    if (!is_final) {
        finish_dense(plan, map, pooled, result);
    }
    return true;
}
