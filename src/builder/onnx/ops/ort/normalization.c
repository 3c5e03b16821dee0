// The normalisations that ONNX Runtime's optimiser joins with the sums before them.
#include "builder/onnx/ops/compose.h"

static const double TRANSFORMER_EPSILON = 1e-12;

// ---- Residuals ----

enum {
    SKIP_SUM_OUTPUT = 3
};

// The bias is added first, as in the plain model, so that it joins the product before it.
static void lower_skip_layer_normalization(Call *call) {
    bool is_simplified = call->op->variant;
    Tensor *biased = plus(call, call->inputs[0], call_input(call, is_simplified ? 3 : 4));
    Tensor *sum = plus(call, biased, call->inputs[1]);
    Tensor *gamma = call->inputs[2];
    Call norm =
        is_simplified
            ? inner_call(call, "SimplifiedLayerNormalization", TENSORS(sum, gamma))
            : inner_call(call, "LayerNormalization", TENSORS(sum, gamma, call_input(call, 3)));
    give_real(&norm, "epsilon", real_attribute(call, "epsilon", TRANSFORMER_EPSILON));
    want_outputs(&norm, 3);
    set_output(call, 0, map_cast(result_of(&norm), sum->type));
    Tensor *inverse = norm.outputs[is_simplified ? 1 : 2];
    if (wants_output(call, 1)) {
        set_output(call, 1,
                   is_simplified ? map_filled(call->graph, inverse->type, &inverse->shape, 0)
                                 : norm.outputs[1]);
    }
    set_output(call, 2, inverse);
    set_output(call, SKIP_SUM_OUTPUT, sum);
}

// ---- Embeddings ----

enum {
    WORD_IDS,
    SEGMENT_IDS,
    WORDS,
    POSITIONS,
    SEGMENTS,
    GAMMA,
    BETA,
    MASK,
    // The quantised form has a scale for each input from WORDS to BETA, and then their zero points.
    FIRST_SCALE,
    FIRST_ZERO = FIRST_SCALE + MASK - WORDS,
    POSITION_IDS = FIRST_SCALE
};

// `x` is some of that input.
static Tensor *as_floats(const Call *call, int index, Tensor *x) {
    if (!call->op->variant) {
        return x;
    }
    return apply(call, "DequantizeLinear",
                 TENSORS(x, call_input(call, FIRST_SCALE + index - WORDS),
                         call_input(call, FIRST_ZERO + index - WORDS)));
}

static Tensor *embedded(const Call *call, int table, int ids) {
    Tensor *rows = apply(call, "Gather",
                         TENSORS(ranked_input(call, table, 2, 2), ranked_input(call, ids, 1, 2)));
    return as_floats(call, table, rows);
}

static Tensor *embedded_positions(const Call *call, const Expr *length) {
    if (!call->op->variant && call_input(call, POSITION_IDS)) {
        return embedded(call, POSITIONS, POSITION_IDS);
    }
    Tensor *table = ranked_input(call, POSITIONS, 2, 2);
    graph_require_at_most(call->graph, length, table->shape.dims[0], "the number of tokens");
    return as_floats(call, POSITIONS, view_slice(table, 0, number_like(length, 0), length));
}

static Tensor *count_tokens(const Call *call, const Shape *ids) {
    Tensor *mask = ranked_input(call, MASK, 2, 2);
    if (!mask) {
        return map_filled(call->graph, THIMBLE_INT32, &SHAPE(ids->dims[0]), 0);
    }
    Domain domain = domain_over(call->graph, &SHAPE(mask->shape.dims[0]), 0);
    const Expr *entry = LOAD(mask, expr_index(0, mask->shape.dims[0]),
                             domain_add_axis(&domain, mask->shape.dims[1]));
    const Expr *is_token = expr_equal(entry, number_like(entry, 1));
    return domain_compute(&domain, THIMBLE_INT32, domain_reduce(&domain, OP_REDUCE_SUM, is_token));
}

static void lower_embed_layer_normalization(Call *call) {
    const Shape *ids = &ranked_input(call, WORD_IDS, 2, 2)->shape;
    Tensor *sum =
        plus(call, embedded(call, WORDS, WORD_IDS), embedded_positions(call, ids->dims[1]));
    if (!call_input(call, SEGMENTS) != !call_input(call, SEGMENT_IDS)) {
        call_fail(call, "it must have both segment_ids and segment_embedding, or neither");
    }
    if (call_input(call, SEGMENTS)) {
        sum = plus(call, sum, embedded(call, SEGMENTS, SEGMENT_IDS));
    }
    Call norm = inner_call(call, "LayerNormalization",
                           TENSORS(sum, as_floats(call, GAMMA, call->inputs[GAMMA]),
                                   as_floats(call, BETA, call->inputs[BETA])));
    give_real(&norm, "epsilon", real_attribute(call, "epsilon", TRANSFORMER_EPSILON));
    set_output(call, 0, result_of(&norm));
    if (wants_output(call, 1)) {
        set_output(call, 1, count_tokens(call, ids));
    }
    set_output(call, 2, sum);
}

// ---- Groups and softmax ----

static void lower_group_norm(Call *call) {
    enum {
        SKIP = 3,
        BIAS
    };
    bool is_last = flag_attribute(call, "channels_last", true);
    Tensor *x = to_channels_first(ranked_input(call, 0, 4, 4), is_last);
    Tensor *bias = ranked_input(call, BIAS, 1, 1);
    x = plus(call, x, bias ? view_unsqueeze(bias, axis_range(1, 3)) : NULL);
    Tensor *skip = call_input(call, SKIP);
    if (skip) {
        x = plus(call, x,
                 skip->shape.rank == 2
                     ? view_unsqueeze(skip, axis_range(2, 4))
                     : to_channels_first(ranked_input(call, SKIP, 4, 4), is_last));
    }
    Call norm = inner_call(
        call, "GroupNormalization",
        TENSORS(x, map_cast(call->inputs[1], x->type), map_cast(call->inputs[2], x->type)));
    give_integer(&norm, "num_groups", count_attribute(call, "groups", 0));
    pass_attributes(&norm, call);
    Tensor *y = result_of(&norm);
    if (flag_attribute(call, "activation", false)) {
        y = map_like(y, swish(load_in_place(y), 1));
    }
    set_output(call, 0, to_channels_last(y, is_last));
    set_output(call, 1, to_channels_last(x, is_last));
}

// The bias is the operand of an Add, so its shape says what is_inner_broadcast does.
static void lower_bias_softmax(Call *call) {
    Tensor *sum = plus(call, call->inputs[0], call->inputs[1]);
    int rank = sum->shape.rank;
    set_output(call, 0,
               softmax(sum, axis_range(axis_attribute(call, 1, rank), rank), SOFTMAX_PLAIN));
}

#define GROUP_ATTRIBUTES "activation channels_last epsilon groups"

static const Operator ROWS[] = {
    {"com.microsoft.BiasSoftmax", 1, lower_bias_softmax, "Float Float", "axis is_inner_broadcast"},
    {"com.microsoft.EmbedLayerNormalization", 1, lower_embed_layer_normalization,
     "integer integer? Float Float Float? float float integer? integer?",
     "epsilon mask_index_type"},
    {"com.microsoft.GroupNorm", 1, lower_group_norm, "float float float", GROUP_ATTRIBUTES},
    {"com.microsoft.QEmbedLayerNormalization", 1, lower_embed_layer_normalization,
     "integer integer? integer integer integer? integer integer integer? float float float? float "
     "float integer integer integer? integer integer",
     "epsilon mask_index_type", .variant = true},
    {"com.microsoft.SkipGroupNorm", 1, lower_group_norm, "Float float float Float Float?",
     GROUP_ATTRIBUTES},
    {"com.microsoft.SkipLayerNormalization", 1, lower_skip_layer_normalization,
     "Float Float float float? float?", "epsilon"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, lower_skip_layer_normalization,
     "Float Float float float?", "epsilon", .variant = true},
};

const OperatorFamily ORT_NORMALIZATION_OPERATORS = {"ONNX Runtime's normalisations", ROWS,
                                                    COUNT_OF(ROWS)};
