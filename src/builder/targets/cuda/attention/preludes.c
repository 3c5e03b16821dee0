// A decoder turns its queries and appends to its cache just before attention. For one token each
// of those maps is nothing but a launch, so the kernel for few queries takes them over.
#include "builder/ir/group.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/state.h"
#include "builder/passes/usage.h"
#include "builder/targets/cuda/attention/attention.h"

static bool has_no_windows(const Node *node) {
    for (int axis = 0; axis < node->axis_count; axis++) {
        if (node->windows[axis].begin || node->windows[axis].extent) {
            return false;
        }
    }
    return true;
}

static bool is_whole_load(const Expr *x) {
    return x->op == OP_LOAD && expr_is(x->arguments[0], 1);
}

// Whether the blocks between them meet every element of a row of the cache.
static bool covers_rows(const Expr *load, int row_axis) {
    uint32_t used = 0;
    for (int axis = 0; axis < load->tensor->shape.rank; axis++) {
        const Expr *index = load->arguments[1 + axis];
        bool is_shared = index->op == OP_FLOOR_DIVIDE && expr_is_constant(index->arguments[1]);
        const Expr *own = is_shared ? index->arguments[0] : index;
        bool is_whole = (own->op == OP_INDEX && expr_is_constant(own->extent)) || expr_is(own, 0);
        const Expr *dim = load->tensor->shape.dims[axis];
        if (index->axes & used ||
            (axis != row_axis && !(is_whole && expr_is(dim, (double)index->max + 1)))) {
            return false;
        }
        used |= index->axes;
    }
    return true;
}

// Whether the map appends a row for each query to the cache that the GEMM has on its right.
static bool appends_to(const Node *map, const AttentionGemms *gemms, const Gemm *gemm, int key_axis,
                       int lane_axis) {
    const Expr *load = gemm->product.right;
    const Slice *slice = map->outputs[0]->slice;
    if (!slice || !is_whole_load(load) || slice->whole != load->tensor || !load->tensor->state ||
        !load->tensor->state->is_appended) {
        return false;
    }
    return load->arguments[1 + slice->axis] == node_index(&gemm->product, key_axis) &&
           map->extents[slice->axis] == gemms->queries &&
           expr_add(slice->begin, gemms->queries) == gemms->keys &&
           expr_is_multiple(gemm->product.extents[lane_axis], MAX_LANES) &&
           covers_rows(load, slice->axis);
}

// Whether it computes what the group reads as its queries, and nothing else needs that.
static bool makes_queries(const Node *map, const Node *group, const AttentionGemms *gemms) {
    const Tensor *output = map->outputs[0];
    const Node *scores = &gemms->scores.product;
    const Node *mix = &gemms->mix.product;
    return group->group->owns_queries && is_whole_load(scores->left) &&
           scores->left->tensor == output && !value_reads(scores->right, output) &&
           !value_reads(scores->values[0], output) && !value_reads(mix->right, output) &&
           !value_reads(mix->values[0], output) &&
           !(gemms->attention.sink && value_reads(gemms->attention.sink, output));
}

Preludes find_preludes(const Lowering *lowering, const AttentionGemms *gemms, int distance) {
    const Gemm *scores = &gemms->scores;
    const Gemm *mix = &gemms->mix;
    const Node *group = plan_node_at(lowering->plan, distance);
    Preludes preludes = {0};
    while (group && has_no_windows(group)) {
        const Node *map = plan_node_at(lowering->plan, --distance);
        if (!map || map->kind != NODE_MAP || map->reduced || map->output_count > 1 ||
            map->repeat != group->repeat || map->fetches_rows || !has_no_windows(map)) {
            break;
        }
        if (!preludes.queries && makes_queries(map, group, gemms)) {
            preludes.queries = map;
        } else if (appends_to(map, gemms, scores, scores->column_axis, scores->column_axis + 1)) {
            preludes.keys = map;
        } else if (appends_to(map, gemms, mix, mix->product.axis_count - 1, mix->column_axis)) {
            preludes.values = map;
        } else {
            break;
        }
    }
    if (!preludes.keys || !preludes.values) {
        preludes.keys = preludes.values = NULL;
    }
    return preludes;
}

const Expr *prelude_value(const Node *prelude, const Expr *load) {
    return expr_substitute(prelude->values[0], load->arguments + 1, prelude->axis_count);
}

const Expr *prelude_offset(const Node *prelude, const Expr *load) {
    return expr_substitute(node_store_offset(prelude, 0), load->arguments + 1, prelude->axis_count);
}
