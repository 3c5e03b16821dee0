#include "builder/plan/plan_builder.h"

#include "builder/ir/checks.h"
#include "builder/ir/computed_sizes.h"
#include "builder/ir/control.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/random.h"
#include "builder/plan/effort.h"
#include "builder/plan/group_bands.h"
#include "builder/plan/in_place.h"
#include "builder/plan/merges.h"
#include "builder/plan/state_table.h"
#include "builder/plan/target.h"
#include "format/placement.h"

#include <math.h>
#include <string.h>

enum {
    NO_STEP = INT32_MAX
};

typedef struct BufferUse {
    const Expr *bytes;
    const Tensor *tensor; // NULL for scratch
} BufferUse;

typedef struct TensorBuffer {
    uint32_t buffer;
    const Node *node; // that asked for it; a streamed weight is fetched again for the next
} TensorBuffer;

struct PlanBuilder {
    Graph *graph;
    PlanTables *tables;
    LIST(PlanStep) steps;
    LIST(PlanBuffer) buffers;
    LIST(BufferUse) uses; // for each buffer
    Table buffer_of_tensor;
    NodeList nodes;
    Tensor **homes;    // by tensor id, one whose buffer it takes; see in_place.h and merges.h
    const Node *node;  // the one being lowered
    int position;      // of that among the graph's nodes, if it is one
    int computations;  // so far, with those that joined another
    bool has_effort;   // the last of them
    int open_steps;    // how many steps there were after a launch that later nodes may join, or 0
    int open_position; // of the node that made that launch
    DeviceSizes device_sizes;
    SymbolValues symbols;       // for which kernels are chosen
    const SymbolValues *bounds; // NULL while a node is only measured
};

SizeId plan_size(PlanBuilder *plan, const Expr *size) {
    return size_table_add(&plan->tables->sizes, size);
}

int64_t plan_estimate(const PlanBuilder *plan, const Expr *size) {
    return expr_evaluate(size, &plan->symbols);
}

int64_t plan_high_estimate(const PlanBuilder *plan, const Expr *size) {
    enum {
        WIDE_RANGE = 64
    };
    int64_t estimate = plan_estimate(plan, size);
    int64_t bound = expr_over_all_rounds(size)->max;
    int64_t high = (bound < MAX_DIMENSION ? bound : MAX_DIMENSION) / WIDE_RANGE;
    return high > estimate ? high : estimate;
}

int64_t plan_bound(const PlanBuilder *plan, const Expr *size) {
    if (size->op == OP_SYMBOL && plan->bounds && size->value.integer < plan->bounds->count) {
        return plan->bounds->values[size->value.integer];
    }
    int64_t product = 0;
    if (size->op == OP_MULTIPLY && size->arguments[0]->min >= 0 && size->arguments[1]->min >= 0 &&
        !__builtin_mul_overflow(plan_bound(plan, size->arguments[0]),
                                plan_bound(plan, size->arguments[1]), &product)) {
        return product;
    }
    return size->max;
}

// The values are the plan's own, since it changes those of repeats' indices.
static PlanBuilder plan_begin(Graph *graph, PlanTables *tables, const SymbolValues *symbols) {
    PlanBuilder plan = {graph, tables, .buffer_of_tensor = {graph->work},
                        .symbols = graph_symbol_values(graph)};
    for (int i = 0; i < symbols->count; i++) {
        plan.symbols.values[i] = symbols->values[i];
    }
    return plan;
}

const Node *plan_node_at(const PlanBuilder *plan, int distance) {
    const NodeList *nodes = &plan->nodes;
    int position = plan->position + distance;
    bool is_in_graph = nodes->count > 0 && nodes->items[plan->position] == plan->node;
    return is_in_graph && position >= 0 && position < nodes->count ? nodes->items[position] : NULL;
}

bool plan_has_buffer(const PlanBuilder *plan, const Tensor *tensor) {
    return table_find(&plan->buffer_of_tensor, &tensor->id, sizeof tensor->id) != NULL;
}

const DeviceSizes *plan_device_sizes(const PlanBuilder *plan) {
    return &plan->device_sizes;
}

static uint32_t add_buffer(PlanBuilder *plan, PlanBuffer buffer, const Expr *bytes,
                           const Tensor *tensor) {
    BufferUse use = {expr_over_all_rounds(bytes), tensor};
    if (plan->node->repeat) { // its shapes need make sense only if it runs
        use.bytes = expr_max(use.bytes, expr_integer(plan->graph, 0));
    }
    buffer.bytes = plan_size(plan, use.bytes);
    list_unbounded_sizes(use.bytes, &plan->tables->unbounded_sizes);
    buffer.first_step = buffer.kind == BUFFER_ARENA ? NO_STEP : 0;
    LIST_PUSH(plan->graph->work, plan->buffers, buffer);
    LIST_PUSH(plan->graph->work, plan->uses, use);
    return (uint32_t)plan->buffers.count - 1;
}

uint32_t plan_scratch(PlanBuilder *plan, const Expr *bytes, bool per_thread) {
    return add_buffer(plan, (PlanBuffer){.kind = BUFFER_ARENA, .per_thread = per_thread}, bytes,
                      NULL);
}

static void keep_alive(PlanBuffer *buffer, uint32_t first_step, uint32_t last_step) {
    if (buffer->kind == BUFFER_ARENA) {
        buffer->first_step = first_step < buffer->first_step ? first_step : buffer->first_step;
        buffer->last_step = last_step > buffer->last_step ? last_step : buffer->last_step;
    }
}

static void add_step(PlanBuilder *plan, PlanStep step, WordList operands) {
    uint32_t index = (uint32_t)plan->steps.count;
    for (int i = 0; i < operands.count; i++) {
        keep_alive(&plan->buffers.items[operands.items[i]], index, index);
    }
    step.name = plan->node->outputs[0]->name;
    step.operand_count = (uint32_t)operands.count;
    step.operands = operands.items;
    LIST_PUSH(plan->graph->work, plan->steps, step);
}

static void add_computation(PlanBuilder *plan, StepKind kind, const char *kernel, WordList operands,
                            WordList words) {
    PlanStep step = {.kind = kind,
                     .kernel = kernel,
                     .node_count = (uint32_t)plan->node->origins.count,
                     .nodes = plan->node->origins.items,
                     .word_count = (uint32_t)words.count,
                     .words = words.items};
    add_step(plan, step, operands);
    plan->computations++;
    plan->has_effort = false;
}

void plan_launch(PlanBuilder *plan, const char *kernel, WordList operands, WordList words) {
    add_computation(plan, STEP_LAUNCH, kernel, operands, words);
    plan->open_steps = plan->steps.count;
    plan->open_position = plan->position;
}

bool plan_may_join(const PlanBuilder *plan) {
    return plan->open_steps > 0 && plan->open_steps == plan->steps.count &&
           plan->open_position != plan->position;
}

void plan_joint_launch(PlanBuilder *plan, const char *kernel, WordList operands, WordList words) {
    const PlanStep earlier = plan->steps.items[--plan->steps.count];
    plan_launch(plan, kernel, operands, words);
    PlanStep *step = &plan->steps.items[plan->steps.count - 1];
    Node both = *plan->node;
    node_add_origins(&both,
                     &(Node){.origins = {(const char **)earlier.nodes, (int)earlier.node_count}});
    step->name = earlier.name;
    step->node_count = (uint32_t)both.origins.count;
    step->nodes = both.origins.items;
    step->operations = earlier.operations;
    step->least_bytes = earlier.least_bytes;
}

void plan_plugin_call(PlanBuilder *plan, const char *name, WordList operands, WordList words) {
    add_computation(plan, STEP_PLUGIN, name, operands, words);
}

static void fetch_weights(PlanBuilder *plan, Tensor *weights, uint32_t buffer) {
    WordList operands = {0};
    LIST_PUSH(plan->graph->work, operands, buffer);
    uint64_t offset = weight_table_add(&plan->tables->streamed, weights);
    add_step(plan, (PlanStep){.kind = STEP_FETCH, .stream_offset = offset}, operands);
}

void plan_assign_buffer(PlanBuilder *plan, const Tensor *tensor, uint32_t buffer) {
    TensorBuffer *entry = WORK_NEW(plan->graph->work, TensorBuffer, 1);
    *entry = (TensorBuffer){buffer, plan->node};
    table_put(&plan->buffer_of_tensor, &tensor->id, sizeof tensor->id, entry);
}

// The profiles and targets of an engine share a check, as do the bands of one layer.
static uint64_t check_number(PlanTables *tables, const PlanCheck *check) {
    Work *work = tables->check_numbers.work;
    const char *key = work_format(work, "%d %s %s", check->kind, check->subject, check->node);
    int *number = table_find(&tables->check_numbers, key, strlen(key));
    if (!number) {
        number = WORK_NEW(work, int, 1);
        *number = tables->checks.count;
        table_put(&tables->check_numbers, key, strlen(key), number);
        LIST_PUSH(work, tables->checks, *check);
    }
    return (uint64_t)*number;
}

uint32_t plan_buffer(PlanBuilder *plan, Tensor *tensor) {
    tensor = tensor_storage(tensor);
    const TensorBuffer *known = table_find(&plan->buffer_of_tensor, &tensor->id, sizeof tensor->id);
    if (known && (!tensor->is_streamed || known->node == plan->node)) {
        return known->buffer;
    }
    PlanBuffer buffer = {.kind = BUFFER_ARENA};
    if (tensor->input_index >= 0) {
        buffer = (PlanBuffer){BUFFER_INPUT, (uint64_t)tensor->input_index};
    } else if (tensor->output_index >= 0) {
        buffer = (PlanBuffer){BUFFER_OUTPUT, (uint64_t)tensor->output_index};
    } else if (tensor->state) {
        buffer = (PlanBuffer){BUFFER_STATE, offset_in_states(tensor)};
    } else if (tensor->check) {
        buffer = (PlanBuffer){BUFFER_CHECK, check_number(plan->tables, &tensor->check->report)};
    } else if (tensor->is_constant && !tensor->is_streamed) {
        buffer = (PlanBuffer){BUFFER_WEIGHT, weight_table_add(&plan->tables->resident, tensor)};
    }
    uint32_t index = add_buffer(plan, buffer, tensor_most_bytes(tensor), tensor);
    plan_assign_buffer(plan, tensor, index);
    if (tensor->is_streamed) {
        fetch_weights(plan, tensor, index);
    }
    return index;
}

// ---- Nodes ----

static void fetch_rows(PlanBuilder *plan, const Node *node) {
    const Expr *load = node->values[0];
    Tensor *table = load->tensor;
    uint32_t fetched = plan_buffer(plan, node->outputs[0]);
    uint32_t row_numbers = plan_buffer(plan, load->arguments[1]->tensor);
    WordList operands = {0};
    LIST_PUSH(plan->graph->work, operands, fetched);
    LIST_PUSH(plan->graph->work, operands, row_numbers);
    uint64_t rows = (uint64_t)table->shape.dims[0]->max;
    PlanStep step = {.kind = STEP_FETCH_ROWS,
                     .stream_offset = weight_table_add(&plan->tables->streamed, table),
                     .row_bytes = (uint64_t)tensor_stored_bytes(table)->max / rows,
                     .row_count = rows};
    add_step(plan, step, operands);
}

static void read_size(PlanBuilder *plan, const Node *node, Tensor *source) {
    int64_t symbol = node->sets_symbol->value.integer;
    const Symbol *read = &plan->graph->symbols.items[symbol];
    const Expr *most = read->is_unbounded ? expr_integer(plan->graph, read->max) : read->bound;
    uint32_t buffer = plan_buffer(plan, source);
    WordList operands = {0};
    LIST_PUSH(plan->graph->work, operands, buffer);
    PlanStep step = {.kind = STEP_READ_SIZE,
                     .kernel = source->check ? "read size after the run" : "read size",
                     .count = plan_size(plan, most),
                     .index_symbol = (uint32_t)symbol};
    add_step(plan, step, operands);
}

void plan_count_effort(PlanBuilder *plan, const Node *node) {
    const double most = 0x1p59; // so that those of a joint launch can be added
    plan->has_effort = true;
    PlanStep *last = &plan->steps.items[plan->steps.count - 1];
    last->operations += (uint64_t)fmin(fmax(node_operations(node, &plan->symbols), 0), most);
    last->least_bytes += (uint64_t)fmin(fmax(node_least_bytes(node, &plan->symbols), 0), most);
}

void plan_default_effort(PlanBuilder *plan, const Node *node) {
    if (!plan->has_effort) {
        plan_count_effort(plan, node);
    }
}

static void lower_size(PlanBuilder *plan, Target *target, const Node *node) {
    Tensor *source = node->outputs[0];
    if (device_size_holder(&plan->device_sizes, node->sets_symbol)) {
        Tensor *stop = NULL;
        const Node setter = device_size_setter(&plan->device_sizes, node, &source, &stop);
        target->lower(target, plan, &setter);
        plan->device_sizes.stop = stop;
    } else {
        target->lower(target, plan, node);
    }
    if (source) {
        read_size(plan, node, source);
    }
}

static void lower_members(PlanBuilder *plan, Target *target, const Node *group);

static void lower_node(PlanBuilder *plan, Target *target, const Node *node) {
    Graph *graph = plan->graph;
    plan->node = node;
    bool is_empty = !node->opaque && shape_element_count(graph, &node->outputs[0]->shape)->max == 0;
    if (is_empty || node_is_variable_view(node)) {
        return;
    }
    // The bands of a group are newer than the plan's symbols, and their first round is a full one.
    if (node->repeat && node->repeat->index->value.integer < plan->symbols.count) {
        plan->symbols.values[node->repeat->index->value.integer] = node->typical_round;
    }
    graph->origin = node->outputs[0]->name;
    if (node->fetches_rows) {
        fetch_rows(plan, node);
    } else if (node->sets_symbol) {
        lower_size(plan, target, node);
    } else if (node->generator) {
        const Node draw = node_as_draw(node);
        target->lower(target, plan, &draw);
    } else if (node->group && !target_fuses(target, node)) {
        lower_members(plan, target, node);
    } else {
        int before = plan->computations;
        target->lower(target, plan, node);
        if (plan->computations > before) {
            plan_default_effort(plan, node);
        }
    }
    graph->origin = NULL;
}

PlanTables plan_tables_create(Work *work) {
    return (PlanTables){.resident = {.by_id = {work}},
                        .streamed = {.by_id = {work}, .is_streamed = true},
                        .check_numbers = {work}};
}

static bool is_tensor_of(const Node *node, const TensorList *inputs, const Tensor *tensor) {
    bool is_own = false;
    for (int i = 0; i < inputs->count; i++) {
        is_own |= inputs->items[i] == tensor;
    }
    for (int i = 0; i < node->output_count; i++) {
        is_own |= tensor_storage(node->outputs[i]) == tensor;
    }
    return is_own;
}

PlanBuilder *plan_for_estimates(Graph *graph) {
    PlanBuilder *plan = WORK_NEW(graph->work, PlanBuilder, 1);
    const SymbolValues typical = graph_symbol_values(graph);
    *plan = plan_begin(graph, NULL, &typical);
    return plan;
}

NodeNeeds measure_node(Target *target, const Node *node, int threads, const SymbolValues *symbols) {
    Graph *graph = node->outputs[0]->graph;
    PlanTables tables = plan_tables_create(graph->work);
    PlanBuilder plan = plan_begin(graph, &tables, symbols);
    lower_node(&plan, target, node);

    NodeNeeds needs = {.launches = plan.steps.count, .scratch = expr_integer(graph, 0)};
    for (int i = 0; i < tables.resident.weights.count; i++) {
        LIST_PUSH(graph->work, needs.weights, tables.resident.weights.items[i]->tensor);
    }
    TensorList inputs = node_inputs(node);
    for (int i = 0; i < plan.buffers.count; i++) {
        const PlanBuffer *buffer = &plan.buffers.items[i];
        const BufferUse *use = &plan.uses.items[i];
        if (buffer->kind == BUFFER_ARENA && !is_tensor_of(node, &inputs, use->tensor)) {
            const Expr *bytes = expr_times(use->bytes, buffer->per_thread ? threads : 1);
            needs.scratch_bytes += plan_estimate(&plan, bytes);
            needs.scratch = expr_add(needs.scratch, bytes);
        }
    }
    return needs;
}

// ---- Programs ----

// A round may read what an earlier one wrote, or what was there before the first. All that lives
// throughout the repeat.
static void keep_across_rounds(PlanBuilder *plan, uint32_t first, uint32_t last) {
    for (uint32_t i = first; i <= last; i++) {
        const PlanStep *step = &plan->steps.items[i];
        for (uint32_t k = 0; k < step->operand_count; k++) {
            PlanBuffer *buffer = &plan->buffers.items[step->operands[k]];
            const Tensor *tensor = plan->uses.items[step->operands[k]].tensor;
            bool is_local = !tensor || tensor->is_constant || tensor->lasts_one_round;
            if (!is_local || buffer->first_step < first) {
                keep_alive(buffer, first, last);
            }
        }
    }
}

// Returns the number of the first step of its body.
static uint32_t open_repeat(PlanBuilder *plan, const Repeat *repeat) {
    PlanStep step = {.kind = STEP_REPEAT,
                     .name = "repeat",
                     .count = plan_size(plan, repeat->count),
                     .index_symbol = (uint32_t)repeat->index->value.integer};
    LIST_PUSH(plan->graph->work, plan->steps, step);
    return (uint32_t)plan->steps.count;
}

static void close_repeat(PlanBuilder *plan, uint32_t first) {
    plan->steps.items[first - 1].body_steps = (uint32_t)plan->steps.count - first;
    keep_across_rounds(plan, first, (uint32_t)plan->steps.count - 1);
    plan->open_steps = 0;
}

static void lower_members(PlanBuilder *plan, Target *target, const Node *group) {
    NodeList members = group_in_bands(group, target);
    const Repeat *bands = members.items[0]->repeat;
    uint32_t first = bands != group->repeat ? open_repeat(plan, bands) : 0;
    for (int i = 0; i < members.count; i++) {
        lower_node(plan, target, members.items[i]);
    }
    if (first > 0) {
        close_repeat(plan, first);
        // The result may last just one round of an outer repeat, but it outlasts these.
        uint32_t result = plan_buffer(plan, group->outputs[0]);
        keep_alive(&plan->buffers.items[result], first, (uint32_t)plan->steps.count - 1);
    }
}

static int lower_body(PlanBuilder *plan, Target *target, const Repeat *repeat, int next);

static int lower_repeat(PlanBuilder *plan, Target *target, const Repeat *repeat, int next) {
    DeviceSizes *sizes = &plan->device_sizes;
    if (sizes->is_stopped_in_loops && !sizes->stop) {
        const Node *clearer = device_stop_clearer(plan->graph);
        lower_node(plan, target, clearer);
        sizes->stop = clearer->outputs[0];
    }
    if (has_device_size(sizes, repeat->count)) {
        const Expr *outer = sizes->is_taken;
        sizes->is_taken = outer ? expr_and(outer, repeat->count) : repeat->count;
        next = lower_body(plan, target, repeat, next);
        sizes->is_taken = outer;
        return next;
    }
    uint32_t first = open_repeat(plan, repeat);
    next = lower_body(plan, target, repeat, next);
    close_repeat(plan, first);
    return next;
}

static void move_home(PlanBuilder *plan, const Tensor *tensor) {
    Tensor *home = plan->homes[tensor->id];
    while (home && plan->homes[home->id]) {
        home = plan->homes[home->id];
    }
    if (home) {
        plan_assign_buffer(plan, tensor, plan_buffer(plan, home));
        plan->homes[tensor->id] = NULL;
    }
}

// Lowers the body of `repeat`, or the whole graph if that is NULL. Returns the node after it.
static int lower_body(PlanBuilder *plan, Target *target, const Repeat *repeat, int next) {
    const NodeList *nodes = &plan->nodes;
    while (next < nodes->count) {
        const Node *node = nodes->items[next];
        const Repeat *inner = node_repeat_below(node, repeat);
        if (node->repeat == repeat) {
            plan->node = node;
            plan->position = next;
            plan->open_steps = node->joins_previous ? plan->open_steps : 0;
            move_home(plan, node->outputs[0]);
            lower_node(plan, target, node);
            work_report(plan->graph->work, "choosing kernels", ++next, nodes->count);
        } else if (inner) {
            next = lower_repeat(plan, target, inner, next);
        } else {
            break;
        }
    }
    return next;
}

// What a branch leaves for later steps must, like all that crosses a body's edge, span the body.
static void keep_past_branches(PlanBuilder *plan) {
    for (uint32_t first = (uint32_t)plan->steps.count; first > 0; first--) {
        uint32_t last = first - 1 + plan->steps.items[first - 1].body_steps;
        for (uint32_t i = first; i <= last; i++) {
            const PlanStep *step = &plan->steps.items[i];
            for (uint32_t k = 0; k < step->operand_count; k++) {
                PlanBuffer *buffer = &plan->buffers.items[step->operands[k]];
                if (buffer->last_step > last) {
                    keep_alive(buffer, first, last);
                }
            }
        }
    }
}

static void find_placement_order(const PlanBuilder *plan, const SymbolValues *largest,
                                 PlanProgram *program) {
    Work *work = plan->graph->work;
    uint32_t count = program->buffer_count;
    uint64_t *bytes = WORK_NEW(work, uint64_t, count);
    uint64_t *offsets = WORK_NEW(work, uint64_t, count);
    for (uint32_t i = 0; i < count; i++) {
        const int64_t most = (int64_t)1 << 44;
        int64_t size = expr_evaluate(plan->uses.items[i].bytes, largest);
        bytes[i] = (uint64_t)(size < 0 || size > most ? most : size);
    }
    void *scratch = work_allocate(work, placement_work_bytes(program), 1);
    place_buffers(program, bytes, offsets, scratch);
    uint32_t *order = WORK_NEW(work, uint32_t, count);
    program->placement_count = order_by_offset(program, offsets, order, scratch);
    program->placement_order = order;
}

PlanProgram build_program(Graph *graph, Target *target, PlanTables *tables, const SymbolValues *opt,
                          const SymbolValues *largest, const SymbolValues *bounds) {
    PlanBuilder plan = plan_begin(graph, tables, opt);
    plan.bounds = bounds;
    plan.homes = find_overwritten_inputs(graph);
    plan.nodes = split_merges(graph, plan.homes);
    if (target->device == THIMBLE_DEVICE_CUDA) {
        plan.device_sizes = find_device_sizes(graph);
    }
    lower_body(&plan, target, NULL, 0);
    keep_past_branches(&plan);
    PlanProgram program = {.step_count = (uint32_t)plan.steps.count,
                           .steps = plan.steps.items,
                           .buffer_count = (uint32_t)plan.buffers.count,
                           .buffers = plan.buffers.items};
    for (int i = 0; i < plan.buffers.count; i++) {
        if (plan.buffers.items[i].first_step == NO_STEP) {
            plan.buffers.items[i].first_step = 0;
        }
    }
    find_placement_order(&plan, largest, &program);
    return program;
}
