// Finds attention: a matmul whose result reaches one other matmul, through maps that keep its rows
// apart, and is read nowhere else. Exporters reshape and transpose between the three, so all is
// written anew over the second matmul's axes, in the one form that ir/attention.h describes.
#include "builder/ir/group.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/usage.h"
#include "builder/schedule/groups/groups.h"

enum {
    MOST_INNER_NODES = 12
};

typedef struct Match {
    NodeList inner; // the first matmul, and then the maps
    Node *mix;
    OperandSide side; // of the mix that has the weights
    Shape shape;      // of the scores and the weights
    uint32_t row_axes;
    const Expr *score; // the load of the first matmul's result, over that shape
    bool has_failed;
} Match;

static const Node *inner_producer(const Match *match, const Tensor *tensor) {
    for (int i = 0; i < match->inner.count; i++) {
        if (match->inner.items[i]->outputs[0] == tensor) {
            return match->inner.items[i];
        }
    }
    return NULL;
}

static bool follow_readers(Match *match, const NodeList *readers) {
    for (int i = 0; i < match->inner.count; i++) {
        const Node *node = match->inner.items[i];
        const Tensor *result = node->outputs[0];
        if (node->output_count > 1 || result->is_frozen || leaves_engine(result) ||
            match->inner.count > MOST_INNER_NODES) {
            return false;
        }
        for (int k = 0; k < readers[result->id].count; k++) {
            Node *reader = readers[result->id].items[k];
            bool is_mix = reader->kind == NODE_MATMUL && (!match->mix || match->mix == reader);
            if (reader->repeat != node->repeat || (!is_mix && reader->kind != NODE_MAP)) {
                return false;
            }
            if (is_mix) {
                match->mix = reader;
            } else if (!inner_producer(match, reader->outputs[0])) {
                LIST_PUSH(result->graph->work, match->inner, reader);
            }
        }
    }
    return match->mix != NULL;
}

static ExprList inner_loads(const Match *match, const Expr *value) {
    ExprList loads = {0};
    expr_collect_loads(value, &loads);
    int kept = 0;
    for (int i = 0; i < loads.count; i++) {
        if (inner_producer(match, loads.items[i]->tensor)) {
            loads.items[kept++] = loads.items[i];
        }
    }
    loads.count = kept;
    return loads;
}

// The mix's one load of the weights, or NULL.
static const Expr *find_weights(Match *match) {
    const Node *mix = match->mix;
    ExprList left = inner_loads(match, mix->left);
    ExprList right = inner_loads(match, mix->right);
    if (left.count + right.count != 1 || inner_loads(match, mix->values[0]).count > 0) {
        return NULL;
    }
    match->side = left.count ? OPERAND_LEFT : OPERAND_RIGHT;
    int rank = mix->axis_count - 1;
    int width_axis = left.count ? rank - 1 : rank - 2;
    match->row_axes = ((1U << rank) - 1) & ~(1U << width_axis);
    for (int axis = 0; axis <= rank; axis++) {
        if (axis != width_axis) {
            match->shape.dims[match->shape.rank++] = mix->extents[axis];
        }
    }
    return left.count ? left.items[0] : right.items[0];
}

// ---- The weights, as one expression on the scores ----

// A reduction must run along the keys, and within one row.
static bool place_reduction(const Match *match, const Expr *load, const Expr **indices) {
    const Node *map = load->tensor->producer;
    int key_axis = match->shape.rank - 1;
    const Expr *keys = match->shape.dims[key_axis];
    const Expr *key = expr_index(key_axis, keys);
    int reduced = __builtin_ctz(map->reduced);
    bool fits = map->reduced == 1U << reduced && (node_shrinks(map) || indices[reduced] == key) &&
                graph_knows_equal(keys->graph, map->extents[reduced], keys);
    for (int axis = 0; axis < load->tensor->shape.rank; axis++) {
        fits &= axis == reduced || !(load->arguments[1 + axis]->axes >> key_axis & 1);
    }
    indices[reduced] = key;
    return fits;
}

static const Expr *read_through_maps(const Expr *part, void *user) {
    Match *match = user;
    const Node *producer = part->op == OP_LOAD ? inner_producer(match, part->tensor) : NULL;
    if (!producer || match->has_failed) {
        return part;
    }
    match->has_failed = !expr_is(part->arguments[0], 1) || !is_shallow(producer);
    if (producer->kind == NODE_MATMUL) {
        match->has_failed |= match->score && match->score != part;
        match->score = part;
        return part;
    }
    const Expr *indices[MAX_AXES] = {0};
    for (int axis = 0; axis < part->tensor->shape.rank; axis++) {
        indices[axis] = part->arguments[1 + axis];
    }
    match->has_failed |= producer->reduced && !place_reduction(match, part, indices);
    const Expr *value = expr_substitute(producer->values[0], indices, producer->axis_count);
    return expr_rewrite(value, read_through_maps, match);
}

// ---- The members ----

// A mask whose length is a symbol of its own makes the scores look as if they might be broadcast.
static const Expr *without_broadcasts(const Expr *index, const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++) {
        const Expr *own = expr_index(axis, shape->dims[axis]);
        const Expr *is_long = expr_less(expr_integer(own->graph, 1), shape->dims[axis]);
        index = index == expr_multiply(own, is_long) ? own : index;
    }
    return index;
}

static Tensor *inner_tensor(const Tensor *model, const Shape *shape) {
    Tensor *tensor = graph_tensor_like(model, shape);
    for (int axis = 0; axis < shape->rank; axis++) {
        tensor->order[axis] = axis;
    }
    return tensor;
}

// Returns NULL unless one side has the queries and the other the keys.
static Node *make_scores(const Match *match) {
    const Node *old = match->inner.items[0];
    int rank = match->shape.rank;
    int old_rank = old->axis_count - 1;
    const Expr *indices[MAX_AXES];
    for (int axis = 0; axis < old_rank; axis++) {
        indices[axis] = without_broadcasts(match->score->arguments[1 + axis], &match->shape);
        if (indices[axis]->contents & (HAS_LOAD | HAS_REDUCTION)) {
            return NULL;
        }
    }
    indices[old_rank] = expr_index(rank, old->extents[old_rank]);
    const Expr *left = expr_substitute(old->left, indices, old->axis_count);
    const Expr *right = expr_substitute(old->right, indices, old->axis_count);
    uint32_t keys = match->mix->reduced >> 1;
    uint32_t queries = keys >> 1;
    bool is_turned = left->axes & keys || right->axes & queries;
    if (is_turned && (left->axes & queries || right->axes & keys)) {
        return NULL;
    }
    Node *scores = graph_map_node(inner_tensor(old->outputs[0], &match->shape),
                                  expr_substitute(old->values[0], indices, old->axis_count));
    scores->kind = NODE_MATMUL;
    scores->origins = old->origins;
    scores->reduced = match->mix->reduced;
    scores->extents[scores->axis_count++] = old->extents[old_rank];
    scores->left = is_turned ? right : left;
    scores->right = is_turned ? left : right;
    return scores;
}

static Node *make_weights(const Match *match, const Tensor *model, const Expr *value) {
    Node *weights = graph_map_node(inner_tensor(model, &match->shape), value);
    weights->reduced = value->contents & HAS_REDUCTION ? match->mix->reduced >> 1 : 0;
    for (int i = match->inner.count - 1; i > 0; i--) {
        node_add_origins(weights, match->inner.items[i]);
    }
    return weights;
}

// Fills in the indices of the scores' shape over the mix's domain, and the reverse.
static void pair_axes(const Match *match, const Expr **from_mix, const Expr **from_scores) {
    const Node *mix = match->mix;
    int own = 0;
    for (uint32_t axes = match->row_axes | mix->reduced; axes; axes &= axes - 1) {
        int axis = __builtin_ctz(axes);
        from_scores[axis] = expr_index(own, match->shape.dims[own]);
        from_mix[own++] = node_index(mix, axis);
    }
}

static Node *make_group(Match *match, const Expr *load) {
    // Scores that several of the mix's matrices share would be computed for each.
    const double most_recomputed = 1.25;
    Work *work = load->graph->work;
    const Expr *from_mix[MAX_AXES] = {0};
    const Expr *from_scores[MAX_AXES] = {0};
    pair_axes(match, from_mix, from_scores);
    const Expr *value =
        expr_rewrite(expr_substitute(load, from_scores, MAX_AXES), read_through_maps, match);
    Node *last = match->has_failed || !match->score ? NULL : make_scores(match);
    if (!last || typical_elements(last->outputs[0]) >
                     most_recomputed * typical_elements(match->score->tensor)) {
        return NULL;
    }
    NodeList members = {0};
    LIST_PUSH(work, members, last);
    if (match->inner.count > 1) {
        value = expr_replace(value, match->score, load_in_place(last->outputs[0]));
        last = make_weights(match, load->tensor, value);
        LIST_PUSH(work, members, last);
    }
    Node *mix = WORK_NEW(work, Node, 1);
    *mix = *match->mix;
    const Expr **side = match->side == OPERAND_LEFT ? &mix->left : &mix->right;
    *side = expr_replace(*side, load, expr_load(last->outputs[0], from_mix));
    LIST_PUSH(work, members, mix);
    return is_within_fusion_limits(last) ? group_node(GROUP_ATTENTION, members, match->row_axes)
                                         : NULL;
}

static bool find_attention(Node *first, const NodeList *readers, bool reduces, FoundGroup *found) {
    if (first->kind != NODE_MATMUL || value_is_constant(first->right)) {
        return false;
    }
    Graph *graph = first->left->graph;
    Match match = {0};
    LIST_PUSH(graph->work, match.inner, first);
    const Expr *load = follow_readers(&match, readers) ? find_weights(&match) : NULL;
    if (!load) {
        return false;
    }
    bool has_reduction = false;
    for (int i = 1; i < match.inner.count; i++) {
        has_reduction |= match.inner.items[i]->reduced != 0;
    }
    // With neither a softmax nor more keys than depth, it is only two layers in a row.
    int64_t fewest_keys = reduces ? 2 : first->extents[first->axis_count - 1]->max + 1;
    if (has_reduction != reduces || match.shape.dims[match.shape.rank - 1]->max < fewest_keys) {
        return false;
    }
    graph->repeat = first->repeat; // its constraints hold here
    found->node = make_group(&match, load);
    graph->repeat = NULL;
    if (found->node) {
        const Tensor *queries = found->node->group->members.items[0]->left->tensor;
        found->node->group->owns_queries = queries && readers[queries->id].count == 1 &&
                                           !leaves_engine(queries) && !queries->is_frozen;
    }
    found->replaced = match.inner;
    LIST_PUSH(graph->work, found->replaced, match.mix);
    return found->node != NULL;
}

bool find_softmax_attention(Node *first, const NodeList *readers, FoundGroup *found) {
    return find_attention(first, readers, true, found);
}

bool find_pointwise_attention(Node *first, const NodeList *readers, FoundGroup *found) {
    return find_attention(first, readers, false, found);
}
