// The CPU back end, as the rest of the builder sees it.
#include "builder/ir/group.h"
#include "builder/ir/node.h"
#include "builder/ir/opaque_call.h"
#include "builder/targets/cpu/dense.h"
#include "builder/targets/cpu/lower.h"
#include "builder/targets/cpu/weights.h"
#include "builder/targets/lower_plugin.h"
#include "builder/targets/targets.h"

// Products gather their operands with the interpreter that runs maps, so any view would be right.
// But they gather each element several times, so one that takes its channels from scattered places
// is better copied once.
static bool can_read(const Target *target, const Node *node, OperandSide side,
                     const Expr *operand) {
    (void)target;
    Axis channels;
    if (node->kind == NODE_MATMUL) {
        int index = node->axis_count - (side == OPERAND_LEFT ? 1 : 2);
        channels = whole_axis(index, node->extents[index]);
    } else if (side == OPERAND_LEFT) {
        channels = whole_axis(1, node->conv.input.dims[1]);
    } else {
        return true; // packing the weights reads them once
    }

    Formula whole = formula_of_operand(operand);
    if (side != OPERAND_LEFT) {
        return formula_is_linear(&whole, &channels);
    }
    Piece *pieces = WORK_NEW(operand->graph->work, Piece, CPU_MAX_PIECES);
    int count = split_into_pieces(&whole, &channels, pieces);
    for (int i = 0; i < count; i++) {
        if (!formula_is_linear(&pieces[i].formula, &channels)) {
            return false;
        }
    }
    return true;
}

// Along one axis a patch has little halo, and one patch serves this many outputs.
static bool activates_input(const Node *node) {
    enum {
        MOST_OUTPUTS = 128
    };
    const Shape *weights = &node->conv.weights;
    return node->kind == NODE_CONV && weights->rank == 3 && node->conv.groups == 1 &&
           weights->dims[0]->max <= MOST_OUTPUTS && weights->dims[2]->max > 1;
}

static bool can_fuse(const Target *target, const Node *group) {
    (void)target;
    return group->group->kind == GROUP_PROJECTION ? cpu_projection_fits(group)
                                                  : attention_has_kernel(group);
}

static void lower(Target *target, PlanBuilder *plan, const Node *node) {
    if (node->group && node->group->kind == GROUP_PROJECTION) {
        cpu_lower_projection(target, plan, node);
        return;
    }
    if (node->group && node->group->kind == GROUP_CONV_CHAIN) {
        cpu_lower_chain(plan, node);
        return;
    }
    if (node->kind == NODE_MAP) {
        const Node map = unflatten_map(node);
        if (!try_lower_pooling(plan, &map)) {
            lower_map(plan, &map);
        }
        return;
    }
    if (node->kind == NODE_MATMUL && try_lower_dense_matmul(plan, node)) {
        return;
    }
    if (node->opaque && node->opaque->algorithm) {
        lower_algorithm(plan, node);
    } else if (node->opaque) {
        cpu_lower_plugin(plan, node);
    } else if (node->group) {
        lower_attention(plan, node);
    } else if (product_has_kernel(node)) {
        lower_product(plan, node);
    } else {
        Node map = node_as_map(node);
        lower_map(plan, &map);
    }
}

Target *cpu_target_create(Graph *graph) {
    Target *target = WORK_NEW(graph->work, Target, 1);
    // A band stays in the cache from one member to the next, and is whole tiles of any kernel.
    *target = (Target){.device = THIMBLE_DEVICE_CPU,
                       .band_limits = {.elements = 512 << 10, .rows = 144},
                       .weight_lanes = CPU_PANEL,
                       .can_read = can_read,
                       .activates_input = activates_input,
                       .packed_weight = cpu_packed_weight,
                       .chain_saving = cpu_chain_saving,
                       .chains_are_whole = true,
                       .can_fuse = can_fuse,
                       .lower = lower};
    return target;
}
