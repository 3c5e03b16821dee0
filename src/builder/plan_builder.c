#include "builder/plan_builder.h"

#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/target.h"
#include "format/placement.h"

enum {
    NO_STEP = INT32_MAX
};

struct PlanBuilder {
    Graph *graph;
    SizeTable *sizes;
    WeightTable *weights;
    LIST(PlanStep) steps;
    LIST(PlanBuffer) buffers;
    ExprList buffer_bytes;
    Table buffer_of_tensor;
    const Node *node; // the one being lowered
};

SizeId plan_size(PlanBuilder *plan, const Expr *size) {
    return size_table_add(plan->sizes, size);
}

static uint32_t add_buffer(PlanBuilder *plan, PlanBuffer buffer, const Expr *bytes) {
    buffer.bytes = plan_size(plan, bytes);
    buffer.first_step = buffer.kind == BUFFER_ARENA ? NO_STEP : 0;
    LIST_PUSH(plan->graph->work, plan->buffers, buffer);
    LIST_PUSH(plan->graph->work, plan->buffer_bytes, bytes);
    return (uint32_t)plan->buffers.count - 1;
}

uint32_t plan_scratch(PlanBuilder *plan, const Expr *bytes, bool per_thread) {
    return add_buffer(plan, (PlanBuffer){.kind = BUFFER_ARENA, .per_thread = per_thread}, bytes);
}

static void assign_buffer(PlanBuilder *plan, const Tensor *tensor, uint32_t buffer) {
    uint32_t *entry = WORK_NEW(plan->graph->work, uint32_t, 1);
    *entry = buffer;
    table_put(&plan->buffer_of_tensor, &tensor->id, sizeof tensor->id, entry);
}

uint32_t plan_buffer(PlanBuilder *plan, Tensor *tensor) {
    const uint32_t *known = table_find(&plan->buffer_of_tensor, &tensor->id, sizeof tensor->id);
    if (known) {
        return *known;
    }
    PlanBuffer buffer = {.kind = BUFFER_ARENA};
    if (tensor->input_index >= 0) {
        buffer = (PlanBuffer){BUFFER_INPUT, (uint64_t)tensor->input_index};
    } else if (tensor->output_index >= 0) {
        buffer = (PlanBuffer){BUFFER_OUTPUT, (uint64_t)tensor->output_index};
    } else if (tensor->is_constant) {
        buffer = (PlanBuffer){BUFFER_WEIGHT, weight_table_add(plan->weights, tensor)};
    }
    uint32_t index = add_buffer(plan, buffer, tensor_stored_bytes(tensor));
    assign_buffer(plan, tensor, index);
    return index;
}

static void keep_alive(PlanBuffer *buffer, uint32_t first_step, uint32_t last_step) {
    if (buffer->kind == BUFFER_ARENA) {
        buffer->first_step = first_step < buffer->first_step ? first_step : buffer->first_step;
        buffer->last_step = last_step > buffer->last_step ? last_step : buffer->last_step;
    }
}

void plan_launch(PlanBuilder *plan, const char *kernel, WordList operands, WordList words) {
    const Node *node = plan->node;
    uint32_t index = (uint32_t)plan->steps.count;
    for (int i = 0; i < operands.count; i++) {
        keep_alive(&plan->buffers.items[operands.items[i]], index, index);
    }
    PlanStep step = {.kind = STEP_LAUNCH,
                     .name = node->outputs[0]->name,
                     .kernel = kernel,
                     .node_count = (uint32_t)node->origins.count,
                     .nodes = node->origins.items,
                     .operand_count = (uint32_t)operands.count,
                     .operands = operands.items,
                     .word_count = (uint32_t)words.count,
                     .words = words.items};
    LIST_PUSH(plan->graph->work, plan->steps, step);
}

// ---- Working in place ----

static bool is_in_arena(const Tensor *tensor) {
    return tensor->input_index < 0 && tensor->output_index < 0 && !tensor->is_constant;
}

static bool reads_only_where_it_writes(const Node *map, const Tensor *input) {
    ExprList loads = node_loads(map);
    const Expr *written = node_store_offset(map, 0);
    for (int i = 0; i < loads.count; i++) {
        const Expr *load = loads.items[i];
        if (load->tensor == input && tensor_offset(input, load->arguments + 1) != written) {
            return false;
        }
    }
    return true;
}

// Lets a map overwrite a tensor that nothing reads after it.
static void try_in_place(PlanBuilder *plan, const Node *node, const Node *const *last_readers) {
    Tensor *output = node->outputs[0];
    if (node->kind != NODE_MAP || node->reduced || node->repeat || !is_in_arena(output)) {
        return;
    }
    TensorList inputs = node_inputs(node);
    for (int i = 0; i < inputs.count; i++) {
        Tensor *input = inputs.items[i];
        if (is_in_arena(input) && last_readers[input->id] == node &&
            input->stored_type == output->stored_type &&
            tensor_stored_bytes(input) == tensor_stored_bytes(output) &&
            reads_only_where_it_writes(node, input)) {
            assign_buffer(plan, output, plan_buffer(plan, input));
            return;
        }
    }
}

static const Node *const *find_last_readers(Graph *graph) {
    const Node **last_readers = WORK_NEW(graph->work, const Node *, (size_t)graph->tensor_count);
    for (int i = 0; i < graph->nodes.count; i++) {
        ExprList loads = node_loads(graph->nodes.items[i]);
        for (int k = 0; k < loads.count; k++) {
            last_readers[loads.items[k]->tensor->id] = graph->nodes.items[i];
        }
    }
    return last_readers;
}

// ---- Programs ----

static uint32_t open_repeat(PlanBuilder *plan, const Repeat *repeat) {
    PlanStep step = {.kind = STEP_REPEAT,
                     .name = "repeat",
                     .count = plan_size(plan, repeat->count),
                     .index_symbol = (uint32_t)repeat->index->value.integer};
    LIST_PUSH(plan->graph->work, plan->steps, step);
    return (uint32_t)plan->steps.count - 1;
}

// Each turn may read what an earlier one wrote, so whatever the body touches lives throughout.
static void close_repeat(PlanBuilder *plan, uint32_t first) {
    uint32_t last = (uint32_t)plan->steps.count - 1;
    plan->steps.items[first].body_steps = last - first;
    for (uint32_t i = first + 1; i <= last; i++) {
        const PlanStep *step = &plan->steps.items[i];
        for (uint32_t k = 0; k < step->operand_count; k++) {
            keep_alive(&plan->buffers.items[step->operands[k]], first + 1, last);
        }
    }
}

static void lower_nodes(PlanBuilder *plan, Target *target) {
    Graph *graph = plan->graph;
    const Node *const *last_readers = find_last_readers(graph);
    uint32_t repeat_step = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        if (node->repeat && (i == 0 || graph->nodes.items[i - 1]->repeat != node->repeat)) {
            repeat_step = open_repeat(plan, node->repeat);
        }
        plan->node = node;
        graph->origin = node->outputs[0]->name;
        if (shape_element_count(graph, &node->outputs[0]->shape)->max > 0) {
            try_in_place(plan, node, last_readers);
            target->lower(target, plan, node);
        }
        bool is_last = i + 1 == graph->nodes.count;
        if (node->repeat && (is_last || graph->nodes.items[i + 1]->repeat != node->repeat)) {
            close_repeat(plan, repeat_step);
        }
    }
    graph->origin = NULL;
}

static void find_placement_order(const PlanBuilder *plan, PlanProgram *program) {
    Work *work = plan->graph->work;
    uint32_t count = program->buffer_count;
    uint64_t *bytes = WORK_NEW(work, uint64_t, count);
    uint64_t *offsets = WORK_NEW(work, uint64_t, count);
    for (uint32_t i = 0; i < count; i++) {
        const int64_t most = (int64_t)1 << 44;
        int64_t size = expr_typical(plan->buffer_bytes.items[i]);
        bytes[i] = (uint64_t)(size < 0 || size > most ? most : size);
    }
    void *scratch = work_allocate(work, placement_work_bytes(program), 1);
    place_buffers(program, bytes, offsets, scratch);
    uint32_t *order = WORK_NEW(work, uint32_t, count);
    program->placement_count = order_by_offset(program, offsets, order, scratch);
    program->placement_order = order;
}

PlanProgram build_program(Graph *graph, Target *target, SizeTable *sizes, WeightTable *weights,
                          const int64_t *largest) {
    PlanBuilder plan = {graph, sizes, weights, .buffer_of_tensor = {graph->work}};
    lower_nodes(&plan, target);
    PlanProgram program = {(uint32_t)plan.steps.count, plan.steps.items,
                           (uint32_t)plan.buffers.count, plan.buffers.items};
    for (int i = 0; i < plan.buffers.count; i++) {
        if (plan.buffers.items[i].first_step == NO_STEP) {
            plan.buffers.items[i].first_step = 0;
        }
    }
    for (int i = 0; i < graph->symbols.count; i++) {
        graph->symbols.items[i].typical = largest[i];
    }
    find_placement_order(&plan, &program);
    return program;
}
