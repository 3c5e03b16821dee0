// The CPU back end, as the rest of the builder sees it.
#include "builder/target.h"

#include "builder/cpu/lower.h"
#include "builder/ir/node.h"

// Products gather their operands with the same interpreter that runs maps, so any view will do.
static bool can_read(const Target *target, const Node *node, OperandSide side,
                     const Expr *operand) {
    (void)target;
    (void)node;
    (void)side;
    (void)operand;
    return true;
}

static void lower(Target *target, PlanBuilder *plan, const Node *node) {
    (void)target;
    if (node->kind != NODE_MAP && product_has_kernel(node)) {
        lower_product(plan, node);
    } else {
        Node map = node_as_map(node);
        lower_map(plan, &map);
    }
}

Target *cpu_target_create(Graph *graph) {
    Target *target = WORK_NEW(graph->work, Target, 1);
    *target = (Target){.device = THIMBLE_DEVICE_CPU, .can_read = can_read, .lower = lower};
    return target;
}
