#include "builder/targets/cuda/products/tiling.h"

#include "builder/targets/cuda/products/patch_tiling.h"
#include "builder/targets/cuda/products/tiling_cost.h"

#include <math.h>
#include <string.h>

const FamilyTraits FAMILIES[FAMILY_COUNT] = {
    [FAMILY_FLOAT32] = {"float32", "Arithmetic::FLOAT32"},
    [FAMILY_HALF2] = {"half2", "Arithmetic::HALF2"},
    [FAMILY_DP4A] = {"dp4a", "Arithmetic::DP4A"},
    [FAMILY_WMMA] = {"wmma", "Arithmetic::WMMA"},
    [FAMILY_VOLTA] = {"volta", "Arithmetic::VOLTA"},
    [FAMILY_MMA] = {"mma", "Arithmetic::MMA"},
    [FAMILY_WGMMA] = {"wgmma", "Arithmetic::WGMMA"},
    [FAMILY_TMA] = {"tma", "Arithmetic::WGMMA"},
    [FAMILY_PATCH] = {"patch", NULL},
};

// Each is {family, m, n, k, warps along m, n and k, stages}. With mma and wgmma, INT8 goes twice as
// deep.
static const Tiling GEMM_TILES[] = {
    {FAMILY_FLOAT32, 128, 128, 16, 2, 4, 1},
    {FAMILY_FLOAT32, 128, 64, 16, 2, 2, 1},
    {FAMILY_FLOAT32, 64, 64, 16, 2, 2, 1},
    {FAMILY_FLOAT32, 64, 64, 32, 2, 2, 2},
    {FAMILY_FLOAT32, 128, 32, 16, 4, 1, 1},
    {FAMILY_FLOAT32, 128, 16, 16, 4, 1, 1},
    {FAMILY_FLOAT32, 64, 32, 64, 2, 1, 4},
    {FAMILY_FLOAT32, 32, 32, 32, 1, 1, 4},
    {FAMILY_FLOAT32, 32, 32, 64, 1, 1, 8},
    {FAMILY_FLOAT32, 16, 32, 64, 1, 1, 4},
    {FAMILY_FLOAT32, 16, 16, 128, 1, 1, 8},

    // A warp has a depth of 32 in each step, so that a half sums only 16 terms.
    {FAMILY_HALF2, 64, 64, 32, 2, 2, 1},
    {FAMILY_HALF2, 128, 32, 32, 4, 1, 1},
    {FAMILY_HALF2, 128, 16, 32, 4, 1, 1},
    {FAMILY_HALF2, 32, 64, 64, 1, 2, 2},
    {FAMILY_HALF2, 16, 32, 128, 1, 1, 4},

    {FAMILY_DP4A, 128, 64, 64, 2, 2, 1},
    {FAMILY_DP4A, 64, 64, 64, 2, 2, 1},
    {FAMILY_DP4A, 128, 32, 64, 4, 1, 1},
    {FAMILY_DP4A, 128, 16, 64, 4, 1, 1},
    {FAMILY_DP4A, 32, 32, 128, 1, 1, 4},
    {FAMILY_DP4A, 16, 32, 256, 1, 1, 4},

    {FAMILY_WMMA, 128, 64, 64, 4, 2, 1},
    {FAMILY_WMMA, 64, 64, 64, 2, 2, 1},
    {FAMILY_WMMA, 128, 32, 64, 4, 1, 1},
    {FAMILY_WMMA, 128, 16, 64, 4, 1, 1},
    {FAMILY_WMMA, 16, 32, 256, 1, 1, 4},

    {FAMILY_VOLTA, 128, 128, 32, 2, 4, 1},
    {FAMILY_VOLTA, 128, 64, 32, 2, 2, 1},
    {FAMILY_VOLTA, 64, 64, 64, 2, 2, 1},
    {FAMILY_VOLTA, 128, 32, 32, 4, 1, 1},
    {FAMILY_VOLTA, 128, 16, 32, 4, 1, 1},
    {FAMILY_VOLTA, 32, 64, 128, 1, 2, 4},
    {FAMILY_VOLTA, 16, 32, 256, 1, 1, 8},

    {FAMILY_MMA, 160, 64, 64, 2, 2, 1, 3},
    {FAMILY_MMA, 80, 128, 64, 1, 4, 1, 3},
    {FAMILY_MMA, 96, 64, 64, 2, 2, 2, 4},
    {FAMILY_MMA, 64, 128, 64, 1, 4, 1, 3},
    {FAMILY_MMA, 128, 128, 64, 2, 4, 1, 3},
    {FAMILY_MMA, 96, 128, 64, 2, 2, 1, 3},
    {FAMILY_MMA, 96, 128, 64, 2, 4, 1, 3},
    {FAMILY_MMA, 96, 64, 64, 2, 2, 1, 4},
    {FAMILY_MMA, 128, 128, 64, 2, 2, 1, 3},
    {FAMILY_MMA, 128, 128, 32, 2, 4, 1, 4},
    {FAMILY_MMA, 128, 64, 64, 2, 2, 1, 3},
    {FAMILY_MMA, 128, 64, 64, 4, 2, 1, 3},
    {FAMILY_MMA, 64, 128, 64, 2, 4, 1, 4},
    {FAMILY_MMA, 64, 96, 64, 4, 2, 1, 4},
    {FAMILY_MMA, 64, 64, 64, 2, 2, 1, 4},
    {FAMILY_MMA, 64, 64, 128, 2, 2, 2, 4},
    {FAMILY_MMA, 128, 32, 32, 4, 1, 1, 3},
    {FAMILY_MMA, 128, 16, 32, 4, 1, 1, 3},
    {FAMILY_MMA, 64, 32, 64, 4, 1, 1, 4},
    {FAMILY_MMA, 64, 32, 128, 2, 1, 4, 4},
    {FAMILY_MMA, 32, 64, 128, 1, 2, 4, 4},
    {FAMILY_MMA, 32, 32, 64, 2, 2, 1, 4},
    {FAMILY_MMA, 32, 32, 256, 1, 1, 8, 4},
    {FAMILY_MMA, 16, 32, 256, 1, 1, 8, 4},
    {FAMILY_MMA, 16, 16, 256, 1, 1, 8, 5},

    {FAMILY_WGMMA, 128, 128, 64, 8, 1, 1, 3},
    {FAMILY_WGMMA, 128, 128, 64, 4, 1, 1, 3},
    {FAMILY_WGMMA, 128, 64, 64, 8, 1, 1, 4},
    {FAMILY_WGMMA, 128, 64, 64, 4, 1, 1, 3},
    {FAMILY_WGMMA, 64, 128, 64, 4, 1, 1, 3},
    {FAMILY_WGMMA, 64, 128, 128, 4, 2, 1, 4},
    {FAMILY_WGMMA, 64, 96, 128, 4, 1, 2, 4},
    {FAMILY_WGMMA, 64, 96, 64, 4, 1, 1, 5},
    {FAMILY_WGMMA, 64, 64, 64, 4, 1, 1, 4},
    {FAMILY_WGMMA, 64, 64, 128, 4, 2, 1, 5},
    {FAMILY_WGMMA, 64, 32, 128, 4, 1, 2, 6},
    {FAMILY_WGMMA, 64, 32, 64, 4, 1, 1, 6},

    // The warps are those that multiply one tile.
    {FAMILY_TMA, 128, 256, 64, 8, 1, 1, 8},
    {FAMILY_TMA, 128, 192, 64, 8, 1, 1, 8},
    {FAMILY_TMA, 128, 160, 64, 8, 1, 1, 8},
    {FAMILY_TMA, 128, 128, 64, 8, 1, 1, 8},
    {FAMILY_TMA, 128, 96, 64, 8, 1, 1, 8},
    {FAMILY_TMA, 128, 64, 64, 8, 1, 1, 8},
    {FAMILY_TMA, 256, 128, 64, 8, 1, 1, 8},
    {FAMILY_TMA, 128, 160, 64, 4, 1, 1, 8},
    {FAMILY_TMA, 128, 128, 64, 4, 1, 1, 8},
    {FAMILY_TMA, 128, 96, 64, 4, 1, 1, 8},
    {FAMILY_TMA, 128, 64, 64, 4, 1, 1, 8},
    {FAMILY_TMA, 64, 128, 64, 4, 1, 1, 8},
    {FAMILY_TMA, 64, 96, 64, 4, 1, 1, 8},
};

enum {
    MOST_SPLIT = 8,
    MOST_ACTIVATED_SUMS = 64, // that leave a thread the registers for an activation
    MOST_SHARED_SUMS = 32     // that one thread stores through shared memory
};

int tiling_warps(const Tiling *tiling) {
    return tiling->warps_m * tiling->warps_n * tiling->warps_k;
}

int tiling_threads(const Tiling *tiling) {
    return WARP_THREADS * (tiling->family == FAMILY_TMA ? 3 * GROUP_WARPS : tiling_warps(tiling));
}

int tiling_chunk(const Tiling *tiling) {
    return CHUNK_BYTES / tiling->element_bytes;
}

bool is_in_parts(const Tiling *tiling) {
    return tiling->warps_k > 1 || tiling->split > 1 || tiling->family == FAMILY_WMMA;
}

bool copies_ahead(const Tiling *tiling, const DeviceTraits *device) {
    return device->has_async_copies && is_turing_or_later(tiling->family);
}

int early_sums(const Tiling *tiling, const DeviceTraits *device) {
    int threads = WARP_THREADS * tiling_warps(tiling) * tiling->split;
    int sums = (int)tiles_in((int64_t)tiling->m * tiling->n, threads);
    bool is_full =
        (tiling->family == FAMILY_MMA && sums > 64) || (tiling->family == FAMILY_TMA && sums > 96);
    return copies_ahead(tiling, device) && !is_full ? sums : 0;
}

int64_t tiles_in(int64_t extent, int tile) {
    return (extent + tile - 1) / tile;
}

int64_t tiling_blocks(const Tiling *tiling, const Problem *problem) {
    int64_t across = tiles_in(problem->columns, tiling->n);
    return problem->batch * tiles_in(problem->rows, tiling->m) * across * tiling->split;
}

// Most of the cache is left to the other operand and to the result.
int swept_tiles(const Tiling *tiling, const Problem *problem, const DeviceTraits *device) {
    double tile_bytes = (double)tiling->element_bytes * tiling->n * (double)problem->depth;
    int64_t across = tiles_in(problem->columns, tiling->n);
    int most = (int)fmin(fmax(1, (double)device->memory.cache_bytes / 4 / tile_bytes), INT16_MAX);
    // With too little room, the blocks that run at once should cover a square.
    most = (int)fmax(most, round(sqrt((double)device->multiprocessors * tiling->m / tiling->n)));
    bool is_needed = most < across && problem->rows > tiling->m;
    return is_needed ? (int)tiles_in(across, (int)tiles_in(across, most)) : 0;
}

// ---- Fitting a tile to the problem and the device. These return false if it has no use. ----

// It has all of a multiprocessor, and as many stages as fit there.
static bool fit_persistent(Tiling *tile, const Problem *problem, const DeviceTraits *device) {
    enum {
        BARRIER_BYTES = 256
    };
    int stage_bytes = tile->element_bytes * tile->k * (tile->m + tile->n);
    int room = (device->shared_bytes - BARRIER_BYTES) / stage_bytes;
    tile->stages = room < tile->stages ? room : tile->stages;
    tile->shared_bytes = tile->stages * stage_bytes + BARRIER_BYTES;
    // Fetchers that copy chunks need registers, which the other groups then lack.
    bool is_small = tile->m <= 128 && tile->m * tile->n <= 128 * WARP_THREADS * tiling_warps(tile);
    return problem->suits_tma && tile->split == 1 && (problem->left_is_mapped || is_small);
}

static bool fit_gemm(Tiling *tile, const Problem *problem, const DeviceTraits *device) {
    if (problem->activation_cost > 0 &&
        tile->m * tile->n * tile->warps_k > MOST_ACTIVATED_SUMS * tiling_threads(tile)) {
        return false;
    }
    bool uses_groups = uses_wgmma(tile->family);
    int least_depth = (uses_groups ? 8 : 2) * tiling_chunk(tile);
    if ((uses_groups ? FAMILY_MMA : tile->family) != problem->family) {
        return false;
    }
    bool has_groups = device->has_wgmma && (problem->element_bytes > 1 || device->has_byte_wgmma);
    if (uses_groups &&
        (!has_groups || problem->right_runs_across || problem->depth < least_depth)) {
        return false;
    }
    if (tile->family == FAMILY_TMA) {
        return fit_persistent(tile, problem, device);
    }
    while (tile->k > least_depth && problem->depth <= tile->k / 2) {
        tile->k /= 2;
        tile->warps_k = tile->warps_k > 1 ? tile->warps_k / 2 : 1;
    }
    int64_t steps = tiles_in(problem->depth, tile->k * tile->split);
    if (tile->split > 1 &&
        (steps < 2 || tiling_blocks(tile, problem) > 2 * (int64_t)device->multiprocessors)) {
        return false;
    }
    int stage_bytes = tile->element_bytes * tile->k * (tile->m + tile->n);
    tile->stages = copies_ahead(tile, device) ? tile->stages : 2;
    while (tile->stages > 2 &&
           (tile->stages > steps + 1 || tile->stages * stage_bytes > device->shared_bytes)) {
        tile->stages--;
    }
    int filled = problem->depth_is_fixed && steps < tile->stages ? (int)steps : tile->stages;
    int sum_bytes = is_in_parts(tile) ? 4 * tile->warps_k * tile->m * (tile->n + SUMS_PADDING) : 0;
    tile->shared_bytes = filled * stage_bytes > sum_bytes ? filled * stage_bytes : sum_bytes;
    // What a thread stores through shared memory, it holds in registers beside its sums.
    return !is_in_parts(tile) ||
           tile->m * tile->n <= MOST_SHARED_SUMS * tiling_threads(tile) * tile->split;
}

// ---- Ranking ----

static const char *name_of(Work *work, const Tiling *tile) {
    return work_format(work, "%s %dx%dx%d w%dx%dx%d s%d%s%s", FAMILIES[tile->family].name, tile->m,
                       tile->n, tile->k, tile->warps_m, tile->warps_n, tile->warps_k, tile->stages,
                       tile->split > 1 ? work_format(work, " c%d", tile->split) : "",
                       tile->is_persistent ? " p" : "");
}

static void insert(Work *work, TilingList *list, Tiling tile, const Problem *problem,
                   const DeviceTraits *device) {
    if (tile.shared_bytes > device->shared_bytes || !fits_registers(&tile, device)) {
        return;
    }
    tile.name = name_of(work, &tile);
    for (int i = 0; i < list->count; i++) {
        if (strcmp(list->items[i].name, tile.name) == 0) {
            return;
        }
    }
    tile.clocks = estimate_clocks(&tile, problem, device);
    LIST_PUSH(work, *list, tile);
    for (int i = list->count - 1; i > 0 && list->items[i - 1].clocks > tile.clocks; i--) {
        list->items[i] = list->items[i - 1];
        list->items[i - 1] = tile;
    }
}

static Tiling for_elements(Tiling tile, const Problem *problem) {
    tile.element_bytes = problem->element_bytes;
    tile.k *= is_turing_or_later(tile.family) && problem->element_bytes == 1 ? 2 : 1;
    return tile;
}

TilingList rank_tilings(Work *work, const Problem *problem, const DeviceTraits *device) {
    TilingList list = {0};
    for (size_t i = 0; problem->suits_gemm && i < COUNT_OF(GEMM_TILES); i++) {
        for (int split = 1; split <= (device->has_clusters ? MOST_SPLIT : 1); split *= 2) {
            Tiling tile = for_elements(GEMM_TILES[i], problem);
            tile.split = split;
            if (fit_gemm(&tile, problem, device)) {
                insert(work, &list, tile, problem, device);
            }
        }
    }
    TilingList patches =
        problem->suits_patch ? list_patch_tilings(work, problem, device) : (TilingList){0};
    for (int i = 0; i < patches.count; i++) {
        insert(work, &list, patches.items[i], problem, device);
    }
    return list;
}
