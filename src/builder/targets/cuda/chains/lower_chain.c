// Chains around a depthwise convolution: decides where kernels/conv_chain.cu pays, and launches it.
#include "builder/ir/node.h"
#include "builder/targets/cuda/chains/chain_cost.h"
#include "builder/targets/cuda/chains/chain_formulas.h"
#include "builder/targets/cuda/lower.h"
#include "builder/targets/cuda/statistics/statistics.h"
#include "builder/targets/cuda/tuning/tuner.h"

#include <math.h>
#include <string.h>

enum {
    MOST_TRIALS = 10
};

static ChainTilingList quickest(const ChainForm *form, const ChainProblem *problem,
                                const DeviceTraits *device, const ChainTiling *like) {
    return rank_chain_tilings(form->last->left->graph->work, problem, device, 1, like);
}

// At typical shapes; INFINITY if the kernel cannot run it.
static double fused_clocks(const DeviceTraits *device, const ConvChain *chain) {
    ChainForm form;
    if (!take_chain_apart(chain, &form)) {
        return INFINITY;
    }
    const ChainProblem problem = describe_chain(&form, NULL);
    return chain_fits(&problem, device) ? quickest(&form, &problem, device, NULL).items[0].clocks
                                        : INFINITY;
}

static const Node *without_windows(const Node *conv) {
    Node *whole = WORK_NEW(conv->left->graph->work, Node, 1);
    *whole = *conv;
    memset(whole->windows, 0, sizeof whole->windows);
    return whole;
}

// Bands and profiles keep to the weights that suit the whole at typical shapes, so an engine holds
// them once, and they are the ones that a budget has counted.
static ChainTiling choose_tiling(const ChainForm *form, const ChainProblem *problem,
                                 const DeviceTraits *device) {
    ChainForm whole = *form;
    whole.last = without_windows(form->last);
    const ChainProblem typical = describe_chain(&whole, NULL);
    const ChainTilingList alike =
        quickest(form, problem, device, quickest(form, &typical, device, NULL).items);
    return (alike.count > 0 ? alike : quickest(form, problem, device, NULL)).items[0];
}

// The map kernel has the benefit of the doubt, since it can share its launch with other steps.
static double alone_clocks(const DeviceTraits *device, const Node *conv) {
    const double handicap = 1.15;
    return handicap * fused_clocks(device, &(ConvChain){{conv}, 1});
}

double depthwise_chain_saving(const DeviceTraits *device, const ConvChain *chain) {
    double saved = -fused_clocks(device, chain);
    for (int i = 0; i < chain->count && isfinite(saved); i++) {
        const Node *conv = chain->convs[i];
        saved += fmin(lone_conv_clocks(conv, device), alone_clocks(device, conv));
    }
    return saved / CLOCKS_PER_SECOND;
}

// ---- Names ----

static const char *name_problem(Work *work, const ChainForm *form, const ChainProblem *problem) {
    Text name = {work};
    if (form->expand) {
        const Shape *weights = &form->expand->conv.weights;
        text_append(&name, "conv %dx%d + ", (int)weights->dims[CHAIN_AXIS_Y]->max,
                    (int)weights->dims[CHAIN_AXIS_X]->max);
    }
    text_append(&name, "depthwise conv %dx%d", problem->y.taps, problem->x.taps);
    if (problem->y.stride > 1 || problem->x.stride > 1) {
        text_append(&name, " stride %d",
                    problem->y.stride > 1 ? problem->y.stride : problem->x.stride);
    }
    if (problem->y.dilation > 1 || problem->x.dilation > 1) {
        text_append(&name, " dilation %d",
                    problem->y.dilation > 1 ? problem->y.dilation : problem->x.dilation);
    }
    text_append(&name, "%s%s (%lldx%lldx%lld, channels %lld", form->project ? " + conv 1x1" : "",
                form->tail ? " + conv 1x1" : "", (long long)problem->images,
                (long long)problem->y.extent, (long long)problem->x.extent,
                (long long)form->first->conv.input.dims[1]->max);
    const Node *changes[] = {form->expand, form->project, form->tail};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        if (changes[i]) {
            text_append(&name, " to %lld", (long long)changes[i]->extents[1]->max);
        }
    }
    text_append(&name, ")");
    return text_string(&name);
}

static const char *name_tiling(Work *work, const ChainTiling *tile) {
    return work_format(work, "tiles of %dx%d, %d slice%s of %d, strips of %d, %d warps",
                       tile->height, tile->width, tile->block_slices,
                       tile->block_slices > 1 ? "s" : "", tile->slice, tile->strip, tile->warps);
}

// ---- Code ----

static void define_axis(Kernel *kernel, const char *name, const ChainAxis *axis) {
    Work *work = kernel->code.work;
    kernel_define(kernel, work_format(work, "TAPS_%s", name), axis->taps);
    kernel_define(kernel, work_format(work, "STRIDE_%s", name), axis->stride);
    kernel_define(kernel, work_format(work, "DILATION_%s", name), axis->dilation);
}

static void define_tiling(Kernel *kernel, const ChainProblem *problem, const ChainTiling *tile) {
    const struct {
        const char *name;
        int value;
    } constants[] = {{"TILE_H", tile->height},
                     {"TILE_W", tile->width},
                     {"STRIP", tile->strip},
                     {"FILTERS_BY_MMA", tile->filters_by_mma},
                     {"SLICE", tile->slice},
                     {"SLICES", tile->slices},
                     {"BLOCK_SLICES", tile->block_slices},
                     {"IS_GATHERED", problem->is_gathered},
                     {"INPUT_CHUNKS", problem->input_chunks},
                     {"INSIDE_H", tile->inside_height},
                     {"INSIDE_W", tile->inside_width},
                     {"EXPAND_STRIPS", tile->expand.strips},
                     {"EXPAND_WARPS_N", tile->expand.warps_n},
                     {"PROJECT_SPAN", tile->project.span},
                     {"WARPS_N", tile->project.warps_n},
                     {"TAIL_SPAN", tile->tail_span},
                     {"TAIL_CHUNKS", (int)tiles_in(problem->projected, HALF_CHUNK)},
                     {"PIXEL_BYTES", tile->pixel_bytes},
                     {"PATCH_AT", tile->patch_at},
                     {"FILTERED_AT", tile->filtered_at},
                     {"FILTERS_AT", tile->filters_at},
                     {"BIASES_AT", tile->biases_at},
                     {"EXPAND_AT", tile->expand_at},
                     {"PROJECT_AT", tile->project_at},
                     {"TAIL_AT", tile->tail_at}};
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        kernel_define(kernel, constants[i].name, constants[i].value);
    }
    define_axis(kernel, "Y", &problem->y);
    define_axis(kernel, "X", &problem->x);
}

static void launch_chain(const Lowering *lowering, const ChainForm *form,
                         const ChainProblem *problem, const ChainTiling *tile, const char *name) {
    Graph *graph = lowering->graph;
    const Expr *height = node_window(form->last, CHAIN_AXIS_Y).extent;
    const Expr *width = node_window(form->last, CHAIN_AXIS_X).extent;
    Kernel kernel = kernel_begin(lowering, form->last);
    const Node *inner[] = {form->expand, form->filter, form->project};
    for (size_t i = 0; i < COUNT_OF(inner); i++) {
        kernel.is_approximate &= !inner[i] || kernel_begin(lowering, inner[i]).is_approximate;
    }
    kernel_define_size(&kernel, "height", height);
    kernel_define_size(&kernel, "width", width);
    kernel_define(&kernel, "TILES_FILL_HEIGHT", expr_is_multiple(height, tile->height));
    kernel_define(&kernel, "TILES_FILL_WIDTH", expr_is_multiple(width, tile->width));
    int channels = (int)form->last->extents[1]->max;
    kernel_define(&kernel, "CHANNELS", channels);
    kernel_define(&kernel, "HAS_TAPS", form->expand && !conv_is_pointwise(form->expand));
    define_tiling(&kernel, problem, tile);
    emit_chain_formulas(&kernel, form, tile);
    int block_channels = form->project ? (int)tiles_in(channels, HALF_CHUNK) * HALF_CHUNK
                                       : tile->slice * tile->block_slices;
    const ImageTiles stored = {
        {form->last->outputs[0], 1}, tile->height, tile->width, block_channels, block_channels,
        tile->warps * WARP_THREADS};
    int shared_bytes = emit_statistics(&kernel, &stored, tile->shared_bytes);
    kernel_define(&kernel, "WEIGHTS_COME_FIRST", kernel_can_wait_itself(&kernel));

    const Expr *tiles[] = {node_window(form->last, 0).extent,
                           expr_ceil_divide(height, expr_integer(graph, tile->height)),
                           expr_ceil_divide(width, expr_integer(graph, tile->width)),
                           expr_integer(graph, tile->slices / tile->block_slices)};
    kernel_launch(&kernel, &(KernelLaunch){.family = "conv_chain",
                                           .description = name,
                                           .blocks = expr_product(graph, tiles, COUNT_OF(tiles)),
                                           .threads = tile->warps * WARP_THREADS,
                                           .shared_bytes = shared_bytes,
                                           .resident_blocks = tile->resident_blocks,
                                           .waits_itself = true});
}

void cuda_lower_depthwise_chain(const Lowering *lowering, const ConvChain *chain) {
    Work *work = lowering->graph->work;
    ChainForm form;
    take_chain_apart(chain, &form);
    const ChainProblem problem = describe_chain(&form, lowering->plan);
    const char *name = name_problem(work, &form, &problem);
    const char *fastest = timing_cache_find(lowering->timings, name);
    const ChainTilingList ranked =
        fastest || lowering->is_trial
            ? rank_chain_tilings(work, &problem, lowering->device, MOST_TRIALS, NULL)
            : (ChainTilingList){0};
    if (lowering->is_trial && !fastest) {
        for (int i = 0; i < ranked.count; i++) {
            launch_chain(lowering, &form, &problem, &ranked.items[i],
                         work_format(work, TRIAL_PREFIX "%s" TILING_SEPARATOR "%s", name,
                                     name_tiling(work, &ranked.items[i])));
        }
        return;
    }
    int place = 0;
    while (place < ranked.count && strcmp(name_tiling(work, &ranked.items[place]), fastest) != 0) {
        place++;
    }
    const ChainTiling tile = place < ranked.count
                                 ? ranked.items[place]
                                 : choose_tiling(&form, &problem, lowering->device);
    launch_chain(lowering, &form, &problem, &tile,
                 work_format(work, "%s in %s", name, name_tiling(work, &tile)));
}

bool try_lower_depthwise(const Lowering *lowering, const Node *conv) {
    const Node *whole =
        conv->kind == NODE_CONV && conv->conv.groups > 1 ? without_windows(conv) : NULL;
    double clocks = whole ? alone_clocks(lowering->device, whole) : INFINITY;
    if (isinf(clocks) || clocks >= lone_conv_clocks(whole, lowering->device)) {
        return false;
    }
    cuda_lower_depthwise_chain(lowering, &(ConvChain){{conv}, 1});
    return true;
}
