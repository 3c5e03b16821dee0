// Convolutions in patches: generates what kernels/conv_patch.cu needs.
//
// An image's three channels would fill little of a chunk. A gathered patch therefore holds two
// neighbouring taps of four channels in each, which makes a convolution with half as many taps.
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cuda/products/activation.h"
#include "builder/targets/cuda/products/chunks.h"
#include "builder/targets/cuda/products/epilogue.h"
#include "builder/targets/cuda/products/patch_tiling.h"
#include "builder/targets/cuda/products/products.h"
#include "builder/targets/cuda/products/stored_operands.h"

enum {
    AXIS_IMAGE = 0,
    AXIS_Y = 2,
    AXIS_X = 3,
    GATHERED_CHANNELS = 4,
    GATHERED_TAPS = HALF_CHUNK / GATHERED_CHANNELS,
    LONGEST_REACH = 16, // of the taps along one axis
    LONGEST_STRIDE = 2
};

static int64_t channels_of(const Node *node) {
    return node->conv.weights.dims[1]->max;
}

static bool has_patch_shape(const DeviceTraits *device, const Node *node) {
    const Convolution *conv = &node->conv;
    if (node->kind != NODE_CONV || conv->input.rank != 4 || conv->groups != 1 ||
        device->half_family != FAMILY_MMA || node->left->type == VALUE_DOUBLE ||
        channels_of(node) == 0) {
        return false;
    }
    for (int i = 0; i < 2; i++) {
        if (conv->strides[i] > LONGEST_STRIDE ||
            (conv->weights.dims[2 + i]->max - 1) * conv->dilations[i] >= LONGEST_REACH) {
            return false;
        }
    }
    return conv->weights.dims[AXIS_Y]->max * conv->weights.dims[AXIS_X]->max > 1;
}

static bool reads_huge_values(const Expr *operand) {
    ExprList loads = {0};
    expr_collect_loads(operand, &loads);
    for (int i = 0; i < loads.count; i++) {
        if (loads.items[i]->tensor->may_be_huge) {
            return true;
        }
    }
    return false;
}

bool patch_can_gather(const DeviceTraits *device, const Node *node) {
    return has_patch_shape(device, node) && node->left->type == VALUE_FLOAT &&
           node->left->graph->precision == THIMBLE_PRECISION_FP16 &&
           channels_of(node) <= GATHERED_CHANNELS &&
           node->conv.weights.dims[0]->max >= HALF_CHUNK && !reads_huge_values(node->left) &&
           value_is_constant(node->right) && weight_storage_type(node->right) != THIMBLE_FLOAT32;
}

static PatchAxis patch_axis(const Lowering *lowering, const Node *node, int axis) {
    const Convolution *conv = &node->conv;
    return (PatchAxis){.extent = plan_estimate(lowering->plan, node_window(node, axis).extent),
                       .taps = (int)conv->weights.dims[axis]->max,
                       .stride = (int)conv->strides[axis - 2],
                       .dilation = (int)conv->dilations[axis - 2]};
}

// How far apart in the input the pixels of a row of the patch are.
static int spacing_of(const Node *node, bool is_gathered) {
    return is_gathered && node->conv.strides[1] == GATHERED_TAPS ? GATHERED_TAPS : 1;
}

// The input's index at a position in the patches, which start where the node's window does.
static const Expr *input_index(const Node *node, int axis, int spacing) {
    enum {
        PAST_THE_END = 256 // outputs that a tile and its taps can reach beyond the window
    };
    Window window = node_window(node, axis);
    int64_t stride = node->conv.strides[axis - 2];
    const Expr *position = expr_index(axis == AXIS_Y ? AXIS_ROW : AXIS_PIXEL,
                                      expr_times(expr_plus(window.extent, PAST_THE_END), stride));
    const Expr *start =
        expr_subtract(expr_times(window.begin, stride), node->conv.pads_before[axis - 2]);
    return expr_add(start, expr_times(position, spacing));
}

static const Expr *input_at(const Node *node, const Gemm *gemm, const Expr *channel,
                            const Expr *x) {
    Window images = node_window(node, AXIS_IMAGE);
    const Expr *y = input_index(node, AXIS_Y, 1);
    const Expr *indices[] = {expr_add(images.begin, expr_index(AXIS_BATCH, images.extent)), channel,
                             y, x};
    const Expr *is_inside = expr_and(expr_in_range(y, node->conv.input.dims[AXIS_Y]),
                                     expr_in_range(x, node->conv.input.dims[AXIS_X]));
    return apply_layouts(padded_value(gemm, expr_substitute(node->left, indices, COUNT_OF(indices)),
                                      is_inside, channel));
}

static Chunks cut_input(const Node *node, const Gemm *gemm) {
    const Expr *channels = node->conv.weights.dims[1];
    int lanes = chunk_length(gemm);
    const Expr *count = expr_integer(channels->graph, tiles_in(channels->max, lanes));
    const Expr *chunk = expr_index(AXIS_TERM, count);
    const Expr *channel = expr_add(expr_times(chunk, lanes), chunk_lane(channels, lanes));
    return (Chunks){input_at(node, gemm, channel, input_index(node, AXIS_X, 1)), channels, chunk,
                    lanes};
}

void describe_patch(const Lowering *lowering, const Node *node, const Gemm *gemm,
                    Problem *problem) {
    const DeviceTraits *device = lowering->device;
    if (!has_patch_shape(device, node)) {
        return;
    }
    problem->is_gathered = !problem->suits_gemm;
    problem->channel_chunks = (int)tiles_in(channels_of(node), chunk_length(gemm));
    problem->y = patch_axis(lowering, node, AXIS_Y);
    problem->x = patch_axis(lowering, node, AXIS_X);
    if (problem->is_gathered) {
        int spacing = spacing_of(node, true);
        problem->x.taps = (int)tiles_in(problem->x.taps, GATHERED_TAPS);
        problem->x.dilation *= GATHERED_TAPS / spacing;
        problem->x.stride /= spacing;
        problem->suits_patch = true;
    } else {
        Chunks chunks = cut_input(node, gemm);
        problem->suits_patch = !problem->right_runs_across && chunks_are_readable(&chunks);
    }
}

// ---- Code ----

static void emit_patch_chunk(Kernel *kernel, const Node *node, const Gemm *gemm) {
    Scope *body = open_spot_function(kernel, "Chunk patch_chunk(Spot spot, int chunk)");
    bind_axis(body, AXIS_TERM, "chunk");
    Chunks chunks = cut_input(node, gemm);
    emit_chunk_return(body, kernel, &chunks, expr_integer(node->left->graph, 1));
    close_scope(body);
}

static void emit_gather_chunk(Kernel *kernel, const Node *node, const Gemm *gemm) {
    Graph *graph = kernel->lowering->graph;
    const Expr *first = input_index(node, AXIS_X, spacing_of(node, true));
    ExprList lanes = {0};
    for (int lane = 0; lane < HALF_CHUNK; lane++) {
        int channel = lane % GATHERED_CHANNELS;
        const Expr *x = expr_plus(first, lane / GATHERED_CHANNELS * node->conv.dilations[1]);
        const Expr *value = channel < channels_of(node)
                                ? input_at(node, gemm, expr_integer(graph, channel), x)
                                : expr_number(graph, VALUE_FLOAT, 0);
        LIST_PUSH(graph->work, lanes, value);
    }
    Scope *body = open_spot_function(kernel, "void gather_chunk(Spot spot, float *lanes)");
    const char *const *names = emit_values(body, &lanes);
    for (int lane = 0; lane < HALF_CHUNK; lane++) {
        emit_line(body, "lanes[%d] = %s;", lane, names[lane]);
    }
    if (graph->half_type == THIMBLE_FLOAT16 && node->outputs[0]->type != THIMBLE_FLOAT16) {
        emit_overflow_check(body, &lanes, names);
    }
    close_scope(body);
}

// [output channel, chunk, lane], to match a gathered patch.
static Tensor *pack_gathered_weights(const Node *node, const Problem *problem) {
    Graph *graph = node->right->graph;
    const Shape *weights = &node->conv.weights;
    int64_t dims[] = {weights->dims[0]->max, (int64_t)problem->y.taps * problem->x.taps,
                      HALF_CHUNK};
    Shape shape = shape_from_dims(graph, dims, COUNT_OF(dims));
    const Expr *packed[MAX_RANK];
    shape_indices(&shape, packed);

    const Expr *row_chunks = expr_integer(graph, problem->x.taps);
    const Expr *tap_lanes = expr_integer(graph, GATHERED_CHANNELS);
    const Expr *channel = expr_modulo(packed[2], tap_lanes);
    const Expr *tap_x = expr_add(expr_times(expr_modulo(packed[1], row_chunks), GATHERED_TAPS),
                                 expr_floor_divide(packed[2], tap_lanes));
    const Expr *indices[] = {packed[0], channel, expr_floor_divide(packed[1], row_chunks), tap_x};
    const Expr *exists =
        expr_and(expr_less(channel, weights->dims[1]), expr_less(tap_x, weights->dims[AXIS_X]));
    const Expr *value =
        expr_guard(expr_substitute(node->right, indices, COUNT_OF(indices)), exists);
    return pack_constant(graph, &shape, value, graph->half_type);
}

static void emit_gathered_weights(Kernel *kernel, const Node *node, const Problem *problem) {
    Tensor *packed = pack_gathered_weights(node, problem);
    Window columns = node_window(node, 1);
    const Expr *indices[] = {expr_add(columns.begin, expr_index(AXIS_COLUMN, columns.extent)),
                             expr_index(AXIS_TERM, packed->shape.dims[1]),
                             chunk_lane(packed->shape.dims[2], HALF_CHUNK)};
    Chunks chunks = {apply_layouts(expr_load(packed, indices)), packed->shape.dims[2],
                     expr_integer(packed->graph, 0), HALF_CHUNK};
    Scope *body = open_operand_function(kernel, "Chunk", "right_chunk", OPERAND_RIGHT);
    emit_chunk_return(body, kernel, &chunks, expr_integer(node->left->graph, 1));
    close_scope(body);
}

static void define_axis(Kernel *kernel, const char *name, const PatchAxis *axis) {
    Work *work = kernel->code.work;
    kernel_define(kernel, work_format(work, "TAPS_%s", name), axis->taps);
    kernel_define(kernel, work_format(work, "STRIDE_%s", name), axis->stride);
    kernel_define(kernel, work_format(work, "DILATION_%s", name), axis->dilation);
}

// A persistent block keeps its columns. It takes only a few tiles, so that a GPU which is larger
// than the builder was told still has blocks for all its multiprocessors.
static const Expr *count_blocks(const Expr *tiles, int64_t room, const Expr *column_tiles) {
    enum {
        MOST_TILES = 16
    };
    const Expr *deep = expr_max(column_tiles, expr_integer(tiles->graph, 1));
    const Expr *wave = expr_times(deep, room > deep->max ? room / deep->max : 1);
    const Expr *waves = expr_ceil_divide(tiles, expr_times(wave, MOST_TILES));
    return expr_min(tiles, expr_multiply(waves, wave));
}

void lower_patch(const Lowering *lowering, const Node *node, const Gemm *gemm,
                 const Problem *problem, const Tiling *tile) {
    Graph *graph = lowering->graph;
    Gemm image = *gemm;
    image.batch = axis_group(&gemm->product, 1U << AXIS_IMAGE, NULL);
    image.rows = axis_group(&gemm->product, 1U << AXIS_Y, NULL);
    image.pixels = axis_group(&gemm->product, 1U << AXIS_X, NULL);
    int height = tile->m / PATCH_WIDTH;
    const PatchLayout layout = patch_layout(tile, problem, lowering->device);
    int run = longest_run(tile->n / tile->warps_n);

    Kernel kernel = kernel_begin(lowering, &gemm->product);
    emit_activation(&kernel, gemm, &image.batch);
    kernel_define_size(&kernel, "height", group_size(&image.rows));
    kernel_define_size(&kernel, "width", group_size(&image.pixels));
    kernel_define(&kernel, "TILE_H", height);
    kernel_define(&kernel, "WARPS_M", tile->warps_m);
    kernel_define(&kernel, "WARPS_N", tile->warps_n);
    kernel_define(&kernel, "RUN", run);
    kernel_define(&kernel, "SLICE_CHUNKS", tile->k / tiling_chunk(tile));
    kernel_define(&kernel, "SLICES", layout.slices);
    kernel_define(&kernel, "PATCH_STAGES", tile->stages);
    kernel_define(&kernel, "FILTER_STAGES", layout.filter_stages);
    kernel_define(&kernel, "IS_PERSISTENT", tile->is_persistent);
    kernel_define(&kernel, "IS_GATHERED", problem->is_gathered);
    kernel_define(&kernel, "ENDS_IN_ONE_TAP",
                  problem->is_gathered && node->conv.weights.dims[AXIS_X]->max % GATHERED_TAPS);
    define_operand_types(&kernel, node, gemm);
    define_axis(&kernel, "Y", &problem->y);
    define_axis(&kernel, "X", &problem->x);
    if (problem->is_gathered) {
        emit_gather_chunk(&kernel, node, gemm);
        emit_gathered_weights(&kernel, node, problem);
    } else {
        emit_patch_chunk(&kernel, node, gemm);
        emit_chunk_function(&kernel, gemm, OPERAND_RIGHT, "right_chunk", padded_depth(gemm));
    }
    const Outlet outlet = {
        .tile_n = tile->n,
        .most_lanes = run,
        .early_sums = problem->epilogue_reads > 0 ? early_sums(tile, lowering->device) : 0};
    emit_epilogue(&kernel, &image, &outlet);
    ImageTiles rectangles = product_tiles(gemm, tile);
    rectangles.height = height;
    rectangles.width = PATCH_WIDTH;
    int spare_bytes = (lowering->device->shared_bytes - tile->shared_bytes) / tile->stages;
    rectangles.most_bytes = layout.patch_bytes + spare_bytes / 128 * 128;
    // Statistics pass through a stage that the products are done with.
    int patch_bytes = emit_statistics(&kernel, &rectangles, layout.patch_bytes);
    patch_bytes = (int)tiles_in(patch_bytes, 128) * 128;
    kernel_define(&kernel, "PATCH_BYTES", patch_bytes);

    const Expr *counts[] = {
        group_size(&image.batch),
        expr_ceil_divide(group_size(&image.rows), expr_integer(graph, height)),
        expr_ceil_divide(group_size(&image.pixels), expr_integer(graph, PATCH_WIDTH)),
        expr_ceil_divide(group_size(&image.columns), expr_integer(graph, tile->n))};
    const Expr *tiles = expr_product(graph, counts, COUNT_OF(counts));
    int64_t room = (int64_t)layout.resident_blocks * lowering->device->multiprocessors;
    const Expr *blocks = tile->is_persistent ? count_blocks(tiles, room, counts[3]) : tiles;
    kernel_define_size(&kernel, "tiles", tiles);
    kernel_define_size(&kernel, "blocks", blocks);
    const KernelLaunch launch = {.family = "conv_patch",
                                 .description = tile->name,
                                 .blocks = blocks,
                                 .threads = tiling_threads(tile),
                                 .waits_itself = define_weights_first(&kernel, gemm, tiles, true),
                                 .is_one_wave = tile->is_persistent,
                                 .resident_blocks = layout.resident_blocks,
                                 .shared_bytes = tile->shared_bytes +
                                                 tile->stages * (patch_bytes - layout.patch_bytes)};
    kernel_launch(&kernel, &launch);
}
