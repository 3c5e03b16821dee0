#include "builder/ir/group.h"

#include "builder/ir/node.h"

static const Node *inner_producer(const Group *group, const Tensor *tensor) {
    for (int i = 0; i + 1 < group->members.count; i++) {
        if (group->members.items[i]->outputs[0] == tensor) {
            return group->members.items[i];
        }
    }
    return NULL;
}

// Follows a load, which is over the node's domain, back through the members to outer tensors.
static void add_reads(Node *node, const Expr *load) {
    const Node *producer = inner_producer(node->group, load->tensor);
    if (!producer) {
        LIST_PUSH(load->graph->work, node->group->reads, load);
        return;
    }
    Node product = node_as_product(producer);
    const Expr *indices[MAX_AXES];
    for (int axis = 0; axis < product.axis_count; axis++) {
        if (product.reduced >> axis & 1) {
            node->reduced |= 1U << node->axis_count;
            node->extents[node->axis_count] = product.extents[axis];
            indices[axis] = node_index(node, node->axis_count++);
        } else {
            indices[axis] = load->arguments[1 + axis];
        }
    }
    ExprList loads = node_loads(&product);
    ExprList moved = {0};
    for (int i = 0; i < loads.count; i++) {
        const Expr *read = expr_substitute(loads.items[i], indices, product.axis_count);
        expr_collect_loads(expr_guard(read, load->arguments[0]), &moved);
    }
    for (int i = 0; i < moved.count; i++) {
        add_reads(node, moved.items[i]);
    }
}

Node *group_node(GroupKind kind, NodeList members, uint32_t row_axes) {
    const Node *last = members.items[members.count - 1];
    Work *work = last->outputs[0]->graph->work;
    Node *node = WORK_NEW(work, Node, 1);
    *node = node_as_product(last);
    ExprList loads = node_loads(node);
    node->kind = NODE_GROUP;
    node->left = NULL;
    node->right = NULL;
    node->group = WORK_NEW(work, Group, 1);
    *node->group = (Group){kind, members, row_axes};
    for (int i = 0; i < loads.count; i++) {
        add_reads(node, loads.items[i]);
    }
    for (int i = members.count - 2; i >= 0; i--) {
        node_add_origins(node, members.items[i]);
    }
    return node;
}

Node group_member(const Node *node, int index) {
    const Group *group = node->group;
    Node member = *group->members.items[index];
    member.repeat = node->repeat;
    member.typical_round = node->typical_round;
    member.saves_scratch |= node->saves_scratch;
    bool is_last = index == group->members.count - 1;
    int leading = 0;
    for (uint32_t axes = group->row_axes; axes; axes &= axes - 1) {
        int axis = __builtin_ctz(axes);
        member.windows[is_last ? axis : leading++] = node->windows[axis];
    }
    return member;
}

Tensor *group_inner_tensor(const Node *node, int index) {
    return node->group->members.items[index]->outputs[0];
}
