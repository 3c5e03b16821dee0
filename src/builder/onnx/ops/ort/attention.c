// The attention that ONNX Runtime's optimiser makes of an encoder's or an older decoder's layer.
#include "builder/onnx/ops/attention.h"
#include "builder/onnx/ops/compose.h"

#include <math.h>

// Queries, keys and values are (batch, heads, tokens, size). The rest may be NULL.
typedef struct FusedAttention {
    Tensor *parts[3];
    Tensor *pasts[2];   // of the keys and the values
    const Expr *filled; // how much of the past counts, if the present takes its place
    Tensor *mask;
    Tensor *bias;
} FusedAttention;

enum {
    QUERIES,
    KEYS,
    VALUES
};

static const Expr *past_length(const Call *call, const FusedAttention *attention) {
    if (attention->filled) {
        return attention->filled;
    }
    return attention->pasts[0] ? attention->pasts[0]->shape.dims[2] : expr_integer(call->graph, 0);
}

// ---- Masks ----

// A vector has the end of each sequence, and then perhaps its start or, for the operators without
// padding, its offsets.
static const Expr *is_within_sequence(Tensor *mask, const Shape *shape) {
    const Expr *batch = shape->dims[0];
    const Expr *length = mask->shape.dims[0];
    const Expr *has_starts = expr_equal(length, expr_times(batch, 2));
    const Expr *has_offsets = expr_equal(length, expr_plus(expr_times(batch, 3), 2));
    graph_require_equal(mask->graph, expr_select(expr_or(has_starts, has_offsets), batch, length),
                        batch, "the length of the mask and the batch size");
    Point point = point_in(shape);
    const Expr *start = expr_load_if(mask, EXPRS(expr_add(point.at[0], batch)), has_starts);
    const Expr *has_started = expr_or(expr_not(has_starts), expr_less_equal(start, point.at[3]));
    return expr_and(has_started, expr_less(point.at[3], LOAD(mask, point.at[0])));
}

// A table for the most tokens that there can be, or one that has just the present's.
static const Expr *load_from_corner(Tensor *table, const Shape *shape, const Expr *first_query) {
    Point source = point_in(shape);
    source.at[2] = expr_add(source.at[2], first_query);
    const Expr *exists = expr_integer(table->graph, 1);
    for (int axis = 0; axis < 4; axis++) {
        const Expr *dim = table->shape.dims[axis];
        if (axis < 3 && expr_is(dim, 1)) {
            source.at[axis] = number_like(dim, 0);
        }
        exists = expr_and(exists, expr_in_range(source.at[axis], dim));
    }
    return expr_load_if(table, source.at, exists);
}

static const Expr *load_for_scores(const Call *call, const FusedAttention *attention, Tensor *table,
                                   const Shape *shape) {
    return attention->filled ? load_from_corner(table, shape, expr_integer(call->graph, 0))
                             : load_stretched(call, table, shape);
}

// What the mask adds to the scores. It is a tensor of its own, so that the layers share it.
static Tensor *mask_penalties(const Call *call, const FusedAttention *attention,
                              const Shape *scores) {
    Tensor *mask = attention->mask;
    int rank = mask->shape.rank;
    const Expr *one = expr_integer(call->graph, 1);
    Shape shape = SHAPE(scores->dims[0], one, rank > 2 ? scores->dims[2] : one, scores->dims[3]);
    const Expr *entry = NULL;
    if (rank == 1) {
        entry = is_within_sequence(mask, &shape);
    } else if (rank == 4) {
        graph_require_at_most(call->graph, shape.dims[3], mask->shape.dims[3],
                              "the number of keys");
        entry = load_from_corner(mask, &shape, past_length(call, attention));
    } else {
        Tensor *table = view_unsqueeze(mask, rank == 2 ? axis_range(1, 3) : 1U << 1);
        entry = load_for_scores(call, attention, table, &shape);
    }
    const Expr *penalty =
        expr_number(call->graph, VALUE_FLOAT, real_attribute(call, "mask_filter_value", -10000));
    return graph_map(
        call->graph, THIMBLE_FLOAT32, &shape,
        expr_select(expr_less(number_like(entry, 0), entry), number_like(penalty, 0), penalty));
}

static Tensor *masked_scores(const Call *call, const FusedAttention *attention, Tensor *scores,
                             const Expr *new_keys) {
    const Shape *shape = &scores->shape;
    const Expr *score = load_in_place(scores);
    if (attention->bias) {
        score = expr_add(score, load_for_scores(call, attention, attention->bias, shape));
    }
    if (attention->mask) {
        const Expr *penalty = load_in_place(mask_penalties(call, attention, shape));
        score = expr_add(score, expr_convert(penalty, score->type));
    }
    Point point = point_in(shape);
    const Expr *past = past_length(call, attention);
    const Expr *is_seen = expr_integer(call->graph, 1);
    if (flag_attribute(call, "unidirectional", false)) {
        is_seen = expr_less_equal(point.at[3], expr_add(point.at[2], past));
    } else if (attention->filled) {
        is_seen = expr_less(point.at[3], expr_add(past, new_keys));
    }
    score = expr_select(is_seen, score, number_like(score, -INFINITY));
    return score == load_in_place(scores)
               ? scores
               : graph_map(call->graph, wide_type(scores->type), shape, score);
}

// ---- What the operators share ----

static Tensor *present_of(const Call *call, const FusedAttention *attention, int part) {
    Tensor *past = attention->pasts[part - KEYS];
    Tensor *x = attention->parts[part];
    if (!past || !attention->filled) {
        return past ? view_concat((Tensor *[]){past, x}, 2, 2) : x;
    }
    const Expr *const *dims = x->shape.dims;
    Tensor *filled = graph_map(call->graph, THIMBLE_INT64, &SHAPE(dims[0]), attention->filled);
    return apply(call, "TensorScatter", TENSORS(past, x, filled));
}

// Sets the first output, and leaves the present among the parts. Returns the scores.
static Tensor *attend(Call *call, FusedAttention *attention) {
    const Expr *new_keys = attention->parts[KEYS]->shape.dims[2];
    Tensor *q = attention->parts[QUERIES];
    Tensor *k = attention->parts[KEYS] = present_of(call, attention, KEYS);
    Tensor *v = attention->parts[VALUES] = present_of(call, attention, VALUES);
    int64_t group = heads_per_group(call, q, k, v);
    Tensor *scores = masked_scores(call, attention, scaled_scores(call, q, k, group), new_keys);
    Tensor *weights = softmax(scores, 1U << 3, SOFTMAX_PLAIN);
    Tensor *y = product_by_heads(map_cast(weights, v->type), v, group, false);
    set_output(call, 0, join_heads(y));
    return scores;
}

static const Expr *filled_length(const Call *call, int index) {
    if (!call_input(call, index)) {
        call_fail(call, "past_present_share_buffer needs the input past_sequence_length");
    }
    return scalar_input(call, index);
}

// ---- Attention and QAttention, which project their input ----

// As in GPT-NeoX.
static void rotate_queries_and_keys(const Call *call, FusedAttention *attention) {
    const double base = 10000;
    const Tensor *q = attention->parts[QUERIES];
    const Expr *pairs = rotated_pairs(call, q);
    Shape shape = SHAPE(number_like(pairs, 1), q->shape.dims[2], pairs);
    Point point = point_in(&shape);
    const Expr *share = expr_divide(as_float(point.at[2]), as_float(pairs));
    const Expr *position = expr_add(point.at[1], past_length(call, attention));
    const Expr *angle =
        expr_multiply(as_float(position), expr_unary(OP_EXP, scaled(share, -log(base))));
    Rotation rotation = {graph_map(call->graph, THIMBLE_FLOAT32, &shape, expr_unary(OP_COS, angle)),
                         graph_map(call->graph, THIMBLE_FLOAT32, &shape, expr_unary(OP_SIN, angle)),
                         .pair_count = pairs};
    for (int part = QUERIES; part <= KEYS; part++) {
        attention->parts[part] = rotate_heads(attention->parts[part], &rotation);
    }
}

// `projected` has the queries, keys and values side by side, and `past` is a stack of two.
static void attend_to_projection(Call *call, Tensor *projected, Tensor *past,
                                 FusedAttention *attention) {
    int64_t heads = count_attribute(call, "num_heads", 0);
    IntegerList sizes = integers_attribute(call, "qkv_hidden_sizes");
    if (sizes.count > 0) {
        require_count(call, sizes.count, 3, "qkv_hidden_sizes");
    }
    const Expr *total = projected->shape.dims[2];
    const Expr *begin = expr_integer(call->graph, 0);
    for (int part = QUERIES; part <= VALUES; part++) {
        const Expr *size = sizes.count > 0
                               ? checked_dim(call, expr_integer(call->graph, sizes.items[part]))
                               : quotient_by(total, 3);
        graph_require_at_most(call->graph, expr_add(begin, size), total, "the hidden sizes");
        attention->parts[part] = split_heads(call, view_slice(projected, 2, begin, size), heads);
        begin = expr_add(begin, size);
    }
    graph_require_equal(call->graph, begin, total, "the hidden sizes and the weights' columns");
    if (past) {
        graph_require_equal(call->graph, past->shape.dims[0], expr_integer(call->graph, 2),
                            "the first axis of the past and 2");
        attention->pasts[0] = map_cast(view_at(past, 0, 0), projected->type);
        attention->pasts[1] = map_cast(view_at(past, 0, 1), projected->type);
    }
    if (flag_attribute(call, "do_rotary", false)) {
        rotate_queries_and_keys(call, attention);
    }
    attend(call, attention);
    if (wants_output(call, 1)) {
        set_output(call, 1, view_stack(call, (TensorList){attention->parts + KEYS, 2}, 0));
    }
}

static void lower_attention(Call *call) {
    enum {
        INPUT,
        WEIGHTS,
        BIAS,
        MASK,
        PAST,
        SCORE_BIAS,
        PAST_LENGTH
    };
    FusedAttention attention = {.mask = ranked_input(call, MASK, 1, 4),
                                .bias = ranked_input(call, SCORE_BIAS, 4, 4)};
    if (call_input(call, PAST) && flag_attribute(call, "past_present_share_buffer", false)) {
        attention.filled = filled_length(call, PAST_LENGTH);
    }
    Tensor *product =
        matrix_product(call, ranked_input(call, INPUT, 3, 3), ranked_input(call, WEIGHTS, 2, 2));
    attend_to_projection(call, plus(call, product, ranked_input(call, BIAS, 1, 1)),
                         ranked_input(call, PAST, 5, 5), &attention);
}

static void lower_quantized_attention(Call *call) {
    enum {
        INPUT,
        WEIGHTS,
        BIAS,
        INPUT_SCALE,
        WEIGHT_SCALE,
        MASK,
        INPUT_ZERO,
        WEIGHT_ZERO,
        PAST
    };
    if (flag_attribute(call, "past_present_share_buffer", false)) {
        call_fail(call, "past_present_share_buffer needs a length, which QAttention does not take");
    }
    Tensor *projected = apply(call, "com.microsoft.MatMulIntegerToFloat",
                              TENSORS(ranked_input(call, INPUT, 3, 3),
                                      ranked_input(call, WEIGHTS, 2, 2), call->inputs[INPUT_SCALE],
                                      call->inputs[WEIGHT_SCALE], call_input(call, INPUT_ZERO),
                                      call_input(call, WEIGHT_ZERO), call_input(call, BIAS)));
    FusedAttention attention = {.mask = ranked_input(call, MASK, 1, 4)};
    attend_to_projection(call, projected, ranked_input(call, PAST, 5, 5), &attention);
}

// ---- MultiHeadAttention ----

// One of those in a tensor of (batch, tokens, heads, parts, size), as (batch, tokens, hidden).
static Tensor *unpacked(const Call *call, Tensor *packed, int count, int part) {
    graph_require_equal(call->graph, packed->shape.dims[3], expr_integer(call->graph, count),
                        "the number of packed tensors and that of the missing inputs");
    const Expr *const *dims = packed->shape.dims;
    return view_reshape(view_at(packed, 3, part),
                        &SHAPE(dims[0], dims[1], expr_multiply(dims[2], dims[4])));
}

static Tensor *given_part(const Call *call, int part) {
    if (!call_input(call, KEYS)) {
        return unpacked(call, ranked_input(call, QUERIES, 5, 5), 3, part);
    }
    if (part != QUERIES && !call_input(call, VALUES)) {
        return unpacked(call, ranked_input(call, KEYS, 5, 5), 2, part - KEYS);
    }
    return ranked_input(call, part, 3, part == QUERIES ? 3 : 4);
}

static void lower_multi_head_attention(Call *call) {
    enum {
        BIAS = 3,
        MASK,
        SCORE_BIAS,
        PAST_KEY,
        PAST_VALUE,
        PAST_LENGTH
    };
    FusedAttention attention = {
        .pasts = {ranked_input(call, PAST_KEY, 4, 4), ranked_input(call, PAST_VALUE, 4, 4)},
        .mask = ranked_input(call, MASK, 1, 3),
        .bias = ranked_input(call, SCORE_BIAS, 4, 4)};
    if (!attention.pasts[0] != !attention.pasts[1]) {
        call_fail(call, "it must have both past_key and past_value, or neither");
    }
    attention.filled = attention.pasts[0] ? scalar_input(call, PAST_LENGTH) : NULL;
    int64_t heads = count_attribute(call, "num_heads", 0);
    Tensor *biases = ranked_input(call, BIAS, 1, 1);
    const Expr *begin = expr_integer(call->graph, 0);
    for (int part = QUERIES; part <= VALUES; part++) {
        Tensor *x = given_part(call, part);
        // Those that come by heads are from a cache, and have had their bias.
        if (x->shape.rank == 3) {
            const Expr *end = expr_add(begin, x->shape.dims[2]);
            if (biases) {
                graph_require_at_most(call->graph, end, biases->shape.dims[0], "the hidden sizes");
                x = plus(call, x, view_slice(biases, 0, begin, x->shape.dims[2]));
            }
            x = split_heads(call, x, heads);
            begin = end;
        }
        attention.parts[part] = x;
    }
    Tensor *scores = attend(call, &attention);
    set_output(call, 1, attention.parts[KEYS]);
    set_output(call, 2, attention.parts[VALUES]);
    if (wants_output(call, 3)) {
        set_output(call, 3, map_cast(scores, call->inputs[0]->type));
    }
}

// ---- RelativePositionBias ----

// As in T5: near distances have a bucket each, and the others' buckets widen logarithmically.
static const Expr *distance_bucket(const Call *call, const Expr *distance, int64_t buckets) {
    int64_t exact = buckets / 2;
    int64_t farthest = count_attribute(call, "max_distance", 0);
    if (exact < 1 || farthest <= exact) {
        call_fail(call, "max_distance must be above half of the buckets for a direction");
    }
    const Expr *share =
        expr_divide(as_float(distance), expr_number(call->graph, VALUE_FLOAT, (double)exact));
    share = expr_divide(expr_unary(OP_LOG, expr_max(share, number_like(share, 1))),
                        number_like(share, log((double)farthest / (double)exact)));
    const Expr *far = expr_convert(expr_times(share, buckets - exact), VALUE_INTEGER);
    far = clamped(far, number_like(far, 0), expr_integer(call->graph, buckets - exact - 1));
    return expr_add(expr_min(distance, expr_integer(call->graph, exact)), far);
}

static void lower_relative_position_bias(Call *call) {
    const Shape *declared = &ranked_input(call, 0, 2, 2)->shape;
    // Its elements are in the order of its transpose.
    Tensor *table = view_reshape(call->inputs[0], &SHAPE(declared->dims[1], declared->dims[0]));
    int64_t buckets = fixed_size(call, declared->dims[0], "the number of buckets");
    Shape pairs =
        SHAPE(checked_dim(call, known_size(call, 1)), checked_dim(call, known_size(call, 2)));
    Point pair = point_in(&pairs);
    const Expr *behind = expr_subtract(pair.at[0], pair.at[1]);
    const Expr *bucket = NULL;
    if (flag_attribute(call, "is_bidirectional", false)) {
        bucket = expr_add(distance_bucket(call, expr_unary(OP_ABS, behind), buckets / 2),
                          expr_times(is_negative(behind), buckets / 2));
    } else {
        bucket = distance_bucket(call, relu(behind), buckets);
    }
    Tensor *chosen = graph_map(call->graph, THIMBLE_INT32, &pairs, bucket);
    Shape shape = SHAPE(number_like(behind, 1), declared->dims[1], pairs.dims[0], pairs.dims[1]);
    Point out = point_in(&shape);
    const Expr *value = LOAD(table, out.at[1], LOAD(chosen, out.at[2], out.at[3]));
    set_output(call, 0, graph_map(call->graph, table->type, &shape, value));
}

#define ATTRIBUTES "mask_filter_value num_heads scale unidirectional"
#define PROJECTING ATTRIBUTES " do_rotary past_present_share_buffer"

static const Operator ROWS[] = {
    {"com.microsoft.Attention", 1, lower_attention,
     "Float Float Float? integer? Float? Float? integer?",
     PROJECTING " qkv_hidden_sizes rotary_embedding_dim"},
    {"com.microsoft.MultiHeadAttention", 1, lower_multi_head_attention,
     "Float Float? Float? Float? integer? Float? Float? Float? integer?", ATTRIBUTES,
     .limits = "No cache_indirection."},
    {"com.microsoft.QAttention", 1, lower_quantized_attention,
     "integer integer float? float float integer? integer? integer? float?", PROJECTING},
    {"com.microsoft.RelativePositionBias", 1, lower_relative_position_bias, "float integer integer",
     "is_bidirectional max_distance"},
};

const OperatorFamily ORT_ATTENTION_OPERATORS = {"ONNX Runtime's attention", ROWS, COUNT_OF(ROWS)};
