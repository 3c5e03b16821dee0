// Cutting a product's tiles and parts finer, so that threads can share them.
//
// With many threads, each has so little arithmetic that it waits mostly for its operands, which are
// in memory or in other cores' caches. So a thread's tasks should make up a squarish block of the
// result, or else the same rows that it had in the step before.
#include "runtime/cpu/product/product.h"

#include "base/element.h"

#include <math.h>

enum {
    MOST_TASKS_PER_THREAD = 8,
    NARROWEST_PART = 2 * CPU_PANEL,
    // The rest are rough costs; only their ratios matter.
    MULTIPLIES_PER_CYCLE = 32,
    MATRIX_UNIT_SPEEDUP = 4,
    BYTES_PER_CYCLE = 6,
    OWN_INPUT_SPEEDUP = 4,
    TASK_CYCLES = 1500,
    WEIGHTS_AS_ROWS =
        3, // a task's passes over its weights and its input, as if they were more sums
    INPUT_AS_OUTPUTS = 4,
    COPIED_INPUT_AS_OUTPUTS = 16
};

static const double LATENESS = 0.15; // of the last thread to finish, in tasks

typedef struct Cut {
    int64_t height;
    int64_t width;
    int64_t tiles;
    int64_t outputs;
    int64_t parts;
    bool parts_are_outer;
    double cycles;
} Cut;

// Shortens the tiles along one axis, until there are at most `wanted` in all.
static int64_t shorten(const Position *axis, int64_t multiple, int64_t wanted, int64_t *tiles) {
    int64_t along = divide_up(axis->extent, axis->tile);
    int64_t others = *tiles / along;
    int64_t length = round_up(divide_up(axis->extent, larger(wanted / others, along)), multiple);
    length = smaller(length, axis->tile);
    *tiles = others * divide_up(axis->extent, length);
    return length;
}

static void estimate(const Product *product, Cut *cut) {
    bool is_depthwise = product->layout == CPU_WEIGHTS_DEPTHWISE;
    double rounds = (double)divide_up(cut->tiles * cut->parts, product->threads);
    double rows = (double)(cut->height * cut->width);
    double outputs = (double)cut->outputs;
    double depth = (double)product->taps * (double)product->inputs;
    bool copies = product->shortcut || !product->plain_input || product->taps > 1;
    bool has_matrix_unit = product->shortcut && product->shortcut->outruns_winograd;
    double multiplies = depth * (rows + WEIGHTS_AS_ROWS) *
                        (outputs + (copies ? COPIED_INPUT_AS_OUTPUTS : INPUT_AS_OUTPUTS));
    double task =
        multiplies / (MULTIPLIES_PER_CYCLE * (has_matrix_unit ? MATRIX_UNIT_SPEEDUP : 1)) +
        TASK_CYCLES;

    double weights = depth * outputs * (double)type_size(product->words->header->weight_type) *
                     (double)product->channels_in_input;
    double input = (double)input_span(product->y, cut->height, product->y->taps) *
                   (double)input_span(product->x, cut->width, product->x->taps) *
                   (is_depthwise ? outputs : (double)product->inputs) * sizeof(float);
    double tiles = (double)cut->tiles;
    double parts = (double)cut->parts;
    double by_parts = weights * ceil(rounds / tiles) + input * fmin(rounds, tiles);
    double by_tiles = weights * fmin(rounds, parts) +
                      input * ceil(rounds / parts) / (rounds >= parts ? OWN_INPUT_SPEEDUP : 1);
    cut->parts_are_outer = !is_depthwise && by_parts < by_tiles;
    cut->cycles =
        task * (rounds + LATENESS) + (cut->parts_are_outer ? by_parts : by_tiles) / BYTES_PER_CYCLE;
}

void share_among_threads(Product *product) {
    int64_t most_tasks = (int64_t)product->threads * MOST_TASKS_PER_THREAD;
    if (count_tasks(product) >= most_tasks) {
        return;
    }
    const Shortcut *shortcut = product->shortcut;
    int64_t row_multiple = shortcut && product->y->extent == 1 ? shortcut->row_multiple : 1;
    int64_t sums = product->end_output - product->first_sum;
    Cut best = {.cycles = INFINITY};
    Cut cut = {.outputs = INT64_MAX};
    for (int64_t parts = 1; cut.outputs > NARROWEST_PART && parts <= most_tasks; parts *= 2) {
        int64_t outputs = round_up(larger(divide_up(sums, parts), NARROWEST_PART),
                                   shortcut ? NARROWEST_PART : CPU_PANEL);
        cut.outputs = smaller(outputs, product->part_outputs);
        cut.parts = divide_up(sums, cut.outputs);
        for (int64_t tasks = product->threads, tried = 0; tasks <= most_tasks; tasks *= 2) {
            cut.tiles = product->tile_count;
            cut.height = shorten(product->y, 1, tasks / cut.parts, &cut.tiles);
            cut.width = shorten(product->x, row_multiple, tasks / cut.parts, &cut.tiles);
            if (cut.tiles != tried) {
                tried = cut.tiles;
                estimate(product, &cut);
                best = cut.cycles < best.cycles ? cut : best;
            }
        }
    }
    product->y->tile = best.height;
    product->x->tile = best.width;
    product->part_outputs = best.outputs;
    product->parts_are_outer = best.parts_are_outer;
}
