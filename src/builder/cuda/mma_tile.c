#include "builder/cuda/mma_tile.h"

#include "base/status.h"

#include <math.h>
#include <stdlib.h>

static const MmaTile CANDIDATES[] = {
    {128, 128, 64, 2, 2, 1, 3}, {128, 128, 32, 2, 4, 1, 4}, {128, 64, 64, 2, 2, 1, 3},
    {128, 64, 32, 4, 2, 1, 3},  {64, 128, 64, 2, 4, 1, 4},  {64, 64, 64, 2, 2, 1, 4},
    {64, 64, 128, 2, 2, 2, 4},  {128, 32, 32, 4, 1, 1, 3},  {128, 16, 32, 4, 1, 1, 3},
    {64, 32, 64, 4, 1, 1, 4},   {64, 32, 128, 2, 1, 4, 4},  {32, 64, 128, 1, 2, 4, 4},
    {32, 32, 64, 2, 2, 1, 4},   {32, 32, 256, 1, 1, 8, 4},  {16, 32, 256, 1, 1, 8, 4},
    {16, 16, 256, 1, 1, 8, 5},
};

static double tiles_in(int64_t extent, int tile) {
    return ceil((double)extent / tile);
}

// Fits a candidate's depth and stages to the problem and the device.
static MmaTile fit(MmaTile tile, const MmaProblem *problem, const DeviceTraits *device) {
    while (tile.k > 16 && problem->depth <= tile.k / 2) {
        tile.k /= 2;
        tile.warps_k = tile.warps_k > 1 ? tile.warps_k / 2 : 1;
    }
    int stage_bytes = tile.m * (2 * tile.k + 16);
    stage_bytes +=
        problem->right_runs_across ? tile.k * (2 * tile.n + 16) : tile.n * (2 * tile.k + 16);
    int steps = (int)fmin(tiles_in(problem->depth, tile.k), tile.stages);
    tile.stages = steps + 1 < tile.stages ? steps + 1 : tile.stages;
    tile.stages = tile.stages < 2 ? 2 : tile.stages;
    while (tile.stages > 2 && tile.stages * stage_bytes > device->shared_bytes) {
        tile.stages--;
    }
    int filled = problem->depth_is_fixed && steps < tile.stages ? steps : tile.stages;
    int sum_bytes = 4 * tile.warps_k * tile.m * (tile.n + 8);
    tile.shared_bytes = filled * stage_bytes > sum_bytes ? filled * stage_bytes : sum_bytes;
    return tile;
}

// In clocks of one multiprocessor.
static double estimate(const MmaTile *tile, const MmaProblem *problem, const DeviceTraits *device) {
    double blocks = (double)problem->batch * tiles_in(problem->rows, tile->m) *
                    tiles_in(problem->columns, tile->n);
    double queue = ceil(blocks / device->multiprocessors);
    double steps = tiles_in(problem->depth, tile->k);
    double warps = tile->warps_m * tile->warps_n * tile->warps_k;
    double warp_m = (double)tile->m / tile->warps_m;
    double warp_n = (double)tile->n / tile->warps_n;
    double registers = warp_m * warp_n / 32 + 56;
    double resident = fmin(floor(device->shared_bytes / (tile->shared_bytes + 1024.0)),
                           floor(2048 / (warps * registers)));
    resident = fmax(1, fmin(resident, queue));

    double fetched = (problem->taps > 1 ? 0.6 * tile->m : tile->m) + tile->n;
    double fetching = fetched * tile->k * 2 / 40;
    double multiplying = (double)tile->m * tile->n * tile->k / device->products_per_clock;
    double sharing =
        (tile->warps_m * tile->warps_n * (warp_m + warp_n) + tile->m + tile->n) * tile->k / 64;
    double busy = fmax(fetching, fmax(multiplying, sharing));
    double storing = (double)tile->m * tile->n * (2 + tile->warps_k) / 24;
    double waiting = 1500 + steps * (120 + 2.0 * tile->k / tile->warps_k);
    return queue * (steps * busy + storing) + ceil(queue / resident) * waiting;
}

MmaTile choose_mma_tile(const MmaProblem *problem, const DeviceTraits *device) {
    const char *forced = getenv("THIMBLE_MMA_TILE");
    size_t only = forced ? strtoul(forced, NULL, 10) : COUNT_OF(CANDIDATES);
    MmaTile best = {0};
    double least = INFINITY;
    for (size_t i = 0; i < COUNT_OF(CANDIDATES); i++) {
        MmaTile tile = fit(CANDIDATES[i], problem, device);
        double clocks = i == only ? -1 : estimate(&tile, problem, device);
        if (tile.shared_bytes <= device->shared_bytes && clocks < least) {
            best = tile;
            least = clocks;
        }
    }
    return best;
}
