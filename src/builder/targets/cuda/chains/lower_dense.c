// Chains of dense convolutions: decides where kernels/dense_chain.cu pays, and generates what it
// needs.
#include "builder/ir/node.h"
#include "builder/plan/effort.h"
#include "builder/targets/cuda/chains/chain_cost.h"
#include "builder/targets/cuda/chains/chain_formulas.h"
#include "builder/targets/cuda/chains/chain_weights.h"
#include "builder/targets/cuda/chains/dense_tiling.h"
#include "builder/targets/cuda/lower.h"

#include <math.h>

enum {
    MOST_CHANNELS = 256,
    LONGEST_REACH = 8, // of the taps along an axis
    LONGEST_STRIDE = 2,
    DEEPEST_UNFOLDED = 32
};

// The chain, with the region that stage `number` reads as its patch.
static ChainForm form_at(const ConvChain *chain, int number) {
    ChainForm form = {.first = chain->convs[0], .last = chain->convs[chain->count - 1]};
    if (number == 0 && (unfolds_its_input(chain) || conv_is_pointwise(form.first))) {
        form.expand = chain->convs[number++];
    }
    for (; number < chain->count; number++) {
        form.after_patch.convs[form.after_patch.count++] = chain->convs[number];
    }
    return form;
}

// Each tap must start a chunk.
static bool suits_a_stage(const Node *node, bool is_unfolded) {
    const Convolution *conv = &node->conv;
    int64_t channels = conv->input.dims[1]->max;
    bool suits = conv->groups == 1 && channels <= MOST_CHANNELS &&
                 node->extents[1]->max <= MOST_CHANNELS &&
                 (is_unfolded ? conv_depth(node) <= DEEPEST_UNFOLDED
                              : channels % HALF_CHUNK == 0 || conv_is_pointwise(node));
    for (int i = 0; i < 2; i++) {
        suits &= conv->strides[i] <= LONGEST_STRIDE && conv->dilations[i] <= LONGEST_REACH &&
                 (conv->weights.dims[2 + i]->max - 1) * conv->dilations[i] <= LONGEST_REACH;
    }
    return suits;
}

static bool suits_the_kernel(const ConvChain *chain) {
    // A tile lies within one picture, so layers on pooled vectors would leave it nearly empty.
    if (!is_short_float_chain(chain) ||
        node_extent_product(chain->convs[0], 1U << CHAIN_AXIS_Y | 1U << CHAIN_AXIS_X)->max <= 1) {
        return false;
    }
    for (int i = 0; i < chain->count; i++) {
        if (!suits_a_stage(chain->convs[i], i == 0 && unfolds_its_input(chain))) {
            return false;
        }
    }
    const ChainForm form = form_at(chain, 0);
    return can_round_input(&form) &&
           (unfolds_its_input(chain) || cut_chain_input(&form, &(Chunks){0}));
}

// The kernels for few channels beat lone_conv_clocks, unless they wait for memory.
static double lone_dense_clocks(const Node *conv, const DeviceTraits *device) {
    const double launch_clocks = 1400;
    double bytes = node_least_bytes(conv, NULL);
    return launch_clocks + fmax(0.64 * lone_conv_clocks(conv, device),
                                1.2 * moving_clocks(device, bytes, 2 * bytes));
}

double dense_chain_saving(const DeviceTraits *device, const ConvChain *chain) {
    if (!suits_the_kernel(chain)) {
        return -INFINITY;
    }
    double saved = -choose_dense_tiling(chain, device, NULL).clocks;
    for (int i = 0; i < chain->count; i++) {
        saved += lone_dense_clocks(chain->convs[i], device);
    }
    return saved / CLOCKS_PER_SECOND;
}

static const char *name_chain(Work *work, const ConvChain *chain, const DenseTiling *tile) {
    Text name = {work};
    Text channels = {work};
    for (int i = 0; i < chain->count; i++) {
        const Convolution *conv = &chain->convs[i]->conv;
        int64_t stride = conv->strides[0] > 1 ? conv->strides[0] : conv->strides[1];
        text_append(&name, "%sconv %dx%d%s", i ? " + " : "",
                    (int)conv->weights.dims[CHAIN_AXIS_Y]->max,
                    (int)conv->weights.dims[CHAIN_AXIS_X]->max,
                    stride > 1 ? work_format(work, " stride %d", (int)stride) : "");
        text_append(&channels, " to %d", (int)conv->weights.dims[0]->max);
    }
    const DenseStage *last = &tile->stages[tile->count - 1];
    text_append(&name, " (channels %d%s) in tiles of %dx%d, %d warps",
                (int)chain->convs[0]->conv.input.dims[1]->max, text_string(&channels),
                (int)last->y.extent, (int)last->x.extent, tile->warps);
    return text_string(&name);
}

static void define_shape(Kernel *kernel, const DenseTiling *tile, int number) {
    const DenseStage *stage = &tile->stages[number];
    int scale_y = 1;
    int scale_x = 1;
    for (int i = number + 1; i < tile->count; i++) {
        scale_y *= tile->stages[i].y.stride;
        scale_x *= tile->stages[i].x.stride;
    }
    const struct {
        const char *name;
        int value;
    } constants[] = {{"HEIGHT", (int)stage->y.extent},
                     {"WIDTH", (int)stage->x.extent},
                     {"SCALE_Y", scale_y},
                     {"SCALE_X", scale_x},
                     {"TAPS_Y", stage->y.taps},
                     {"TAPS_X", stage->x.taps},
                     {"STRIDE_Y", stage->y.stride},
                     {"STRIDE_X", stage->x.stride},
                     {"DILATION_Y", stage->y.dilation},
                     {"DILATION_X", stage->x.dilation},
                     {"CHUNKS", stage->chunks},
                     {"PLANE_BYTES", stage->plane_bytes},
                     {"INPUT_AT", stage->input_at},
                     {"WEIGHTS_AT", stage->weights_at},
                     {"STRIPS", stage->strips},
                     {"SPAN", stage->span},
                     {"SPANS", stage->spans},
                     {"RUN", longest_run(stage->span)}};
    text_append(&kernel->code, "    struct Shape%d {\n", number);
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        kernel_define(kernel, constants[i].name, constants[i].value);
    }
    text_append(&kernel->code, "    };\n    DEVICE Shape%d shape_of(Stage<%d>) { return {}; }\n",
                number, number);
}

// Gives a method that has the stage's number in its name an overload on that number.
static void overload(Kernel *kernel, int number, const char *type, const char *name,
                     const char *parameters, const char *arguments) {
    text_append(&kernel->code, "    METHOD %s %s(Stage<%d>%s) const { return %s_%d(%s); }\n", type,
                name, number, parameters, name, number, arguments);
}

static void emit_inner_stage(Kernel *kernel, const ConvChain *chain, const DenseStage *stage,
                             int number) {
    Graph *graph = kernel->lowering->graph;
    Work *work = graph->work;
    const ChainForm form = form_at(chain, number + 1);
    Node *conv = WORK_NEW(work, Node, 1);
    *conv = *chain->convs[number];
    int64_t columns = (int64_t)stage->spans * stage->span;
    const Shape shape = shape_from_dims(graph, &columns, 1);
    const Expr *channel[] = {NULL, expr_index(0, shape.dims[0])};
    const Expr *bias = expr_substitute(take_bias(conv), channel, COUNT_OF(channel));
    emit_packed(kernel, work_format(work, "biases_%d", number), &shape,
                expr_guard(bias, expr_less(channel[1], conv->extents[1])), THIMBLE_FLOAT32);
    overload(kernel, number, "const void *", "biases", "", "");

    Scope *body = open_spot_function(
        kernel, work_format(work, "bool is_inside(Stage<%d>, Spot spot)", number));
    emit_line(body, "return %s;", emit_value(body, is_inside_patches(&form)));
    close_scope(body);

    emit_inner(kernel, &form,
               &(InnerEpilogue){work_format(work, "%d", number), conv, patch_indices,
                                longest_run(stage->span), columns});
    overload(kernel, number, "void", "finish",
             ", Spot spot, int vector, const float *sums, ShortFloat *place, float &largest",
             "spot, vector, sums, place, largest");
    overload(kernel, number, "void", "check", ", float largest", "largest");
}

void cuda_lower_dense_chain(const Lowering *lowering, const ConvChain *chain) {
    Graph *graph = lowering->graph;
    const DenseTiling tile = choose_dense_tiling(chain, lowering->device, lowering->plan);
    const DenseStage *last = &tile.stages[tile.count - 1];
    const ChainForm form = form_at(chain, 0);
    Kernel kernel = kernel_begin(lowering, form.last);
    for (int i = 0; i < chain->count; i++) {
        kernel.is_approximate &= kernel_begin(lowering, chain->convs[i]).is_approximate;
    }
    const Expr *height = node_window(form.last, CHAIN_AXIS_Y).extent;
    const Expr *width = node_window(form.last, CHAIN_AXIS_X).extent;
    const Expr *counts[] = {node_window(form.last, 0).extent,
                            expr_ceil_divide(height, expr_integer(graph, last->y.extent)),
                            expr_ceil_divide(width, expr_integer(graph, last->x.extent))};
    const Expr *tiles = expr_product(graph, counts, COUNT_OF(counts));
    int wave = tile.resident_blocks * lowering->device->multiprocessors;
    kernel_define(&kernel, "STAGES", chain->count);
    kernel_define(&kernel, "FETCHED_ROWS", tile.fetched_rows);
    kernel_define(&kernel, "WAVE", wave);
    kernel_define(&kernel, "IS_GATHERED", !cut_chain_input(&form, &(Chunks){0}));
    kernel_define_size(&kernel, "height", height);
    kernel_define_size(&kernel, "width", width);
    kernel_define_size(&kernel, "tiles", tiles);

    turn_to(&kernel, form.first);
    emit_input(&kernel, &form);
    for (int i = 0; i < chain->count; i++) {
        const DenseStage *stage = &tile.stages[i];
        define_shape(&kernel, &tile, i);
        emit_dense(&kernel, &(DenseWeights){work_format(graph->work, "weights_%d", i),
                                            chain->convs[i], (int64_t)stage->spans * stage->span,
                                            (int64_t)stage->y.taps * stage->x.taps * stage->chunks,
                                            longest_run(stage->span)});
        overload(&kernel, i, "const void *", "weights", "", "");
        if (stage != last) {
            emit_inner_stage(&kernel, chain, stage, i);
        }
    }
    turn_to(&kernel, form.last);
    emit_last(&kernel, form.last,
              &(Outlet){.tile_n = last->spans * last->span,
                        .most_lanes = longest_run(last->span),
                        .early_sums = last->reads_activations ? last->strips * last->span / 2 : 0});
    kernel_launch(&kernel, &(KernelLaunch){.family = "dense_chain",
                                           .description = name_chain(graph->work, chain, &tile),
                                           .blocks = expr_min(tiles, expr_integer(graph, wave)),
                                           .threads = tile.warps * WARP_THREADS,
                                           .shared_bytes = tile.shared_bytes,
                                           .resident_blocks = tile.resident_blocks,
                                           .is_one_wave = tile.tiles > wave,
                                           .waits_itself = kernel_can_wait_itself(&kernel)});
}
