// Attention, and the other whole layers of language models.
#include "builder/onnx/ops/attention.h"

#include "builder/ir/attention.h"
#include "builder/ir/control.h"

#include <math.h>

Tensor *split_heads(const Call *call, Tensor *x, int64_t heads) {
    const Expr *const *dims = x->shape.dims;
    const Expr *size = exact_quotient(call, dims[2], heads, "the hidden size");
    Shape shape = SHAPE(dims[0], dims[1], expr_integer(call->graph, heads), size);
    return view_transpose(view_reshape(x, &shape), (int[]){0, 2, 1, 3});
}

Tensor *join_heads(Tensor *x) {
    const Expr *const *dims = x->shape.dims;
    Shape shape = SHAPE(dims[0], dims[2], expr_multiply(dims[1], dims[3]));
    return view_reshape(view_transpose(x, (int[]){0, 2, 1, 3}), &shape);
}

static Tensor *input_by_heads(const Call *call, int index, const char *head_count) {
    Tensor *x = ranked_input(call, index, 3, 4);
    return x->shape.rank == 4 ? x : split_heads(call, x, count_attribute(call, head_count, 0));
}

static void require_same(const Call *call, const Tensor *a, const Tensor *b, int axis,
                         const char *subject) {
    graph_require_equal(call->graph, a->shape.dims[axis], b->shape.dims[axis], subject);
}

int64_t heads_per_group(const Call *call, const Tensor *q, const Tensor *k, const Tensor *v) {
    require_same(call, q, k, 0, "the batch sizes of the queries and the keys");
    require_same(call, k, v, 0, "the batch sizes of the keys and the values");
    require_same(call, k, v, 1, "the numbers of heads of the keys and the values");
    require_same(call, k, v, 2, "the numbers of keys and values");
    require_same(call, q, k, 3, "the head sizes of the queries and the keys");
    int64_t query_heads = fixed_size(call, q->shape.dims[1], "the number of heads");
    int64_t key_heads = fixed_size(call, k->shape.dims[1], "the number of heads");
    if (key_heads < 1 || query_heads < key_heads || query_heads % key_heads != 0) {
        call_fail(call, "%" PRId64 " query heads cannot share %" PRId64 " key heads", query_heads,
                  key_heads);
    }
    return query_heads / key_heads;
}

Tensor *product_by_heads(Tensor *left, Tensor *right, int64_t group, bool transposes) {
    Shape shape = left->shape;
    const Expr *depth = shape.dims[3];
    shape.dims[3] = right->shape.dims[transposes ? 2 : 3];
    Point out = point_in(&shape);
    const Expr *k = expr_index(4, depth);
    const Expr *head = quotient_by(out.at[1], group);
    const Expr *a = LOAD(left, out.at[0], out.at[1], out.at[2], k);
    const Expr *b = transposes ? LOAD(right, out.at[0], head, out.at[3], k)
                               : LOAD(right, out.at[0], head, k, out.at[3]);
    return graph_matmul(left->graph, left->type, &shape, depth, a, expr_convert(b, a->type));
}

static const Expr *score_scale(const Call *call, const Tensor *q) {
    ValueType type = value_type_of(q->type);
    double scale = real_attribute(call, "scale", 0);
    return scale != 0 ? expr_number(call->graph, type, scale)
                      : reciprocal(expr_unary(OP_SQRT, expr_convert(q->shape.dims[3], type)));
}

// ---- Attention ----

enum {
    INPUT_MASK = 3,
    INPUT_PAST_KEY,
    INPUT_PAST_VALUE,
    INPUT_KEY_COUNTS
};

static Tensor *after_past(const Call *call, int past_input, Tensor *x) {
    Tensor *past = ranked_input(call, past_input, 4, 4);
    if (past && past->type != x->type) {
        call_fail(call, "the past is %s, but the present is %s", type_name(past->type),
                  type_name(x->type));
    }
    return past ? view_concat((Tensor *[]){past, x}, 2, 2) : x;
}

// Whether the positions of the current query and key allow the one to attend to the other.
static const Expr *is_in_sight(const Call *call, const Shape *scores) {
    Point point = point_in(scores);
    const Expr *key = point.at[3];
    const Expr *query = point.at[2];
    const Expr *is_seen = number_like(key, 1);
    Tensor *key_counts = shaped_input(call, INPUT_KEY_COUNTS, &SHAPE(scores->dims[0]));
    if (call_input(call, INPUT_PAST_KEY)) {
        query = expr_add(query, call->inputs[INPUT_PAST_KEY]->shape.dims[2]);
    } else if (key_counts) {
        query = expr_add(query, expr_subtract(LOAD(key_counts, point.at[0]), scores->dims[2]));
    }
    if (key_counts) {
        is_seen = expr_less(key, LOAD(key_counts, point.at[0]));
    }
    int64_t behind = integer_attribute(call, "left_window_size", -1);
    int64_t ahead = flag_attribute(call, "is_causal", false)
                        ? 0
                        : integer_attribute(call, "right_window_size", -1);
    if (behind >= 0) {
        const Expr *limit = expr_integer(call->graph, behind);
        is_seen = expr_and(is_seen, expr_less_equal(expr_subtract(query, key), limit));
    }
    if (ahead >= 0) {
        const Expr *limit = expr_integer(call->graph, ahead);
        is_seen = expr_and(is_seen, expr_less_equal(expr_subtract(key, query), limit));
    }
    return is_seen;
}

static Tensor *apply_masks(const Call *call, Tensor *scores) {
    const Expr *score = load_in_place(scores);
    const Expr *is_seen = is_in_sight(call, &scores->shape);
    Tensor *mask = ranked_input(call, INPUT_MASK, 1, 4);
    if (mask) {
        // From opset 24 a mask may stop short, and then hides the remaining keys.
        Shape covered = scores->shape;
        if (call->opset >= 24) {
            covered.dims[3] = mask->shape.dims[mask->shape.rank - 1];
            graph_require_at_most(call->graph, covered.dims[3], scores->shape.dims[3],
                                  "the mask's length");
        }
        Point source = point_in(&scores->shape);
        const Expr *is_covered = expr_less(source.at[3], covered.dims[3]);
        Tensor *stretched =
            graph_map(call->graph, mask->type, &covered, load_stretched(call, mask, &covered));
        const Expr *entry = expr_load_if(stretched, source.at, is_covered);
        if (mask->type == THIMBLE_BOOL) {
            is_seen = expr_and(is_seen, entry);
        } else {
            is_seen = expr_and(is_seen, is_covered);
            score = expr_add(score, expr_convert(entry, score->type));
        }
    }
    score = expr_select(is_seen, score, number_like(score, -INFINITY));
    return score == load_in_place(scores) ? scores : map_like(scores, score);
}

// The standard scales both operands by the root, which only an extreme scale is worth the time of.
Tensor *scaled_scores(const Call *call, Tensor *q, Tensor *k, int64_t group) {
    double scale = real_attribute(call, "scale", 0);
    if (scale > 0 && (scale < 1.0 / LARGEST_MOVED_SCALE || scale > LARGEST_MOVED_SCALE)) {
        return product_by_heads(map_like(q, scaled(load_in_place(q), sqrt(scale))),
                                map_like(k, scaled(load_in_place(k), sqrt(scale))), group, true);
    }
    Tensor *product = product_by_heads(q, k, group, true);
    return map_like(product, expr_multiply(load_in_place(product), score_scale(call, q)));
}

Tensor *soft_capped(const Call *call, Tensor *scores) {
    double cap = real_attribute(call, "softcap", 0);
    if (cap <= 0) {
        return scores;
    }
    const Expr *bent = expr_unary(OP_TANH, scaled(load_in_place(scores), 1 / cap));
    return map_like(scores, scaled(bent, cap));
}

static void lower_attention(Call *call) {
    if ((call_input(call, INPUT_PAST_KEY) == NULL) !=
        (call_input(call, INPUT_PAST_VALUE) == NULL)) {
        call_fail(call, "it must have both past_key and past_value, or neither");
    }
    Tensor *q = input_by_heads(call, 0, "q_num_heads");
    Tensor *k = after_past(call, INPUT_PAST_KEY, input_by_heads(call, 1, "kv_num_heads"));
    Tensor *v = after_past(call, INPUT_PAST_VALUE, input_by_heads(call, 2, "kv_num_heads"));
    int64_t group = heads_per_group(call, q, k, v);

    Tensor *scores = scaled_scores(call, q, k, group);
    Tensor *capped = soft_capped(call, scores);
    Tensor *masked = apply_masks(call, capped);
    Tensor *weights = softmax(masked, 1U << 3, masked == capped ? SOFTMAX_PLAIN : SOFTMAX_MASKED);
    Tensor *y = product_by_heads(weights, v, group, false);

    Tensor *stages[] = {scores, capped, masked, weights};
    int64_t stage = integer_attribute(call, "qk_matmul_output_mode", 0);
    if (stage < 0 || stage >= (int64_t)COUNT_OF(stages)) {
        call_fail(call, "qk_matmul_output_mode is %" PRId64 ", but must be from 0 to 3", stage);
    }
    set_output(call, 0, call->inputs[0]->shape.rank == 3 ? join_heads(y) : y);
    set_output(call, 1, k);
    set_output(call, 2, v);
    set_output(call, 3, stages[stage]);
}

// ---- RotaryEmbedding ----

static const Expr *load_rotation(const Rotation *rotation, Tensor *table, const Point *point,
                                 const Expr *pair, const Expr *is_rotated) {
    if (!rotation->position) {
        return expr_load_if(table, EXPRS(point->at[0], point->at[2], pair), is_rotated);
    }
    const Expr *exists = expr_in_range(rotation->position, table->shape.dims[0]);
    return expr_load_if(table, EXPRS(rotation->position, pair), expr_and(is_rotated, exists));
}

Tensor *rotate_heads(Tensor *x, const Rotation *rotation) {
    const Expr *pair_count = rotation->pair_count;
    const Expr *width = expr_times(pair_count, 2);
    graph_require_at_most(x->graph, width, x->shape.dims[3], "the rotated size");

    // Remainders, unlike choices, let a back end prove that neighbours stay neighbours.
    Point partner = point_in(&x->shape);
    const Expr *place = partner.at[3];
    const Expr *is_second = NULL;
    const Expr *pair = NULL;
    if (rotation->is_interleaved) {
        is_second = remainder_by(place, 2);
        pair = quotient_by(place, 2);
        partner.at[3] = expr_subtract(expr_plus(place, 1), expr_times(is_second, 2));
    } else {
        is_second = expr_less_equal(pair_count, place);
        pair = expr_modulo(place, pair_count);
        partner.at[3] = expr_modulo(expr_add(place, pair_count), width);
    }

    const Expr *is_rotated = expr_less(place, width);
    const Expr *own = load_in_place(x);
    const Expr *cosine = load_rotation(rotation, rotation->cosines, &partner, pair, is_rotated);
    const Expr *sine = load_rotation(rotation, rotation->sines, &partner, pair, is_rotated);
    const Expr *along = expr_multiply(own, cosine);
    const Expr *across = expr_multiply(expr_load_if(x, partner.at, is_rotated), sine);
    const Expr *rotated =
        expr_select(is_second, expr_add(along, across), expr_subtract(along, across));
    return map_like(x, expr_select(is_rotated, rotated, own));
}

const Expr *rotated_pairs(const Call *call, const Tensor *x) {
    const Expr *width =
        expr_integer(call->graph, integer_attribute(call, "rotary_embedding_dim", 0));
    width = expr_is(width, 0) ? x->shape.dims[3] : checked_dim(call, width);
    graph_require_at_most(call->graph, width, x->shape.dims[3], "rotary_embedding_dim");
    return exact_quotient(call, width, 2, "the rotated size");
}

static void lower_rotary_embedding(Call *call) {
    Tensor *x = input_by_heads(call, 0, "num_heads");
    const Expr *const *dims = x->shape.dims;
    Rotation rotation = {.pair_count = rotated_pairs(call, x),
                         .is_interleaved = flag_attribute(call, "interleaved", false)};
    Shape table = SHAPE(dims[0], dims[2], rotation.pair_count);
    Tensor *positions = shaped_input(call, 3, &SHAPE(dims[0], dims[2]));
    if (positions) {
        Point point = point_in(&x->shape);
        rotation.position = LOAD(positions, point.at[0], point.at[2]);
        table = SHAPE(ranked_input(call, 1, 2, 2)->shape.dims[0], rotation.pair_count);
    }
    rotation.cosines = shaped_input(call, 1, &table);
    rotation.sines = shaped_input(call, 2, &table);
    Tensor *y = rotate_heads(x, &rotation);
    set_output(call, 0, call->inputs[0]->shape.rank == 3 ? join_heads(y) : y);
    if (positions) {
        graph_check_indices(positions, expr_integer(call->graph, 0), table.dims[0],
                            call->outputs[0]);
    }
}

// ---- LinearAttention ----

// A factor for each token and head, or for each of a head's key dimensions too.
static Tensor *gate_by_heads(const Call *call, int index, const Tensor *k, bool is_needed) {
    Tensor *gate = ranked_input(call, index, 3, 3);
    if (is_needed != (gate != NULL)) {
        call_fail(call, "update_rule %s input %d", is_needed ? "needs" : "does not take", index);
    }
    if (!gate) {
        return NULL;
    }
    int64_t heads = expr_is(gate->shape.dims[2], 1) ? 1 : k->shape.dims[1]->value.integer;
    Tensor *split = split_heads(call, gate, heads);
    return graph_map(call->graph, gate->type, &k->shape, load_stretched(call, split, &k->shape));
}

static Tensor *token_of(Tensor *x, const Expr *time) {
    return view_slice(x, 2, time, expr_integer(x->graph, 1));
}

// The state is (batch, heads, key size, value size), and the others (batch, heads, tokens, size).
static Tensor *next_state(Tensor *state, const Expr *time, Tensor *k, Tensor *v, Tensor *decay,
                          Tensor *rate) {
    Point point = point_in(&state->shape);
    const Expr *by_key[] = {point.at[0], point.at[1], time, point.at[2]};
    if (decay) {
        const Expr *factor = expr_unary(OP_EXP, expr_load(decay, by_key));
        state = map_like(state, expr_multiply(load_in_place(state), factor));
    }
    const Expr *value = LOAD(v, point.at[0], point.at[1], time, point.at[3]);
    if (rate) {
        Tensor *recalled =
            product_by_heads(map_cast(token_of(k, time), state->type), state, 1, false);
        const Expr *error = expr_subtract(
            value, LOAD(recalled, point.at[0], point.at[1], number_like(time, 0), point.at[3]));
        value = expr_multiply(expr_load(rate, by_key), error);
    }
    return map_like(state,
                    expr_add(load_in_place(state), expr_multiply(expr_load(k, by_key), value)));
}

static Tensor *with_heads_repeated(Tensor *x, int64_t times) {
    Shape shape = x->shape;
    shape.dims[1] = expr_times(shape.dims[1], times);
    Point source = point_in(&shape);
    source.at[1] = quotient_by(source.at[1], times);
    return times == 1 ? x : graph_map(x->graph, x->type, &shape, expr_load(x, source.at));
}

static void lower_linear_attention(Call *call) {
    enum {
        GATED_DELTA,
        LINEAR,
        GATED,
        DELTA
    };
    static const char *const RULES[] = {"gated_delta", "linear", "gated", "delta", NULL};
    int rule = choice_attribute(call, "update_rule", RULES);
    int64_t key_heads = count_attribute(call, "kv_num_heads", 0);
    Tensor *q =
        split_heads(call, ranked_input(call, 0, 3, 3), count_attribute(call, "q_num_heads", 0));
    Tensor *k = split_heads(call, ranked_input(call, 1, 3, 3), key_heads);
    bool has_own_heads = integer_attribute(call, "v_num_heads", 0) != 0;
    int64_t value_heads = has_own_heads ? count_attribute(call, "v_num_heads", 0) : key_heads;
    if (has_own_heads && (value_heads % key_heads != 0 || q->shape.dims[1] != k->shape.dims[1])) {
        call_fail(call, "v_num_heads must be a multiple of kv_num_heads, and that be q_num_heads");
    }
    q = with_heads_repeated(q, value_heads / key_heads);
    k = with_heads_repeated(k, value_heads / key_heads);
    Tensor *v = split_heads(call, ranked_input(call, 2, 3, 3), value_heads);
    int64_t group = heads_per_group(call, q, k, v);
    require_same(call, q, k, 2, "the numbers of queries and keys");
    Tensor *decay = gate_by_heads(call, 4, k, rule == GATED || rule == GATED_DELTA);
    Tensor *rate = gate_by_heads(call, 5, k, rule == DELTA || rule == GATED_DELTA);

    thimble_type wide = wide_type(q->type);
    Shape shape = SHAPE(k->shape.dims[0], k->shape.dims[1], k->shape.dims[3], v->shape.dims[3]);
    Tensor *past = shaped_input(call, 3, &shape);
    Tensor *state = past ? map_cast(past, wide) : map_filled(call->graph, wide, &shape, 0);
    const Expr *tokens = q->shape.dims[2];
    Tensor *y = NULL;
    Tensor *history = NULL;
    if (wants_output(call, 2)) {
        const Shape room = stacked_shape(call, tokens, &shape);
        history = variable_create(call->graph, wide, &room);
    }
    if (!history && expr_is_constant(tokens) && tokens->max > 0 &&
        tokens->max <= MOST_STEPS_BETTER_UNROLLED) {
        Tensor *outputs[MOST_STEPS_BETTER_UNROLLED];
        for (int token = 0; token < tokens->max; token++) {
            const Expr *time = expr_integer(call->graph, token);
            state = next_state(state, time, k, v, decay, rate);
            outputs[token] =
                product_by_heads(map_cast(token_of(q, time), wide), state, group, false);
        }
        y = view_concat(outputs, (int)tokens->max, 2);
    } else {
        Tensor *outputs = variable_create(
            call->graph, wide, &SHAPE(tokens, q->shape.dims[0], q->shape.dims[1], shape.dims[3]));
        Tensor *carried = variable_from(state);
        const Expr *time = graph_open_repeat(call->graph, tokens)->index;
        state = next_state(variable_read(carried), time, k, v, decay, rate);
        y = product_by_heads(map_cast(token_of(q, time), wide), state, group, false);
        variable_write_row(outputs, time, view_squeeze(y, 1U << 2));
        if (history) {
            variable_write_row(history, time, state);
        }
        variable_write(carried, state);
        graph_close_repeat(call->graph);
        state = variable_read(carried);
        y = view_first_axis_at(variable_read(outputs), 2);
    }
    y = graph_map(call->graph, q->type, &y->shape,
                  expr_multiply(load_in_place(y), score_scale(call, q)));
    set_output(call, 0, join_heads(y));
    thimble_type state_type = past ? past->type : q->type;
    set_output(call, 1, map_cast(state, state_type));
    if (history) {
        set_output(call, 2, map_cast(view_first_axis_at(variable_read(history), 1), state_type));
    }
}

// ---- CausalConvWithState ----

static void lower_causal_conv(Call *call) {
    static const char *const ACTIVATIONS[] = {"none", "silu", "swish", NULL};
    Graph *graph = call->graph;
    Tensor *x = ranked_input(call, 0, 3, 3);
    const Expr *const *dims = x->shape.dims;
    const Expr *taps = ranked_input(call, 1, 3, 3)->shape.dims[2];
    Tensor *weights = shaped_input(call, 1, &SHAPE(dims[1], number_like(taps, 1), taps));
    int64_t dilation = count_attribute(call, "dilation", 1);
    Shape history =
        SHAPE(dims[0], dims[1], checked_dim(call, expr_times(expr_plus(taps, -1), dilation)));
    Tensor *past = shaped_input(call, 3, &history);
    past = past ? past : map_filled(graph, x->type, &history, 0);
    Tensor *padded = view_concat((Tensor *[]){past, x}, 2, 2);

    Domain domain = domain_over(graph, &x->shape, 0);
    Point out = point_in(&x->shape);
    const Expr *tap = domain_add_axis(&domain, taps);
    const Expr *sample =
        LOAD(padded, out.at[0], out.at[1], expr_add(out.at[2], expr_times(tap, dilation)));
    const Expr *term = expr_multiply(sample, LOAD(weights, out.at[1], number_like(tap, 0), tap));
    Tensor *sum = domain_compute(&domain, x->type, domain_reduce(&domain, OP_REDUCE_SUM, term));
    Tensor *y = add_channel_bias(call, sum, 2);
    if (choice_attribute(call, "activation", ACTIVATIONS) > 0) {
        y = map_like(y, swish(load_in_place(y), 1));
    }
    set_output(call, 0, y);
    set_output(call, 1, view_slice(padded, 2, dims[2], history.dims[2]));
}

static const Operator ROWS[] = {
    {"Attention", 23, lower_attention, "Float Float float any? Float? float? integer?",
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
     "scale softcap softmax_precision"},
    {"CausalConvWithState", 27, lower_causal_conv, "Float Float Float? Float?",
     "activation dilation"},
    {"LinearAttention", 27, lower_linear_attention, "Float Float Float float? Float? Float?",
     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
    {"RotaryEmbedding", 23, lower_rotary_embedding, "Float Float Float integer?",
     "interleaved num_heads rotary_embedding_dim"},
};

const OperatorFamily ATTENTION_OPERATORS = {"Attention", ROWS, COUNT_OF(ROWS)};
