#include "builder/targets/cuda/products/other_sizes.h"

#include "builder/targets/cuda/products/tiling_cost.h"

#include <math.h>

enum {
    DOUBLINGS = 5,   // between the guess and the size that the other tile is chosen for
    MANY_ROWS = 1024 // at least, since a batch is guessed to be 1
};

static const double LEAST_SPEED_UP = 1.5;
static const double LEAST_SAVED_CLOCKS = 6000;

static int64_t scaled(int64_t extent, double factor) {
    return (int64_t)fmax(1, round((double)extent * factor));
}

static Problem doubled(Problem problem, int times) {
    double factor = ldexp(1, times);
    int64_t pixels = problem.y.extent * problem.x.extent;
    if (!problem.suits_patch || pixels == 0) {
        problem.rows = scaled(problem.rows, factor);
        return problem;
    }
    int64_t images = problem.rows / pixels;
    problem.y.extent = scaled(problem.y.extent, sqrt(factor));
    problem.x.extent = scaled(problem.x.extent, sqrt(factor));
    problem.rows = images * problem.y.extent * problem.x.extent;
    return problem;
}

bool find_other_size(Work *work, const Problem *problem, const Tiling *usual,
                     const DeviceTraits *device, bool is_larger, OtherSize *other) {
    int direction = is_larger ? 1 : -1;
    int doublings = DOUBLINGS;
    while (is_larger && problem->rows > 0 && problem->rows << doublings < MANY_ROWS) {
        doublings++;
    }
    other->problem = doubled(*problem, direction * doublings);
    TilingList ranked = rank_tilings(work, &other->problem, device);
    if (ranked.count == 0) {
        return false;
    }
    other->tile = ranked.items[0];
    double clocks = estimate_clocks(usual, &other->problem, device);
    if (clocks < LEAST_SPEED_UP * other->tile.clocks ||
        clocks < other->tile.clocks + LEAST_SAVED_CLOCKS) {
        return false;
    }
    Problem turn = other->problem;
    for (int times = doublings - 1; times > 0; times--) {
        Problem nearer = doubled(*problem, direction * times);
        if (estimate_clocks(&other->tile, &nearer, device) >=
            estimate_clocks(usual, &nearer, device)) {
            break;
        }
        turn = nearer;
    }
    other->rows = turn.batch * turn.rows;
    return true;
}
