#include "builder/targets/cuda/products/patch_tiling.h"

#include <math.h>

// Each is {family, outputs, columns, the most channels in a slice, warps along the first two, 1}.
// Timing caches name them, so none that a release had may go.
static const Tiling TILES[] = {
    {FAMILY_PATCH, 512, 8, 32, 4, 1, 1},  {FAMILY_PATCH, 512, 8, 32, 8, 1, 1},
    {FAMILY_PATCH, 256, 8, 32, 4, 1, 1},  {FAMILY_PATCH, 512, 8, 16, 4, 1, 1},
    {FAMILY_PATCH, 512, 16, 32, 4, 1, 1}, {FAMILY_PATCH, 256, 16, 32, 4, 1, 1},
    {FAMILY_PATCH, 128, 16, 64, 4, 1, 1}, {FAMILY_PATCH, 64, 16, 64, 4, 1, 1},
    {FAMILY_PATCH, 512, 32, 32, 8, 1, 1}, {FAMILY_PATCH, 512, 32, 8, 4, 1, 1},
    {FAMILY_PATCH, 256, 32, 32, 4, 1, 1}, {FAMILY_PATCH, 128, 32, 64, 4, 1, 1},
    {FAMILY_PATCH, 64, 32, 64, 2, 2, 1},  {FAMILY_PATCH, 256, 64, 32, 4, 2, 1},
    {FAMILY_PATCH, 512, 64, 32, 8, 1, 1}, {FAMILY_PATCH, 256, 64, 16, 4, 1, 1},
    {FAMILY_PATCH, 128, 64, 32, 2, 2, 1}, {FAMILY_PATCH, 128, 64, 32, 4, 2, 1},
    {FAMILY_PATCH, 64, 64, 64, 2, 4, 1},  {FAMILY_PATCH, 256, 128, 32, 4, 2, 1},

    {FAMILY_PATCH, 128, 80, 32, 2, 2, 1}, {FAMILY_PATCH, 256, 80, 32, 8, 1, 1},
    {FAMILY_PATCH, 256, 48, 32, 4, 1, 1},
};

enum {
    MOST_ROWS_IN_REGISTERS = 17,
    MOST_SMALL_TAPS = 7,
    LARGE_FILTER_REGISTERS = 16,
    RESERVED_BYTES = 1024, // of shared memory, for each block
    REGISTERS = 64 << 10,  // of a multiprocessor
    OTHER_REGISTERS = 64   // of a thread, beside its sums
};

// How many inputs lie under that many outputs.
static int span(const PatchAxis *axis, int outputs) {
    return (outputs - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

static int slice_chunks(const Tiling *tile) {
    return tile->k / tiling_chunk(tile);
}

static int row_steps(const Tiling *tile, const Problem *problem) {
    return (int)tiles_in((int64_t)problem->x.taps * slice_chunks(tile), 2);
}

static int warp_rows(const Tiling *tile) {
    return tile->m / PATCH_WIDTH / tile->warps_m;
}

static int sums_per_thread(const Tiling *tile) {
    return tile->m * tile->n / tiling_threads(tile);
}

static int shared_bytes(const Tiling *tile, const PatchLayout *layout) {
    return tile->stages * layout->patch_bytes + layout->filter_stages * layout->filter_bytes;
}

static int resident_blocks(const Tiling *tile, const PatchLayout *layout, const Problem *problem,
                           const DeviceTraits *device) {
    int by_memory = device->all_shared_bytes / (shared_bytes(tile, layout) + RESERVED_BYTES);
    int registers = sums_per_thread(tile) + OTHER_REGISTERS +
                    (problem->y.taps > MOST_SMALL_TAPS ? LARGE_FILTER_REGISTERS : 0);
    int by_registers = REGISTERS / tiling_threads(tile) / registers;
    return (int)fmax(1, fmin(by_memory, by_registers));
}

PatchLayout patch_layout(const Tiling *tile, const Problem *problem, const DeviceTraits *device) {
    int stride = problem->x.stride;
    int64_t pixels = tiles_in(span(&problem->x, PATCH_WIDTH), stride) * stride;
    int row_bytes = (int)tiles_in(pixels * tile->element_bytes * tile->k, 128) * 128;
    int filter_chunks = problem->y.taps * 2 * row_steps(tile, problem);
    PatchLayout layout = {.slices = problem->channel_chunks / slice_chunks(tile),
                          .patch_bytes = span(&problem->y, tile->m / PATCH_WIDTH) * row_bytes,
                          .filter_bytes = tile->n * (filter_chunks + 1) * CHUNK_BYTES};
    layout.filter_stages = layout.slices > 1 ? 2 : 1;
    layout.resident_blocks = resident_blocks(tile, &layout, problem, device);
    // A persistent block keeps all its filters, unless another block would lose its room by that.
    PatchLayout keeping = layout;
    keeping.filter_stages = layout.slices;
    if (tile->is_persistent && shared_bytes(tile, &keeping) <= device->shared_bytes &&
        resident_blocks(tile, &keeping, problem, device) == layout.resident_blocks) {
        return keeping;
    }
    return layout;
}

static int64_t count_tiles(const Tiling *tile, const Problem *problem) {
    int64_t pixels = problem->y.extent * problem->x.extent;
    int64_t images = pixels > 0 ? problem->rows / pixels : 0;
    return images * tiles_in(problem->y.extent, tile->m / PATCH_WIDTH) *
           tiles_in(problem->x.extent, PATCH_WIDTH) * tiles_in(problem->columns, tile->n);
}

// Returns false if it has no use.
static bool fit(Tiling *tile, const Problem *problem, const DeviceTraits *device) {
    for (;; tile->k /= 2) {
        int chunks = slice_chunks(tile);
        tile->stages = problem->channel_chunks > chunks || tile->is_persistent ? 2 : 1;
        PatchLayout layout = patch_layout(tile, problem, device);
        tile->shared_bytes = shared_bytes(tile, &layout);
        bool fits = tile->shared_bytes <= device->shared_bytes;
        if (chunks == 1 || (fits && problem->channel_chunks % chunks == 0)) {
            int64_t room = (int64_t)layout.resident_blocks * device->multiprocessors;
            return fits && span(&problem->y, warp_rows(tile)) <= MOST_ROWS_IN_REGISTERS &&
                   (!tile->is_persistent || count_tiles(tile, problem) > room);
        }
    }
}

TilingList list_patch_tilings(Work *work, const Problem *problem, const DeviceTraits *device) {
    TilingList list = {0};
    for (size_t i = 0; i < 2 * COUNT_OF(TILES); i++) {
        Tiling tile = TILES[i / 2];
        tile.element_bytes = problem->element_bytes;
        tile.k = tile.k * 2 / tile.element_bytes;
        tile.split = 1;
        tile.is_persistent = i % 2;
        if (fit(&tile, problem, device)) {
            LIST_PUSH(work, list, tile);
        }
    }
    return list;
}

// ---- Cost ----

// In clocks of one multiprocessor. They were fitted to the times of every tiling of a dozen layers
// on an H100.
static const double SPEED_UP = 1.17; // over a GEMM's rate of products
static const double MATRIX_LOAD_CLOCKS = 4;
static const double SHARED_CHUNKS_PER_CLOCK = 8;
static const double PIECE_CLOCKS = 0.14; // for each piece of a cache line that a slice takes
static const double HALF_SECTOR_FACTOR = 10;
static const double PATCH_CHUNK_CLOCKS = 0.39;
static const double GATHERED_CHUNK_CLOCKS = 1.1;
static const double FILTER_CHUNK_CLOCKS = 0.59;
static const double ACTIVATION_CLOCKS =
    0.1; // for each instruction and chunk; little of it is hidden
static const double OUTPUT_CLOCKS = 0.21;
static const double OPERATION_CLOCKS = 0.027; // of an output's epilogue
static const double FIRST_TILE_CLOCKS = 1700;
static const double CODE_CLOCKS = 4.7; // for each of a thread's sums, to fetch the unrolled code
static const double LATER_TILE_CLOCKS = 200;
static const double LONE_GATHER_CLOCKS =
    2000; // for its reads, with no other block to fill the wait
static const double SLICE_CLOCKS = 78;
static const double HELD_UP = 0.46; // the share of its own instructions' time that a warp waits for

double estimate_patch_clocks(const Tiling *tile, const Problem *problem,
                             const DeviceTraits *device) {
    const PatchLayout layout = patch_layout(tile, problem, device);
    double queue = ceil((double)count_tiles(tile, problem) / device->multiprocessors);
    double waves = fmax(1, ceil(queue / layout.resident_blocks));
    bool filters_stay = tile->is_persistent && layout.filter_stages == layout.slices;

    // For one tile.
    double steps = (double)layout.slices * row_steps(tile, problem);
    double filter_chunks = 2 * steps * problem->y.taps * tile->n / (filters_stay ? waves : 1);
    double patch_chunks = (double)problem->channel_chunks * span(&problem->x, PATCH_WIDTH) *
                          span(&problem->y, tile->m / PATCH_WIDTH);
    double matrix_loads = steps * tiling_warps(tile) *
                          (span(&problem->y, warp_rows(tile)) +
                           ceil(problem->y.taps * tile->n / (16.0 * tile->warps_n)));
    double outputs = (double)tile->m * tile->n;
    double multiplied_chunks =
        tile->element_bytes == 1 ? 2 * steps : problem->channel_chunks * problem->x.taps;

    double multiplying =
        outputs * problem->y.taps * multiplied_chunks * 8 / (SPEED_UP * device->products_per_clock);
    double pieces = layout.slices > 1 ? (patch_chunks + filter_chunks) / slice_chunks(tile) : 0;
    // A stride makes the patch large, and one chunk is only half of the least that the L2 sends.
    pieces *= slice_chunks(tile) == 1 && problem->x.stride > 1 ? HALF_SECTOR_FACTOR : 1;
    double moving = MATRIX_LOAD_CLOCKS * matrix_loads + PIECE_CLOCKS * pieces +
                    (patch_chunks + filter_chunks) / SHARED_CHUNKS_PER_CLOCK;
    double chunk_clocks = problem->is_gathered ? GATHERED_CHUNK_CLOCKS : PATCH_CHUNK_CLOCKS;
    double activating = ACTIVATION_CLOCKS * problem->activation_cost * patch_chunks;
    double issuing = chunk_clocks * patch_chunks + FILTER_CHUNK_CLOCKS * filter_chunks +
                     (OUTPUT_CLOCKS + OPERATION_CLOCKS * problem->epilogue_operations) * outputs;

    double waiting =
        SLICE_CLOCKS * layout.slices + HELD_UP * (multiplying + issuing) * 4 / tiling_warps(tile);
    if (problem->is_gathered && layout.resident_blocks == 1) {
        waiting += LONE_GATHER_CLOCKS;
    }
    double starting = FIRST_TILE_CLOCKS + CODE_CLOCKS * sums_per_thread(tile) +
                      (waves - 1) * (tile->is_persistent ? LATER_TILE_CLOCKS : FIRST_TILE_CLOCKS);
    return hypot(queue * hypot(hypot(multiplying, moving), issuing), waves * waiting + starting) +
           queue * activating;
}
