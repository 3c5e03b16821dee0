#include "builder/targets/cuda/chains/chain_cost.h"

#include "builder/ir/node.h"
#include "builder/plan/effort.h"
#include "builder/targets/cuda/source/overflow.h"

#include <math.h>

// They were fitted to the step times of trial builds on an H100, as those of products/tiling_cost.c
// were. Work is in the instructions that a warp could have issued in that time.
static const double LAUNCH_CLOCKS = 1620;
static const double BLOCK_CLOCKS = 415;
static const double SLICE_CLOCKS = 290;
static const double ISSUE_SHARE = 0.9;
static const double WORK_CLOCKS = 1.15; // for a warp that has the multiprocessor to itself
static const double FETCHED_BYTES_PER_CLOCK = 120;
static const double BLOCK_WORK = 63;
static const double SLICE_WORK = 41;
static const double WEIGHT_WORK = 4; // this and the next three are for a chunk in each lane
static const double FETCH_WORK = 70;
static const double GATHER_WORK = 124;
static const double STORE_WORK = 76;
static const double MATRIX_LOAD_WORK = 12;
static const double STRIP_WORK = 28; // to find its places
// Of the kernels for single convolutions.
static const double LONE_LAUNCH_CLOCKS = 2200;
static const double LONE_TERM_CLOCKS = 1.5;
static const double LONE_PRODUCT_FACTOR = 1.3;
static const double LONE_RESULT_WORK = 8;
static const double LONE_TAP_WORK = 5;
static const double LONE_MEMORY_SHARE = 0.75;

double epilogue_work(const Node *conv) {
    enum {
        SLOW_FUNCTION = 10
    };
    ExprList parts = {0};
    expr_collect(conv->values[0], &parts);
    double work = may_overflow_half(conv->values[0]) ? 1 : 0;
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        bool is_quick = part->op == OP_ADD || part->op == OP_MULTIPLY || part->op == OP_MIN ||
                        part->op == OP_MAX || part->op == OP_SUBTRACT || part->op == OP_SELECT ||
                        part->op == OP_LOAD;
        if (part->type == VALUE_FLOAT && part->argument_count > 0) {
            work += is_quick ? 1 : SLOW_FUNCTION;
        }
    }
    return work;
}

double unbounded_growth(const Node *conv) {
    const double growth = 16;
    for (int axis = 0; axis < conv->axis_count; axis++) {
        const Expr *extent = node_window(conv, axis).extent;
        // A stride divides the bound of an axis that has none.
        if (!expr_is_constant(extent) && extent->max > UINT16_MAX) {
            return growth;
        }
    }
    return 1;
}

// Of one product of 16x8x16 on tensor cores.
static double mma_work(const DeviceTraits *device) {
    return 16.0 * 8 * 16 / device->products_per_clock * device->floats_per_clock / WARP_THREADS / 2;
}

// A warp's, for one round of a product.
static double product_work(const WarpShare *share, double chunks, const DeviceTraits *device) {
    double octets = share->span / 8.0;
    if (device->half_family == FAMILY_MMA ||
        (device->half_family == FAMILY_VOLTA && share->span % 16 == 0)) {
        return ceil(chunks / 2) * (MATRIX_LOAD_WORK * (share->strips + ceil(octets / 2)) +
                                   mma_work(device) * share->strips * octets);
    }
    if (device->half_family == FAMILY_HALF2) {
        return (16 * chunks + 24 * ceil(chunks / 4)) * share->strips * octets +
               chunks * (4 + 4 * (share->strips + octets));
    }
    return chunks * (32 * share->strips * octets + 20 * (share->strips + octets));
}

// That of all of a block's warps, and of its busiest one.
typedef struct BlockWork {
    double all;
    double longest;
} BlockWork;

static void add_turns(BlockWork *total, const ChainTiling *tile, double turns, double each) {
    total->all += turns * each;
    total->longest += ceil(turns / tile->warps) * each;
}

static double turns_for(double items) {
    return ceil(items / WARP_THREADS);
}

static double filter_turns(const ChainTiling *tile) {
    double strips = (double)tile->height * tile->width / tile->strip;
    return tile->filters_by_mma ? ceil(strips / 16) * tile->slice / HALF_CHUNK
                                : turns_for(strips * tile->slice / 4);
}

static double filter_work(const ChainProblem *problem, const ChainTiling *tile,
                          const DeviceTraits *device) {
    double taps = (double)problem->y.taps * problem->x.taps;
    double inputs = ((tile->strip - 1.0) * problem->y.stride + problem->y.taps) * problem->x.taps;
    double summing = tile->filters_by_mma ? 2 * taps + MATRIX_LOAD_WORK / 2 * inputs +
                                                mma_work(device) / 2 * tile->strip * taps
                                          : 6 * inputs + taps * (4 * tile->strip + 5);
    return STRIP_WORK + summing + 4 * tile->strip * problem->filter_work;
}

typedef struct ChainLoad {
    BlockWork once;
    BlockWork slice; // for each
    double fetched_chunks;
} ChainLoad;

static ChainLoad block_load(const ChainProblem *problem, const ChainTiling *tile,
                            const DeviceTraits *device) {
    double chunks = tile->slice / 8.0;
    double pixels = (double)tile->height * tile->width;
    double fetch_work = problem->is_gathered ? GATHER_WORK : FETCH_WORK;
    double weights = (problem->y.taps * problem->x.taps + 4) * chunks +
                     (double)tile->slice * problem->input_chunks +
                     chunks * tile->project.warps_n * tile->project.span;
    ChainLoad load = {.fetched_chunks = tile->block_slices * weights};
    add_turns(&load.once, tile, tile->warps, BLOCK_WORK);
    add_turns(&load.slice, tile, tile->warps, SLICE_WORK);
    add_turns(&load.slice, tile, turns_for(weights), WEIGHT_WORK);
    if (problem->input_chunks > 0) {
        const WarpShare *share = &tile->expand;
        double inside = (double)tile->inside_height * tile->inside_width;
        load.fetched_chunks += inside * problem->input_chunks;
        add_turns(&load.once, tile, turns_for(inside * problem->input_chunks), fetch_work);
        add_turns(&load.once, tile, tile->warps, STRIP_WORK * share->rounds * share->strips);
        add_turns(&load.slice, tile, ceil(inside / 16 / share->strips) * share->warps_n,
                  product_work(share, problem->input_chunks, device) +
                      share->strips * share->span / 2.0 * problem->expand_work);
    } else {
        double patch = chunks * tile->patch_height * tile->patch_width;
        load.fetched_chunks += tile->block_slices * patch;
        add_turns(&load.slice, tile, turns_for(patch), fetch_work);
    }
    add_turns(&load.slice, tile, filter_turns(tile), filter_work(problem, tile, device));
    if (problem->projected == 0) {
        add_turns(&load.slice, tile, turns_for(pixels * chunks), STORE_WORK);
        return load;
    }
    const WarpShare *share = &tile->project;
    const WarpShare tail = {.strips = share->strips, .span = tile->tail_span};
    double turns = ceil(pixels / 16 / share->strips) * share->warps_n;
    double sums = (share->span + tile->tail_span) / 2.0;
    add_turns(&load.slice, tile, turns, product_work(share, chunks, device));
    add_turns(&load.once, tile, turns,
              share->strips * (STRIP_WORK + sums * (problem->last_work + 2)) +
                  (problem->tail ? product_work(&tail, problem->projected / 8.0, device) : 0));
    return load;
}

static double work_per_clock(const DeviceTraits *device) {
    return ISSUE_SHARE * device->floats_per_clock / WARP_THREADS;
}

// Things that overlap do so only in part, so hypot takes the place of a maximum.
double chain_clocks(const ChainProblem *problem, const ChainTiling *tile,
                    const DeviceTraits *device) {
    const ChainLoad load = block_load(problem, tile, device);
    double fetching = CHUNK_BYTES * load.fetched_chunks / FETCHED_BYTES_PER_CLOCK;
    double busy = hypot(
        (load.once.all + tile->block_slices * load.slice.all) / work_per_clock(device), fetching);
    double alone = BLOCK_CLOCKS + WORK_CLOCKS * load.once.longest + fetching / 3 +
                   tile->block_slices * (SLICE_CLOCKS + WORK_CLOCKS * load.slice.longest);
    double blocks = (double)problem->images * (double)tiles_in(problem->y.extent, tile->height) *
                    (double)tiles_in(problem->x.extent, tile->width) * tile->slices /
                    tile->block_slices;
    double product = 1;
    for (int i = 0; i < 2; i++) {
        double scale = i == 0 ? 1 : problem->growth;
        double each = ceil(scale * blocks / device->multiprocessors);
        double computing = hypot(each * busy, ceil(each / tile->resident_blocks) * alone);
        double bytes = scale * problem->bytes;
        product *= LAUNCH_CLOCKS + hypot(computing, moving_clocks(device, bytes, bytes));
    }
    return sqrt(product);
}

double lone_conv_clocks(const Node *conv, const DeviceTraits *device) {
    static const WarpShare USUAL = {.strips = 2, .span = 32};
    double bytes = node_least_bytes(conv, NULL);
    double depth = (double)conv_depth(conv);
    double results = node_operations(conv, NULL) / 2 / depth / device->multiprocessors;
    double summing = conv->conv.groups > 1
                         ? LONE_TAP_WORK * depth
                         : LONE_PRODUCT_FACTOR *
                               product_work(&USUAL, ceil(depth / HALF_CHUNK), device) /
                               (USUAL.strips * USUAL.span / 2.0);
    double work = turns_for(results) * (summing + epilogue_work(conv) + LONE_RESULT_WORK);
    double product = 1;
    for (int i = 0; i < 2; i++) {
        double scale = i == 0 ? 1 : unbounded_growth(conv);
        double moving = moving_clocks(device, scale * bytes, 2 * scale * bytes) / LONE_MEMORY_SHARE;
        product *= LONE_LAUNCH_CLOCKS + LONE_TERM_CLOCKS * depth +
                   hypot(scale * work / work_per_clock(device), moving);
    }
    return sqrt(product);
}
