#include "builder/ir/projection.h"

#include "builder/ir/group.h"

Projection projection_of(const Node *node) {
    if (!node->group) {
        return (Projection){.matmuls = {node}, .count = 1};
    }
    Projection projection = {0};
    for (int i = 0; i < node->group->members.count; i++) {
        const Node *member = node->group->members.items[i];
        *(member->kind == NODE_MAP ? &projection.norm : &projection.matmuls[projection.count++]) =
            member;
    }
    return projection;
}
