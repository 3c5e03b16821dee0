#include "builder/ir/bit_fields.h"

#include "base/element.h"
#include "builder/ir/bytes.h"
#include "builder/ir/folding.h"
#include "builder/ir/views.h"

static const Expr *own_position(Graph *graph, const Shape *shape) {
    const Expr *indices[MAX_RANK];
    shape_indices(shape, indices);
    return flatten_indices(graph, indices, shape->dims, shape->rank);
}

Tensor *unpack_bit_fields(Tensor *bytes, const Shape *shape, int bits, thimble_type type) {
    Graph *graph = bytes->graph;
    const Expr *position = own_position(graph, shape);
    const Expr *in_byte = expr_integer(graph, 8 / bits);
    const Expr *place[MAX_RANK];
    unflatten_index(expr_floor_divide(position, in_byte), bytes->shape.dims, bytes->shape.rank,
                    place);
    const Expr *field = expr_load(bytes, place);
    if (bits < 8) {
        field =
            expr_binary(OP_SHIFT_RIGHT, field, expr_times(expr_modulo(position, in_byte), bits));
    }
    int least = type == THIMBLE_INT8 ? -(1 << (bits - 1)) : 0;
    field = expr_plus(expr_modulo(expr_plus(field, -least), expr_integer(graph, 1 << bits)), least);
    Tensor *fields = graph_map(graph, type, shape, field);
    constant_of(fields)->field_bits = bits;
    constant_of(fields)->field_bytes = bytes;
    return fields;
}

// What a constant only rearranges, or NULL.
static Tensor *viewed_tensor(const Tensor *tensor) {
    return tensor->is_constant && is_view_recipe(tensor) ? tensor->producer->values[0]->tensor
                                                         : NULL;
}

int element_bits(const Tensor *tensor) {
    while (!constant_of(tensor)->field_bits && viewed_tensor(tensor)) {
        tensor = viewed_tensor(tensor);
    }
    int bits = constant_of(tensor)->field_bits;
    return bits ? bits : 8 * (int)type_size(tensor->type);
}

// The first tensor that holds the same elements in the same order, or their bytes.
static Tensor *flat_source(Tensor *tensor) {
    Graph *graph = tensor->graph;
    if (constant_of(tensor)->field_bytes) {
        return flat_source(constant_of(tensor)->field_bytes);
    }
    Tensor *viewed = viewed_tensor(tensor);
    if (!viewed || viewed->type != tensor->type ||
        shape_element_count(graph, &viewed->shape) != shape_element_count(graph, &tensor->shape)) {
        return tensor;
    }
    const Expr *load = tensor->producer->values[0];
    const Expr *position =
        flatten_indices(graph, load->arguments + 1, viewed->shape.dims, viewed->shape.rank);
    bool is_reshape = expr_is(load->arguments[0], 1) &&
                      expr_recombine(position) == own_position(graph, &tensor->shape);
    return is_reshape ? flat_source(viewed) : tensor;
}

// ---- Lines: all the axes but that of the blocks, as one ----

static Shape other_axes(const BlockCodes *codes) {
    Shape others = {0};
    for (int axis = 0; axis < codes->codes->shape.rank; axis++) {
        if (axis != codes->axis) {
            others.dims[others.rank++] = codes->codes->shape.dims[axis];
        }
    }
    return others;
}

static const Expr *load_on_line(const BlockCodes *codes, Tensor *tensor, const Expr *line,
                                const Expr *index, const Expr *is_valid) {
    Shape others = other_axes(codes);
    const Expr *indices[MAX_RANK];
    unflatten_index(line, others.dims, others.rank, indices);
    for (int axis = others.rank; axis > codes->axis; axis--) {
        indices[axis] = indices[axis - 1];
    }
    indices[codes->axis] = index;
    return expr_load_if(tensor, indices, is_valid);
}

static Shape lines_of(Graph *graph, int64_t lines, int64_t length) {
    return shape_from_dims(graph, (int64_t[]){lines, length, 1}, 3);
}

static Tensor *for_each_block(const BlockCodes *codes, const Shape *shape, Tensor *tensor,
                              int offset) {
    const Expr *value = load_on_line(codes, tensor, expr_index(0, shape->dims[0]),
                                     expr_index(1, shape->dims[1]), expr_integer(tensor->graph, 1));
    thimble_type type = type_is_float(tensor->type) ? tensor->type : THIMBLE_UINT8;
    return graph_map(tensor->graph, type, shape, expr_plus(value, offset));
}

// `offset` makes the codes unsigned.
static Tensor *words_of_codes(const BlockCodes *codes, const QuantizedMatrix *matrix,
                              int64_t blocks, int offset) {
    Tensor *tensor = codes->codes;
    Graph *graph = tensor->graph;
    int in_word = CODE_WORD_BITS / matrix->bits;
    Shape shape = lines_of(graph, matrix->lines, blocks * matrix->block / in_word);
    const Expr *depth = tensor->shape.dims[codes->axis];
    const Tensor *source = flat_source(tensor);
    int64_t source_bytes = shape_element_count(graph, &source->shape)->max;
    bool are_words_already = !source->producer && !constant_of(source)->is_postponed &&
                             offset == 0 && codes->axis == tensor->shape.rank - 1 &&
                             depth->max == blocks * matrix->block &&
                             source_bytes == matrix->lines * depth->max * matrix->bits / 8;
    if (are_words_already) {
        const Constant *file = constant_of(source);
        return graph_literal(graph, source->name, THIMBLE_UINT32, &shape, &file->literal,
                             file->literal_offset);
    }
    const Expr *word = expr_integer(graph, 0);
    for (int i = 0; i < in_word; i++) {
        const Expr *k = expr_plus(expr_times(expr_index(1, shape.dims[1]), in_word), i);
        const Expr *code =
            load_on_line(codes, tensor, expr_index(0, shape.dims[0]), k, expr_less(k, depth));
        word = expr_add(word, expr_times(expr_plus(code, offset), INT64_C(1) << i * matrix->bits));
    }
    return graph_map(graph, THIMBLE_UINT32, &shape, word);
}

static bool suits_kernels(const BlockCodes *codes) {
    const Tensor *tensor = codes->codes;
    if (!tensor->is_constant || !codes->scales->is_constant ||
        (codes->zeros && !codes->zeros->is_constant) || !type_is_byte(tensor->type) ||
        value_type_of(codes->scales->type) != VALUE_FLOAT) {
        return false;
    }
    int64_t depth = tensor->shape.dims[codes->axis]->max;
    return shape_element_count(tensor->graph, &tensor->shape)->max > 0 &&
           (codes->block % BLOCK_MULTIPLE == 0 || codes->block >= depth);
}

static const QuantizedMatrix *matrix_of_codes(const BlockCodes *codes) {
    if (!suits_kernels(codes)) {
        return NULL;
    }
    Graph *graph = codes->codes->graph;
    Shape others = other_axes(codes);
    int bits = element_bits(codes->codes);
    int offset = codes->codes->type == THIMBLE_INT8 ? 1 << (bits - 1) : 0;
    int64_t depth = codes->codes->shape.dims[codes->axis]->max;
    int64_t whole_line = (depth + USUAL_BLOCK - 1) / USUAL_BLOCK * USUAL_BLOCK;
    QuantizedMatrix parts = {.bits = bits <= 4 ? 4 : 8,
                             .block = codes->block <= depth && codes->block % BLOCK_MULTIPLE == 0
                                          ? codes->block
                                          : whole_line,
                             .lines = shape_element_count(graph, &others)->max,
                             .lanes = 1,
                             .zero = codes->zero + offset};
    int64_t blocks = (depth + parts.block - 1) / parts.block;
    const Shape *all = &codes->codes->shape;
    int64_t key[] = {-1, // no other user of the table begins so
                     flat_source(codes->codes)->id,
                     flat_source(codes->scales)->id,
                     codes->zeros ? flat_source(codes->zeros)->id : -1,
                     expr_product(graph, all->dims, codes->axis)->max,
                     parts.lines,
                     parts.block,
                     parts.zero,
                     bits};
    QuantizedMatrix *matrix = table_find(&graph->packed_constants, key, sizeof key);
    if (!matrix) {
        Shape shape = lines_of(graph, parts.lines, blocks);
        parts.words = words_of_codes(codes, &parts, blocks, offset);
        parts.scales = for_each_block(codes, &shape, codes->scales, 0);
        parts.zeros = codes->zeros ? for_each_block(codes, &shape, codes->zeros, offset) : NULL;
        matrix = quantized_matrix(parts);
        table_put(&graph->packed_constants, key, sizeof key, matrix);
        *(parts.bits == 4 ? &graph->has_int4_weights : &graph->has_int8_weights) = true;
    }
    matrix->needs_exact_input |= !codes->may_round_input;
    return matrix;
}

Tensor *dequantize_blocks(const BlockCodes *codes, thimble_type type) {
    Graph *graph = codes->codes->graph;
    const Shape *shape = &codes->codes->shape;
    const Expr *at[MAX_RANK];
    shape_indices(shape, at);
    const Expr *k = at[codes->axis];
    const QuantizedMatrix *matrix = matrix_of_codes(codes);
    if (matrix) {
        Shape others = other_axes(codes);
        for (int axis = codes->axis; axis < others.rank; axis++) {
            at[axis] = at[axis + 1];
        }
        const Expr *line = flatten_indices(graph, at, others.dims, others.rank);
        return graph_map(graph, type, shape, quantized_weight(matrix, line, k));
    }
    at[codes->axis] = expr_floor_divide(k, expr_integer(graph, codes->block));
    const Expr *zero =
        codes->zeros ? expr_load(codes->zeros, at) : expr_integer(graph, codes->zero);
    const Expr *steps = expr_subtract(expr_convert(load_in_place(codes->codes), zero->type), zero);
    const Expr *scale = expr_convert(expr_load(codes->scales, at), VALUE_FLOAT);
    return graph_map(graph, type, shape, expr_multiply(expr_convert(steps, VALUE_FLOAT), scale));
}
