// Sees attention as two GEMMs, and generates what both of its kernels ask about a row.
#include "builder/ir/node.h"
#include "builder/targets/cuda/attention/attention.h"

// One that `is_turned` has the queries as its columns.
static void gemm_by_heads(const Node *node, bool is_turned, SharedHeads shared, Gemm *gemm) {
    gemm_from_node(node, gemm);
    int row_axis = gemm->column_axis - 1;
    gemm->batch = axis_group(&gemm->product, (1U << row_axis) - 1, NULL);
    if (is_turned) {
        gemm->product.left = node->right;
        gemm->product.right = node->left;
        gemm->column_axis = row_axis++;
        gemm->columns.axes[0] = gemm->column_axis;
    }
    gemm->rows = axis_group(&gemm->product, 1U << row_axis, NULL);
    if (shared.count > 1) {
        split_axis(&gemm->batch, &gemm->rows, shared.axis, shared.count);
    }
}

bool take_attention_apart(const Node *group, AttentionGemms *gemms) {
    SoftmaxAttention *attention = &gemms->attention;
    if (!as_softmax_attention(group, attention)) {
        return false;
    }
    SharedHeads shared = find_shared_heads(attention);
    gemm_by_heads(&attention->scores, false, shared, &gemms->scores);
    gemm_by_heads(&attention->mix, attention->has_weights_on_right, shared, &gemms->mix);
    gemms->heads = shared.count;
    gemms->queries = node_window(&attention->scores, attention_query_axis(attention)).extent;
    gemms->keys = group_size(&gemms->scores.columns);
    return true;
}

void row_indices(const Gemm *gemm, const Expr **indices) {
    gemm_batch_indices(gemm, indices);
    move_indices(&gemm->rows, expr_index(AXIS_ROW, group_size(&gemm->rows)), NULL, indices);
}

static void emit_of_row(Kernel *kernel, const Gemm *scores, const char *head, const Expr *value) {
    const Expr *indices[MAX_AXES];
    row_indices(scores, indices);
    move_indices(&scores->columns, expr_index(AXIS_COLUMN, group_size(&scores->columns)), NULL,
                 indices);
    Scope *body = open_function(kernel, head);
    bind_axis(body, AXIS_BATCH, "batch");
    bind_axis(body, AXIS_ROW, "row");
    bind_axis(body, AXIS_COLUMN, "key");
    bind_value(body, expr_accumulator(value->graph, VALUE_FLOAT), "sum");
    emit_line(body, "return (%s)%s;", value->type == VALUE_INTEGER ? "int" : "float",
              emit_value(body, value_at(&scores->product, value, indices)));
    close_scope(body);
}

Kernel begin_attention(const Lowering *lowering, const AttentionGemms *gemms,
                       const KeyRange *range) {
    static const char *const IS_DROPPED[] = {[ZEROES_NO_ROWS] = "false",
                                             [ZEROES_HIDDEN_ROWS] = "total == 0",
                                             [ZEROES_NAN_ROWS] = "!(total > 0)"};
    const Gemm *scores = &gemms->scores;
    const Expr *sink = gemms->attention.sink;
    Kernel kernel = kernel_begin(lowering, &gemms->mix.product);
    kernel_also_computes(&kernel, scores->product.left);
    kernel_also_computes(&kernel, scores->product.right);
    kernel_also_computes(&kernel, scores->product.values[0]);
    kernel_define_size(&kernel, "keys", gemms->keys);
    kernel_define(&kernel, "HAS_KEY_RANGE", !range->is_whole);
    kernel_define(&kernel, "HAS_SINK", sink != NULL);
    emit_of_row(&kernel, scores, "int first_key(int batch, int row)", range->first);
    emit_of_row(&kernel, scores, "int end_key(int batch, int row)", range->end);
    emit_of_row(&kernel, scores, "float score(int batch, int row, int key, float sum)",
                range->score);
    emit_of_row(&kernel, scores, "float sink(int batch, int row)",
                sink ? sink : expr_number(lowering->graph, VALUE_FLOAT, 0));
    Scope *body = open_function(&kernel, "bool is_dropped(float total)");
    emit_line(body, "return %s;", IS_DROPPED[gemms->attention.zeroed_rows]);
    close_scope(body);
    return kernel;
}

const char *describe_attention(const AttentionGemms *gemms, const KeyRange *range) {
    Work *work = gemms->keys->graph->work;
    const char *heads =
        gemms->heads > 1 ? work_format(work, ", %d heads for each key", gemms->heads) : "";
    return work_format(work, "%s%s", heads, range->is_whole ? "" : ", skipping hidden keys");
}
