// The operators of which onnxruntime-genai builds its decoders.
#include "builder/onnx/ops/attention.h"
#include "builder/onnx/ops/compose.h"

#include <math.h>

// The tables are input `first` and the next.
static Rotation rotation_by_tables(const Call *call, int first, const char *interleaved) {
    Tensor *cosines = ranked_input(call, first, 2, 2);
    if (!cosines || !call_input(call, first + 1)) {
        call_fail(call, "do_rotary needs cos_cache and sin_cache");
    }
    return (Rotation){.cosines = cosines,
                      .sines = shaped_input(call, first + 1, &cosines->shape),
                      .pair_count = cosines->shape.dims[1],
                      .is_interleaved = flag_attribute(call, interleaved, false)};
}

// ---- RotaryEmbedding ----

static Tensor *rotary_input(const Call *call, const Rotation *rotation) {
    Tensor *x = ranked_input(call, 0, 3, 4);
    if (x->shape.rank == 4) {
        return x;
    }
    if (integer_attribute(call, "rotary_embedding_dim", 0) != 0) {
        return split_heads(call, x, count_attribute(call, "num_heads", 0));
    }
    int64_t size = 2 * fixed_size(call, rotation->pair_count, "the width of cos_cache");
    if (size == 0) {
        call_fail(call, "cos_cache is empty");
    }
    const Expr *heads = exact_quotient(call, x->shape.dims[2], size, "the hidden size");
    return split_heads(call, x, fixed_size(call, heads, "the number of heads"));
}

static void lower_rotary_embedding(Call *call) {
    Rotation rotation = rotation_by_tables(call, 2, "interleaved");
    Tensor *x = rotary_input(call, &rotation);
    rotation.pair_count = graph_require_equal(call->graph, rotation.pair_count,
                                              rotated_pairs(call, x), "the rotated pairs");
    Shape tokens = SHAPE(x->shape.dims[0], x->shape.dims[2]);
    const Expr *position = NULL;
    if (ranked_input(call, 1, 0, 2)->shape.rank < 2) {
        position = expr_add(scalar_input(call, 1), point_in(&tokens).at[1]);
    } else {
        position = load_stretched(call, call->inputs[1], &tokens);
    }
    Tensor *positions = graph_map(call->graph, THIMBLE_INT64, &tokens, position);
    Point point = point_in(&x->shape);
    rotation.position = LOAD(positions, point.at[0], point.at[2]);
    Tensor *y = rotate_heads(x, &rotation);
    set_output(call, 0, call->inputs[0]->shape.rank == 3 ? join_heads(y) : y);
    graph_check_indices(positions, expr_integer(call->graph, 0), rotation.cosines->shape.dims[0],
                        call->outputs[0]);
}

// ---- CausalConvWithState ----

static void lower_causal_conv(Call *call) {
    if (integer_attribute(call, "ndim", 1) != 1 ||
        integer_attribute(call, "state_window", 0) != 0) {
        call_refuse(call, "only one axis and one state are supported; export it with an ndim of 1 "
                          "and no state_window");
    }
    Call standard = inner_call(
        call, "CausalConvWithState",
        TENSORS(call->inputs[0], call->inputs[1], call_input(call, 2), call_input(call, 3)));
    pass_attributes(&standard, call);
    want_same_outputs(&standard, call);
    result_of(&standard);
}

// ---- GroupQueryAttention ----

enum {
    INPUT_QUERY,
    INPUT_KEY,
    INPUT_VALUE,
    INPUT_PAST_KEY,
    INPUT_PAST_VALUE,
    INPUT_LAST_KEYS,
    INPUT_TOTAL_LENGTH,
    INPUT_COSINES,
    INPUT_POSITIONS = INPUT_COSINES + 2,
    INPUT_BIAS,
    INPUT_SINKS,
    INPUT_KEY_SCALE,
    INPUT_VALUE_SCALE,
    INPUT_QUERY_NORM,
    INPUT_KEY_NORM,
    INPUT_QUERY_COUNTS
};

typedef struct Heads {
    Tensor *q;
    Tensor *k;
    Tensor *v;
} Heads;

// Each sequence of a batch has its own length, so all but the capacity are over axis 0.
typedef struct CacheLengths {
    const Expr *capacity; // for the past and the new keys
    const Expr *total;    // the keys in use after this call
    const Expr *first_key;
    const Expr *first_query;
    // Of a cache that slides, or else NULL: the positions that it has dropped, which the others do
    // not count, and the rows that it drops after this call.
    const Expr *dropped;
    const Expr *drops;
    bool appends; // the past is all in use, so the present is the past and then the new keys
} CacheLengths;

static Heads read_heads(const Call *call) {
    int64_t query_heads = count_attribute(call, "num_heads", 0);
    int64_t key_heads = count_attribute(call, "kv_num_heads", 0);
    Tensor *query = ranked_input(call, INPUT_QUERY, 3, 3);
    Tensor *key = ranked_input(call, INPUT_KEY, 3, 3);
    Tensor *value = ranked_input(call, INPUT_VALUE, 3, 3);
    if (key && value) {
        return (Heads){split_heads(call, query, query_heads), split_heads(call, key, key_heads),
                       split_heads(call, value, key_heads)};
    }
    if (key || value) {
        call_fail(call, "it must have both key and value, or neither");
    }
    Tensor *all = split_heads(call, query, query_heads + 2 * key_heads);
    const Expr *queries = expr_integer(call->graph, query_heads);
    const Expr *keys = expr_integer(call->graph, key_heads);
    return (Heads){view_slice(all, 1, number_like(keys, 0), queries),
                   view_slice(all, 1, queries, keys),
                   view_slice(all, 1, expr_add(queries, keys), keys)};
}

static Tensor *normalized(const Call *call, Tensor *x, int weights, const char *epsilon) {
    const double usual_epsilon = 1e-6;
    if (!shaped_input(call, weights, &SHAPE(x->shape.dims[3]))) {
        return x;
    }
    Call norm = inner_call(call, "RMSNormalization", TENSORS(x, call->inputs[weights]));
    double shared_epsilon = real_attribute(call, "qk_norm_epsilon", usual_epsilon);
    give_real(&norm, "epsilon", real_attribute(call, epsilon, shared_epsilon));
    return result_of(&norm);
}

// An input with an element for each sequence, which some exports give a second axis.
static Tensor *by_sequence(const Call *call, int index, const Expr *batch) {
    Tensor *x = ranked_input(call, index, 0, 2);
    if (!x) {
        return NULL;
    }
    graph_require_equal(call->graph, shape_element_count(call->graph, &x->shape), batch,
                        "the number of lengths and the batch size");
    return x->shape.rank == 1 ? x : view_reshape(x, &SHAPE(batch));
}

static CacheLengths read_lengths(const Call *call, const Heads *heads) {
    const Expr *zero = expr_integer(call->graph, 0);
    const Expr *batch = heads->q->shape.dims[0];
    const Expr *new_keys = heads->k->shape.dims[2];
    const Expr *queries = heads->q->shape.dims[2];
    const Tensor *past = ranked_input(call, INPUT_PAST_KEY, 4, 4);
    const Expr *past_length = past ? past->shape.dims[2] : zero;
    Tensor *last_keys = by_sequence(call, INPUT_LAST_KEYS, batch);
    Tensor *counts = by_sequence(call, INPUT_QUERY_COUNTS, batch);
    if (past && past->only_grows && !counts) {
        const Expr *total = expr_add(past_length, new_keys);
        graph_check_indices(last_keys, expr_plus(total, -1), total, NULL);
        return (CacheLengths){total, total, past_length, expr_subtract(total, queries),
                              .appends = true};
    }

    // A past that the caller shares with the present is already as long as it will ever be.
    const Expr *longest = checked_dim(call, known_size(call, INPUT_TOTAL_LENGTH));
    CacheLengths lengths = {.capacity = expr_max(longest, past_length)};
    graph_check_indices(last_keys, zero, lengths.capacity, NULL);
    const Expr *sequence = expr_index(0, batch);
    lengths.total = expr_plus(LOAD(last_keys, sequence), 1);
    if (counts) {
        check_lengths(counts, queries, NULL);
        new_keys = queries = LOAD(counts, sequence);
    }
    // A prompt that is padded has fewer keys than tokens.
    lengths.first_key = expr_max(expr_subtract(lengths.total, new_keys), zero);
    lengths.first_query = expr_max(expr_subtract(lengths.total, queries), zero);
    return lengths;
}

// Gives the position of each token, over axes 0 and 2, and checks that the tables reach it.
static const Expr *token_position(const Call *call, const Tensor *q, const CacheLengths *lengths,
                                  const Expr *table_rows) {
    Graph *graph = call->graph;
    const Expr *zero = expr_integer(graph, 0);
    Point point = point_in(&q->shape);
    Shape tokens = SHAPE(q->shape.dims[0], q->shape.dims[2]);
    Tensor *given = ranked_input(call, INPUT_POSITIONS, 2, 2);
    if (given) {
        given = graph_map(graph, given->type, &tokens, load_stretched(call, given, &tokens));
        graph_check_indices(call->inputs[INPUT_POSITIONS], zero, table_rows, NULL);
        return LOAD(given, point.at[0], point.at[2]);
    }
    if (lengths->appends) {
        graph_require_at_most(graph, lengths->total, table_rows, "the number of positions");
    } else {
        graph_check_indices(call->inputs[INPUT_LAST_KEYS], zero, table_rows, NULL);
    }
    return expr_add(lengths->first_query, point.at[2]);
}

static void rotate(const Call *call, Heads *heads, const CacheLengths *lengths) {
    Rotation rotation = rotation_by_tables(call, INPUT_COSINES, "rotary_interleaved");
    rotation.position = token_position(call, heads->q, lengths, rotation.cosines->shape.dims[0]);
    heads->q = rotate_heads(heads->q, &rotation);
    if (!expr_is(heads->k->shape.dims[2], 0)) {
        graph_require_equal(call->graph, heads->q->shape.dims[2], heads->k->shape.dims[2],
                            "the numbers of queries and new keys");
        heads->k = rotate_heads(heads->k, &rotation);
    }
}

// A cache that slides drops rows whenever it would overflow, all but a window's at a time.
static const Expr *positions_dropped(const Expr *tokens, const Expr *rows, int64_t window) {
    const Expr *step = expr_max(expr_plus(rows, 1 - window), number_like(rows, 1));
    const Expr *excess = expr_max(expr_subtract(tokens, rows), number_like(rows, 0));
    return expr_multiply(expr_ceil_divide(excess, step), step);
}

// The caller never sees a state's rows, so there it serves as well to keep them all.
static void slide(const Call *call, const Heads *heads, CacheLengths *lengths) {
    if (!flag_attribute(call, "sliding_window_cache", false)) {
        return;
    }
    const Tensor *past = ranked_input(call, INPUT_PAST_KEY, 4, 4);
    int64_t window = integer_attribute(call, "local_window_size", -1);
    if (!past || window <= 0 || window >= MAX_DIMENSION) {
        call_fail(call, "sliding_window_cache needs a past and a local_window_size");
    }
    if (past->only_grows) {
        return;
    }
    const Expr *rows = past->shape.dims[2];
    graph_require_at_most(call->graph, number_like(rows, (double)window), rows,
                          "the window of a cache that slides");
    const Expr *dropped = positions_dropped(lengths->first_key, rows, window);
    *lengths =
        (CacheLengths){expr_add(rows, heads->k->shape.dims[2]),
                       expr_subtract(lengths->total, dropped),
                       expr_subtract(lengths->first_key, dropped),
                       expr_subtract(lengths->first_query, dropped),
                       dropped,
                       expr_subtract(positions_dropped(lengths->total, rows, window), dropped)};
}

static Tensor *present_of(const Call *call, Tensor *joined, const CacheLengths *lengths) {
    if (!lengths->drops) {
        return joined;
    }
    Shape shape = joined->shape;
    shape.dims[2] = call->inputs[INPUT_PAST_KEY]->shape.dims[2];
    Point source = point_in(&shape);
    source.at[2] = expr_add(source.at[2], lengths->drops);
    return graph_map(
        call->graph, joined->type, &shape,
        expr_load_if(joined, source.at, expr_in_range(source.at[2], lengths->capacity)));
}

static Tensor *past_and_new(const Call *call, int past_input, Tensor *x,
                            const CacheLengths *lengths) {
    Tensor *past = ranked_input(call, past_input, 4, 4);
    if (lengths->appends) {
        return view_concat((Tensor *[]){past, x}, 2, 2);
    }
    Shape shape = x->shape;
    shape.dims[2] = lengths->capacity;
    Point point = point_in(&shape);
    const Expr *key = point.at[2];
    const Expr *is_past = expr_less(key, lengths->first_key);
    Point source = point;
    source.at[2] = expr_subtract(key, lengths->first_key);
    const Expr *is_new =
        expr_and(expr_in_range(source.at[2], x->shape.dims[2]), expr_less(key, lengths->total));
    const Expr *value = expr_load_if(x, source.at, is_new);
    if (past) {
        Shape expected = shape;
        expected.dims[2] = past->shape.dims[2];
        shaped_input(call, past_input, &expected);
        const Expr *exists = expr_and(is_past, expr_less(key, past->shape.dims[2]));
        value = expr_select(is_past, expr_load_if(past, point.at, exists), value);
    }
    return graph_map(call->graph, x->type, &shape, value);
}

static Tensor *with_bias(const Call *call, Tensor *scores, const CacheLengths *lengths) {
    Tensor *bias = ranked_input(call, INPUT_BIAS, 4, 4);
    if (!bias) {
        return scores;
    }
    // It covers the keys in use, and not the rest of a shared cache.
    Shape covered = scores->shape;
    covered.dims[3] = bias->shape.dims[3];
    Point point = point_in(&scores->shape);
    bias = graph_map(call->graph, bias->type, &covered, load_stretched(call, bias, &covered));
    point.at[3] = lengths->dropped ? expr_add(point.at[3], lengths->dropped) : point.at[3];
    const Expr *entry = expr_load_if(bias, point.at, expr_in_range(point.at[3], covered.dims[3]));
    return map_like(scores, expr_add(load_in_place(scores), entry));
}

static Tensor *masked(const Call *call, Tensor *scores, const CacheLengths *lengths) {
    Point point = point_in(&scores->shape);
    const Expr *key = point.at[3];
    const Expr *query = expr_add(lengths->first_query, point.at[2]);
    const Expr *is_seen = expr_less(key, lengths->total);
    bool is_causal = flag_attribute(call, "causal", true);
    if (is_causal) {
        is_seen = expr_and(is_seen, expr_less_equal(key, query));
    }
    int64_t window = integer_attribute(call, "local_window_size", -1);
    if (window >= 0 && !is_causal) {
        call_fail(call, "local_window_size needs causal attention");
    }
    if (window >= 0 && window < MAX_DIMENSION) {
        is_seen = expr_and(is_seen, expr_less(expr_plus(query, -window), key));
    }
    const Expr *score = load_in_place(scores);
    return map_like(scores, expr_select(is_seen, score, number_like(score, -INFINITY)));
}

// A sink is one more score of each row, which takes its share of the weight and has no value.
static Tensor *softmax_with_sink(Tensor *scores, const Expr *sink) {
    Domain rows = domain_over(scores->graph, &scores->shape, 1U << 3);
    thimble_type wide = wide_type(scores->type);
    const Expr *score = load_in_place(scores);
    const Expr *greatest = expr_max(domain_reduce(&rows, OP_REDUCE_MAX, score), sink);
    const Expr *peak = load_in_place(domain_compute(&rows, wide, greatest));
    const Expr *power = load_in_place(graph_map(scores->graph, wide, &scores->shape,
                                                expr_unary(OP_EXP, expr_subtract(score, peak))));
    const Expr *sum = expr_add(domain_reduce(&rows, OP_REDUCE_SUM, power),
                               expr_unary(OP_EXP, expr_subtract(sink, peak)));
    return map_like(scores, expr_divide(power, load_in_place(domain_compute(&rows, wide, sum))));
}

static Tensor *weights_of(const Call *call, Tensor *scores) {
    Tensor *sinks = shaped_input(call, INPUT_SINKS, &SHAPE(scores->shape.dims[1]));
    if (sinks) {
        return softmax_with_sink(scores, LOAD(sinks, point_in(&scores->shape).at[1]));
    }
    if (integer_attribute(call, "smooth_softmax", 0) == 1) {
        return softmax_with_sink(scores, number_like(load_in_place(scores), 0));
    }
    return softmax(scores, 1U << 3, SOFTMAX_MASKED);
}

static void require_plain_cache(const Call *call) {
    const Tensor *key = call_input(call, INPUT_PAST_KEY);
    const Tensor *value = call_input(call, INPUT_PAST_VALUE);
    if ((key == NULL) != (value == NULL)) {
        call_fail(call, "it must have both past_key and past_value, or neither");
    }
    thimble_type type = call->inputs[INPUT_QUERY]->type;
    if ((key && (key->type != type || value->type != type)) || call_input(call, INPUT_KEY_SCALE) ||
        call_input(call, INPUT_VALUE_SCALE)) {
        call_refuse(call, "a quantised cache is not supported; export it with a cache of %s",
                    type_name(type));
    }
}

static void lower_group_query_attention(Call *call) {
    require_plain_cache(call);
    Heads heads = read_heads(call);
    int64_t group = heads_per_group(call, heads.q, heads.k, heads.v);
    CacheLengths lengths = read_lengths(call, &heads);
    heads.q = normalized(call, heads.q, INPUT_QUERY_NORM, "q_norm_epsilon");
    heads.k = normalized(call, heads.k, INPUT_KEY_NORM, "k_norm_epsilon");
    if (flag_attribute(call, "do_rotary", false)) {
        rotate(call, &heads, &lengths);
    }
    slide(call, &heads, &lengths);
    Tensor *keys = past_and_new(call, INPUT_PAST_KEY, heads.k, &lengths);
    Tensor *values = past_and_new(call, INPUT_PAST_VALUE, heads.v, &lengths);
    heads_per_group(call, heads.q, keys, values);

    Tensor *scores = soft_capped(call, scaled_scores(call, heads.q, keys, group));
    Tensor *weights = weights_of(call, masked(call, with_bias(call, scores, &lengths), &lengths));
    set_output(call, 0, join_heads(product_by_heads(weights, values, group, false)));
    set_output(call, 1, present_of(call, keys, &lengths));
    set_output(call, 2, present_of(call, values, &lengths));
    if (wants_output(call, 3)) {
        call_refuse(call, "the output of the scores is not supported; export it without qk_output");
    }
}

static const Operator ROWS[] = {
    {"com.microsoft.CausalConvWithState", 1, lower_causal_conv, "Float Float Float? Float?",
     "activation dilation ndim state_window", .limits = "One axis, and no state_window."},
    {"com.microsoft.GroupQueryAttention", 1, lower_group_query_attention,
     "Float Float? Float? any? any? integer integer Float? Float? integer? Float? Float? float? "
     "float? Float? Float? integer?",
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
     "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
     "scale sliding_window_cache smooth_softmax softcap v_quant_type",
     .limits = "No quantised cache or output of the scores."},
    {"com.microsoft.RotaryEmbedding", 1, lower_rotary_embedding, "Float integer Float Float",
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
};

const OperatorFamily ORT_DECODER_OPERATORS = {"ONNX Runtime's decoders", ROWS, COUNT_OF(ROWS)};
