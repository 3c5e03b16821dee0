#include "builder/ir/interpreter.h"

#include "base/element.h"
#include "base/shape.h"
#include "builder/ir/algorithms/algorithm.h"
#include "builder/ir/checks.h"
#include "builder/ir/control.h"
#include "builder/ir/evaluator.h"
#include "builder/ir/folding.h"
#include "builder/ir/group.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/product_evaluator.h"
#include "builder/ir/random.h"
#include "builder/ir/views.h"

#include <math.h>
#include <string.h>

typedef struct Held {
    Tensor *tensor;
    void *elements;
    thimble_type type;
    size_t bytes;
} Held;

// The tensors that have been computed so far.
typedef struct Memory {
    Work *work;
    LIST(Held) held;
    SymbolValues symbols;
    Coarsening coarsening; // of all the floats that it holds
} Memory;

typedef struct Filler {
    char *next;
    size_t element_size;
} Filler;

static void fill(void *user, const void *elements, size_t count) {
    Filler *filler = user;
    memcpy(filler->next, elements, count * filler->element_size);
    filler->next += count * filler->element_size;
}

// `memory` may be NULL for a constant, whose shape is fixed.
static size_t bytes_of(const Memory *memory, const Tensor *tensor, thimble_type type) {
    const Expr *count = shape_element_count(tensor->graph, &tensor->shape);
    return (size_t)expr_evaluate(count, memory ? &memory->symbols : NULL) * type_size(type);
}

// The 16-bit floats are storage formats, so results between nodes are not rounded to them.
static thimble_type working_type(const Tensor *tensor) {
    return value_type_of(tensor->type) == VALUE_FLOAT ? THIMBLE_FLOAT32 : tensor->type;
}

static void *hold(Memory *memory, Tensor *tensor, thimble_type type) {
    Held held = {tensor, work_borrow(memory->work, bytes_of(memory, tensor, type) + 1), type,
                 bytes_of(memory, tensor, type)};
    LIST_PUSH(memory->work, memory->held, held);
    return held.elements;
}

static void settle(const Memory *memory, const Tensor *tensor, thimble_type type, void *elements) {
    if (type == THIMBLE_FLOAT32) {
        coarsen(memory->coarsening, elements, bytes_of(memory, tensor, type) / sizeof(float));
    }
}

static void release(Memory *memory) {
    for (int i = memory->held.count - 1; i >= 0; i--) {
        work_give_back(memory->work, memory->held.items[i].elements);
    }
}

static Held *find_held(const Memory *memory, const Tensor *tensor) {
    for (int i = memory->held.count - 1; i >= 0; i--) {
        if (memory->held.items[i].tensor == tensor) {
            return &memory->held.items[i];
        }
    }
    return NULL;
}

static void evaluate(Tensor *tensor, thimble_type type, ConstantSink sink, void *user);

static const void *elements_of(void *user, Tensor *tensor, thimble_type *type) {
    Memory *memory = user;
    const Held *held = find_held(memory, tensor_storage(tensor));
    if (held || !tensor->is_constant) { // what no round and no branch wrote has no elements
        *type = held ? held->type : tensor->type;
        return held ? held->elements : NULL;
    }
    *type = tensor->producer ? working_type(tensor) : tensor->type;
    void *elements = hold(memory, tensor, *type);
    if (tensor->producer) {
        evaluate(tensor, *type, fill, &(Filler){elements, type_size(*type)});
    } else {
        work_check(memory->work,
                   source_read(&constant_of(tensor)->literal, constant_of(tensor)->literal_offset,
                               elements, bytes_of(memory, tensor, *type),
                               work_error(memory->work)));
    }
    settle(memory, tensor, *type, elements);
    return elements;
}

// ---- Constants ----

static void stream_literal(const Tensor *tensor, ConstantSink sink, void *user) {
    enum {
        SLICE_BYTES = 1 << 18
    };
    Work *work = tensor->graph->work;
    size_t total = bytes_of(NULL, tensor, tensor->type);
    void *slice = work_borrow(work, SLICE_BYTES);
    for (size_t done = 0; done < total; done += SLICE_BYTES) {
        size_t size = total - done < SLICE_BYTES ? total - done : SLICE_BYTES;
        work_check(work, source_read(&constant_of(tensor)->literal,
                                     constant_of(tensor)->literal_offset + done, slice, size,
                                     work_error(work)));
        sink(user, slice, size / type_size(tensor->type));
    }
    work_give_back(work, slice);
}

typedef struct Converter {
    thimble_type from;
    thimble_type to;
    ConstantSink sink;
    void *user;
} Converter;

static void convert_floats(void *user, const void *elements, size_t count) {
    enum {
        PIECE = 1024
    };
    const Converter *converter = user;
    double piece[PIECE];
    for (size_t done = 0; done < count; done += PIECE) {
        size_t size = count - done < PIECE ? count - done : PIECE;
        for (size_t i = 0; i < size; i++) {
            Value value = value_load(converter->from, elements, (int64_t)(done + i));
            value_store(converter->to, piece, (int64_t)i, value);
        }
        converter->sink(converter->user, piece, size);
    }
}

static void evaluate(Tensor *tensor, thimble_type type, ConstantSink sink, void *user) {
    if (!tensor->producer && type == tensor->type) {
        stream_literal(tensor, sink, user);
        return;
    }
    if (!tensor->producer && type_is_float(type) && type_is_float(tensor->type)) {
        stream_literal(tensor, convert_floats, &(Converter){tensor->type, type, sink, user});
        return;
    }
    Graph *graph = tensor->graph;
    Node recipe = tensor->producer ? *tensor->producer
                                   : *graph_map_node(graph_tensor(graph, type, &tensor->shape),
                                                     load_in_place(tensor));
    recipe.values[0] = expr_cast(recipe_value(&recipe), type);
    Memory memory = {graph->work};
    evaluate_map(&recipe, 0, &(MapInputs){elements_of, &memory}, type, sink, user);
    release(&memory);
}

void evaluate_constant(Tensor *tensor, thimble_type type, ConstantSink sink, void *user) {
    double steps = folding_steps(tensor);
    require_folding_steps(tensor, steps);
    tensor->graph->folding_steps_left -= steps;
    evaluate(tensor, type, sink, user);
}

void make_literal(Tensor *recipe) {
    size_t bytes = bytes_of(NULL, recipe, recipe->type);
    char *elements = work_borrow(recipe->graph->work, bytes + 1);
    evaluate_constant(recipe, recipe->type, fill, &(Filler){elements, type_size(recipe->type)});
    constant_of(recipe)->literal = source_from_bytes(elements, bytes);
    recipe->producer = NULL;
    constant_of(recipe)->recipe_count = 0;
}

static void interpret_algorithm(Memory *memory, const OpaqueCall *call,
                                const HostElements *outputs) {
    HostElements inputs[MAX_ALGORITHM_TENSORS] = {0};
    for (int i = 0; i < call->inputs.count; i++) {
        if (call->inputs.items[i]) {
            inputs[i].data = (void *)elements_of(memory, call->inputs.items[i], &inputs[i].type);
        }
    }
    Value arguments[MAX_ALGORITHM_ARGUMENTS];
    evaluate_arguments(call, &memory->symbols, arguments);
    call->algorithm->interpret(memory->work, inputs, outputs, arguments);
}

void fold_algorithm(const OpaqueCall *call, Tensor **outputs, int output_count) {
    Graph *graph = outputs[0]->graph;
    HostElements results[MAX_NODE_OUTPUTS];
    for (int i = 0; i < output_count; i++) {
        thimble_type type = outputs[i]->type;
        results[i] = (HostElements){
            work_allocate(graph->work, bytes_of(NULL, outputs[i], type) + 1, 1), type};
    }
    Memory memory = {graph->work};
    interpret_algorithm(&memory, call, results);
    release(&memory);
    // What is computed earns no more steps, as a model's own weights do.
    Graph before = *graph;
    for (int i = 0; i < output_count; i++) {
        Source bytes =
            source_from_bytes(results[i].data, bytes_of(NULL, outputs[i], results[i].type));
        outputs[i] = graph_literal(graph, NULL, results[i].type, &outputs[i]->shape, &bytes, 0);
    }
    graph->folding_steps_left = before.folding_steps_left;
    graph->import_steps_left = before.import_steps_left;
}

static void find_largest(void *user, const void *elements, size_t count) {
    const float *values = elements;
    Constant *constant = user;
    float largest = 0;
    for (size_t i = 0; i < count; i++) {
        float magnitude = fabsf(values[i]);
        if (__builtin_expect(!(magnitude <= largest), 0)) {
            constant->has_non_finite |= !isfinite(magnitude);
            largest = isfinite(magnitude) ? magnitude : largest;
        }
    }
    constant->largest_finite = fmax(constant->largest_finite, largest);
}

// The bits of finite halves are in the order of their magnitudes.
static void find_largest_half(void *user, const void *elements, size_t count) {
    enum {
        MAGNITUDE = 0x7fff,
        INFINITE = 0x7c00
    };
    const uint16_t *halves = elements;
    Constant *constant = user;
    uint16_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        uint16_t magnitude = halves[i] & MAGNITUDE;
        if (__builtin_expect(magnitude > largest, 0)) {
            constant->has_non_finite |= magnitude >= INFINITE;
            largest = magnitude < INFINITE ? magnitude : largest;
        }
    }
    constant->largest_finite = fmax(constant->largest_finite, float16_to_float(largest));
}

double constant_magnitude(Tensor *tensor) {
    if (constant_of(tensor)->range_is_known) {
        return constant_of(tensor)->largest_finite;
    }
    const Expr *view = is_view_recipe(tensor) ? tensor->producer->values[0] : NULL;
    if (view && view->tensor) {
        constant_of(tensor)->largest_finite = constant_magnitude(view->tensor);
        constant_of(tensor)->has_non_finite = constant_of(view->tensor)->has_non_finite;
    } else if (!tensor->producer && tensor->type == THIMBLE_FLOAT16) {
        evaluate_constant(tensor, THIMBLE_FLOAT16, find_largest_half, constant_of(tensor));
    } else {
        evaluate_constant(tensor, THIMBLE_FLOAT32, find_largest, constant_of(tensor));
    }
    constant_of(tensor)->range_is_known = true;
    return constant_of(tensor)->largest_finite;
}

// ---- Whole graphs ----

static bool is_excused(const Tensor *input, const thimble_tensor *given) {
    return input_may_be_absent(input) && shape_elements(&given->shape) == 0;
}

static void bind_symbols(Memory *memory, const Tensor *input, const thimble_tensor *given) {
    for (int axis = 0; axis < input->shape.rank; axis++) {
        if (input->shape.dims[axis]->op == OP_SYMBOL) {
            memory->symbols.values[input->shape.dims[axis]->value.integer] =
                given->shape.dims[axis];
        }
    }
}

static void bind_shapes(Memory *memory, Graph *graph, const thimble_tensor *inputs) {
    for (int pass = 0; pass < 2; pass++) { // what is excused gives way
        for (int i = 0; i < graph->inputs.count; i++) {
            if (is_excused(graph->inputs.items[i], &inputs[i]) == (pass == 0)) {
                bind_symbols(memory, graph->inputs.items[i], &inputs[i]);
            }
        }
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        const Tensor *input = graph->inputs.items[i];
        bool is_alike = inputs[i].type == input->type && inputs[i].shape.rank == input->shape.rank;
        int mismatches = 0;
        for (int axis = 0; axis < input->shape.rank && is_alike; axis++) {
            mismatches += expr_evaluate(input->shape.dims[axis], &memory->symbols) !=
                          inputs[i].shape.dims[axis];
        }
        if (!is_alike || (mismatches > 0 && !is_excused(input, &inputs[i]))) {
            work_fail(graph->work, THIMBLE_ERROR_SHAPE, "input \"%s\" must be %s %s", input->name,
                      type_name(input->type), shape_to_string(graph, &input->shape));
        }
        if (input->mismatches) {
            memory->symbols.values[input->mismatches->value.integer] = mismatches;
        }
    }
}

// `trigger` is as constraint_trigger gives it.
static void check_constraints(const Memory *memory, const Graph *graph, int trigger) {
    for (int i = 0; i < graph->constraints.count; i++) {
        const Constraint *constraint = &graph->constraints.items[i];
        long long left = expr_evaluate(constraint->left, &memory->symbols);
        long long right = expr_evaluate(constraint->right, &memory->symbols);
        if (constraint_holds(constraint->kind, left, right) ||
            constraint_trigger(constraint) != trigger) {
            continue;
        }
        if (constraint->kind == CONSTRAINT_FORBIDS) {
            work_fail(graph->work, THIMBLE_ERROR_SHAPE, "node \"%s\": %s", constraint->node,
                      constraint->subject);
        }
        work_fail(graph->work, THIMBLE_ERROR_SHAPE, "node \"%s\": %s must be %s: %lld and %lld",
                  constraint->node, constraint->subject,
                  constraint->kind == CONSTRAINT_EQUAL ? "equal" : "within its limit", left, right);
    }
}

static void set_symbol(Memory *memory, const Expr *symbol, int64_t value) {
    const Symbol *entry = &symbol->graph->symbols.items[symbol->value.integer];
    int64_t most = entry->is_unbounded ? entry->max : expr_evaluate(entry->bound, &memory->symbols);
    if (entry->is_checked && (value < 0 || value > most)) {
        work_fail(memory->work, THIMBLE_ERROR_SHAPE,
                  "the size \"%s\" is %lld in this run, but must be from 0 to %lld", entry->name,
                  (long long)value, (long long)most);
    }
    memory->symbols.values[symbol->value.integer] = value;
    check_constraints(memory, symbol->graph, (int)symbol->value.integer);
}

static size_t offset_of_slice(const Memory *memory, const Tensor *part, thimble_type type) {
    if (!part->slice || !part->slice->begin) {
        return 0;
    }
    const Expr *row = expr_product(part->graph, part->shape.dims + 1, part->shape.rank - 1);
    return (size_t)expr_evaluate(expr_multiply(part->slice->begin, row), &memory->symbols) *
           type_size(type);
}

// Where a result goes. A tensor that is written again keeps what it holds, and grows if it must.
static char *place_for(Memory *memory, Tensor *result, thimble_type type) {
    size_t offset = offset_of_slice(memory, result, type);
    size_t bytes = offset + bytes_of(memory, result, type);
    Held *held = find_held(memory, tensor_storage(result));
    if (!held) {
        const Held fresh = {tensor_storage(result), work_borrow(memory->work, bytes + 1), type,
                            bytes};
        LIST_PUSH(memory->work, memory->held, fresh);
        return (char *)fresh.elements + offset;
    }
    if (held->bytes < bytes) {
        void *larger = work_borrow(memory->work, 2 * bytes);
        memcpy(larger, held->elements, held->bytes);
        work_give_back(memory->work, held->elements);
        held->elements = larger;
        held->bytes = 2 * bytes;
    }
    return (char *)held->elements + offset;
}

static void run_node(Memory *memory, const Node *node) {
    Node map = node_as_map(node);
    for (int k = 0; k < map.output_count; k++) {
        Tensor *result = map.outputs[k];
        thimble_type type = result->output_index >= 0 ? result->type : working_type(result);
        char *elements = place_for(memory, result, type);
        evaluate_map(&map, k, &(MapInputs){elements_of, memory, &memory->symbols}, type, fill,
                     &(Filler){elements, type_size(type)});
        settle(memory, result, type, elements);
        if (result->check) {
            require_check_passed(result, value_load(type, elements, 0).integer);
        }
        if (node->sets_symbol) {
            set_symbol(memory, node->sets_symbol, value_load(type, elements, 0).integer);
        }
    }
}

static void forget(Memory *memory, const Tensor *tensor) {
    Held *held = find_held(memory, tensor);
    work_give_back(memory->work, held->elements);
    *held = memory->held.items[--memory->held.count];
}

static void run_algorithm(Memory *memory, const Node *node) {
    HostElements outputs[MAX_NODE_OUTPUTS];
    for (int k = 0; k < node->output_count; k++) {
        Tensor *result = node->outputs[k];
        thimble_type type = result->output_index >= 0 ? result->type : working_type(result);
        outputs[k] = (HostElements){place_for(memory, result, type), type};
    }
    interpret_algorithm(memory, node->opaque, outputs);
}

static void run_product(Memory *memory, const Node *product) {
    const Shape *shape = &product->outputs[0]->shape;
    Graph *graph = product->outputs[0]->graph;
    Tensor *sums = graph_tensor(graph, THIMBLE_FLOAT32, shape);
    evaluate_sums(product, &(MapInputs){elements_of, memory, &memory->symbols},
                  hold(memory, sums, THIMBLE_FLOAT32));
    Node epilogue = *product;
    epilogue.kind = NODE_MAP;
    epilogue.axis_count = shape->rank;
    epilogue.reduced = 0;
    epilogue.values[0] =
        expr_replace(epilogue.values[0], expr_accumulator(graph, VALUE_FLOAT), load_in_place(sums));
    run_node(memory, &epilogue);
    forget(memory, sums);
}

// As in a context whose seed is 0.
static void run_draw(Memory *memory, const Node *node) {
    if (!find_held(memory, node->generator)) {
        memset(hold(memory, node->generator, THIMBLE_INT64), 0, sizeof(int64_t));
    }
    const Node draw = node_as_draw(node);
    run_node(memory, &draw);
}

static void run_step(Memory *memory, const Node *node) {
    if (node_is_variable_view(node)) {
        return;
    }
    if (node->group) {
        const NodeList *members = &node->group->members;
        for (int i = 0; i < members->count; i++) {
            run_step(memory, members->items[i]);
        }
        for (int i = 0; i + 1 < members->count; i++) {
            forget(memory, group_inner_tensor(node, i));
        }
    } else if (node->opaque) {
        run_algorithm(memory, node);
    } else if (node->generator) {
        run_draw(memory, node);
    } else if (has_plain_sums(node)) {
        run_product(memory, node);
    } else {
        run_node(memory, node);
    }
}

// Runs the nodes from `first` up to `end`, which are the body of `repeat` or the whole graph.
static void run_body(Memory *memory, Graph *graph, const Repeat *repeat, int first, int end) {
    while (first < end) {
        const Repeat *inner = node_repeat_below(graph->nodes.items[first], repeat);
        int next = first + 1;
        while (inner && next < end &&
               node_repeat_below(graph->nodes.items[next], repeat) == inner) {
            next++;
        }
        if (!inner) {
            run_step(memory, graph->nodes.items[first]);
        }
        for (int64_t round = 0; inner && round < expr_evaluate(inner->count, &memory->symbols);
             round++) {
            set_symbol(memory, inner->index, round);
            run_body(memory, graph, inner, first, next);
        }
        first = next;
    }
}

void interpret_graph(Graph *graph, const thimble_tensor *inputs, thimble_tensor *outputs) {
    interpret_coarsely(graph, (Coarsening){0}, inputs, outputs);
}

void interpret_coarsely(Graph *graph, Coarsening coarsening, const thimble_tensor *inputs,
                        thimble_tensor *outputs) {
    Memory memory = {graph->work, .symbols = graph_symbol_values(graph), .coarsening = coarsening};
    bind_shapes(&memory, graph, inputs);
    check_constraints(&memory, graph, -1);
    for (int i = 0; i < graph->inputs.count; i++) {
        Tensor *input = graph->inputs.items[i];
        void *elements = hold(&memory, input, input->type);
        if (shape_elements(&inputs[i].shape) == 0) {
            continue;
        }
        memcpy(elements, inputs[i].data, bytes_of(&memory, input, input->type));
        settle(&memory, input, input->type, elements);
    }
    run_body(&memory, graph, NULL, 0, graph->nodes.count);
    for (int i = 0; i < graph->outputs.count; i++) {
        Tensor *output = graph->outputs.items[i];
        size_t bytes = bytes_of(&memory, output, output->type);
        void *copy = work_allocate(graph->work, bytes + 1, 1);
        outputs[i] = (thimble_tensor){.shape.rank = output->shape.rank, .data = copy};
        memcpy(copy, elements_of(&memory, output, &outputs[i].type), bytes);
        if (output->varying_rank) {
            outputs[i].shape.rank = (int)expr_evaluate(output->varying_rank, &memory.symbols);
        }
        for (int axis = 0; axis < outputs[i].shape.rank; axis++) {
            outputs[i].shape.dims[axis] = expr_evaluate(output->shape.dims[axis], &memory.symbols);
        }
    }
    release(&memory);
}
