// The launch of attention whose weights are a softmax.
#include "builder/ir/key_range.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cpu/lower.h"
#include "format/cpu_attention.h"

#include <math.h>

enum {
    LONGEST_TINY_SIDE = 16, // a batch of such matrices is better off with a dense matmul
    MOST_PARTS = 32
};

// The scores' domain, and further indices after it.
typedef struct AttentionAxes {
    int batch_count;
    Axis batch[MAX_AXES];
    Axis head; // among those that share their keys
    Axis query;
    Axis key;
    Axis depth;
    Axis width;
    const Expr *from_scores[MAX_AXES];
    const Expr *from_mix[MAX_AXES];
} AttentionAxes;

static const Expr *width_of(const SoftmaxAttention *attention) {
    int query_axis = attention_query_axis(attention);
    return attention->mix.extents[query_axis + !attention->has_weights_on_right];
}

static bool is_head_size(const Expr *size) {
    return expr_is_constant(size) && size->max > 0 && size->max <= WIDEST_HEAD;
}

bool attention_has_kernel(const Node *group) {
    SoftmaxAttention attention;
    if (!as_softmax_attention(group, &attention)) {
        return false;
    }
    const Expr *const *extents = attention.scores.extents + attention_query_axis(&attention);
    return attention.scores.left->type == VALUE_FLOAT && attention.mix.left->type == VALUE_FLOAT &&
           is_head_size(extents[2]) && is_head_size(width_of(&attention)) &&
           (extents[0]->max > LONGEST_TINY_SIDE || extents[1]->max > LONGEST_TINY_SIDE);
}

static const Expr *index_of(const Axis *axis) {
    return expr_index(axis->index, axis->extent);
}

static AttentionAxes find_axes(const SoftmaxAttention *attention) {
    const Node *scores = &attention->scores;
    Graph *graph = scores->left->graph;
    int query = attention_query_axis(attention);
    SharedHeads shared = find_shared_heads(attention);
    AttentionAxes axes = {.head = whole_axis(query + 3, expr_integer(graph, shared.count)),
                          .query = axis_of_node(scores, query),
                          .key = axis_of_node(scores, query + 1),
                          .depth = axis_of_node(scores, query + 2),
                          .width = whole_axis(query + 4, width_of(attention))};
    for (int index = 0; index < query; index++) {
        Axis axis = axis_of_node(scores, index);
        if (shared.count > 1 && index == shared.axis) {
            axis = whole_axis(index, expr_floor_divide(axis.extent, axes.head.extent));
            axes.from_scores[index] = axes.from_mix[index] =
                expr_add(expr_times(index_of(&axis), shared.count), index_of(&axes.head));
        }
        if (!axis_is_trivial(&axis)) {
            axes.batch[axes.batch_count++] = axis;
        }
    }
    bool is_turned = attention->has_weights_on_right;
    axes.from_mix[query + is_turned] = index_of(&axes.query);
    axes.from_mix[query + !is_turned] = index_of(&axes.width);
    axes.from_mix[query + 2] = index_of(&axes.key);
    return axes;
}

// Returns NULL unless `x` is used once, and multiplied or divided by a constant there.
static const Expr *only_scaling(const Expr *score, const Expr *x) {
    ExprList parts = {0};
    expr_collect(score, &parts);
    const Expr *user = NULL;
    int uses = 0;
    for (int i = 0; i < parts.count; i++) {
        for (int k = 0; k < parts.items[i]->argument_count; k++) {
            uses += parts.items[i]->arguments[k] == x;
            user = parts.items[i]->arguments[k] == x ? parts.items[i] : user;
        }
    }
    bool scales = uses == 1 && (user->op == OP_MULTIPLY || user->op == OP_DIVIDE) &&
                  expr_is_constant(user->arguments[1]);
    return scales ? user : NULL;
}

// The kernels have a scale built in, which often leaves the score nothing else to do.
static const Expr *take_scale(const Expr **score) {
    const Expr *sum = expr_accumulator((*score)->graph, VALUE_FLOAT);
    const Expr *scale = expr_number(sum->graph, VALUE_FLOAT, 1);
    for (const Expr *user = only_scaling(*score, sum); user; user = only_scaling(*score, sum)) {
        const Expr *joined = expr_binary(user->op, scale, user->arguments[1]);
        if (!(fabs(log2(fabs(joined->value.real))) <= log2(LARGEST_MOVED_SCALE))) {
            break;
        }
        scale = joined;
        *score = expr_replace(*score, user, sum);
    }
    return scale;
}

// It never falls as the shapes grow.
static const Expr *bytes_of_parts(const AttentionAxes *axes) {
    Graph *graph = axes->key.extent->graph;
    const Expr *queries = expr_over_all_rounds(axes->query.window.extent);
    const Expr *rows = expr_multiply(axes->head.extent, queries);
    const Expr *keys = expr_over_all_rounds(axes->key.extent);
    if (rows->min > CPU_ATTENTION_FEW_ROWS || keys->max <= CPU_ATTENTION_PART_KEYS ||
        axes->key.extent == axes->query.extent) {
        return expr_integer(graph, 0);
    }
    const Expr *most = expr_integer(graph, MOST_PARTS);
    const Expr *parts = expr_ceil_divide(keys, expr_integer(graph, CPU_ATTENTION_PART_KEYS));
    for (int i = 0; i < axes->batch_count; i++) {
        const Expr *extent = expr_over_all_rounds(axes->batch[i].window.extent);
        parts = expr_multiply(expr_min(parts, most), expr_min(extent, most));
    }
    rows = expr_min(rows, expr_integer(graph, CPU_ATTENTION_FEW_ROWS));
    return expr_times(expr_multiply(expr_min(parts, most), rows),
                      (axes->width.extent->max + 2) * (int64_t)sizeof(float));
}

static uint32_t scratch_rows(const Node *group, const AttentionAxes *axes) {
    int64_t queries = axes->query.window.extent->max;
    int64_t rows = queries < CPU_ATTENTION_MOST_ROWS ? queries * axes->head.extent->max : INT32_MAX;
    int64_t most = group->saves_scratch ? CPU_PANEL : CPU_ATTENTION_MOST_ROWS;
    return (uint32_t)(rows < most ? (rows / CPU_PANEL + (rows % CPU_PANEL || !rows)) * CPU_PANEL
                                  : most);
}

typedef struct RoleFormula {
    Formula formula; // with no results if it is left out
    Axis last_axes[2];
} RoleFormula;

static RoleFormula operand_over(const Expr *value, const Expr *const *indices, Axis rows,
                                Axis columns) {
    return (RoleFormula){formula_of_operand(expr_substitute(value, indices, MAX_AXES)),
                         {rows, columns}};
}

// Returns the scale.
static const Expr *describe_formulas(PlanBuilder *plan, const SoftmaxAttention *attention,
                                     const AttentionAxes *axes, RoleFormula *roles) {
    const Node *scores = &attention->scores;
    Graph *graph = scores->left->graph;
    const Expr *const *indices = axes->from_scores;
    roles[CPU_ATTENTION_QUERIES] = operand_over(scores->left, indices, axes->query, axes->depth);
    roles[CPU_ATTENTION_KEYS] = operand_over(scores->right, indices, axes->key, axes->depth);
    roles[CPU_ATTENTION_VALUES] =
        operand_over(attention_values(attention), axes->from_mix, axes->key, axes->width);

    Formula outputs = formula_of_outputs(plan, &attention->mix);
    Result *result = outputs.results;
    result->value = expr_substitute(result->value, axes->from_mix, MAX_AXES);
    result->offset = expr_substitute(result->offset, axes->from_mix, MAX_AXES);
    roles[CPU_ATTENTION_RESULT] = (RoleFormula){outputs, {axes->query, axes->width}};

    KeyRange range = find_key_range(attention);
    const Expr *scale = take_scale(&range.score);
    if (range.score->op != OP_ACCUMULATOR) {
        roles[CPU_ATTENTION_SCORE] = operand_over(range.score, indices, axes->query, axes->key);
        roles[CPU_ATTENTION_TURNED_SCORE] =
            operand_over(range.score, indices, axes->key, axes->query);
    }
    if (!range.is_whole) {
        Axis side = whole_axis(axes->width.index, expr_integer(graph, 2));
        roles[CPU_ATTENTION_KEY_RANGE] = operand_over(
            expr_select(index_of(&side), range.end, range.first), indices, side, axes->query);
    }
    if (attention->sink) {
        roles[CPU_ATTENTION_SINK] =
            operand_over(attention->sink, indices, spare_axis(graph), axes->query);
    }
    return scale;
}

void lower_attention(PlanBuilder *plan, const Node *group) {
    Graph *graph = group->outputs[0]->graph;
    SoftmaxAttention attention;
    as_softmax_attention(group, &attention);
    AttentionAxes axes = find_axes(&attention);
    RoleFormula roles[CPU_ATTENTION_ROLE_COUNT] = {0};
    const Expr *scale = describe_formulas(plan, &attention, &axes, roles);
    const Expr *parts_bytes = bytes_of_parts(&axes);

    // One statement each: the order in which they add to the plan decides the engine's bytes.
    Encoder encoder = encoder_begin(graph, plan, CPU_LAUNCH_ATTENTION);
    CpuAttentionHeader header = {.batch_axes = (uint32_t)axes.batch_count,
                                 .heads = (uint32_t)axes.head.extent->max,
                                 .depth = (uint32_t)axes.depth.extent->max,
                                 .width = (uint32_t)axes.width.extent->max,
                                 .zeroed_rows = attention.zeroed_rows,
                                 .scratch_rows = scratch_rows(group, &axes)};
    header.queries = encode_range(&encoder, axes.query.window);
    header.keys = plan_size(plan, axes.key.extent);
    header.scale = plan_size(plan, scale);
    header.parts = encode_operand(&encoder, plan_scratch(plan, parts_bytes, false));
    header.parts_bytes = plan_size(plan, expr_over_all_rounds(parts_bytes));
    for (int role = 0; role < CPU_ATTENTION_ROLE_COUNT; role++) {
        header.roles |= (uint32_t)roles[role].formula.result_count << role;
    }
    encode_words(&encoder, &header, sizeof header);

    Axis *all = axes.batch;
    for (int i = 0; i < axes.batch_count; i++) {
        CpuRange range = encode_range(&encoder, all[i].window);
        encode_words(&encoder, &range, sizeof range);
    }
    all[axes.batch_count] = axes.head;
    for (int role = 0; role < CPU_ATTENTION_ROLE_COUNT; role++) {
        if (header.roles >> role & 1) {
            all[axes.batch_count + 1] = roles[role].last_axes[0];
            all[axes.batch_count + 2] = roles[role].last_axes[1];
            encode_formula(&encoder, &roles[role].formula, all, axes.batch_count + 3);
        }
    }
    Text kernel = {graph->work};
    text_append(&kernel, "attention");
    if (header.heads > 1) {
        text_append(&kernel, ", %d heads for each key", (int)header.heads);
    }
    text_append(&kernel, "%s%s",
                header.roles >> CPU_ATTENTION_KEY_RANGE & 1 ? ", skipping hidden keys" : "",
                header.roles >> CPU_ATTENTION_SCORE & 1 ? " + map" : "");
    encoder_finish(&encoder, text_string(&kernel));
}
