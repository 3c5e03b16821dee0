#include "builder/plan/effort.h"

#include "base/element.h"
#include "builder/ir/group.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"

#include <math.h>

static double points_on(const Node *node, const SymbolValues *symbols, uint32_t axes) {
    double points = 1;
    for (int axis = 0; axis < node->axis_count; axis++) {
        Window window = node_window(node, axis);
        bool is_band = (window.begin->contents | window.extent->contents) & HAS_REPEAT_INDEX;
        if (axes >> axis & 1) {
            points *= (double)expr_evaluate(is_band ? node->extents[axis] : window.extent, symbols);
        }
    }
    return points;
}

static double bytes_of(const Tensor *tensor, const SymbolValues *symbols, double accesses) {
    double elements =
        (double)expr_evaluate(shape_element_count(tensor->graph, &tensor->shape), symbols);
    bool may_be_halved = tensor->is_constant && tensor->type == THIMBLE_FLOAT32 &&
                         tensor->graph->precision == THIMBLE_PRECISION_FP16;
    thimble_type type = may_be_halved ? THIMBLE_FLOAT16 : tensor->stored_type;
    return fmin(elements, accesses) * (double)type_size(type);
}

static bool is_product(const Node *node) {
    return node->kind == NODE_CONV || node->kind == NODE_MATMUL;
}

double node_operations(const Node *node, const SymbolValues *symbols) {
    if (!is_product(node)) {
        double operations = 0;
        for (int i = 0; node->group && i < node->group->members.count; i++) {
            operations += node_operations(node->group->members.items[i], symbols);
        }
        return operations;
    }
    Node product = node_as_product(node);
    return 2 * points_on(&product, symbols, UINT32_MAX);
}

double node_least_bytes(const Node *node, const SymbolValues *symbols) {
    if (node->opaque) {
        return 0;
    }
    Node whole = is_product(node) ? node_as_product(node) : *node;
    ExprList loads = node_loads(&whole);
    TensorList inputs = node_inputs(&whole);
    double bytes = 0;
    for (int i = 0; i < inputs.count; i++) {
        Tensor *input = inputs.items[i];
        double accesses = 0;
        for (int k = 0; k < loads.count; k++) {
            bool is_of_input = loads.items[k]->tensor == input;
            accesses += is_of_input ? points_on(&whole, symbols, loads.items[k]->axes) : 0;
        }
        bytes += bytes_of(input, symbols, accesses);
    }
    for (int i = 0; i < node->output_count; i++) {
        bytes += bytes_of(node->outputs[i], symbols, points_on(node, symbols, UINT32_MAX));
    }
    return bytes;
}
