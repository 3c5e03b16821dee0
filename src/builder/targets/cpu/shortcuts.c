#include "builder/targets/cpu/shortcuts.h"

#include "builder/ir/folding.h"
#include "builder/ir/interpreter.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "format/bytes.h"

#include <math.h>

enum {
    // Packing a row has to repay itself over its outputs, and finishing a sum over its terms.
    FEWEST_ROUNDED_OUTPUTS = 16,
    FEWEST_ROUNDED_TERMS = 32,
    FEWEST_SAMPLED_OUTPUTS = 128,
    FEWEST_SAMPLED_TERMS = 64,
    MOST_ROUNDING_SCRATCH = 272 * 1024,
    MOST_ROUNDED_ROWS = 256,
    SAMPLES = 32,          // of the weights of each input, and of each output
    WIDEST_SPREAD = 16,    // between the size of those and of all
    LARGEST_WEIGHT = 1024, // likewise
    MOST_LOUDNESS = 6,     // the root mean square of how many times fainter they are
    FINEST_FRACTION = 256
};

// ---- Paired terms ----
//
// Their error follows the sizes of a whole row and of all weights, and not of each product. That
// makes no difference if the weights are alike, as trained ones are. It would spoil a filter bank,
// a selection, or whole numbers that should give exact sums.

typedef struct WeightSample {
    double *squares; // of each line
    int64_t count;
    int64_t faint;
    int64_t simple;
} WeightSample;

static void add_to_sample(void *user, const void *elements, size_t count) {
    WeightSample *sample = user;
    for (size_t i = 0; i < count; i++, sample->count++) {
        double weight = ((const float *)elements)[i];
        double *squares = &sample->squares[sample->count / SAMPLES];
        sample->simple += weight * FINEST_FRACTION == floor(weight * FINEST_FRACTION);
        sample->faint += weight * weight * 0x1p16 < *squares / SAMPLES;
        *squares += weight * weight;
    }
}

// The root mean square of the weights, or 0 unless all the lines along `axis` are alike.
static double size_of_even_lines(const Filter *filter, int axis) {
    Graph *graph = filter->value->graph;
    Shape shape = {2, {filter->shape.dims[axis], expr_integer(graph, SAMPLES)}};
    const Expr *indices[MAX_RANK];
    for (int i = 0; i < filter->shape.rank; i++) {
        indices[i] = expr_integer(graph, 0);
    }
    indices[axis] = expr_index(0, shape.dims[0]);
    // An odd step meets every phase of a pattern whose period is a power of two.
    int64_t step = (filter->shape.dims[1 - axis]->max / SAMPLES - 1) | 1;
    indices[1 - axis] = expr_times(expr_index(1, shape.dims[1]), step);
    const Expr *value = expr_substitute(filter->value, indices, filter->shape.rank);

    int64_t lines = shape.dims[0]->max;
    WeightSample sample = {WORK_NEW(graph->work, double, (size_t)lines)};
    evaluate_constant(pack_constant(graph, &shape, value, THIMBLE_FLOAT32), THIMBLE_FLOAT32,
                      add_to_sample, &sample);
    double mean = 0;
    for (int64_t i = 0; i < lines; i++) {
        mean += sample.squares[i] / (double)lines;
    }
    // Each output needs its own accuracy. A faint input may be loud, but is one of many in a row.
    bool are_even = (sample.simple + sample.faint) * 4 < sample.count;
    double loudness = 0;
    for (int64_t i = 0; i < lines; i++) {
        double ratio = sqrt(sample.squares[i] / mean);
        are_even &= ratio < WIDEST_SPREAD && (axis == 1 || ratio * WIDEST_SPREAD > 1);
        loudness += mean / sample.squares[i] / (double)lines;
    }
    return are_even && sqrt(loudness) < MOST_LOUDNESS ? sqrt(mean / SAMPLES) : 0;
}

// Returns 0 if they are not alike.
static double size_of_even_weights(const Filter *filter) {
    Tensor *stored = filter->value->tensor;
    double size = stored && size_of_even_lines(filter, 1) > 0 ? size_of_even_lines(filter, 0) : 0;
    bool suits = size > 0x1p-20 && size < 0x1p20 &&
                 constant_magnitude(stored) < size * LARGEST_WEIGHT &&
                 !constant_of(stored)->has_non_finite;
    return suits ? size : 0;
}

// ---- Rounded operands ----

static bool keeps_fp32(const Expr *operand) {
    ExprList loads = {0};
    expr_collect_loads(operand, &loads);
    bool is_kept = false;
    for (int i = 0; i < loads.count; i++) {
        is_kept |= loads.items[i]->tensor->keeps_fp32;
    }
    return is_kept;
}

static bool may_round(const Node *node) {
    const Tensor *output = node->outputs[0];
    return output->graph->precision == THIMBLE_PRECISION_FP16 && !output->keeps_fp32 &&
           !keeps_fp32(node->left) && !keeps_fp32(node->right);
}

AllowedShortcuts allow_shortcuts(const Node *node, const PackedWeights *weights, double rows) {
    AllowedShortcuts allowed = {0};
    const Filter *filter = &weights->filter;
    if (weights->layout != CPU_WEIGHTS_PANELS || weights->type == THIMBLE_INT8 ||
        !value_is_constant(filter->value) || node->conv.is_exact || rows < CPU_FEWEST_PACKED_ROWS) {
        return allowed;
    }
    int64_t outputs = filter->shape.dims[0]->max / filter->groups;
    int64_t inputs = filter->shape.dims[1]->max;
    int64_t terms = 1;
    for (int axis = 1; axis < filter->shape.rank; axis++) {
        terms *= filter->shape.dims[axis]->max;
    }
    bool rounds =
        outputs >= FEWEST_ROUNDED_OUTPUTS && terms >= FEWEST_ROUNDED_TERMS && may_round(node);
    Tensor *stored = filter->value->tensor;
    if (rounds && terms == inputs && weights->type == THIMBLE_FLOAT16 && stored) {
        allowed.kinds |= 1U << CPU_FLOAT16_SUMS;
        allowed.weight_size = (float)constant_magnitude(stored);
    }
    if (rounds && filter->value->graph->half_type == THIMBLE_BFLOAT16 && !node->saves_scratch) {
        allowed.kinds |= 1U << CPU_BFLOAT16_OPERANDS;
        size_t tile = align_up((size_t)fmin(rows, MOST_ROUNDED_ROWS), CPU_PACKED_ROW_STEP);
        size_t bytes = cpu_rounding_scratch(terms / inputs * (inputs + inputs % 2), (int64_t)tile);
        allowed.spare_scratch = bytes < MOST_ROUNDING_SCRATCH ? bytes : MOST_ROUNDING_SCRATCH;
    }
    if (outputs >= FEWEST_SAMPLED_OUTPUTS && terms >= FEWEST_SAMPLED_TERMS && terms == inputs &&
        weights->type == THIMBLE_FLOAT32) {
        allowed.weight_size = (float)size_of_even_weights(filter);
        allowed.kinds |= allowed.weight_size > 0 ? 1U << CPU_PAIRED_TERMS : 0;
    }
    return allowed;
}
