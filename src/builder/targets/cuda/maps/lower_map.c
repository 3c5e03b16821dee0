// Maps: chooses between the plain and the reducing kernel, and generates the plain one.
#include "base/element.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/targets/cuda/lower.h"
#include "builder/targets/cuda/source/axes.h"

enum {
    MOST_UNROLLED_TERMS = 64,
    ALWAYS_UNROLLED_TERMS = 32,
    MOST_READ_WORDS = 176, // a thread may hold all that it reads at once, and must not spill
    MOST_NEIGHBOURS = 4,
    SCALAR_ROUNDS = 4,
    MOST_REPEATED_PARTS = 64, // of a value that is written out for each round
    BUSY_THREADS = 128,       // for each multiprocessor; with fewer, short vectors finish sooner
    FULL_THREADS = 1024,      // likewise; with more, large blocks do
    SMALL_BLOCK = 128,
    LARGE_BLOCK = 256,
    MOST_THREAD_REGISTERS = 256
};

static int choose_lanes(const Lowering *lowering, const AxisGroup *rows) {
    const Tensor *output = rows->node->outputs[0];
    const Expr *last = group_last_extent(rows);
    if (expr_is_constant(last) && last->max < MAX_LANES) {
        return (int)last->max;
    }
    // No vector holds elements of 64 bits, so neighbouring threads must take neighbouring ones.
    const Expr *largest = largest_load(rows->node);
    if (type_size(output->stored_type) == 8 ||
        (largest && type_size(largest->tensor->stored_type) == 8 &&
         largest->axes >> rows->axes[rows->count - 1] & 1)) {
        return 1;
    }
    // At most 16 bytes, so that one store of a warp has no gaps.
    size_t size = type_size(output->stored_type);
    int lanes = group_widest_lanes(rows, size == 1 ? 8 : 16 / (int)size);
    int64_t points = plan_high_estimate(lowering->plan, group_size(rows));
    int fewest = size == 1 ? 4 : 2; // that make a word
    while (lanes > fewest &&
           points / lanes < (int64_t)BUSY_THREADS * lowering->device->multiprocessors) {
        lanes /= 2;
    }
    return lanes;
}

// Filling the padding of a short row turns several narrow stores into one whole one.
static void pad_row(StoreList *stores, const AxisGroup *rows) {
    const Store first = stores->items[0];
    const Tensor *output = first.tensor;
    const Expr *length = output->shape.dims[output->order[output->shape.rank - 1]];
    Graph *graph = output->graph;
    bool is_whole_row =
        expr_is(length, rows->lanes) &&
        stores->items[rows->lanes - 1].offset == expr_plus(first.offset, rows->lanes - 1) &&
        expr_is_multiple(first.offset, output->row_alignment);
    for (int lane = rows->lanes; is_whole_row && lane < output->row_alignment; lane++) {
        Store zero = {first.tensor, expr_plus(first.offset, lane),
                      expr_number(graph, first.value->type, 0)};
        LIST_PUSH(graph->work, *stores, zero);
    }
}

// What one thread computes: a short vector, at a few neighbouring places on the next axis.
typedef struct Share {
    AxisGroup places;
    AxisGroup vector;
    StoreList stores;
    int reads;
    int read_bytes;
} Share;

static const Expr *thread_count(const Share *share) {
    return expr_multiply(group_size(&share->places), group_size(&share->vector));
}

static void count_reads(Share *share) {
    ExprMap seen = {0};
    for (int i = 0; i < share->stores.count; i++) {
        ExprList reads = {0};
        expr_collect_loads(share->stores.items[i].value, &reads);
        for (int k = 0; k < reads.count; k++) {
            if (!expr_map_find(&seen, reads.items[k])) {
                expr_map_put(&seen, reads.items[k]);
                share->reads++;
                // A byte is soon unpacked, and then takes as much room as a half does.
                size_t bytes = type_size(reads.items[k]->tensor->stored_type);
                share->read_bytes += bytes > 2 ? (int)bytes : 2;
            }
        }
    }
}

static AxisGroup outer_axes(const AxisGroup *rows) {
    AxisGroup outer = *rows;
    outer.count -= rows->count > 0;
    return outer;
}

static Share share_out(const AxisGroup *rows, int lanes, int neighbours) {
    const Node *map = rows->node;
    Graph *graph = map->outputs[0]->graph;
    Share share = {.places = outer_axes(rows),
                   .vector = {.node = map, .count = rows->count > 0, .lanes = lanes}};
    share.places.lanes = neighbours;
    share.vector.axes[0] = rows->axes[share.places.count];

    const Expr *row = expr_index(AXIS_ROW, thread_count(&share));
    const Expr *sizes[] = {group_size(&share.places), group_size(&share.vector)};
    const Expr *points[COUNT_OF(sizes)];
    unflatten_index(row, sizes, COUNT_OF(sizes), points);
    for (int output = 0; output < map->output_count; output++) {
        for (int i = 0; i < neighbours * lanes; i++) {
            const Expr *indices[MAX_AXES];
            start_indices(map, indices);
            move_indices(&share.places, points[0], expr_integer(graph, i / lanes), indices);
            move_indices(&share.vector, points[1], expr_integer(graph, i % lanes), indices);
            LIST_PUSH(graph->work, share.stores,
                      store_at(map, output, map->values[output], indices));
        }
    }
    count_reads(&share);
    return share;
}

static bool fits_registers(const Share *share) {
    return share->read_bytes <= 4 * MOST_READ_WORDS;
}

// Neighbouring windows overlap and have the same weights, so a thread with several reads less.
static Share with_neighbours(const Lowering *lowering, const AxisGroup *rows, const Share *single) {
    AxisGroup places = outer_axes(rows);
    int widest = single->vector.lanes;
    int narrowest = widest % 4 == 0 ? widest / 2 : widest;
    int64_t outputs = plan_estimate(lowering->plan, thread_count(single)) * widest;
    int64_t busy = (int64_t)BUSY_THREADS * lowering->device->multiprocessors;
    for (int count = group_widest_lanes(&places, MOST_NEIGHBOURS); count > 1; count /= 2) {
        for (int lanes = widest; lanes >= narrowest; lanes /= 2) {
            if (outputs < busy * lanes * count) {
                continue;
            }
            Share share = share_out(rows, lanes, count);
            bool saves_a_quarter = 4 * share.reads * widest <= 3 * single->reads * lanes * count;
            if (fits_registers(&share) && saves_a_quarter) {
                return share;
            }
        }
    }
    return *single;
}

static Share choose_share(const Lowering *lowering, const Node *map, bool has_windows) {
    int order[MAX_AXES];
    node_loop_order(map, order);
    AxisGroup rows = axis_group(map, ~0U, order);
    Share share = share_out(&rows, choose_lanes(lowering, &rows), 1);
    while (!fits_registers(&share) && share.vector.lanes > 1) {
        int fewer = share.vector.lanes > 4 ? 4 : share.vector.lanes / 2;
        share = share_out(&rows, group_widest_lanes(&rows, fewer), 1);
    }
    return has_windows ? with_neighbours(lowering, &rows, &share) : share;
}

static int choose_block(const Lowering *lowering, const Expr *threads) {
    const DeviceTraits *device = lowering->device;
    bool is_large = plan_high_estimate(lowering->plan, threads) >=
                    (int64_t)FULL_THREADS * device->multiprocessors;
    // Where a block has half the registers, a large one's threads could not hold all that they
    // read.
    bool has_room = device->block_registers >= LARGE_BLOCK * MOST_THREAD_REGISTERS;
    return is_large && has_room ? LARGE_BLOCK : SMALL_BLOCK;
}

// One element for each thread keeps too few reads in flight to use the memory's bandwidth.
static int choose_rounds(const Lowering *lowering, const Share *share) {
    int64_t full = (int64_t)FULL_THREADS * lowering->device->multiprocessors;
    if (share->stores.count != 1 || thread_count(share)->max < SCALAR_ROUNDS * full) {
        return 1;
    }
    ExprList parts = {0};
    expr_collect(share->stores.items[0].value, &parts);
    return parts.count <= MOST_REPEATED_PARTS ? SCALAR_ROUNDS : 1;
}

static void lower_plain_map(const Lowering *lowering, const Node *map, const char *role,
                            bool has_windows) {
    Graph *graph = lowering->graph;
    Share share = choose_share(lowering, map, has_windows);
    const Expr *count = thread_count(&share);
    if (map->output_count == 1 && map->outputs[0]->row_alignment > 1 && share.places.lanes == 1 &&
        share.stores.count > 0) {
        pad_row(&share.stores, &share.vector);
    }

    Kernel kernel = kernel_begin(lowering, map);
    int rounds = choose_rounds(lowering, &share);
    kernel_define(&kernel, "ROUNDS", rounds);
    kernel_define_size(&kernel, "rows", count);
    Scope *body = open_function(&kernel, "void compute_row(int row)");
    bind_axis(body, AXIS_ROW, "row");
    emit_stores(body, &share.stores);
    close_scope(body);

    const char *neighbours =
        share.places.lanes > 1 ? work_format(graph->work, "x%d", share.places.lanes) : "";
    const char *description = work_format(graph->work, "%s (%d%s per thread)", role,
                                          rounds * share.vector.lanes, neighbours);
    int threads = choose_block(lowering, count);
    const KernelLaunch launch = {
        .family = "map",
        .description = description,
        .blocks = expr_ceil_divide(count, expr_integer(graph, (int64_t)rounds * threads)),
        .threads = threads};
    kernel_launch(&kernel, &launch);
}

// Short reductions, such as a pooling window, are best written out for each output.
static bool should_unroll(const Lowering *lowering, const Node *map) {
    const Expr *terms = node_extent_product(map, map->reduced);
    if (!expr_is_constant(terms) || terms->max > MOST_UNROLLED_TERMS || !node_shrinks(map)) {
        return terms->max == 0;
    }
    int64_t rows = plan_estimate(lowering->plan, node_extent_product(map, ~map->reduced));
    return terms->max <= ALWAYS_UNROLLED_TERMS ||
           rows >= (int64_t)BUSY_THREADS * lowering->device->multiprocessors;
}

static const Expr *term_at_fraction(const Node *map, const Expr *term, int sevenths) {
    const Expr *indices[MAX_AXES] = {0};
    const Expr *exists = expr_integer(term->graph, 1);
    for (int axis = 0; axis < map->axis_count; axis++) {
        if (map->reduced >> axis & 1) {
            const Expr *scaled = expr_times(map->extents[axis], sevenths);
            indices[axis] = expr_floor_divide(scaled, expr_integer(term->graph, 7));
            exists = expr_and(exists, expr_less(expr_integer(term->graph, 0), map->extents[axis]));
        }
    }
    return expr_guard(expr_substitute(term, indices, map->axis_count), exists);
}

// A variance is two sums of the distance from any fixed point, which makes it one pass. Little is
// lost to cancellation if that point is near the mean, as the median of three terms is.
static const Expr *variance_as_sums(const Expr *part, void *user) {
    const Node *map = user;
    if (part->op != OP_REDUCE_VARIANCE) {
        return part;
    }
    const Expr *term = part->arguments[0];
    const Expr *count = expr_convert(node_extent_product(map, map->reduced), part->type);
    const Expr *share = expr_divide(expr_number(part->graph, part->type, 1), count);
    const Expr *centre = expr_multiply(expr_reduce(OP_REDUCE_SUM, term), share);
    if (!(term->contents & HAS_REDUCTION)) {
        const Expr *a = term_at_fraction(map, term, 1);
        const Expr *b = term_at_fraction(map, term, 3);
        const Expr *c = term_at_fraction(map, term, 6);
        centre = expr_max(expr_min(a, b), expr_min(expr_max(a, b), c));
    }
    const Expr *distance = expr_subtract(term, centre);
    const Expr *shift = expr_multiply(expr_reduce(OP_REDUCE_SUM, distance), share);
    const Expr *squares = expr_reduce(OP_REDUCE_SUM, expr_multiply(distance, distance));
    return expr_max(expr_subtract(expr_multiply(squares, share), expr_multiply(shift, shift)),
                    expr_number(part->graph, part->type, 0));
}

// The same map with its reductions written out, and so over its output's axes alone.
static Node unrolled(const Node *map) {
    const Shape *shape = &map->outputs[0]->shape;
    Node plain = *map;
    plain.reduced = 0;
    plain.axis_count = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++) {
        plain.extents[axis] = map->reduced >> axis & 1 ? shape->dims[axis] : map->extents[axis];
    }
    for (int i = 0; i < map->output_count; i++) {
        plain.values[i] = node_unroll(map, map->values[i]);
    }
    return plain;
}

static const char *usual_role(const Node *map, bool has_reduction) {
    if (has_reduction) {
        return "window";
    }
    return value_is_view(map->values[0]) ? "copy" : "map";
}

void cuda_lower_map(const Lowering *lowering, const Node *map, const char *role) {
    bool has_reduction = false;
    for (int i = 0; i < map->output_count; i++) {
        has_reduction |= (map->values[i]->contents & HAS_REDUCTION) != 0;
    }
    if (has_reduction && !should_unroll(lowering, map)) {
        Node of_sums = *map;
        node_rewrite(&of_sums, variance_as_sums, (void *)map);
        cuda_lower_reduction(lowering, &of_sums, role);
    } else {
        Node plain = unrolled(map);
        lower_plain_map(lowering, &plain, role ? role : usual_role(map, has_reduction),
                        has_reduction);
    }
}
