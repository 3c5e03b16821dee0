// ONNX Runtime's operators on weights that are quantised in blocks.
#include "builder/ir/bit_fields.h"
#include "builder/ir/folding.h"
#include "builder/ir/interpreter.h"
#include "builder/onnx/ops/compose.h"

#include <string.h>

static int bits_attribute(const Call *call) {
    int64_t bits = integer_attribute(call, "bits", 4);
    if (bits != 2 && bits != 4 && bits != 8) {
        call_refuse(call, "it has weights of %" PRId64 " bits; only 2, 4 and 8 are supported",
                    bits);
    }
    return (int)bits;
}

// Files differ in how they shape these, so only the number of elements is checked.
static Tensor *as_matrix(const Call *call, int index, int64_t rows, int64_t columns) {
    Tensor *tensor = call->inputs[index];
    Shape shape = shape_from_dims(call->graph, (int64_t[]){rows, columns}, 2);
    graph_require_equal(
        call->graph, shape_element_count(call->graph, &tensor->shape),
        shape_element_count(call->graph, &shape),
        work_format(call->graph->work,
                    "the size of input %d and the size that K, N, bits and block_size imply",
                    index));
    return view_reshape(tensor, &shape);
}

// Along the last axis.
static Tensor *unpacked(const Call *call, Tensor *bytes, int bits) {
    if (bytes->type != THIMBLE_UINT8) {
        call_fail(call, "packed weights and zero points must be uint8, not %s",
                  type_name(bytes->type));
    }
    Shape shape = bytes->shape;
    shape.dims[shape.rank - 1] = expr_times(shape.dims[shape.rank - 1], 8 / bits);
    return unpack_bit_fields(bytes, &shape, bits, THIMBLE_UINT8);
}

// ---- MatMulNBits ----

enum {
    INPUT,
    CODES,
    SCALES,
    ZEROS,
    GROUPS,
    BIAS,
    ACCURACY_OF_INT8 = 4
};

static void append_integers(void *user, const void *elements, size_t count) {
    int64_t **next = user;
    memcpy(*next, elements, count * sizeof(int64_t));
    *next += count;
}

// Picks along the last axis. A negative position gives 0.
static Tensor *picked(Tensor *tensor, const int64_t *positions, int64_t count) {
    Shape shape = tensor->shape;
    int last = shape.rank - 1;
    shape.dims[last] = expr_integer(tensor->graph, count);
    Point source = point_in(&shape);
    source.at[last] =
        LOAD(literal_from(tensor->graph, THIMBLE_INT64, positions, count), source.at[last]);
    const Expr *exists = expr_in_range(source.at[last], tensor->shape.dims[last]);
    return graph_map(tensor->graph, tensor->type, &shape, expr_load_if(tensor, source.at, exists));
}

// With g_idx, any input may belong to any group of scales. Sorted by group, and with each group
// filled up to whole blocks, they are ordinary again. Returns the input in that order.
static Tensor *sort_by_group(const Call *call, BlockCodes *codes, int64_t depth) {
    Work *work = call->graph->work;
    Tensor *given = ranked_input(call, GROUPS, 1, 1);
    if (!given->is_constant || given->shape.dims[0]->max < depth) {
        call_refuse(call, "g_idx must be a constant with an element for each of the K inputs");
    }
    int64_t *groups = WORK_NEW(work, int64_t, (size_t)given->shape.dims[0]->max);
    evaluate_constant(given, THIMBLE_INT64, append_integers, &(int64_t *){groups});

    int64_t group_count = codes->scales->shape.dims[1]->max;
    int64_t *places = WORK_NEW(work, int64_t, (size_t)group_count); // 0 until it has a block
    int64_t *group_of_block = WORK_NEW(work, int64_t, 2 * (size_t)group_count);
    int64_t *sources = WORK_NEW(work, int64_t, 2 * (size_t)(group_count * codes->block));
    memset(sources, -1, 2 * (size_t)(group_count * codes->block) * sizeof *sources);
    int64_t blocks = 0;
    bool is_in_order = true;
    for (int64_t k = 0; k < depth; k++) {
        int64_t group = groups[k];
        if (group < 0 || group >= group_count) {
            call_fail(call, "g_idx names group %" PRId64 " of %" PRId64, group, group_count);
        }
        if (places[group] % codes->block == 0) {
            group_of_block[blocks] = group;
            places[group] = blocks++ * codes->block;
        }
        sources[places[group]++] = k;
        is_in_order &= group == k / codes->block;
    }
    if (is_in_order) {
        return call->inputs[INPUT];
    }
    codes->codes = picked(codes->codes, sources, blocks * codes->block);
    constant_of(codes->codes)->field_bits = bits_attribute(call);
    codes->scales = picked(codes->scales, group_of_block, blocks);
    codes->zeros = codes->zeros ? picked(codes->zeros, group_of_block, blocks) : NULL;
    return picked(call->inputs[INPUT], sources, blocks * codes->block);
}

static void lower_matmul_n_bits(Call *call) {
    if (integer_attribute(call, "weight_prepacked", 0) != 0) {
        call_refuse(call, "its weights are in the private layout of one of ONNX Runtime's kernels; "
                          "export the model without weight_prepacked");
    }
    Graph *graph = call->graph;
    int bits = bits_attribute(call);
    int64_t depth = count_attribute(call, "K", 0);
    int64_t columns = count_attribute(call, "N", 0);
    int64_t block = count_attribute(call, "block_size", 0);
    if (block % BLOCK_MULTIPLE != 0) {
        call_fail(call, "block_size must be a power of two from 16 up, not %" PRId64, block);
    }
    int64_t blocks = (depth + block - 1) / block;
    BlockCodes codes = {.zero = 1 << (bits - 1), .axis = 1, .block = block};
    codes.codes = unpacked(call, as_matrix(call, CODES, columns, blocks * block * bits / 8), bits);
    codes.scales = as_matrix(call, SCALES, columns, blocks);
    if (call_input(call, ZEROS)) {
        codes.zeros =
            type_is_float(call->inputs[ZEROS]->type)
                ? as_matrix(call, ZEROS, columns, blocks)
                : unpacked(call, as_matrix(call, ZEROS, columns, (blocks * bits + 7) / 8), bits);
    }
    Tensor *x = ranked_input(call, INPUT, 1, MAX_RANK);
    const Expr *inputs = graph_require_equal(graph, x->shape.dims[x->shape.rank - 1],
                                             expr_integer(graph, depth), "its input's width and K");
    Tensor *sorted = call_input(call, GROUPS) ? sort_by_group(call, &codes, depth) : x;
    inputs = sorted == x ? inputs : codes.codes->shape.dims[1];

    codes.may_round_input = integer_attribute(call, "accuracy_level", 0) == ACCURACY_OF_INT8;
    Tensor *weights =
        view_slice(dequantize_blocks(&codes, x->type), 1, number_like(inputs, 0), inputs);
    Tensor *y = matrix_product(call, sorted, view_transpose(weights, (int[]){1, 0}));
    set_output(call, 0, plus(call, y, shaped_input(call, BIAS, &SHAPE(weights->shape.dims[0]))));
}

// ---- GatherBlockQuantized ----

static void lower_gather_block_quantized(Call *call) {
    Tensor *data = ranked_input(call, 0, 1, MAX_RANK);
    int rank = data->shape.rank;
    BlockCodes codes = {.codes = data,
                        .zeros = ranked_input(call, 3, rank, rank),
                        .axis =
                            checked_axis(call, integer_attribute(call, "quantize_axis", 1), rank),
                        .block = count_attribute(call, "block_size", 128),
                        .may_round_input = true}; // that is for a matmul of the same codes to say
    if (element_bits(data) != 4) {
        int bits = bits_attribute(call);
        codes.codes = unpacked(call, data, bits);
        codes.zeros = codes.zeros ? unpacked(call, codes.zeros, bits) : NULL;
        codes.zero = 1 << (bits - 1);
    }
    Shape blocks = codes.codes->shape;
    blocks.dims[codes.axis] =
        expr_ceil_divide(blocks.dims[codes.axis], expr_integer(call->graph, codes.block));
    codes.scales = shaped_input(call, 2, &blocks);
    for (int axis = 0; codes.zeros && axis < rank; axis++) {
        graph_require_at_most(call->graph, blocks.dims[axis], codes.zeros->shape.dims[axis],
                              "the number of scales, which each need a zero point,");
    }
    Tensor *table = dequantize_blocks(&codes, codes.scales->type);
    Call gather = inner_call(call, "Gather", TENSORS(table, call->inputs[1]));
    give_integer(&gather, "axis", integer_attribute(call, "gather_axis", 0));
    set_output(call, 0, result_of(&gather));
}

static const Operator ROWS[] = {
    {"com.microsoft.GatherBlockQuantized", 1, lower_gather_block_quantized,
     "Integer integer float Integer?", "bits block_size gather_axis quantize_axis",
     .limits = "An index that is out of range fails the run, as in Gather."},
    {"com.microsoft.MatMulNBits", 1, lower_matmul_n_bits,
     "Float integer Float number? integer? Float?",
     "K N accuracy_level bits block_size weight_prepacked",
     .limits = "Not with weight_prepacked. Weights of 2 bits are stored in 4."},
};

const OperatorFamily ORT_BLOCK_OPERATORS = {"ONNX Runtime's 4-bit and 8-bit weights", ROWS,
                                            COUNT_OF(ROWS)};
