#include "builder/targets/cuda/products/epilogue.h"

#include "builder/ir/expr_map.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"

#include <math.h>
#include <stdlib.h>

// An epilogue in two parts. The sums begin as `start`, so a bias or a residual is read while the
// operands are still on their way, and takes no registers of its own. What cannot be added
// beforehand is read as early, into registers, if there are enough: `finish` has a placeholder for
// each.
typedef struct SplitEpilogue {
    const Expr *start;
    const Expr *finish;
    ExprList early;
} SplitEpilogue;

const Expr *only_user(const ExprList *parts, const Expr *x) {
    const Expr *user = NULL;
    for (int i = 0; i < parts->count; i++) {
        for (int k = 0; k < parts->items[i]->argument_count; k++) {
            if (parts->items[i]->arguments[k] == x) {
                if (user) {
                    return NULL;
                }
                user = parts->items[i];
            }
        }
    }
    return user;
}

// Dividing the addends by a scale must not take them out of range. Any result that is stored as
// float32 may hold a mask of the lowest float.
static bool is_mild_scale(const Node *product, const Expr *x, double earlier) {
    enum {
        MOST_DOUBLINGS = 8
    };
    const Tensor *output = product->outputs[0];
    return expr_is_constant(x) && !output->may_be_huge && output->stored_type != THIMBLE_FLOAT32 &&
           fabs(log2(fabs(x->value.real * earlier))) <= MOST_DOUBLINGS;
}

// Follows the sum through the scales and additions that come next. This changes the order of
// additions, which only an approximate kernel may.
static SplitEpilogue divide_epilogue(const Kernel *kernel, const Gemm *gemm) {
    const Node *product = &gemm->product;
    Graph *graph = kernel->lowering->graph;
    const Expr *value = product->values[0];
    const Expr *sum = expr_accumulator(graph, VALUE_FLOAT);
    SplitEpilogue epilogue = {.start = expr_number(graph, VALUE_FLOAT, 0), .finish = value};
    if (!kernel->is_approximate || gemm_is_int8(gemm)) {
        return epilogue;
    }
    ExprList parts = {0};
    expr_collect(value, &parts);

    double scale = 1;
    const Expr *core = sum;
    const Expr *user = only_user(&parts, core);
    while (user && (user->op == OP_MULTIPLY || user->op == OP_ADD)) {
        const Expr *other = user->arguments[0] == core ? user->arguments[1] : user->arguments[0];
        if (user->op == OP_ADD) {
            const Expr *term = expr_multiply(other, expr_number(graph, VALUE_FLOAT, 1 / scale));
            const Expr *scaled = expr_multiply(sum, expr_number(graph, VALUE_FLOAT, scale));
            epilogue.start = expr_is(epilogue.start, 0) ? term : expr_add(epilogue.start, term);
            epilogue.finish = expr_replace(value, user, scaled);
        } else if (is_mild_scale(product, other, scale)) {
            scale *= other->value.real;
        } else {
            break;
        }
        core = user;
        user = only_user(&parts, core);
    }
    return epilogue;
}

static int compare_ids(const void *a, const void *b) {
    return (*(const Expr *const *)a)->id - (*(const Expr *const *)b)->id;
}

ExprList invariant_parts(const Expr *finish) {
    ExprList parts = {0};
    ExprList early = {0};
    ExprMap seen = {0};
    expr_collect(finish, &parts);
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        for (int k = 0; part->contents & HAS_ACCUMULATOR && k < part->argument_count; k++) {
            const Expr *argument = part->arguments[k];
            if (argument->type == VALUE_FLOAT && !expr_map_find(&seen, argument) &&
                (argument->contents & (HAS_LOAD | HAS_ACCUMULATOR)) == HAS_LOAD) {
                expr_map_put(&seen, argument);
                LIST_PUSH(finish->graph->work, early, argument);
            }
        }
    }
    if (early.count > 1) {
        qsort((void *)early.items, (size_t)early.count, sizeof *early.items, compare_ids);
    }
    return early;
}

static const Expr *early_placeholder(Graph *graph, int value, int lane) {
    return expr_placeholder(graph, VALUE_FLOAT, MAX_LANES * (1 + value) + lane);
}

static void read_early(SplitEpilogue *epilogue, const Gemm *gemm, int sums) {
    enum {
        SPARE_REGISTERS = 64
    };
    ExprList early = invariant_parts(epilogue->finish);
    int registers = 0;
    for (int i = 0; i < early.count; i++) {
        // A thread's sums are in at least two rows.
        registers += early.items[i]->axes & ~(1U << gemm->column_axis) ? sums : sums / 2;
    }
    if (sums > 0 && registers <= SPARE_REGISTERS) {
        epilogue->early = early;
    }
}

static Scope *open_sums_function(Kernel *kernel, const char *name, const char *sums) {
    Scope *body = open_spot_function(
        kernel, work_format(kernel->code.work, "void %s(Spot spot, int column, %s)", name, sums));
    bind_axis(body, AXIS_COLUMN, "column");
    return body;
}

static void lane_indices(const Gemm *gemm, const AxisGroup *columns, int lane,
                         const Expr **indices) {
    gemm_batch_indices(gemm, indices);
    move_indices(&gemm->rows, expr_index(AXIS_ROW, group_size(&gemm->rows)), NULL, indices);
    move_indices(&gemm->pixels, expr_index(AXIS_PIXEL, group_size(&gemm->pixels)), NULL, indices);
    move_indices(columns, expr_index(AXIS_COLUMN, group_size(columns)),
                 expr_integer(indices[0]->graph, lane), indices);
    if (gemm->group_axis >= 0) {
        const Expr *start = expr_multiply(indices[gemm->group_axis], gemm->product.extents[1]);
        indices[1] = expr_add(start, indices[1]);
    }
}

static void emit_start(Kernel *kernel, const Gemm *gemm, const AxisGroup *columns,
                       const SplitEpilogue *epilogue) {
    ExprList values = {0};
    for (int i = -1; i < epilogue->early.count; i++) {
        const Expr *value = i < 0 ? epilogue->start : epilogue->early.items[i];
        for (int lane = 0; lane < columns->lanes; lane++) {
            const Expr *indices[MAX_AXES];
            lane_indices(gemm, columns, lane, indices);
            LIST_PUSH(kernel->code.work, values, value_at(&gemm->product, value, indices));
        }
    }
    Scope *body = open_sums_function(kernel, "start_sums", "float *sums");
    emit_array(body, "sums", &values);
    close_scope(body);
}

static void emit_finish(Kernel *kernel, const Gemm *gemm, const AxisGroup *columns,
                        const SplitEpilogue *epilogue) {
    Graph *graph = kernel->lowering->graph;
    Tensor *output = gemm->product.outputs[0];
    Scope *body = open_sums_function(kernel, "store_sums", "const float *sums");
    StoreList stores = {0};
    for (int lane = 0; lane < columns->lanes; lane++) {
        const Expr *indices[MAX_AXES];
        lane_indices(gemm, columns, lane, indices);
        const Expr *sum = expr_placeholder(graph, VALUE_FLOAT, lane);
        bind_value(body, sum, work_format(graph->work, "sums[%d]", lane));
        const Expr *value = epilogue->finish;
        for (int i = epilogue->early.count - 1; i >= 0; i--) {
            const Expr *early = early_placeholder(graph, i, lane);
            bind_value(body, early,
                       work_format(graph->work, "sums[%d]", (1 + i) * columns->lanes + lane));
            value = expr_replace(value, epilogue->early.items[i], early);
        }
        value = expr_replace(value, expr_accumulator(graph, VALUE_FLOAT), sum);
        Store store = {output, tensor_offset(output, indices),
                       value_at(&gemm->product, value, indices)};
        LIST_PUSH(graph->work, stores, store);
    }
    emit_stores(body, &stores);
    close_scope(body);
}

static bool columns_are_contiguous(const Gemm *gemm) {
    const Tensor *output = gemm->product.outputs[0];
    int place = output->shape.rank - 1;
    while (place > 0 && expr_is(output->shape.dims[output->order[place]], 1)) {
        place--;
    }
    return output->order[place] == gemm->column_axis;
}

void emit_epilogue(Kernel *kernel, const Gemm *gemm, const Outlet *outlet) {
    int tile_n = outlet->tile_n;
    int most_lanes = outlet->most_lanes;
    AxisGroup stored = gemm->columns;
    bool is_contiguous = columns_are_contiguous(gemm);
    stored.lanes = group_widest_lanes(&stored, is_contiguous || most_lanes < 4 ? most_lanes : 4);

    const Expr *columns = group_size(&gemm->columns);
    kernel_define(kernel, "IS_INT8", gemm_is_int8(gemm));
    kernel_define(kernel, "TILE_N", tile_n);
    kernel_define_size(kernel, "columns", columns);
    kernel_define(kernel, "COLUMNS_ARE_WHOLE", expr_is_multiple(columns, tile_n));
    kernel_define(kernel, "STORE_LANES", stored.lanes);
    kernel_define(kernel, "STORES_DOWN_COLUMNS", !is_contiguous);
    SplitEpilogue epilogue = divide_epilogue(kernel, gemm);
    read_early(&epilogue, gemm, outlet->early_sums);
    kernel_define(kernel, "EARLY_VALUES", epilogue.early.count);
    emit_start(kernel, gemm, &stored, &epilogue);
    emit_finish(kernel, gemm, &stored, &epilogue);
}

const Expr *emit_tile_parts(Kernel *kernel, const Gemm *gemm, int tile_m, int split,
                            const Outlet *outlet) {
    Graph *graph = kernel->lowering->graph;
    const Expr *rows = group_size(&gemm->rows);
    kernel_define(kernel, "TILE_M", tile_m);
    kernel_define(kernel, "SPLIT", split);
    kernel_define_size(kernel, "rows", rows);
    kernel_define(kernel, "IS_BATCHED", gemm->batch.count > 0);
    kernel_define(kernel, "ROWS_ARE_WHOLE", expr_is_multiple(rows, tile_m));
    emit_epilogue(kernel, gemm, outlet);

    const Expr *tiles[] = {
        group_size(&gemm->batch), expr_ceil_divide(rows, expr_integer(graph, tile_m)),
        expr_ceil_divide(group_size(&gemm->columns), expr_integer(graph, outlet->tile_n))};
    return expr_times(expr_product(graph, tiles, COUNT_OF(tiles)), split);
}

ImageTiles product_tiles(const Gemm *gemm, const Tiling *tile) {
    bool is_grouped = gemm->group_axis >= 0;
    // A matmul with a batch of right sides does not number its rows through all images.
    bool has_images = is_grouped || gemm->batch.count == 0;
    return (ImageTiles){.images = {gemm->product.outputs[0], has_images ? gemm->column_axis : 0},
                        .width = tile->m,
                        .channels = tile->n,
                        .channel_step = is_grouped ? gemm->product.extents[1]->max : tile->n,
                        .threads = tiling_threads(tile)};
}

int longest_run(int warp_columns) {
    // Four lanes share a row, and each has one run of it.
    int run = MAX_LANES;
    while (run > 2 && warp_columns % (4 * run) != 0) {
        run /= 2;
    }
    return run;
}
