#include "builder/plan/write_engine.h"

#include "builder/ir/computed_sizes.h"
#include "builder/ir/layout.h"
#include "builder/plan/profiles.h"
#include "builder/plan/state_table.h"

static thimble_precision precision_of(const Graph *graph) {
    if (graph->has_int8_activations) {
        return THIMBLE_PRECISION_INT8;
    }
    return graph->half_type == THIMBLE_BFLOAT16 ? THIMBLE_PRECISION_BF16 : graph->precision;
}

// A dynamic axis that the model leaves unnamed goes by its formula.
static const char *axis_name(const Tensor *tensor, int axis) {
    const Expr *size = tensor->shape.dims[axis];
    const char *name = tensor->dim_names[axis];
    if (!name && !expr_is_constant(size) && !tensor->varying_rank) {
        name = size_formula(size);
    }
    return name ? name : "";
}

static const PlanPort *make_ports(const TensorList *tensors, SizeTable *sizes, Graph *graph) {
    PlanPort *ports = WORK_NEW(graph->work, PlanPort, (size_t)tensors->count);
    for (int i = 0; i < tensors->count; i++) {
        const Tensor *tensor = tensors->items[i];
        ports[i] = (PlanPort){tensor->name, tensor->type, (uint32_t)tensor->shape.rank};
        ports[i].varying_rank =
            tensor->varying_rank ? 1 + size_table_add(sizes, tensor->varying_rank) : 0;
        ports[i].may_be_absent = input_may_be_absent(tensor);
        for (int axis = 0; axis < tensor->shape.rank; axis++) {
            ports[i].dims[axis] = size_table_add(sizes, tensor->shape.dims[axis]);
            ports[i].bounds[axis] =
                size_table_add(sizes, expr_over_all_rounds(tensor->shape.dims[axis]));
            ports[i].dim_names[axis] = axis_name(tensor, axis);
        }
    }
    return ports;
}

// Each symbol is read from the first axis that has it.
static const PlanSymbol *make_symbols(Graph *graph, SizeTable *sizes) {
    PlanSymbol *symbols = WORK_NEW(graph->work, PlanSymbol, (size_t)graph->symbols.count);
    for (int i = 0; i < graph->symbols.count; i++) {
        symbols[i].is_repeat_index = graph->symbols.items[i].is_repeat_index;
        symbols[i].is_unbounded = graph->symbols.items[i].is_unbounded;
        symbols[i].forecast = size_table_forecast(sizes, &graph->symbols.items[i]);
    }
    for (int input = graph->inputs.count - 1; input >= 0; input--) {
        const Shape *shape = &graph->inputs.items[input]->shape;
        const Expr *mismatches = graph->inputs.items[input]->mismatches;
        if (mismatches) {
            symbols[mismatches->value.integer] =
                (PlanSymbol){.input = (uint32_t)input, .is_mismatch = true};
        }
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            if (shape->dims[axis]->op == OP_SYMBOL) {
                symbols[shape->dims[axis]->value.integer] =
                    (PlanSymbol){.input = (uint32_t)input, .axis = (uint32_t)axis};
            }
        }
    }
    return symbols;
}

static const PlanConstraint *make_constraints(Graph *graph, SizeTable *sizes) {
    PlanConstraint *rows = WORK_NEW(graph->work, PlanConstraint, (size_t)graph->constraints.count);
    for (int i = 0; i < graph->constraints.count; i++) {
        const Constraint *constraint = &graph->constraints.items[i];
        rows[i].left = size_table_add(sizes, constraint->left);
        rows[i].right = size_table_add(sizes, constraint->right);
        rows[i].kind = constraint->kind;
        rows[i].checked_at = (uint32_t)(constraint_trigger(constraint) + 1);
        rows[i].node = constraint->node;
        rows[i].subject = constraint->subject;
    }
    return rows;
}

static void close_writer(void *writer) {
    engine_writer_close(writer);
}

Draft draft_engine(Graph *graph, const EngineRequest *request) {
    Work *work = graph->work;
    EngineWriter *writer = NULL;
    work_check(work, engine_writer_open(request->path, &writer, work_error(work)));
    work_defer(work, close_writer, writer);

    PlanTables tables = plan_tables_create(work);
    Plan plan = {.device = request->targets[0]->device,
                 .precision = precision_of(graph),
                 .has_int8_weights = graph->has_int8_weights,
                 .has_int4_weights = graph->has_int4_weights,
                 .input_count = (uint32_t)graph->inputs.count,
                 .output_count = (uint32_t)graph->outputs.count,
                 .profile_count = (uint32_t)request->profile_count,
                 .ranges = request->ranges,
                 .value_ranges = request->value_ranges,
                 .target_count = (uint32_t)request->target_count};
    for (int i = 0; i < graph->inputs.count; i++) {
        plan.optional_count += graph->inputs.items[i]->is_optional;
    }
    plan.inputs = make_ports(&graph->inputs, &tables.sizes, graph);
    plan.outputs = make_ports(&graph->outputs, &tables.sizes, graph);
    lay_out_states(graph, &tables.sizes, &plan);

    PlanTarget *targets = WORK_NEW(work, PlanTarget, plan.target_count);
    PlanProgram *programs =
        WORK_NEW(work, PlanProgram, (size_t)plan.target_count * plan.profile_count);
    for (uint32_t i = 0; i < plan.target_count; i++) {
        Target *target = request->targets[i];
        for (uint32_t profile = 0; profile < plan.profile_count; profile++) {
            SymbolValues opt = profile_symbols(graph, request, (int)profile, SHAPES_OPT);
            SymbolValues largest = profile_symbols(graph, request, (int)profile, SHAPES_LARGEST);
            SymbolValues bounds = profile_symbols(graph, request, (int)profile, SHAPES_BOUNDS);
            programs[i * plan.profile_count + profile] =
                build_program(graph, target, &tables, &opt, &largest, &bounds);
        }
        if (target->write_code) {
            target->write_code(target, writer, &targets[i]);
        }
    }
    weight_table_write(&tables.resident, writer);
    weight_table_write(&tables.streamed, writer);

    plan.symbol_count = (uint32_t)graph->symbols.count;
    plan.symbols = make_symbols(graph, &tables.sizes);
    for (int i = 0; i < graph->outputs.count; i++) {
        // Axis by axis, since an output that is always empty has its bytes bounded.
        const Shape *shape = &graph->outputs.items[i]->shape;
        for (int axis = 0; axis < shape->rank; axis++) {
            list_unbounded_sizes(expr_over_all_rounds(shape->dims[axis]), &tables.unbounded_sizes);
        }
    }
    plan.unbounded_count = (uint32_t)tables.unbounded_sizes.count;
    plan.unbounded_sizes = tables.unbounded_sizes.items;
    plan.targets = targets;
    plan.programs = programs;
    plan.constraint_count = (uint32_t)graph->constraints.count;
    plan.constraints = make_constraints(graph, &tables.sizes);
    plan.check_count = (uint32_t)tables.checks.count;
    plan.checks = tables.checks.items;
    plan.size_count = (uint32_t)tables.sizes.rows.count;
    plan.sizes = tables.sizes.rows.items;
    return (Draft){writer, plan};
}
