#include "builder/targets/cuda/chains/chain_tiling.h"

#include "builder/ir/node.h"
#include "builder/targets/cuda/chains/chain_cost.h"

#include <math.h>

enum {
    STRIP_ROWS = 16,
    MOST_PIXELS = 512,
    MOST_EXPAND_SUMS = 32,
    MOST_EXPAND_ROWS = 16, // of a thread
    MOST_PROJECT_SUMS = 96,
    MOST_CHANNELS = 1 << 16,
    LONGEST_STEP = 32, // of a stride or a dilation
    MOST_REGISTERS = 200
};

static int64_t estimate(const PlanBuilder *plan, const Expr *size) {
    int64_t value = plan ? plan_estimate(plan, size) : expr_typical(size);
    return value > 1 ? value : 1;
}

static int limited(int64_t value, int most) {
    return value < most ? (int)value : most;
}

static ChainAxis describe_axis(const ChainForm *form, const PlanBuilder *plan, int axis) {
    const Convolution *conv = &form->filter->conv;
    const Expr *padding = conv->pads_before[axis - 2];
    bool is_fixed = !form->last->windows[axis].begin && expr_is_constant(padding) &&
                    expr_is_constant(conv->input.dims[axis]);
    return (ChainAxis){.extent = estimate(plan, node_window(form->last, axis).extent),
                       .taps = (int)conv->weights.dims[axis]->max,
                       .stride = limited(conv->strides[axis - 2], LONGEST_STEP),
                       .dilation = limited(conv->dilations[axis - 2], LONGEST_STEP),
                       .fixed_input = is_fixed ? conv->input.dims[axis]->max : 0,
                       .padding = padding->max};
}

static int channels_of(const Node *conv) {
    return conv ? limited(conv->extents[1]->max, MOST_CHANNELS) : 0;
}

ChainProblem describe_chain(const ChainForm *form, const PlanBuilder *plan) {
    Chunks chunks;
    int64_t depth = form->expand ? conv_depth(form->expand) : 0;
    ChainProblem problem = {.images = estimate(plan, node_window(form->last, 0).extent),
                            .y = describe_axis(form, plan, CHAIN_AXIS_Y),
                            .x = describe_axis(form, plan, CHAIN_AXIS_X),
                            .input_chunks = limited(tiles_in(depth, HALF_CHUNK), MOST_CHANNELS),
                            .channels = channels_of(form->filter),
                            .projected = channels_of(form->project),
                            .tail = channels_of(form->tail),
                            .growth = unbounded_growth(form->last),
                            .is_gathered = !cut_chain_input(form, &chunks),
                            .expand_work = form->expand ? epilogue_work(form->expand) : 0,
                            .filter_work = epilogue_work(form->filter),
                            .last_work = epilogue_work(form->last)};
    double pixels = (double)problem.images * (double)problem.y.extent * (double)problem.x.extent;
    problem.bytes = 2 * pixels *
                    ((double)problem.y.stride * problem.x.stride *
                         (double)(form->expand ? depth : problem.channels) +
                     channels_of(form->last));
    return problem;
}

static int ceiling(int count, int size) {
    return (count + size - 1) / size;
}

static int line_bytes(int chunks) {
    return (chunks | 1) * CHUNK_BYTES;
}

// Copies are quicker where they keep their place in a line of the cache.
static int aligned(int offset) {
    enum {
        CACHE_LINE = 128
    };
    return ceiling(offset, CACHE_LINE) * CACHE_LINE;
}

static int patch_length(const ChainAxis *axis, int tile) {
    return (tile - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

// The most of any tile's patch that is no padding.
static int inside_length(const ChainAxis *axis, int tile) {
    enum {
        MOST_TILES = 3 // of more, one is in the middle
    };
    int patch = patch_length(axis, tile);
    if (axis->fixed_input == 0 || axis->extent > (int64_t)MOST_TILES * tile) {
        return patch;
    }
    int64_t most = 1;
    for (int64_t first = 0; first < axis->extent; first += tile) {
        int64_t begin = first * axis->stride - axis->padding;
        int64_t end = begin + patch < axis->fixed_input ? begin + patch : axis->fixed_input;
        int64_t length = end - (begin > 0 ? begin : 0);
        most = length > most ? length : most;
    }
    return (int)most;
}

// The grid of warps with the shortest work for each. Its span is 0 if none has few enough sums.
static WarpShare share_product(int warps, int rows, int columns, bool takes_rounds) {
    WarpShare best = {0};
    int least = INT32_MAX;
    int octets = ceiling(columns, HALF_CHUNK);
    for (int warps_n = 1; warps_n <= warps && warps_n <= octets; warps_n++) {
        if (warps % warps_n != 0 || (takes_rounds && octets % warps_n != 0)) {
            continue;
        }
        int across = ceiling(octets, warps_n);
        int down = ceiling(ceiling(rows, STRIP_ROWS), warps / warps_n);
        int at_once = (takes_rounds ? MOST_EXPAND_SUMS : MOST_PROJECT_SUMS) / (4 * across);
        if (at_once == 0 || down > (takes_rounds ? MOST_EXPAND_ROWS / 2 : at_once)) {
            continue;
        }
        int rounds = ceiling(down, at_once);
        int strips = ceiling(down, rounds);
        int work = rounds * (2 * strips * across + 2 * strips + across +
                             across % 2 * strips * !takes_rounds);
        if (work < least) {
            least = work;
            best = (WarpShare){warps_n, strips, across * HALF_CHUNK, rounds};
        }
    }
    return best;
}

static int padded_rows(int rows, const WarpShare *share) {
    int step = share->strips > 0 ? share->strips * STRIP_ROWS : 1;
    return ceiling(rows, step) * step;
}

static void lay_out_shared(const ChainProblem *problem, ChainTiling *tile) {
    int stages = tile->block_slices > 1 ? 2 : 1;
    bool expands = problem->input_chunks > 0;
    int slice_chunks = tile->slice / HALF_CHUNK;
    int tail_chunks = problem->tail ? ceiling(problem->projected, HALF_CHUNK) : 0;
    int input_rows = padded_rows(tile->inside_height * tile->inside_width, &tile->expand);
    int rows = padded_rows(tile->height * tile->width, &tile->project);
    int patch_row = ceiling(tile->patch_width, problem->x.stride) * problem->x.stride;
    int stage_bytes = stages * CHUNK_BYTES; // for each chunk of a slice's weights

    tile->pixel_bytes =
        expands || tile->filters_by_mma ? line_bytes(slice_chunks) : slice_chunks * CHUNK_BYTES;
    tile->patch_at = aligned(expands ? input_rows * line_bytes(problem->input_chunks) : 0);
    int patch_end = tile->patch_at +
                    (expands ? 1 : stages) * tile->patch_height * patch_row * tile->pixel_bytes;
    int projection_end = tail_chunks ? rows * line_bytes(tail_chunks) : 0;
    tile->filtered_at = patch_end > projection_end ? patch_end : projection_end;
    tile->filters_at = aligned(tile->filtered_at + rows * line_bytes(slice_chunks));
    tile->biases_at =
        aligned(tile->filters_at + stage_bytes * problem->y.taps * problem->x.taps * slice_chunks);
    tile->expand_at = aligned(tile->biases_at + stage_bytes * (1 + expands) * 2 * slice_chunks);
    tile->project_at = tile->expand_at + stage_bytes * tile->slice * problem->input_chunks;
    tile->tail_at =
        tile->project_at + stage_bytes * tile->project.warps_n * tile->project.span * slice_chunks;
    tile->shared_bytes =
        tile->tail_at + CHUNK_BYTES * tile->project.warps_n * tile->tail_span * tail_chunks;
}

static int count_registers(const ChainProblem *problem, const ChainTiling *tile,
                           const DeviceTraits *device) {
    enum {
        SPARE = 52,
        MOST_FOR_EPILOGUE = 40,
        FOR_PLAIN_PRODUCTS = 32
    };
    const WarpShare *expand = &tile->expand;
    int expanding = expand->strips * (expand->span / 2 + 4) + expand->span / 4 +
                    (int)fmin(problem->expand_work, MOST_FOR_EPILOGUE);
    int filtering = 4 * (tile->strip + problem->y.taps);
    int kept = tile->project.strips * (tile->project.span + tile->tail_span) / 2 +
               2 * expand->rounds * expand->strips;
    int projecting = 0;
    if (device->half_family == FAMILY_HALF2) {
        expanding += expand->strips * expand->span / 2;
        projecting = tile->project.strips * (tile->project.span + tile->tail_span) / 2;
    }
    int passing = (int)fmax(filtering, fmax(expanding, projecting));
    return SPARE + kept + passing + (device->half_family == FAMILY_MMA ? 0 : FOR_PLAIN_PRODUCTS);
}

// Returns false if it does not fit.
static bool complete(const ChainProblem *problem, const DeviceTraits *device, ChainTiling *tile) {
    enum {
        RESERVED_BYTES = 1024, // of shared memory, for each block
        ALL_REGISTERS = 64 << 10,
        MOST_WARPS = 32
    };
    tile->patch_height = patch_length(&problem->y, tile->height);
    tile->patch_width = patch_length(&problem->x, tile->width);
    tile->inside_height = inside_length(&problem->y, tile->height);
    tile->inside_width = inside_length(&problem->x, tile->width);
    if (problem->input_chunks > 0) {
        tile->expand =
            share_product(tile->warps, tile->inside_height * tile->inside_width, tile->slice, true);
        if (tile->expand.span == 0) {
            return false;
        }
    }
    if (problem->projected > 0) {
        tile->project =
            share_product(tile->warps, tile->height * tile->width, problem->projected, false);
        if (tile->project.span == 0) {
            return false;
        }
        tile->tail_span = ceiling(problem->tail, tile->project.warps_n * HALF_CHUNK) * HALF_CHUNK;
    }
    lay_out_shared(problem, tile);
    int registers = ceiling(count_registers(problem, tile, device), 8) * 8;
    // Each quarter of a multiprocessor has registers of its own.
    int block_registers = registers * ceiling(tile->warps, 4) * 4 * WARP_THREADS;
    int by_memory = device->all_shared_bytes / (tile->shared_bytes + RESERVED_BYTES);
    int by_registers = 4 * limited(ALL_REGISTERS / 4 / WARP_THREADS / registers, MOST_WARPS / 4);
    tile->resident_blocks = limited(by_memory > 1 ? by_memory : 1, by_registers / tile->warps);
    return tile->shared_bytes <= device->shared_bytes && registers <= MOST_REGISTERS &&
           block_registers <= device->block_registers;
}

static int row_spacing(const ChainProblem *problem) {
    return problem->y.stride == 1 ? problem->y.dilation : 1;
}

static ChainTiling least_tiling(const ChainProblem *problem) {
    int slices = ceiling(problem->channels, HALF_CHUNK);
    return (ChainTiling){.height = row_spacing(problem),
                         .width = 1,
                         .strip = 1,
                         .slice = HALF_CHUNK,
                         .block_slices = problem->projected ? slices : 1,
                         .warps = 4,
                         .slices = slices};
}

bool chain_fits(const ChainProblem *problem, const DeviceTraits *device) {
    ChainProblem any = *problem;
    any.y.fixed_input = 0;
    any.x.fixed_input = 0;
    ChainTiling least = least_tiling(problem);
    return fmax(problem->y.stride, problem->y.dilation) < LONGEST_STEP &&
           fmax(problem->x.stride, problem->x.dilation) < LONGEST_STEP &&
           problem->channels < MOST_CHANNELS && complete(&any, device, &least);
}

typedef struct Ranking {
    const ChainProblem *problem;
    const DeviceTraits *device;
    ChainTilingList best;
    int most;
    const ChainTiling *like;
} Ranking;

static bool packs_alike(const ChainTiling *a, const ChainTiling *b) {
    return a->slice == b->slice && a->project.warps_n == b->project.warps_n;
}

static void consider(Ranking *ranking, ChainTiling tile) {
    if (!complete(ranking->problem, ranking->device, &tile) ||
        (ranking->like && !packs_alike(&tile, ranking->like))) {
        return;
    }
    tile.clocks = chain_clocks(ranking->problem, &tile, ranking->device);
    ChainTilingList *best = &ranking->best;
    int place = best->count;
    best->count += best->count < ranking->most;
    for (; place > 0 && best->items[place - 1].clocks > tile.clocks; place--) {
        best->items[place] = best->items[place - 1];
    }
    best->items[place] = tile;
}

static void consider_slices(Ranking *ranking, ChainTiling tile) {
    static const int SLICES[] = {8, 16, 24, 32, 48, 64, 96, 128};
    static const int WARPS[] = {4, 6, 7, 8, 12, 16};
    enum {
        MOST_BLOCK_SLICES = 6
    };
    const ChainProblem *problem = ranking->problem;
    int padded = ceiling(problem->channels, HALF_CHUNK) * HALF_CHUNK;
    for (size_t i = 0; i < COUNT_OF(SLICES); i++) {
        tile.slice = SLICES[i];
        tile.slices = ceiling(problem->channels, tile.slice);
        bool is_wasteful = 4 * (tile.slices * tile.slice - padded) > padded ||
                           (tile.slice % 16 != 0 && tile.slices > 1);
        int strips = tile.height / tile.strip * tile.width;
        int items = tile.filters_by_mma
                        ? ceiling(strips, STRIP_ROWS) * tile.slice / HALF_CHUNK * WARP_THREADS
                        : strips * tile.slice / 4;
        for (size_t k = 0; k < COUNT_OF(WARPS) && !is_wasteful; k++) {
            tile.warps = WARPS[k];
            int threads = tile.warps * WARP_THREADS;
            if ((k > 0 && 2 * items < threads) || items > 4 * threads) {
                continue;
            }
            int most = problem->projected ? tile.slices : limited(tile.slices, MOST_BLOCK_SLICES);
            for (tile.block_slices = problem->projected ? most : 1; tile.block_slices <= most;
                 tile.block_slices++) {
                if (tile.slices % tile.block_slices == 0) {
                    consider(ranking, tile);
                }
            }
        }
    }
}

static bool should_filter_by_mma(const DeviceTraits *device) {
    return device->half_family == FAMILY_MMA &&
           device->products_per_clock >= 4 * device->floats_per_clock;
}

ChainTilingList rank_chain_tilings(Work *work, const ChainProblem *problem,
                                   const DeviceTraits *device, int most, const ChainTiling *like) {
    static const int STRIPS[] = {1, 2, 3, 4, 6, 7, 8};
    enum {
        WIDEST = 32,
        MOST_STRIPS = 4
    };
    Ranking ranking = {
        problem, device, {WORK_NEW(work, ChainTiling, (size_t)most + 1)}, most, like};
    consider(&ranking, least_tiling(problem));
    ChainTiling tile = {.filters_by_mma = should_filter_by_mma(device)};
    for (int widest = 4; widest <= WIDEST && tile.width < problem->x.extent; widest *= 2) {
        tile.width = (int)tiles_in(problem->x.extent, (int)tiles_in(problem->x.extent, widest));
        for (size_t i = 0; i < COUNT_OF(STRIPS); i++) {
            tile.strip = STRIPS[i];
            int step = tile.strip * row_spacing(problem);
            for (tile.height = step;
                 tile.height <= MOST_STRIPS * step && tile.height - step < problem->y.extent &&
                 tile.height * tile.width <= MOST_PIXELS;
                 tile.height += step) {
                consider_slices(&ranking, tile);
            }
        }
    }
    return ranking.best;
}
