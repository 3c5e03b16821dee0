#include "builder/targets/cuda/statistics/channel_reduction.h"

#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"

// Returns how many there are.
static int pixel_axes(Images images, int *axes, const Expr **extents) {
    const Shape *shape = &images.tensor->shape;
    int count = 0;
    for (int axis = 1; axis < shape->rank; axis++) {
        if (axis != images.channel_axis) {
            axes[count] = axis;
            extents[count++] = shape->dims[axis];
        }
    }
    return count;
}

const Expr *image_pixels(Images images) {
    int axes[MAX_RANK];
    const Expr *extents[MAX_RANK] = {0};
    int count = pixel_axes(images, axes, extents);
    return expr_product(images.tensor->graph, extents, count);
}

const Expr *image_offset(Images images, const Expr *image, const Expr *pixel, const Expr *channel) {
    int axes[MAX_RANK];
    const Expr *extents[MAX_RANK] = {0};
    const Expr *steps[MAX_RANK];
    int count = pixel_axes(images, axes, extents);
    unflatten_index(pixel, extents, count, steps);
    const Expr *indices[MAX_RANK] = {image};
    indices[images.channel_axis] = channel;
    for (int i = 0; i < count; i++) {
        indices[axes[i]] = steps[i];
    }
    return expr_recombine(tensor_offset(images.tensor, indices));
}

static const Expr *point_number(const Node *map, uint32_t axes) {
    const Expr *number = expr_integer(map->outputs[0]->graph, 0);
    for (int axis = 0; axis < map->axis_count; axis++) {
        if (axes >> axis & 1) {
            number = expr_add(expr_multiply(number, map->extents[axis]), node_index(map, axis));
        }
    }
    return number;
}

const Expr *group_number(const Node *map) {
    return point_number(map, ~map->reduced);
}

// Counted by image, then channel, then pixel.
static const Expr *element_number(Images images, const Expr *load) {
    const Shape *shape = &images.tensor->shape;
    const Expr *const *indices = load->arguments + 1;
    const Expr *number = expr_add(expr_multiply(indices[0], shape->dims[images.channel_axis]),
                                  indices[images.channel_axis]);
    for (int axis = 1; axis < shape->rank; axis++) {
        if (axis != images.channel_axis) {
            number = expr_add(expr_multiply(number, shape->dims[axis]), indices[axis]);
        }
    }
    return expr_recombine(number);
}

// Whether each row of the map is all the pixels of some neighbouring channels, whatever reshapes
// lie between.
static bool find_groups(ChannelReduction *found) {
    const Node *map = found->map;
    const Expr *terms = node_extent_product(map, map->reduced);
    const Expr *pixels = image_pixels(found->images);
    const Expr *channels = found->images.tensor->shape.dims[found->images.channel_axis];
    int64_t typical_pixels = expr_typical(pixels);
    found->group_channels = typical_pixels > 0 ? expr_typical(terms) / typical_pixels : 0;
    const Expr *in_order =
        expr_add(expr_multiply(group_number(map), terms), point_number(map, map->reduced));
    return found->group_channels > 0 && expr_is_constant(channels) &&
           channels->max % found->group_channels == 0 &&
           terms == expr_times(pixels, found->group_channels) &&
           element_number(found->images, found->element) == in_order;
}

int find_statistic(const ChannelReduction *found, const Expr *reduction) {
    for (int i = 0; i < found->count; i++) {
        if (found->statistics[i].term == reduction->arguments[0] &&
            found->statistics[i].is_greatest == (reduction->op == OP_REDUCE_MAX)) {
            return i;
        }
    }
    return -1;
}

static bool add_statistic(ChannelReduction *found, const Expr *reduction) {
    const Expr *term = reduction->arguments[0];
    const Expr *element = found->element;
    const Expr *function =
        expr_replace(term, element, expr_accumulator(term->graph, element->type));
    if (reduction->op == OP_REDUCE_MIN || reduction->op == OP_REDUCE_PRODUCT ||
        reduction->type != VALUE_FLOAT || function->axes ||
        function->contents & (HAS_REDUCTION | HAS_LOAD | HAS_REPEAT_INDEX)) {
        return false;
    }
    if (find_statistic(found, reduction) < 0) {
        if (found->count == MOST_STATISTICS) {
            return false;
        }
        found->statistics[found->count++] = (Statistic){term, reduction->op == OP_REDUCE_MAX};
    }
    found->statistics[find_statistic(found, reduction)].has_spread |=
        reduction->op == OP_REDUCE_VARIANCE;
    return true;
}

bool as_channel_reduction(const Node *map, Images images, ChannelReduction *found) {
    *found = (ChannelReduction){map, images};
    if (map->kind != NODE_MAP || !node_shrinks(map) || images.channel_axis == 0) {
        return false;
    }
    ExprList loads = node_loads(map);
    for (int i = 0; i < loads.count; i++) {
        const Expr *load = loads.items[i];
        if (load->tensor != images.tensor) {
            continue;
        }
        if (found->element || load->op != OP_LOAD || !expr_is(load->arguments[0], 1)) {
            return false;
        }
        found->element = load;
    }
    if (!found->element || !find_groups(found)) {
        return false;
    }
    ExprList parts = {0};
    for (int i = 0; i < map->output_count; i++) {
        expr_collect(map->values[i], &parts);
    }
    for (int i = 0; i < parts.count; i++) {
        if (operation_is_reduction(parts.items[i]->op) && !add_statistic(found, parts.items[i])) {
            return false;
        }
    }
    return found->count > 0;
}
