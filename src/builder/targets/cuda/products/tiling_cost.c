#include "builder/targets/cuda/products/tiling_cost.h"

#include "builder/targets/cuda/products/patch_tiling.h"

#include <math.h>

// In clocks, or in what one multiprocessor does in a clock. They were fitted to the step times of
// tuned builds on an H100; docs/internals/cuda.md says how.
static const double FETCHED_BYTES_PER_CLOCK = 64;
static const double SHARED_BYTES_PER_CLOCK = 128;
static const double WGMMA_SPEED_UP = 2.3;
static const double STORED_PER_CLOCK = 13.6;
static const double EXCHANGED_PER_CLOCK = 3; // sums that a cluster passes between its blocks
static const double STEP_CLOCKS = 60;
static const double PLAIN_COPY_CLOCKS = 7.5; // to find and ask for one chunk
static const double TAP_COPY_CLOCKS = 12.7;
static const double CODE_LINE_CLOCKS = 3; // to fetch and unpack up to CODE_LINE of a column's codes
static const double CODE_LINE = 64;
static const double ACTIVATION_CLOCKS = 1.7;  // of a lane, for each of its instructions
static const double COEFFICIENT_CLOCKS = 900; // for which a step waits for those of an activation
static const double MEMORY_CLOCKS = 210;
static const double MMA_WAIT = 0.67; // the share of a product's time for which its warp is held up
static const double WGMMA_WAIT = 0.48;
static const double BLOCK_CLOCKS = 1290;
static const double SUM_CLOCKS = 9.3; // for a thread to store one
static const double PARTS_CLOCKS = 290;
static const double CLUSTER_CLOCKS = 550;
static const double OPERATION_CLOCKS = 1.5; // of an epilogue
static const double SHORT_LINE_COST = 1.3;  // of fetching less than a cache line of each row

// Likewise for kernels/persistent_gemm.cu.
static const double TMA_WORD_PRODUCTS_PER_CLOCK = 1060;
static const double TMA_BYTES_PER_CLOCK = 112;
static const double TMA_STEP_CLOCKS = 125;
static const double TMA_COPIED_LINE_CLOCKS = 2.2; // where the left operand has no map
static const double TMA_FENCE_CLOCKS = 290;       // likewise
static const double TMA_SUM_CLOCKS = 29;
static const double TMA_OPERATION_CLOCKS = 0.8;
static const double TMA_READ_PER_CLOCK = 7.9;
static const double TMA_STORED_PER_CLOCK = 5.2;
static const double TMA_BLOCK_CLOCKS = 600;

// What one block does in each of its steps, and how many there are.
typedef struct Load {
    double steps;
    double fetched_bytes; // from global memory
    double copied_bytes;  // into shared memory, with the zeros at the edges
    double read_bytes;    // from shared memory
    double products;
    double copy_clocks;
} Load;

static double mean_tile(int64_t extent, int tile) {
    return extent > 0 ? (double)extent / (double)tiles_in(extent, tile) : 0;
}

// How much more shared memory has to deliver than it would to ldmatrix, since several lanes read
// the same line.
static double reading_factor(Family family) {
    if (is_plain_arithmetic(family)) {
        return 3;
    }
    return family == FAMILY_VOLTA ? 1.5 : 1;
}

static Load gemm_load(const Tiling *tile, const Problem *problem) {
    double line_bytes = (double)tile->element_bytes * tile->k;
    double lines = mean_tile(problem->rows, tile->m) + mean_tile(problem->columns, tile->n);
    double right_readers = uses_wgmma(tile->family) ? tile->m / 64.0 : tile->warps_m;
    bool has_short_lines =
        tile->family == FAMILY_MMA && line_bytes < 128 && problem->depth > tile->k;
    return (Load){.steps = (double)tiles_in(problem->depth, tile->k * tile->split),
                  .fetched_bytes = line_bytes * lines * (has_short_lines ? SHORT_LINE_COST : 1),
                  .copied_bytes = line_bytes * (tile->m + tile->n),
                  .read_bytes = reading_factor(tile->family) * line_bytes *
                                (tile->m * tile->warps_n + tile->n * right_readers),
                  .products = (double)tile->m * tile->n * tile->k,
                  .copy_clocks = problem->overlap > 1 ? TAP_COPY_CLOCKS : PLAIN_COPY_CLOCKS};
}

static double sums_per_thread(const Tiling *tile) {
    return (double)tile->m * tile->n * tile->warps_k / (WARP_THREADS * tiling_warps(tile));
}

static double multiplying_clocks(const Tiling *tile, const Load *load, const DeviceTraits *device) {
    // Each step of an instruction takes a word from either side, whatever is in it.
    double word_products = load->products * tile->element_bytes / 4;
    if (tile->family == FAMILY_FLOAT32 || tile->family == FAMILY_DP4A) {
        return word_products / device->floats_per_clock;
    }
    double speed_up = uses_wgmma(tile->family) ? WGMMA_SPEED_UP : 1;
    return 2 * word_products / (device->products_per_clock * speed_up);
}

// How long a block keeps the multiprocessor's units busy. They overlap, but not perfectly.
static double busy_clocks(const Tiling *tile, const Problem *problem, const Load *load,
                          const DeviceTraits *device) {
    double moving = hypot(load->fetched_bytes / FETCHED_BYTES_PER_CLOCK,
                          (load->copied_bytes + load->read_bytes) / SHARED_BYTES_PER_CLOCK);
    double outputs = (double)tile->m * tile->n;
    double storing = outputs / tile->split *
                     ((1 + problem->epilogue_reads) / STORED_PER_CLOCK +
                      OPERATION_CLOCKS * problem->epilogue_operations / device->floats_per_clock);
    double exchanging = tile->split > 1 ? outputs * tile->warps_k / EXCHANGED_PER_CLOCK : 0;
    double unpacking =
        problem->right_is_codes ? CODE_LINE_CLOCKS * tile->n * fmax(1, tile->k / CODE_LINE) : 0;
    double activating =
        ACTIVATION_CLOCKS * problem->activation_cost * tile->m * tile->k / device->floats_per_clock;
    return load->steps *
               (hypot(moving, multiplying_clocks(tile, load, device)) + unpacking + activating) +
           storing + exchanging;
}

// How long a block takes however idle the multiprocessor is.
static double waiting_clocks(const Tiling *tile, const Load *load, const DeviceTraits *device) {
    double warps = tiling_warps(tile);
    double held_up = uses_wgmma(tile->family) ? WGMMA_WAIT : MMA_WAIT;
    double ahead = tile->stages - 1;
    double step = STEP_CLOCKS +
                  load->copy_clocks * load->copied_bytes / (CHUNK_BYTES * WARP_THREADS * warps) +
                  held_up * multiplying_clocks(tile, load, device) * 4 / warps +
                  (load->steps > ahead ? MEMORY_CLOCKS / fmax(ahead, 1) : 0);
    double joining =
        (is_in_parts(tile) ? PARTS_CLOCKS : 0) + (tile->split > 1 ? CLUSTER_CLOCKS : 0);
    return BLOCK_CLOCKS + load->steps * step + SUM_CLOCKS * sums_per_thread(tile) + joining;
}

static double registers_per_thread(const Tiling *tile, const DeviceTraits *device) {
    enum {
        OTHER_REGISTERS = 56
    };
    double registers = sums_per_thread(tile) + OTHER_REGISTERS;
    if (tile->family != FAMILY_PATCH && !copies_ahead(tile, device)) {
        // The next stage, with about half as much again for its addresses.
        double stage_words = tile->element_bytes * tile->k * (tile->m + tile->n) / 4.0;
        registers += 1.5 * stage_words / tiling_threads(tile);
    }
    if (tile->family == FAMILY_MMA && copies_ahead(tile, device)) { // the slice that is read ahead
        registers += ((double)tile->m / tile->warps_m + (double)tile->n / tile->warps_n) / 8;
    }
    if (is_plain_arithmetic(tile->family)) {
        registers += (double)tile->n / tile->warps_n; // a chunk of each of its columns
    }
    return registers + (tile->family == FAMILY_HALF2 ? sums_per_thread(tile) : 0);
}

bool fits_registers(const Tiling *tile, const DeviceTraits *device) {
    enum {
        MOST_REGISTERS = 220, // of 255, since this is only an estimate
        MARGIN = 24
    };
    if (tile->family == FAMILY_TMA) {
        return true; // its groups pass registers to each other
    }
    double registers = registers_per_thread(tile, device);
    return registers <= MOST_REGISTERS &&
           (registers + MARGIN) * tiling_threads(tile) <= device->block_registers;
}

static double resident_blocks(const Tiling *tile, const DeviceTraits *device) {
    enum {
        RESERVED_BYTES = 1024, // of shared memory, for each block
        REGISTERS_PER_LANE = 2048
    };
    int by_memory = device->all_shared_bytes / (tile->shared_bytes + RESERVED_BYTES);
    double registers = tiling_warps(tile) * registers_per_thread(tile, device);
    return fmax(1, fmin(by_memory, floor(REGISTERS_PER_LANE / registers)));
}

// A block's fetching, multiplying and storing overlap, the last only if its groups take turns.
static double persistent_clocks(const Tiling *tile, const Problem *problem,
                                const DeviceTraits *device) {
    Load load = gemm_load(tile, problem);
    double copying =
        problem->left_is_mapped ? 0 : TMA_FENCE_CLOCKS + TMA_COPIED_LINE_CLOCKS * tile->m;
    double moving = TMA_STEP_CLOCKS + load.fetched_bytes / TMA_BYTES_PER_CLOCK;
    double products = load.products * tile->element_bytes / 4 / TMA_WORD_PRODUCTS_PER_CLOCK;
    double multiplying = load.steps * hypot(products, fmax(moving, copying));
    double outputs = (double)tile->m * tile->n;
    double groups = (double)tiling_warps(tile) / GROUP_WARPS;
    double storing = sums_per_thread(tile) * sqrt(groups) *
                         (TMA_SUM_CLOCKS + TMA_OPERATION_CLOCKS * problem->epilogue_operations) +
                     outputs * problem->epilogue_reads / TMA_READ_PER_CLOCK;
    double period = groups > 1
                        ? multiplying + storing
                        : fmax(fmax(multiplying, (multiplying + storing) / 2),
                               outputs * (1 + problem->epilogue_reads) / TMA_STORED_PER_CLOCK);
    double queue = ceil((double)tiling_blocks(tile, problem) / device->multiprocessors);
    return TMA_BLOCK_CLOCKS + multiplying + storing + (queue - 1) * period;
}

// What the tile adds to the traffic that all have. An operand that does not fit in the cache is
// read again: the left one in each sweep, and the right one by each wave of blocks.
static double rereading_clocks(const Tiling *tile, const Problem *problem,
                               const DeviceTraits *device) {
    double line_bytes = (double)tile->element_bytes * (double)problem->depth;
    double left = line_bytes * (double)problem->rows / (double)problem->overlap;
    double right = line_bytes * (double)problem->columns;
    double across = (double)tiles_in(problem->columns, tile->n);
    int swept = swept_tiles(tile, problem, device);
    double sweeps = swept ? ceil(across / swept) : 1;
    double waves = (double)tiles_in(problem->rows, tile->m) * across / sweeps /
                   (device->multiprocessors * resident_blocks(tile, device));
    return (double)problem->batch *
           (moving_clocks(device, left * (sweeps - 1), left + right / sweeps) +
            moving_clocks(device, right * fmax(0, waves - 1), right / sweeps));
}

double estimate_clocks(const Tiling *tile, const Problem *problem, const DeviceTraits *device) {
    if (tile->family == FAMILY_TMA) {
        return fmax(persistent_clocks(tile, problem, device),
                    rereading_clocks(tile, problem, device));
    }
    if (tile->family == FAMILY_PATCH) {
        return estimate_patch_clocks(tile, problem, device);
    }
    Load load = gemm_load(tile, problem);
    double multiprocessors = multiprocessors_for_clusters(device, tile->split);
    double queue = ceil((double)tiling_blocks(tile, problem) / multiprocessors);
    double waves = ceil(queue / resident_blocks(tile, device));
    double coefficients = problem->activation_cost > 0 ? COEFFICIENT_CLOCKS * load.steps : 0;
    double clocks = hypot(queue * busy_clocks(tile, problem, &load, device),
                          waves * (waiting_clocks(tile, &load, device) + coefficients));
    return fmax(clocks, rereading_clocks(tile, problem, device));
}
