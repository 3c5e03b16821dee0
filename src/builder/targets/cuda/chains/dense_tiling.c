#include "builder/targets/cuda/chains/dense_tiling.h"

#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cuda/chains/chain_cost.h"

#include <math.h>

enum {
    STRIP_ROWS = 16,
    MOST_STRIPS = 4,     // with more, a block of 16 warps may spill
    RESIDENT_WARPS = 16, // which leaves a thread 128 registers
    ALL_REGISTERS = 64 << 10,
    MOST_REGISTERS = 168 // that are counted; the compiler takes many more, and past that it spills
};

// In clocks, or in what one multiprocessor does in a clock; fitted as those of chain_cost.c were.
static const double LAUNCH_CLOCKS = 800;
static const double FETCH_CLOCKS = 900;
static const double BARRIER_CLOCKS = 150;
static const double ISSUE_SHARE = 0.75;
static const double INSTRUCTION_CLOCKS = 4; // of a warp that has the multiprocessor to itself
static const double MATRIX_LOAD_CLOCKS = 5;
static const double CHUNK_INSTRUCTIONS = 30;
static const double FETCHED_BYTES_PER_CLOCK = 40;

typedef struct DenseProblem {
    const DeviceTraits *device;
    bool is_gathered;
    int64_t images;
    int64_t height;
    int64_t width;
    double bytes;
} DenseProblem;

bool unfolds_its_input(const ConvChain *chain) {
    const Node *first = chain->convs[0];
    return !conv_is_pointwise(first) && first->conv.input.dims[1]->max < HALF_CHUNK;
}

static int widest_span(const DeviceTraits *device) {
    return device->half_family == FAMILY_MMA ? 80 : 32;
}

static bool reads_activations(const Expr *epilogue) {
    return !value_is_constant(expr_replace(epilogue, expr_accumulator(epilogue->graph, VALUE_FLOAT),
                                           expr_number(epilogue->graph, VALUE_FLOAT, 0)));
}

static DenseStage describe_stage(const Node *conv, bool is_unfolded, const DeviceTraits *device) {
    const Convolution *form = &conv->conv;
    DenseStage stage = {.work = epilogue_work(conv),
                        .reads_activations = reads_activations(conv->values[0])};
    PatchAxis *axes[] = {&stage.y, &stage.x};
    for (int i = 0; i < 2; i++) {
        *axes[i] = (PatchAxis){.taps = is_unfolded ? 1 : (int)form->weights.dims[2 + i]->max,
                               .stride = is_unfolded ? 1 : (int)form->strides[i],
                               .dilation = (int)form->dilations[i]};
    }
    stage.chunks =
        (int)tiles_in(is_unfolded ? conv_depth(conv) : form->weights.dims[1]->max, HALF_CHUNK);
    stage.spans = (int)tiles_in(conv->extents[1]->max, widest_span(device));
    stage.span = (int)tiles_in(conv->extents[1]->max, stage.spans * HALF_CHUNK) * HALF_CHUNK;
    return stage;
}

static int64_t input_length(const PatchAxis *axis) {
    return (axis->extent - 1) * axis->stride + (int64_t)(axis->taps - 1) * axis->dilation + 1;
}

static int depth_of(const DenseStage *stage) {
    return stage->y.taps * stage->x.taps * stage->chunks;
}

// Returns false if it does not fit. Planes start in different banks, for the warps that write them.
static bool lay_out_shared(DenseTiling *tile, const DeviceTraits *device) {
    int64_t bytes = 0;
    for (int i = tile->count - 1; i >= 0; i--) {
        DenseStage *stage = &tile->stages[i];
        DenseStage *earlier = i > 0 ? stage - 1 : NULL;
        int planes = earlier ? earlier->spans * earlier->span / HALF_CHUNK : stage->chunks;
        int64_t row = tiles_in(input_length(&stage->x), stage->x.stride) * stage->x.stride;
        int64_t plane = tiles_in(input_length(&stage->y) * row * CHUNK_BYTES, 128) * 128 +
                        (planes % 4 == 0 ? 32 : 64);
        stage->plane_bytes = (int)plane;
        stage->weights_at = (int)bytes;
        bytes += (int64_t)stage->spans * stage->span * depth_of(stage) * CHUNK_BYTES;
        stage->input_at = (int)bytes;
        bytes = tiles_in(bytes + planes * plane, 128) * 128;
        if (bytes > device->shared_bytes) {
            return false;
        }
        if (earlier) {
            earlier->y.extent = input_length(&stage->y);
            earlier->x.extent = input_length(&stage->x);
        }
    }
    tile->shared_bytes = (int)bytes;
    return true;
}

// What a tile takes of each part of a multiprocessor, and the clocks of its busiest warp.
typedef struct DenseLoad {
    double products;
    double matrix_loads;
    double instructions;
    double longest;
} DenseLoad;

static int input_rows(const DenseStage *stage, int strips) {
    return (strips - 1) * stage->y.stride + (stage->y.taps - 1) * stage->y.dilation + 1;
}

static int count_registers(const DenseStage *stage, int strips, const DeviceTraits *device) {
    enum {
        SPARE = 44,
        FOR_PLAIN_PRODUCTS = 40
    };
    int sums = strips * stage->span / 2;
    return SPARE + (1 + stage->reads_activations + (device->half_family == FAMILY_HALF2)) * sums +
           stage->span / 4 +
           (device->half_family == FAMILY_MMA ? 4 * input_rows(stage, strips) : FOR_PLAIN_PRODUCTS);
}

static DenseLoad stage_load(const DenseStage *stage, int strips, int warps,
                            const DeviceTraits *device) {
    double tasks =
        (double)tiles_in(tiles_in(stage->y.extent, strips) * stage->x.extent, STRIP_ROWS) *
        stage->spans;
    double octets = stage->span / 8.0;
    double steps = ceil(depth_of(stage) / 2.0);
    bool has_tensor_cores = device->half_family == FAMILY_MMA ||
                            (device->half_family == FAMILY_VOLTA && stage->span % 16 == 0);
    double products = has_tensor_cores
                          ? steps * strips * octets * (16.0 * 8 * 16) / device->products_per_clock
                          : 0;
    double rows = fmin(strips, (double)input_rows(stage, strips) / stage->y.taps);
    double loads = device->half_family == FAMILY_MMA ? steps * (rows + ceil(octets / 2))
                                                     : 2 * steps * (strips + octets / 2);
    double multiplying =
        has_tensor_cores ? steps * strips * octets
                         : depth_of(stage) * (device->half_family == FAMILY_HALF2
                                                  ? 22 * strips * octets
                                                  : 32 * strips * octets + 20 * (strips + octets));
    double finishing = 70 + strips * (24 + 4 * octets * (stage->work + 1));
    // A warp has a quarter of the tensor cores.
    double clocks = fmax(4 * products, 2 * multiplying + 2 * MATRIX_LOAD_CLOCKS * loads) +
                    INSTRUCTION_CLOCKS * finishing;
    return (DenseLoad){tasks * products, tasks * loads * MATRIX_LOAD_CLOCKS,
                       tasks * (loads + multiplying + finishing),
                       BARRIER_CLOCKS + ceil(tasks / warps) * clocks};
}

static double load_clocks(const DenseLoad *load, int resident_blocks, const DeviceTraits *device) {
    double issuing = load->instructions * WARP_THREADS / ISSUE_SHARE / device->floats_per_clock;
    return hypot(hypot(fmax(load->products, load->matrix_loads), issuing),
                 load->longest / resident_blocks);
}

// Sets its strips, and returns its clocks for each tile.
static double share_stage(DenseStage *stage, const DenseTiling *tile, int resident_blocks,
                          const DeviceTraits *device) {
    int registers =
        (int)fmin(MOST_REGISTERS, (double)device->block_registers / (tile->warps * WARP_THREADS));
    registers = (int)fmin(registers, (double)ALL_REGISTERS /
                                         (tile->resident_blocks * tile->warps * WARP_THREADS));
    double least = INFINITY;
    for (int strips = 1; strips <= MOST_STRIPS && strips <= stage->y.extent &&
                         count_registers(stage, strips, device) <= registers;
         strips++) {
        const DenseLoad load = stage_load(stage, strips, tile->warps, device);
        double clocks = load_clocks(&load, resident_blocks, device);
        stage->strips = clocks < least ? strips : stage->strips;
        least = fmin(least, clocks);
    }
    return least;
}

// Finding a pixel takes about as long as fetching two more below it.
static int fetched_rows(const DenseProblem *problem, const DenseTiling *tile) {
    const DenseStage *first = &tile->stages[0];
    int64_t height = input_length(&first->y);
    int64_t row = input_length(&first->x) * (problem->is_gathered ? 1 : first->chunks);
    int64_t most = !problem->is_gathered ? 6 : first->chunks > 2 ? 2 : 4;
    int64_t best = 1;
    int64_t least = INT64_MAX;
    for (int64_t rows = 1; rows <= most; rows++) {
        int64_t work =
            tiles_in(tiles_in(height, (int)rows) * row, tile->warps * WARP_THREADS) * (rows + 2);
        best = work < least ? rows : best;
        least = work < least ? work : least;
    }
    return (int)best;
}

static double estimate_clocks(const DenseProblem *problem, DenseTiling *tile) {
    const DeviceTraits *device = problem->device;
    const DenseStage *first = &tile->stages[0];
    const DenseStage *last = &tile->stages[tile->count - 1];
    tile->tiles = (double)problem->images * (double)tiles_in(problem->height, (int)last->y.extent) *
                  (double)tiles_in(problem->width, (int)last->x.extent);
    double each = fmax(1, ceil(tile->tiles / device->multiprocessors));
    int resident = (int)fmin(each, tile->resident_blocks);

    tile->fetched_rows = fetched_rows(problem, tile);
    double chunks = (double)(input_length(&first->y) * input_length(&first->x) * first->chunks);
    double fetching = chunks / WARP_THREADS * CHUNK_INSTRUCTIONS;
    bool waits = problem->is_gathered || !device->has_async_copies;
    const DenseLoad fetch = {.instructions = fetching,
                             .longest = waits * FETCH_CLOCKS +
                                        INSTRUCTION_CLOCKS * fetching / tile->warps};
    double clocks = load_clocks(&fetch, resident, device);
    double weight_bytes = 0;
    for (int i = 0; i < tile->count; i++) {
        DenseStage *stage = &tile->stages[i];
        clocks += share_stage(stage, tile, resident, device);
        weight_bytes += stage->input_at - stage->weights_at;
    }
    double starting = FETCH_CLOCKS +
                      resident * (!device->has_early_starts * weight_bytes + chunks * CHUNK_BYTES) /
                          FETCHED_BYTES_PER_CLOCK;
    return LAUNCH_CLOCKS + starting +
           hypot(each * clocks, moving_clocks(device, problem->bytes, problem->bytes));
}

static DenseTiling tiling_of(const DenseProblem *problem, DenseTiling tile, int64_t height,
                             int64_t width, int warps) {
    enum {
        RESERVED_BYTES = 1024 // of shared memory, for each block
    };
    const DeviceTraits *device = problem->device;
    tile.stages[tile.count - 1].y.extent = height;
    tile.stages[tile.count - 1].x.extent = width;
    tile.warps = warps;
    tile.clocks = INFINITY;
    if (!lay_out_shared(&tile, device)) {
        return tile;
    }
    int by_memory = device->all_shared_bytes / (tile.shared_bytes + RESERVED_BYTES);
    tile.resident_blocks = (int)fmax(1, fmin(by_memory, floor((double)RESIDENT_WARPS / warps)));
    tile.clocks = estimate_clocks(problem, &tile);
    if (isinf(tile.clocks) && tile.resident_blocks > 1) { // for lack of registers
        tile.resident_blocks /= 2;
        tile.clocks = estimate_clocks(problem, &tile);
    }
    return tile;
}

static int64_t estimate_extent(const Node *conv, int axis, const PlanBuilder *plan) {
    const Expr *extent = node_window(conv, axis).extent;
    int64_t estimate = plan ? plan_estimate(plan, extent) : expr_typical(extent);
    return estimate > 1 ? estimate : 1;
}

// The length, up to `most`, that leaves the last tile least short.
static int64_t even_length(int64_t extent, int most) {
    return (extent - 1) / tiles_in(extent, most) + 1;
}

DenseTiling choose_dense_tiling(const ConvChain *chain, const DeviceTraits *device,
                                const PlanBuilder *plan) {
    static const int HEIGHTS[] = {2, 4, 6, 8, 10, 12, 16, 20, 24, 32};
    static const int WIDTHS[] = {8, 16, 24, 32, 48, 64};
    const Node *last = chain->convs[chain->count - 1];
    DenseProblem problem = {device, unfolds_its_input(chain), estimate_extent(last, 0, plan),
                            estimate_extent(last, CHAIN_AXIS_Y, plan),
                            estimate_extent(last, CHAIN_AXIS_X, plan)};
    DenseTiling stages = {.count = chain->count};
    double pixels = (double)(problem.images * problem.height * problem.width);
    problem.bytes = 2 * pixels * (double)last->extents[1]->max;
    for (int i = chain->count - 1; i >= 0; i--) {
        const Node *conv = chain->convs[i];
        stages.stages[i] = describe_stage(conv, i == 0 && problem.is_gathered, device);
        pixels *= (double)(conv->conv.strides[0] * conv->conv.strides[1]);
    }
    problem.bytes +=
        (problem.is_gathered ? 4 : 2) * pixels * (double)chain->convs[0]->conv.input.dims[1]->max;

    DenseTiling best = tiling_of(&problem, stages, 1, 1, 4);
    for (size_t y = 0; y < COUNT_OF(HEIGHTS) && isfinite(best.clocks); y++) {
        for (size_t x = 0; x < COUNT_OF(WIDTHS); x++) {
            for (int warps = 4; warps <= RESIDENT_WARPS; warps *= 2) {
                DenseTiling tile =
                    tiling_of(&problem, stages, even_length(problem.height, HEIGHTS[y]),
                              even_length(problem.width, WIDTHS[x]), warps);
                best = tile.clocks < best.clocks ? tile : best;
            }
        }
    }
    return best;
}
