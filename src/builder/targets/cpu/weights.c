#include "builder/targets/cpu/weights.h"

#include "builder/ir/bytes.h"
#include "builder/ir/exact_halves.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cpu/lower.h"

enum {
    MOST_ROW_OUTPUTS = 4, // with more, a mostly empty panel is still the faster
    FEWEST_ROW_INPUTS = 16
};

static int64_t dimension(const Filter *filter, int axis) {
    return filter->shape.dims[axis]->value.integer;
}

static CpuWeightLayout choose_layout(const Filter *filter) {
    int64_t inputs = dimension(filter, 1);
    int64_t outputs = dimension(filter, 0) / filter->groups;
    // Depthwise sums of bytes are taken in floats, which are exact up to 514 taps.
    if (filter->groups > 1 && inputs == 1 && outputs < CPU_PANEL) {
        return CPU_WEIGHTS_DEPTHWISE;
    }
    if (filter->meets_bytes) {
        return CPU_WEIGHTS_QUADS;
    }
    bool suits_rows = outputs <= MOST_ROW_OUTPUTS && inputs >= FEWEST_ROW_INPUTS;
    return suits_rows ? CPU_WEIGHTS_ROWS : CPU_WEIGHTS_PANELS;
}

// Adds an axis to the packed shape, and returns its index.
static const Expr *add_axis(Shape *shape, Graph *graph, int64_t extent) {
    shape->dims[shape->rank] = expr_integer(graph, extent);
    shape->rank++;
    return expr_index(shape->rank - 1, shape->dims[shape->rank - 1]);
}

// Returns the element at shape_indices(shape) of the packed weights.
static const Expr *describe_packing(const Filter *filter, CpuWeightLayout layout, Shape *shape) {
    Graph *graph = filter->value->graph;
    int64_t groups = layout == CPU_WEIGHTS_DEPTHWISE ? 1 : filter->groups;
    int64_t outputs = dimension(filter, 0) / groups;
    int64_t lanes = layout == CPU_WEIGHTS_ROWS ? 1 : CPU_PANEL;
    int64_t inputs = dimension(filter, 1);
    int64_t depth = layout == CPU_WEIGHTS_QUADS ? CPU_QUAD : 1;

    const Expr *source[MAX_RANK];
    const Expr *group = add_axis(shape, graph, groups);
    const Expr *panel = add_axis(shape, graph, (outputs + lanes - 1) / lanes);
    for (int axis = 2; axis < filter->shape.rank; axis++) {
        source[axis] = add_axis(shape, graph, dimension(filter, axis));
    }
    source[1] = expr_times(add_axis(shape, graph, (inputs + depth - 1) / depth), depth);
    const Expr *output = expr_add(expr_times(panel, lanes), add_axis(shape, graph, lanes));
    source[0] = expr_add(expr_times(group, outputs), output);
    if (depth > 1) {
        source[1] = expr_add(source[1], add_axis(shape, graph, depth));
    }
    const Expr *value = filter->has_bytes ? filter->value->arguments[0] : filter->value;
    return expr_guard(expr_substitute(value, source, filter->shape.rank),
                      expr_and(expr_less(output, expr_integer(graph, outputs)),
                               expr_less(source[1], expr_integer(graph, inputs))));
}

// A model with states takes a row or so in each run, and so waits for its large matrices' bytes.
static bool is_read_for_few_rows(const Filter *filter) {
    return filter->value->graph->states.count > 0 && filter->shape.rank == 2 &&
           dimension(filter, 0) * dimension(filter, 1) >= CPU_FEWEST_GEMV_WEIGHTS;
}

static thimble_type stored_type(const Filter *filter) {
    if (filter->has_bytes) {
        return THIMBLE_INT8;
    }
    thimble_type type = weight_storage_type(filter->value);
    bool is_halved = type == THIMBLE_FLOAT32 && is_read_for_few_rows(filter) &&
                     is_exact_as_halves(filter->value);
    return is_halved ? THIMBLE_FLOAT16 : type;
}

PackedWeights pack_weights(PlanBuilder *plan, const Filter *filter) {
    PackedWeights packed = {choose_layout(filter), THIMBLE_FLOAT32, .filter = *filter};
    Shape shape = {0};
    const Expr *value = describe_packing(filter, packed.layout, &shape);
    if (value_is_constant(value)) {
        packed.type = stored_type(filter);
        packed.buffer = plan_buffer(plan, pack_constant(value->graph, &shape, value, packed.type));
    } else {
        packed.buffer = lower_map_to_scratch(plan, &shape, value, "pack weights");
    }
    return packed;
}

bool rounds_input(const QuantizedMatrix *matrix) {
    return !matrix->needs_exact_input && !matrix->scales->keeps_fp32 &&
           matrix->block % CPU_ROUNDED_GROUP == 0;
}

Filter matmul_filter(const Node *matmul) {
    int column_axis = node_channel_axis(matmul);
    const Expr *columns = matmul->extents[column_axis];
    const Expr *depth = matmul->extents[column_axis + 1];
    Filter filter = {.shape = {2, {columns, depth}},
                     .groups = 1,
                     .has_bytes = has_byte_weights(matmul),
                     .meets_bytes = is_byte_product(matmul)};
    bool is_one_matrix = (matmul->right->axes & ((1U << column_axis) - 1)) == 0;
    if (is_one_matrix && value_is_constant(matmul->right) && shape_is_fixed(&filter.shape) &&
        depth->max > 0 && columns->max > 0) {
        const Expr *indices[MAX_AXES] = {0};
        shape_indices(&filter.shape, indices + column_axis);
        filter.value = expr_substitute(matmul->right, indices, MAX_AXES);
    }
    return filter;
}

const Expr *cpu_packed_weight(const Target *target, const Node *matmul) {
    (void)target;
    Filter filter = matmul_filter(matmul);
    if (!filter.value || !product_has_kernel(matmul) ||
        choose_layout(&filter) != CPU_WEIGHTS_PANELS) {
        return NULL;
    }
    Graph *graph = filter.value->graph;
    Shape shape = {0};
    const Expr *value = describe_packing(&filter, CPU_WEIGHTS_PANELS, &shape);
    const Expr *column = node_index(matmul, node_channel_axis(matmul));
    const Expr *lanes = expr_integer(graph, CPU_PANEL);
    const Expr *indices[] = {expr_integer(graph, 0), expr_floor_divide(column, lanes),
                             node_index(matmul, matmul->axis_count - 1),
                             expr_modulo(column, lanes)};
    return expr_load(pack_constant(graph, &shape, value, stored_type(&filter)), indices);
}
