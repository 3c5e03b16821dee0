#include "builder/plan/profiles.h"

SymbolValues profile_symbols(const Graph *graph, const EngineRequest *request, int profile,
                             WhichShapes which) {
    SymbolValues symbols = graph_symbol_values(graph);
    for (int i = 0; which == SHAPES_BOUNDS && i < symbols.count; i++) {
        symbols.values[i] = graph->symbols.items[i].max;
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        const Shape *shape = &graph->inputs.items[i]->shape;
        const thimble_shape_range *range = &request->ranges[profile * graph->inputs.count + i];
        for (int axis = 0; axis < shape->rank; axis++) {
            if (shape->dims[axis]->op != OP_SYMBOL) {
                continue;
            }
            int64_t *value = &symbols.values[shape->dims[axis]->value.integer];
            if (which != SHAPES_OPT && range->max.dims[axis] != THIMBLE_UNKNOWN) {
                *value = range->max.dims[axis];
            } else if (which != SHAPES_BOUNDS) {
                *value = range->opt.dims[axis];
            }
        }
    }
    return symbols;
}
