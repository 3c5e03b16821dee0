// The launch of a chain of convolutions, and whether it is worth forming.
#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cpu/lower.h"

#include <math.h>

enum {
    CHANNEL_AXIS = 1,
    ROW_AXIS = 2,
    // These should stay near the second-level cache, since each band reads all the weights.
    BAND_BYTES = 256 * 1024,
    MOST_WEIGHTS = 128 * 1024,
    FEWEST_BAND_POSITIONS = 48,
    FEWEST_ROWS = 12, // of all images, since threads share out whole rows
    FEWEST_POSITIONS = 192,
    TYPICAL_SEAMS = 2 // between threads
};

static const double BYTES_PER_SECOND = 1e10; // to another core's cache and back
static const double MULTIPLIES_PER_SECOND = 4e10;

_Static_assert((int)LONGEST_CONV_CHAIN <= CPU_LONGEST_CHAIN, "any chain fits a launch");

static const Expr *row_positions(const Tensor *tensor) {
    const Shape *shape = &tensor->shape;
    return shape->rank > ROW_AXIS + 1 ? shape->dims[ROW_AXIS + 1] : expr_integer(tensor->graph, 1);
}

// What so many rows of the result need of the tensor that `link` computes.
static int64_t rows_needed(const ConvChain *chain, int link, int64_t rows) {
    for (int later = chain->count - 1; later > link; later--) {
        const Convolution *conv = &chain->convs[later]->conv;
        rows = (rows - 1) * conv->strides[0] +
               (conv->weights.dims[ROW_AXIS]->max - 1) * conv->dilations[0] + 1;
        rows = rows < INT32_MAX ? rows : INT32_MAX;
    }
    return rows;
}

static const Expr *band_bytes(const ConvChain *chain, int link, int64_t rows) {
    const Tensor *inner = chain->convs[link]->outputs[0];
    const Expr *const *dims = inner->shape.dims;
    const Expr *held =
        expr_min(dims[ROW_AXIS], expr_integer(inner->graph, rows_needed(chain, link, rows)));
    return expr_multiply(expr_multiply(held, row_positions(inner)),
                         expr_times(dims[CHANNEL_AXIS], sizeof(float)));
}

static double typical_band_bytes(const ConvChain *chain, int64_t rows) {
    double bytes = 0;
    for (int link = 0; link + 1 < chain->count; link++) {
        bytes += (double)expr_typical(band_bytes(chain, link, rows));
    }
    return bytes;
}

static int64_t choose_band_rows(const ConvChain *chain) {
    int64_t rows = 1;
    int64_t height = expr_typical(chain->convs[chain->count - 1]->extents[ROW_AXIS]);
    for (int64_t step = 1 << 12; step > 0; step /= 2) {
        if (rows + step <= height && typical_band_bytes(chain, rows + step) <= BAND_BYTES) {
            rows += step;
        }
    }
    return rows;
}

// ---- Choosing ----

// These have no faster method than the direct one, which sums in one order on any window.
static bool suits_bands(const Node *conv) {
    enum {
        MOST_PLANES = 4
    };
    const Shape *weights = &conv->conv.weights;
    bool is_stem = conv->conv.groups == 1 && weights->dims[1]->max <= MOST_PLANES;
    return (conv_is_pointwise(conv) || conv_is_depthwise(conv) || is_stem) &&
           product_has_kernel(conv) && shape_is_fixed(weights) && value_is_constant(conv->right) &&
           !is_byte_product(conv);
}

static bool has_dense_rows(const Tensor *tensor) {
    Tensor wanted = *tensor;
    make_channels_last(&wanted);
    bool is_dense =
        tensor->stored_type == THIMBLE_FLOAT32 && !tensor->slice && tensor->row_alignment <= 1;
    for (int place = 0; place < tensor->shape.rank; place++) {
        is_dense &= tensor->order[place] == wanted.order[place];
    }
    return is_dense;
}

static double typical_bytes(const Shape *shape) {
    return sizeof(float) * (double)expr_typical(shape_element_count(shape->dims[0]->graph, shape));
}

// The chain holds its input and its output at once, which its members may never have.
static bool needs_more_memory(const ConvChain *chain) {
    double most = 0;
    for (int link = 0; link < chain->count; link++) {
        const Node *conv = chain->convs[link];
        most =
            fmax(most, typical_bytes(&conv->conv.input) + typical_bytes(&conv->outputs[0]->shape));
    }
    const Tensor *result = chain->convs[chain->count - 1]->outputs[0];
    return typical_bytes(&chain->convs[0]->conv.input) + typical_bytes(&result->shape) > most;
}

double cpu_chain_saving(const Target *target, const ConvChain *chain) {
    (void)target;
    const Graph *graph = chain->convs[0]->outputs[0]->graph;
    if (graph->precision == THIMBLE_PRECISION_FP16 && graph->half_type == THIMBLE_BFLOAT16) {
        return -INFINITY; // on its own, a convolution may multiply in BF16
    }
    double seconds = 0;
    int64_t weights = 0;
    for (int link = 0; link < chain->count; link++) {
        const Node *conv = chain->convs[link];
        const Tensor *result = conv->outputs[0];
        bool is_inner = link + 1 < chain->count;
        if (!suits_bands(conv) || (is_inner && !has_dense_rows(result))) {
            return -INFINITY;
        }
        int64_t own_weights = shape_element_count(result->graph, &conv->conv.weights)->max;
        int64_t shared_rows = 2 * rows_needed(chain, link, 1) - rows_needed(chain, link, 2);
        double repeated = fmax((double)shared_rows, 0) * (double)own_weights *
                          (double)expr_typical(row_positions(result));
        seconds += is_inner ? typical_bytes(&result->shape) / BYTES_PER_SECOND : 0;
        seconds -= TYPICAL_SEAMS * repeated / MULTIPLIES_PER_SECOND;
        weights += own_weights;
    }
    const Tensor *last = chain->convs[chain->count - 1]->outputs[0];
    double width = (double)expr_typical(row_positions(last));
    double rows = (double)expr_typical(last->shape.dims[0]) *
                  (double)expr_typical(last->shape.dims[ROW_AXIS]);
    bool is_worthwhile = weights <= MOST_WEIGHTS && rows >= FEWEST_ROWS &&
                         rows * width >= FEWEST_POSITIONS &&
                         (double)choose_band_rows(chain) * width >= FEWEST_BAND_POSITIONS;
    return is_worthwhile && !needs_more_memory(chain) ? seconds : -INFINITY;
}

// ---- Encoding ----

void cpu_lower_chain(PlanBuilder *plan, const Node *group) {
    Graph *graph = group->outputs[0]->graph;
    const ConvChain chain = conv_chain_of(group);
    Encoder encoder = encoder_begin(graph, plan, CPU_LAUNCH_CHAIN);
    CpuChainHeader header = {(uint32_t)chain.count, (uint32_t)choose_band_rows(&chain)};
    for (int link = 0; link + 1 < chain.count; link++) {
        const Expr *bytes =
            expr_add(band_bytes(&chain, link, header.band_rows), expr_integer(graph, 63));
        bytes = expr_times(expr_floor_divide(bytes, expr_integer(graph, 64)), 64);
        bytes = expr_max(expr_over_all_rounds(bytes), expr_integer(graph, 0));
        uint32_t buffer = plan_scratch(plan, bytes, true);
        plan_assign_buffer(plan, chain.convs[link]->outputs[0], buffer);
        encode_operand(&encoder, buffer);
        header.band_bytes[link] = plan_size(plan, bytes);
    }
    encode_words(&encoder, &header, sizeof header);
    Text kernel = {graph->work};
    for (int link = 0; link < chain.count; link++) {
        text_append(&kernel, "%s%s", link > 0 ? ", " : "",
                    encode_conv(&encoder, chain.convs[link]));
    }
    encoder_finish(&encoder, text_string(&kernel));
}
