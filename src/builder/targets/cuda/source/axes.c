#include "builder/targets/cuda/source/axes.h"

#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"

static Graph *graph_of(const AxisGroup *group) {
    return group->node->outputs[0]->graph;
}

AxisGroup axis_group(const Node *node, uint32_t axes, const int *order) {
    AxisGroup group = {node, .lanes = 1};
    for (int place = 0; place < node->axis_count; place++) {
        int axis = order ? order[place] : place;
        if (axes >> axis & 1 && !expr_is(node_window(node, axis).extent, 1)) {
            group.axes[group.count++] = axis;
        }
    }
    return group;
}

void split_axis(AxisGroup *outer, AxisGroup *inner, int axis, int count) {
    outer->split_axis = inner->split_axis = axis;
    outer->split = inner->split = count;
    inner->is_within_split = true;
    inner->axes[inner->count++] = axis;
}

static bool is_split(const AxisGroup *group, int place) {
    return group->split > 1 && group->axes[place] == group->split_axis;
}

const Expr *group_last_extent(const AxisGroup *group) {
    return group->count ? node_window(group->node, group->axes[group->count - 1]).extent
                        : expr_integer(graph_of(group), 1);
}

int group_widest_lanes(const AxisGroup *group, int most) {
    int lanes = most;
    while (lanes > 1 && !expr_is_multiple(group_last_extent(group), lanes)) {
        lanes /= 2;
    }
    return lanes;
}

static void group_extents(const AxisGroup *group, const Expr **extents) {
    for (int i = 0; i < group->count; i++) {
        extents[i] = node_window(group->node, group->axes[i]).extent;
        if (is_split(group, i)) {
            const Expr *split = expr_integer(graph_of(group), group->split);
            extents[i] = group->is_within_split ? split : expr_floor_divide(extents[i], split);
        }
        if (i == group->count - 1) {
            extents[i] = expr_ceil_divide(extents[i], expr_integer(graph_of(group), group->lanes));
        }
    }
}

const Expr *group_size(const AxisGroup *group) {
    const Expr *extents[MAX_AXES];
    group_extents(group, extents);
    return expr_product(graph_of(group), extents, group->count);
}

void start_indices(const Node *node, const Expr **indices) {
    for (int axis = 0; axis < node->axis_count; axis++) {
        indices[axis] = node_window(node, axis).begin;
    }
}

void move_indices(const AxisGroup *group, const Expr *point, const Expr *lane,
                  const Expr **indices) {
    const Expr *extents[MAX_AXES];
    const Expr *steps[MAX_AXES];
    group_extents(group, extents);
    unflatten_index(point, extents, group->count, steps);
    for (int i = 0; i < group->count; i++) {
        bool has_lanes = lane && i == group->count - 1;
        const Expr *step =
            has_lanes ? expr_add(expr_times(steps[i], group->lanes), lane) : steps[i];
        step =
            is_split(group, i) && !group->is_within_split ? expr_times(step, group->split) : step;
        indices[group->axes[i]] = expr_add(indices[group->axes[i]], step);
    }
}

const Expr *value_at(const Node *node, const Expr *value, const Expr *const *indices) {
    return apply_layouts(expr_substitute(value, indices, node->axis_count));
}

Store store_at(const Node *node, int output, const Expr *value, const Expr *const *indices) {
    const Expr *offset =
        expr_substitute(node_store_offset(node, output), indices, node->axis_count);
    return (Store){node->outputs[output], expr_recombine(offset), value_at(node, value, indices)};
}
