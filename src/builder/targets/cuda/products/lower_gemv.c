// Shares a matmul of a few rows out among the threads of kernels/gemv.cu, and names its weights.
#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cuda/products/gemv.h"
#include "builder/targets/cuda/products/names.h"

#include <inttypes.h>

enum {
    MOST_THREADS = 256,
    SMALLEST_SQUAD = 4,
    MOST_SQUADS = 8,          // of a team, whose sums one thread adds
    USUAL_CHUNKS = 8,         // that a thread holds; more would leave room for too few blocks
    MOST_HELD_REGISTERS = 88, // of 128; the rest are for the arithmetic
    FEWEST_FLOAT_WEIGHTS = 1 << 16,
    LONGEST_NORMALIZED_ROW = 8192
};

// How one matrix is stored. The two of a gate must agree.
typedef struct GemvWeights {
    int bits;
    int chunk; // in weights
    int64_t chunks;
    int zero;
    bool has_scales;
    bool has_zeros;
    bool uses_shorts;
} GemvWeights;

static int64_t parts_in(int64_t count, int64_t part) {
    return (count + part - 1) / part;
}

static int64_t depth_of(const Gemm *gemm) {
    return gemm->product.extents[gemm->column_axis + 1]->max;
}

static int64_t columns_of(const Gemm *gemm) {
    return gemm->product.extents[gemm->column_axis]->max;
}

static GemvWeights describe_weights(const Gemm *gemm) {
    const QuantizedMatrix *matrix = gemm->quantized.matrix;
    int bits = matrix ? matrix->bits : (int)stored_weight_bits(&gemm->product);
    GemvWeights weights = {.bits = bits, .chunk = 128 / bits, .zero = 1 << 7};
    if (matrix) {
        weights.chunk = matrix->block % weights.chunk == 0 ? weights.chunk : BLOCK_MULTIPLE;
        weights.has_scales = true;
        weights.has_zeros = matrix->zeros != NULL;
        weights.zero = matrix->zeros ? 1 << (bits - 1) : matrix->zero;
    }
    weights.chunks = parts_in(depth_of(gemm), weights.chunk);
    return weights;
}

static int piece_of(const GemvWeights *weights) {
    return weights->chunk < MAX_LANES ? weights->chunk : MAX_LANES;
}

static int64_t busy_threads(const GemvWeights *weights) {
    return parts_in(weights->chunks, parts_in(weights->chunks, MOST_THREADS));
}

// Small squads leave few lanes idle in a short column.
static int squad_threads(const GemvWeights *weights) {
    int squad = SMALLEST_SQUAD;
    while ((int64_t)squad * MOST_SQUADS < busy_threads(weights)) {
        squad *= 2;
    }
    return squad;
}

static int team_threads(const GemvWeights *weights) {
    int squad = squad_threads(weights);
    int team = (int)parts_in(busy_threads(weights), squad) * squad;
    return team > USUAL_CHUNKS ? team : USUAL_CHUNKS; // a thread stores one column
}

static int block_threads(const GemvWeights *weights) {
    int threads = MOST_THREADS - MOST_THREADS % team_threads(weights);
    return (int)parts_in(threads, WARP_THREADS) * WARP_THREADS;
}

// What a thread keeps from one row to the next, if it has this many lines of weights.
static int64_t held_registers(const GemvWeights *weights, int lines, const Expr *input) {
    int64_t steps = parts_in(weights->chunks, MOST_THREADS);
    int for_chunk =
        weights->chunk * weights->bits / CODE_WORD_BITS + weights->has_scales + weights->has_zeros;
    int64_t turns =
        parts_in(weights->chunks * weights->chunk / piece_of(weights), block_threads(weights));
    int rounded = weights->uses_shorts ? weights->chunk / 2 : 0;
    return steps * lines * for_chunk + rounded +
           turns * piece_of(weights) * count_norm_parts(input).loads;
}

static bool has_one_matrix(const Gemm *gemm) {
    const Node *product = &gemm->product;
    return product->kind == NODE_MATMUL && product->left->type == VALUE_FLOAT &&
           depth_of(gemm) > 0 && !is_byte_product(product) &&
           !(product->left->axes >> gemm->column_axis & 1) &&
           product->right->axes == 3U << gemm->column_axis &&
           gemm_is_packable(gemm, product->right) && !product->windows[gemm->column_axis].extent;
}

bool suits_gemv(const Projection *projection, int64_t rows) {
    Gemm gemm;
    gemm_from_node(projection->matmuls[0], &gemm);
    if (!has_one_matrix(&gemm)) {
        return false;
    }
    const GemvWeights first = describe_weights(&gemm);
    for (int i = 0; i < projection->count; i++) {
        gemm_from_node(projection->matmuls[i], &gemm);
        if (!has_one_matrix(&gemm)) {
            return false;
        }
        GemvWeights weights = describe_weights(&gemm);
        int64_t depth = depth_of(&gemm);
        // Packed weights are nearly always a decoder's, whatever rows its profile expects.
        bool is_wanted = weights.has_scales
                             ? group_size(&gemm.rows)->min <= MOST_GEMV_ROWS
                             : rows <= MOST_GEMV_ROWS && depth >= 4 * (int64_t)WARP_THREADS &&
                                   depth * columns_of(&gemm) >= FEWEST_FLOAT_WEIGHTS;
        bool has_whole_pieces = depth % piece_of(&weights) == 0;
        bool is_alike = weights.bits == first.bits && weights.chunk == first.chunk &&
                        weights.zero == first.zero && weights.has_scales == first.has_scales &&
                        weights.has_zeros == first.has_zeros;
        if (!is_wanted || !is_alike || (weights.bits == 32 && !has_whole_pieces) ||
            (projection->norm && (!has_whole_pieces || depth > LONGEST_NORMALIZED_ROW))) {
            return false;
        }
    }
    const Expr *input = gemv_input(projection);
    return input && held_registers(&first, projection->count, input) <= MOST_HELD_REGISTERS;
}

// ---- Sharing out ----

typedef struct GemvShape {
    int steps;
    int team;
    int teams;
    int columns; // of a team
} GemvShape;

// A matrix that cannot fill the GPU is done soonest by many threads with little each.
static void narrow_if_small(const DeviceTraits *device, const Gemm *gemm, int matrices,
                            GemvWeights *weights) {
    int64_t pieces = parts_in(depth_of(gemm), MAX_LANES);
    int64_t room = (int64_t)device->multiprocessors * MOST_THREADS * USUAL_CHUNKS;
    if (weights->chunk > MAX_LANES && pieces <= MOST_THREADS &&
        pieces * columns_of(gemm) * matrices <= room) {
        weights->chunk = MAX_LANES;
        weights->chunks = pieces;
    }
}

// They have more digits than a half, or than the bytes that a model may allow. A short chunk does
// not repay its rounding.
static void use_shorts_if_able(const DeviceTraits *device, const Gemm *gemms, int count,
                               const Expr *input, GemvWeights *weights) {
    weights->uses_shorts =
        weights->bits == 4 && weights->chunk > MAX_LANES && device->int8_family != FAMILY_FLOAT32;
    for (int i = 0; weights->uses_shorts && i < count; i++) {
        const QuantizedMatrix *matrix = gemms[i].quantized.matrix;
        bool is_in_halves = input->graph->precision == THIMBLE_PRECISION_FP16;
        weights->uses_shorts =
            !matrix->scales->keeps_fp32 && (is_in_halves || !matrix->needs_exact_input);
    }
    weights->uses_shorts &= held_registers(weights, count, input) <= MOST_HELD_REGISTERS;
}

// More columns share the work on the input, but nearly every multiprocessor should get a block.
static GemvShape choose_shape(const DeviceTraits *device, const GemvWeights *weights,
                              int64_t columns, int matrices, const Expr *input) {
    GemvShape shape = {.steps = (int)parts_in(weights->chunks, MOST_THREADS), .columns = 1};
    shape.team = team_threads(weights);
    shape.teams = MOST_THREADS / shape.team;
    while (2 * shape.columns * shape.steps * matrices <= USUAL_CHUNKS &&
           held_registers(weights, 2 * shape.columns * matrices, input) <= MOST_HELD_REGISTERS &&
           columns / (2 * (int64_t)shape.columns * shape.teams) >=
               device->multiprocessors * 9 / 10) {
        shape.columns *= 2;
    }
    return shape;
}

// ---- Weights ----

// Over a column and a chunk, for one matrix.
typedef const char *WeightEmitter(Scope *body, Kernel *kernel, const Gemm *gemm, const Expr *column,
                                  const Expr *first_weight);

static const char *emit_start(Scope *body, Kernel *kernel, const Gemm *gemm, const Expr *column,
                              const Expr *first_weight) {
    (void)first_weight;
    const QuantizedMatrix *matrix = gemm->quantized.matrix;
    Tensor *packed = matrix ? matrix->words : gemm_packed_weight(gemm)->tensor;
    const Expr *offset = expr_multiply(column, packed->shape.dims[1]);
    return work_format(kernel->code.work, "%s + %s", kernel_tensor(kernel, packed),
                       emit_value(body, offset));
}

static const Expr *of_block(const Gemm *gemm, Tensor *tensor, const Expr *column, const Expr *k) {
    const Expr *block = expr_floor_divide(k, expr_integer(k->graph, gemm->quantized.matrix->block));
    return expr_convert(apply_layouts(load_of_line(tensor, column, block)), VALUE_FLOAT);
}

static const char *emit_scale(Scope *body, Kernel *kernel, const Gemm *gemm, const Expr *column,
                              const Expr *first_weight) {
    (void)kernel;
    const QuantizedMatrix *matrix = gemm->quantized.matrix;
    return matrix ? emit_value(body, of_block(gemm, matrix->scales, column, first_weight)) : "1";
}

static const char *emit_zero(Scope *body, Kernel *kernel, const Gemm *gemm, const Expr *column,
                             const Expr *first_weight) {
    (void)kernel;
    const QuantizedMatrix *matrix = gemm->quantized.matrix;
    if (!matrix || !matrix->zeros) {
        return "0";
    }
    const Expr *zero = of_block(gemm, matrix->zeros, column, first_weight);
    return emit_value(body, expr_plus(zero, -describe_weights(gemm).zero));
}

static void emit_for_each_matrix(Kernel *kernel, const Gemm *gemms, const GemvWeights *weights,
                                 int count, const char *head, WeightEmitter *emit) {
    Graph *graph = kernel->lowering->graph;
    const Expr *column = expr_index(AXIS_COLUMN, expr_integer(graph, columns_of(gemms)));
    const Expr *chunk = expr_index(AXIS_TERM, expr_integer(graph, weights->chunks));
    Scope *body = open_function(kernel, head);
    bind_axis(body, AXIS_COLUMN, "column");
    bind_axis(body, AXIS_TERM, "chunk");
    for (int i = count - 1; i >= 0; i--) {
        Scope *branch = i > 0 ? open_block(body, "if (matrix == 1)") : body;
        emit_line(branch, "return %s;",
                  emit(branch, kernel, &gemms[i], column, expr_times(chunk, weights->chunk)));
        close_scope(branch);
    }
}

static void emit_weights(Kernel *kernel, const Gemm *gemms, int count, GemvWeights weights) {
    kernel_define(kernel, "MATRICES", count);
    kernel_define(kernel, "BITS", weights.bits);
    kernel_define(kernel, "CHUNKS", (int)weights.chunks);
    kernel_define(kernel, "CHUNK_WORDS", weights.chunk * weights.bits / CODE_WORD_BITS);
    kernel_define(kernel, "ZERO", weights.zero);
    kernel_define(kernel, "IS_SIGNED", !weights.has_scales);
    kernel_define(kernel, "HAS_SCALES", weights.has_scales);
    kernel_define(kernel, "HAS_ZEROS", weights.has_zeros);
    kernel_define(kernel, "USES_SHORTS", weights.uses_shorts);
    emit_for_each_matrix(kernel, gemms, &weights, count,
                         "const void *weights(int matrix, int column)", emit_start);
    emit_for_each_matrix(kernel, gemms, &weights, count,
                         "float scale(int matrix, int column, int chunk)", emit_scale);
    emit_for_each_matrix(kernel, gemms, &weights, count,
                         "float zero(int matrix, int column, int chunk)", emit_zero);
}

static const char *describe_gemv(const Projection *projection, const Gemm *gemm,
                                 const GemvWeights *weights, const GemvShape *shape) {
    return work_format(gemm->product.left->graph->work,
                       "%s%sgemv (N=%" PRId64 ", K=%" PRId64 ")%s%s, %d threads for %d column%s",
                       projection->norm ? "norm + " : "", projection->count > 1 ? "gated " : "",
                       columns_of(gemm), depth_of(gemm),
                       describe_weight_type(projection->matmuls[0]),
                       weights->uses_shorts ? " by dp2a" : "", shape->team, shape->columns,
                       shape->columns > 1 ? "s" : "");
}

static const Gemm *packed_gemm(const Node *matmul, Gemm *gemm) {
    gemm_from_node(matmul, gemm);
    gemm_pack_codes(gemm);
    return gemm;
}

void lower_gemv(const Lowering *lowering, const Projection *projection) {
    Graph *graph = lowering->graph;
    int count = projection->count;
    Gemm gemms[2];
    const Gemm *last = packed_gemm(projection->matmuls[0], &gemms[0]);
    if (count > 1) {
        last = packed_gemm(projection->matmuls[1], &gemms[1]);
    }
    GemvWeights weights = describe_weights(last);
    const Expr *input = gemv_input(projection);
    narrow_if_small(lowering->device, last, count, &weights);
    use_shorts_if_able(lowering->device, gemms, count, input, &weights);
    GemvShape shape = choose_shape(lowering->device, &weights, columns_of(last), count, input);

    Kernel kernel = kernel_begin(lowering, projection->matmuls[count - 1]);
    kernel_also_computes(&kernel, input);
    kernel_also_computes(&kernel, projection->matmuls[0]->values[0]);
    kernel_define(&kernel, "TEAM", shape.team);
    kernel_define(&kernel, "SQUAD", squad_threads(&weights));
    kernel_define(&kernel, "STEPS", shape.steps);
    kernel_define(&kernel, "COLUMNS", shape.columns);
    // One row needs no loop, and none needs no launch.
    const Expr *rows = group_size(&last->rows);
    const Expr *one = expr_integer(graph, 1);
    bool has_one_row = is_host_size(&kernel, rows) && plan_bound(lowering->plan, rows) <= 1;
    kernel_define_size(&kernel, "rows", has_one_row ? one : rows);
    kernel_define_size(&kernel, "columns", group_size(&last->columns));
    emit_weights(&kernel, gemms, count, weights);
    int64_t padded_depth = weights.chunks * weights.chunk;
    emit_gemv_input(&kernel, last, input, piece_of(&weights), padded_depth / piece_of(&weights));
    emit_gemv_epilogue(&kernel, last, projection);

    int threads = block_threads(&weights);
    int totals = count_norm_parts(input).totals;
    int floats = (totals > 0 ? (int)padded_depth : 0) + threads / WARP_THREADS * totals +
                 threads / squad_threads(&weights) * count * shape.columns;
    int64_t blocks = parts_in(columns_of(last), (int64_t)shape.teams * shape.columns);
    // One block waits for its weights while another multiplies. Left alone, the compiler takes all
    // the registers for one.
    const KernelLaunch launch = {.family = "gemv",
                                 .description = describe_gemv(projection, last, &weights, &shape),
                                 .blocks =
                                     expr_times(has_one_row ? expr_min(rows, one) : one, blocks),
                                 .threads = threads,
                                 .shared_bytes = floats * (int)sizeof(float),
                                 .resident_blocks = 2,
                                 .waits_itself = true,
                                 .hands_over_at_once = true};
    kernel_launch(&kernel, &launch);
}
