// Generates what kernels/attention_lines.cu needs.
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/state.h"
#include "builder/targets/cuda/attention/attention.h"
#include "builder/targets/cuda/lower.h"
#include "builder/targets/cuda/products/chunks.h"
#include "builder/targets/cuda/products/tiling.h"

enum {
    MOST_ROWS = 8,
    MOST_THREADS = 256,
    THREADS_FOR_MANY = 64, // there are blocks enough, and fewer teams have less to join
    MOST_SPLITS = 32,
    MOST_MMA_PIECES = 16,
    MMA_KEYS = 16,
    BLOCKS_FOR_EACH = 2,  // multiprocessor
    MOST_REGISTERS = 256, // of a thread
    AXIS_EXISTS = AXIS_PIXEL
};

typedef struct LineShape {
    bool uses_mma;
    int rows;
    int pieces;
    int warp_keys; // at each step
    int threads;
} LineShape;

static int floats_in_part(const LineShape *shape) {
    return shape->rows * (shape->pieces * MAX_LANES + 2);
}

// As kernels/attention_lines.cu lays it out.
static int shared_bytes_of(const LineShape *shape) {
    int piece_bytes = MAX_LANES * (shape->uses_mma ? 2 : 4);
    int staged = (shape->rows + 2 * FEW_QUERIES) * shape->pieces * piece_bytes;
    return staged +
           (shape->threads / WARP_THREADS * floats_in_part(shape) + 4) * (int)sizeof(float);
}

static int step_of(const LineShape *shape) {
    return shape->threads / WARP_THREADS * shape->warp_keys;
}

// The tiles' operands, in the directions that a cache has them.
static bool suits_mma(const DeviceTraits *device, const AttentionGemms *gemms) {
    return suits_attention_tiles(device, gemms) && !right_runs_across(&gemms->scores) &&
           right_runs_across(&gemms->mix);
}

static LineShape choose_shape(const DeviceTraits *device, const AttentionGemms *gemms,
                              bool is_few) {
    int heads = gemms->heads;
    LineShape shape = {.rows = (int)tiles_in(heads, (int)tiles_in(heads, MOST_ROWS)), .pieces = 1};
    shape.rows = is_few ? shape.rows : MOST_ROWS / 2;
    while ((int64_t)shape.pieces * MAX_LANES < group_size(&gemms->scores.depth)->max ||
           (int64_t)shape.pieces * MAX_LANES < group_size(&gemms->mix.columns)->max) {
        shape.pieces *= 2;
    }
    // Either way, a lane holds about 64 registers of keys and values.
    shape.uses_mma = shape.pieces <= MOST_MMA_PIECES && suits_mma(device, gemms);
    if (shape.uses_mma) {
        shape.pieces = shape.pieces < MOST_MMA_PIECES ? MOST_MMA_PIECES / 2 : MOST_MMA_PIECES;
        shape.warp_keys = MMA_KEYS * MOST_MMA_PIECES / shape.pieces;
    } else {
        shape.warp_keys = WARP_THREADS / shape.pieces * (shape.rows <= MOST_ROWS / 2 ? 4 : 2);
    }
    shape.threads = is_few ? MOST_THREADS : THREADS_FOR_MANY;
    while (shape.threads > WARP_THREADS &&
           (shape.threads * MOST_REGISTERS > device->block_registers ||
            shared_bytes_of(&shape) > device->shared_bytes ||
            step_of(&shape) / 2 >= gemms->keys->max)) {
        shape.threads /= 2;
    }
    return shape;
}

// ---- Lines ----

// Eight elements of a query, a key or a value.
typedef struct Piece {
    const Gemm *gemm;
    int lane_axis;
    int key_axis;
    const Expr *keys; // NULL for a query
    int count;        // in a line
    const Expr *past; // if set, a size that the kernel has read already
} Piece;

static Scope *open_piece(Kernel *kernel, const Piece *piece, const char *name, const char *last) {
    Scope *body = open_function(
        kernel, work_format(kernel->code.work,
                            "void %s(int batch, int line, int piece, int past, %s)", name, last));
    bind_axis(body, AXIS_BATCH, "batch");
    bind_axis(body, piece->keys ? AXIS_COLUMN : AXIS_ROW, "line");
    bind_axis(body, AXIS_TERM, "piece");
    bind_axis(body, AXIS_EXISTS, "exists");
    if (piece->past) {
        bind_value(body, piece->past, "past");
    }
    return body;
}

// Returns the condition that the element exists.
static const Expr *lane_indices(const Piece *piece, int lane, const Expr **indices) {
    const Node *product = &piece->gemm->product;
    Graph *graph = product->left->graph;
    if (piece->keys) {
        gemm_batch_indices(piece->gemm, indices);
        indices[piece->key_axis] = expr_index(AXIS_COLUMN, piece->keys);
    } else {
        row_indices(piece->gemm, indices);
    }
    const Expr *first =
        expr_times(expr_index(AXIS_TERM, expr_integer(graph, piece->count)), MAX_LANES);
    indices[piece->lane_axis] = expr_plus(first, lane);
    return expr_and(expr_index(AXIS_EXISTS, expr_integer(graph, 2)),
                    expr_less(indices[piece->lane_axis], product->extents[piece->lane_axis]));
}

// What does not exist is 0.
static void emit_read(Kernel *kernel, const Piece *piece, const char *name, const Expr *value) {
    ExprList lanes = {0};
    for (int lane = 0; lane < MAX_LANES; lane++) {
        const Expr *indices[MAX_AXES];
        const Expr *exists = lane_indices(piece, lane, indices);
        const Expr *element = value_at(&piece->gemm->product, value, indices);
        LIST_PUSH(kernel->code.work, lanes, expr_guard(element, exists));
    }
    Scope *body = open_piece(kernel, piece, name, "int exists, float *lanes");
    const char *const *names = emit_values(body, &lanes);
    for (int lane = 0; lane < MAX_LANES; lane++) {
        emit_line(body, "lanes[%d] = %s;", lane, names[lane]);
    }
    close_scope(body);
}

// It leaves the lanes as a later run will read them.
static void emit_append(Kernel *kernel, const Piece *piece, const char *name, const Node *prelude) {
    Graph *graph = kernel->lowering->graph;
    const Node *product = &piece->gemm->product;
    Tensor *cache = prelude->outputs[0];
    kernel_written_tensor(kernel, cache);
    Scope *body = open_piece(kernel, piece, name, "int exists, float *lanes");
    StoreList stores = {0};
    const Expr *exists = NULL;
    for (int lane = 0; lane < MAX_LANES; lane++) {
        const Expr *indices[MAX_AXES];
        exists = lane_indices(piece, lane, indices);
        const Expr *offset = prelude_offset(prelude, product->right);
        const Store store = {cache, expr_substitute(offset, indices, product->axis_count),
                             expr_placeholder(graph, VALUE_FLOAT, lane)};
        bind_value(body, store.value, work_format(graph->work, "lanes[%d]", lane));
        LIST_PUSH(graph->work, stores, store);
    }
    Scope *branch = open_block(body, work_format(graph->work, "if (%s)", emit_value(body, exists)));
    emit_stores(branch, &stores);
    close_scope(branch);
    for (int lane = 0; cache->stored_type != THIMBLE_FLOAT32 && lane < MAX_LANES; lane++) {
        Operation rounding =
            cache->stored_type == THIMBLE_FLOAT16 ? OP_ROUND_TO_FLOAT16 : OP_ROUND_TO_BFLOAT16;
        emit_line(body, "lanes[%d] = %s;", lane,
                  emit_value(body, expr_unary(rounding, stores.items[lane].value)));
    }
    close_scope(body);
}

static void emit_lines(Kernel *kernel, const AttentionGemms *gemms, const Preludes *preludes,
                       const LineShape *shape) {
    int count = shape->pieces;
    const Gemm *scores = &gemms->scores;
    const Gemm *mix = &gemms->mix;
    const Expr *past = preludes->keys ? preludes->keys->outputs[0]->slice->begin : NULL;
    Piece query = {scores, scores->column_axis + 1, .count = count, .past = past};
    Piece key = {scores, query.lane_axis, scores->column_axis, gemms->keys, count, past};
    Piece value = {mix, mix->column_axis, mix->product.axis_count - 1, gemms->keys, count, past};
    const Expr *left = scores->product.left;
    emit_read(kernel, &query, "read_query",
              preludes->queries ? prelude_value(preludes->queries, left) : left);
    if (shape->uses_mma) {
        const Expr *depth = expr_integer(left->graph, (int64_t)count * MAX_LANES);
        emit_chunk_function(kernel, scores, OPERAND_RIGHT, "key_chunk", depth);
        emit_chunk_function(kernel, mix, OPERAND_RIGHT, "value_chunk", gemms->keys);
    } else {
        emit_read(kernel, &key, "read_key", scores->product.right);
        emit_read(kernel, &value, "read_value", mix->product.right);
    }
    kernel_define(kernel, "APPENDS", past != NULL);
    kernel_define_size(kernel, "old_keys", past ? past : gemms->keys);
    if (past) {
        key.keys = value.keys = gemms->queries;
        kernel_define_size(kernel, "new_keys", gemms->queries);
        emit_read(kernel, &key, "make_key", prelude_value(preludes->keys, scores->product.right));
        emit_read(kernel, &value, "make_value",
                  prelude_value(preludes->values, mix->product.right));
        emit_append(kernel, &key, "append_key", preludes->keys);
        emit_append(kernel, &value, "append_value", preludes->values);
    }
}

static void emit_result(Kernel *kernel, const Gemm *mix) {
    const Expr *indices[MAX_AXES];
    row_indices(mix, indices);
    move_indices(&mix->columns, expr_index(AXIS_COLUMN, group_size(&mix->columns)), NULL, indices);
    Scope *body = open_function(kernel, "void store(int batch, int row, int column, float sum)");
    bind_axis(body, AXIS_BATCH, "batch");
    bind_axis(body, AXIS_ROW, "row");
    bind_axis(body, AXIS_COLUMN, "column");
    bind_value(body, expr_accumulator(kernel->lowering->graph, VALUE_FLOAT), "sum");
    Store store = store_at(&mix->product, 0, mix->product.values[0], indices);
    emit_stores(body, &(StoreList){&store, 1});
    close_scope(body);
}

// ---- Splits ----

// Each launch leaves them 0 again, so one launch clears them for all the layers that follow it.
static Tensor *cleared_tickets(const Lowering *lowering, const Repeat *repeat, int64_t count) {
    Tensor **tickets = &lowering->kernels->tickets;
    if (!*tickets || (*tickets)->producer->repeat != repeat ||
        !plan_has_buffer(lowering->plan, *tickets)) {
        Shape shape = shape_from_dims(lowering->graph, &count, 1);
        *tickets = graph_tensor(lowering->graph, THIMBLE_INT32, &shape);
        Node *clear = graph_map_node(*tickets, expr_integer(lowering->graph, 0));
        clear->repeat = repeat;
        Lowering always = *lowering;
        always.condition = NULL;
        cuda_lower_map(&always, clear, "clear");
    }
    return *tickets;
}

// Returns the most blocks that may divide a tile's keys.
static const Expr *emit_splits(Kernel *kernel, const AttentionGemms *gemms, const LineShape *shape,
                               const Expr *tiles, bool is_few) {
    const Lowering *lowering = kernel->lowering;
    Graph *graph = lowering->graph;
    int64_t most_blocks = (int64_t)BLOCKS_FOR_EACH * lowering->device->multiprocessors;
    const Expr *one = expr_integer(graph, 1);
    const Expr *room = expr_integer(graph, most_blocks);
    const Expr *keys = expr_over_all_rounds(gemms->keys);
    const Expr *steps = expr_ceil_divide(keys, expr_integer(graph, step_of(shape)));
    steps = expr_min(steps, expr_integer(graph, MOST_SPLITS));
    tiles = expr_over_all_rounds(tiles);
    const Expr *splits = expr_min(steps, expr_floor_divide(room, expr_max(tiles, one)));
    bool may_split = is_few && splits->max > 1;
    splits = may_split ? expr_max(splits, one) : one;
    kernel_define(kernel, "MAY_SPLIT", may_split);
    kernel_define_size(kernel, "splits", splits);
    if (may_split) {
        Tensor *tickets = cleared_tickets(lowering, gemms->mix.product.repeat, most_blocks / 2);
        Shape size = {2,
                      {expr_min(expr_multiply(expr_min(tiles, room), steps), room),
                       expr_integer(graph, floats_in_part(shape))}};
        Tensor *parts = graph_tensor(graph, THIMBLE_FLOAT32, &size);
        parts->lasts_one_round = true;
        text_append(&kernel->code, "    METHOD int *tickets() const { return %s; }\n",
                    kernel_written_tensor(kernel, tickets));
        text_append(&kernel->code, "    METHOD float *parts() const { return %s; }\n",
                    kernel_written_tensor(kernel, parts));
    }
    return splits;
}

static const Expr *forget_past(const Expr *x, const Expr *past) {
    return expr_replace(x, past, expr_integer(x->graph, 0));
}

// Whether a block can find its old keys, and read them, with nothing that this run computes.
static bool reads_early(const Lowering *lowering, const AttentionGemms *gemms,
                        const Preludes *preludes, const KeyRange *range) {
    if (!preludes->keys) {
        return false;
    }
    const Expr *past = preludes->keys->outputs[0]->slice->begin;
    const Expr *needed[] = {range->first, range->end, group_size(&gemms->scores.rows)};
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        if (needed[i]->contents & HAS_LOAD ||
            has_device_size(plan_device_sizes(lowering->plan), forget_past(needed[i], past))) {
            return false;
        }
    }
    return true;
}

void lower_attention_lines(const Lowering *lowering, const AttentionGemms *gemms,
                           const Preludes *preludes) {
    Graph *graph = lowering->graph;
    bool is_few = preludes != NULL;
    const Preludes none = {0};
    preludes = is_few ? preludes : &none;
    LineShape shape = choose_shape(lowering->device, gemms, is_few);
    KeyRange range = find_key_range(&gemms->attention);
    const Expr *rows = group_size(&gemms->scores.rows);
    const Expr *tiles = expr_multiply(group_size(&gemms->scores.batch),
                                      expr_ceil_divide(rows, expr_integer(graph, shape.rows)));

    Kernel kernel = begin_attention(lowering, gemms, &range);
    const Node *const maps[] = {preludes->queries, preludes->keys, preludes->values};
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        if (maps[i]) {
            kernel_also_computes(&kernel, maps[i]->values[0]);
        }
    }
    kernel_define(&kernel, "ROWS", shape.rows);
    kernel_define(&kernel, "USES_MMA", shape.uses_mma);
    kernel_define(&kernel, "PIECES", shape.pieces);
    kernel_define(&kernel, "STEP", step_of(&shape));
    kernel_define(&kernel, "READS_EARLY", reads_early(lowering, gemms, preludes, &range));
    kernel_define_size(&kernel, "rows", rows);
    kernel_define_size(&kernel, "columns", group_size(&gemms->mix.columns));
    emit_lines(&kernel, gemms, preludes, &shape);
    emit_result(&kernel, &gemms->mix);
    const Expr *splits = emit_splits(&kernel, gemms, &shape, tiles, is_few);

    const char *description =
        work_format(graph->work, "%s%sattention for %s queries%s",
                    preludes->queries ? "map + " : "", preludes->keys ? "append + " : "",
                    is_few ? "few" : "many", describe_attention(gemms, &range));
    const KernelLaunch launch = {.family = "attention_lines",
                                 .description = description,
                                 .blocks = expr_multiply(tiles, splits),
                                 .threads = shape.threads,
                                 .shared_bytes = shared_bytes_of(&shape),
                                 .waits_itself = is_few,
                                 .hands_over_at_once = is_few};
    kernel_launch(&kernel, &launch);
}
