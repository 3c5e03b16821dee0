#include "builder/ir/conv_chain.h"

#include "builder/ir/group.h"

ConvChain conv_chain_of(const Node *group) {
    const NodeList *members = &group->group->members;
    ConvChain chain = {.count = members->count};
    for (int i = 0; i + 1 < chain.count; i++) {
        chain.convs[i] = members->items[i];
    }
    Node *last = WORK_NEW(group->outputs[0]->graph->work, Node, 1);
    *last = group_member(group, chain.count - 1);
    chain.convs[chain.count - 1] = last;
    return chain;
}

bool conv_is_pointwise(const Node *conv) {
    const Convolution *form = &conv->conv;
    bool is_pointwise = form->groups == 1;
    for (int axis = 2; axis < form->input.rank; axis++) {
        is_pointwise &= expr_is(form->weights.dims[axis], 1) && form->strides[axis - 2] == 1 &&
                        expr_is(form->pads_before[axis - 2], 0) &&
                        conv->extents[axis] == form->input.dims[axis];
    }
    return is_pointwise;
}

bool conv_is_depthwise(const Node *conv) {
    const Shape *weights = &conv->conv.weights;
    return expr_is(weights->dims[1], 1) && weights->dims[0]->max == conv->conv.groups;
}
