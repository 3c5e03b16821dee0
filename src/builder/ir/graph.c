#include "builder/ir/graph.h"

#include "base/element.h"
#include "builder/ir/expr_store.h"
#include "builder/ir/folding.h"
#include "builder/ir/interpreter.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"

#include <stdio.h>

Graph *graph_create(Work *work) {
    Graph *graph = WORK_NEW(work, Graph, 1);
    graph->work = work;
    graph->precision = THIMBLE_PRECISION_FP32;
    graph->half_type = graph->weight_type = THIMBLE_FLOAT16;
    graph->store = expr_store_create(work);
    graph->packed_constants = (Table){work};
    graph->branches = (Table){work};
    graph->constraint_places = (Table){work};
    graph->folding_steps_left = FOLDING_STEPS;
    graph->import_steps_left = IMPORT_STEPS;
    return graph;
}

void graph_fail(Graph *graph, thimble_status status, const char *format, ...) {
    char message[sizeof((thimble_error *)NULL)->message];
    va_list list;
    va_start(list, format);
    vsnprintf(message, sizeof message, format, list);
    va_end(list);
    if (graph->origin) {
        work_fail(graph->work, status, "node \"%s\": %s", graph->origin, message);
    }
    work_fail(graph->work, status, "%s", message);
}

// ---- Tensors ----

static void check_shape(Graph *graph, const Shape *shape) {
    const double most_elements = 0x1p48;
    if (shape->rank > MAX_RANK) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED, "a tensor has %d axes; the limit is %d",
                   shape->rank, MAX_RANK);
    }
    double least_elements = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        const Expr *dim = shape->dims[axis];
        if (dim->max < 0) {
            graph_fail(graph, THIMBLE_ERROR_MODEL, "the shape %s has a negative size",
                       shape_to_string(graph, shape));
        }
        if (dim->min < 0) {
            graph_require_at_most(graph, expr_times(dim, -1), expr_integer(graph, 0),
                                  "the amount by which the input is too small");
        }
        least_elements *= dim->min > 1 ? (double)dim->min : 1;
        if (dim->min > MAX_DIMENSION || least_elements > most_elements) {
            graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED, "a tensor of shape %s is too large",
                       shape_to_string(graph, shape));
        }
    }
}

Tensor *graph_tensor(Graph *graph, thimble_type type, const Shape *shape) {
    check_shape(graph, shape);
    Tensor *tensor = WORK_NEW(graph->work, Tensor, 1);
    *tensor = (Tensor){.graph = graph,
                       .id = graph->tensor_count++,
                       .name = graph->origin ? graph->origin : "",
                       .type = type,
                       .shape = *shape,
                       .input_index = -1,
                       .output_index = -1,
                       .stored_type = type,
                       .row_alignment = 1,
                       .lasts_one_round = graph->repeat != NULL};
    for (int axis = 0; axis < MAX_RANK; axis++) {
        tensor->order[axis] = axis;
    }
    return tensor;
}

Tensor *graph_tensor_like(const Tensor *model, const Shape *shape) {
    Tensor *tensor = graph_tensor(model->graph, model->type, shape);
    tensor->name = model->name;
    tensor->stored_type = model->stored_type;
    tensor->keeps_fp32 = model->keeps_fp32;
    tensor->stays_float = model->stays_float;
    tensor->is_coordinate = model->is_coordinate;
    tensor->may_be_huge = model->may_be_huge;
    tensor->row_alignment = model->row_alignment;
    for (int place = 0; place < MAX_RANK; place++) {
        tensor->order[place] = model->order[place];
    }
    return tensor;
}

TensorList activations_of(Graph *graph) {
    TensorList tensors = {0};
    for (int i = 0; i < graph->inputs.count; i++) {
        LIST_PUSH(graph->work, tensors, graph->inputs.items[i]);
    }
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        for (int k = 0; k < node->output_count; k++) {
            LIST_PUSH(graph->work, tensors, node->outputs[k]);
        }
    }
    return tensors;
}

Tensor *graph_input(Graph *graph, const char *name, thimble_type type, const Shape *shape) {
    Tensor *tensor = graph_tensor(graph, type, shape);
    tensor->name = name;
    tensor->input_index = graph->inputs.count;
    tensor->dim_names = WORK_NEW(graph->work, const char *, MAX_RANK);
    LIST_PUSH(graph->work, graph->inputs, tensor);
    return tensor;
}

bool input_may_be_absent(const Tensor *input) {
    bool has_names = false;
    for (int axis = 0; input->input_index >= 0 && axis < input->shape.rank; axis++) {
        has_names |= input->dim_names[axis] && input->dim_names[axis][0];
    }
    return has_names && !input->is_always_read;
}

void graph_use_input(Tensor *tensor) {
    Graph *graph = tensor->graph;
    tensor->is_always_read |= !graph->repeat;
    if (!input_may_be_absent(tensor)) {
        return;
    }
    if (!tensor->mismatches) {
        tensor->mismatches = graph_symbol(graph, tensor->name, 0, MAX_RANK, 0);
    }
    graph_require_at_most(graph, tensor->mismatches, expr_integer(graph, 0),
                          work_format(graph->work,
                                      "the number of axes on which the empty input \"%s\" differs "
                                      "from others of the same name",
                                      tensor->name));
}

// The element count of a shape that is small enough to fold, or else -1.
static int folded_count(Graph *graph, const Shape *shape) {
    const Expr *count = shape_element_count(graph, shape);
    return shape_is_fixed(shape) && count->max <= MAX_FOLDED_ELEMENTS ? (int)count->max : -1;
}

Tensor *graph_literal(Graph *graph, const char *name, thimble_type type, const Shape *shape,
                      const Source *source, uint64_t offset) {
    Tensor *tensor = graph_tensor(graph, type, shape);
    tensor->name = name ? name : tensor->name;
    tensor->is_constant = true;
    constant_of(tensor)->literal = *source;
    constant_of(tensor)->literal_offset = offset;
    double weights = (double)shape_element_count(graph, shape)->max;
    graph->folding_steps_left += FOLDING_STEPS_PER_WEIGHT * weights;
    graph->import_steps_left += IMPORT_STEPS_PER_WEIGHT * weights;

    int count = folded_count(graph, shape);
    if (count >= 0) {
        int64_t bytes[MAX_FOLDED_ELEMENTS];
        const Expr **elements = WORK_NEW(graph->work, const Expr *, (size_t)count + 1);
        if (count > 0) {
            work_check(graph->work,
                       source_read(source, offset, bytes, (size_t)count * type_size(type),
                                   work_error(graph->work)));
        }
        for (int i = 0; i < count; i++) {
            elements[i] = expr_constant(graph, value_type_of(type), value_load(type, bytes, i));
        }
        tensor->elements = elements;
    }
    return tensor;
}

// ---- Nodes ----

Node *graph_map_node(Tensor *output, const Expr *value) {
    Graph *graph = output->graph;
    Node *node = WORK_NEW(graph->work, Node, 1);
    node->kind = NODE_MAP;
    node->axis_count = output->shape.rank;
    for (int axis = 0; axis < output->shape.rank; axis++) {
        node->extents[axis] = output->shape.dims[axis];
    }
    node->output_count = 1;
    node->outputs[0] = output;
    node->values[0] = value;
    node->repeat = graph->repeat;
    if (graph->origin) {
        LIST_PUSH(graph->work, node->origins, graph->origin);
    }
    output->producer = node;
    return node;
}

static const Expr *element_at(const Expr *position, const Expr *const *elements, int begin,
                              int end) {
    if (end - begin == 1) {
        return elements[begin];
    }
    int middle = (begin + end) / 2;
    return expr_select(expr_less(position, expr_integer(position->graph, middle)),
                       element_at(position, elements, begin, middle),
                       element_at(position, elements, middle, end));
}

Tensor *graph_from_elements(Graph *graph, thimble_type type, const Shape *shape,
                            const Expr *const *elements) {
    Tensor *tensor = graph_tensor(graph, type, shape);
    int count = folded_count(graph, shape);
    const Expr **cast = WORK_NEW(graph->work, const Expr *, (size_t)count + 1);
    tensor->is_constant = true;
    for (int i = 0; i < count; i++) {
        cast[i] = expr_cast(elements[i], type);
        tensor->is_constant &= expr_is_constant(cast[i]);
    }
    tensor->elements = cast;

    if (tensor->is_constant) {
        void *bytes = work_allocate(graph->work, (size_t)count + 1, type_size(type));
        for (int i = 0; i < count; i++) {
            value_store(type, bytes, i, cast[i]->value);
        }
        constant_of(tensor)->literal = source_from_bytes(bytes, (size_t)count * type_size(type));
        return tensor;
    }
    const Expr *indices[MAX_RANK];
    shape_indices(shape, indices);
    const Expr *position = flatten_indices(graph, indices, shape->dims, shape->rank);
    Node *node = graph_map_node(tensor, element_at(position, cast, 0, count));
    LIST_PUSH(graph->work, graph->nodes, node);
    return tensor;
}

// Gives a small map's result element by element, if each is a size. Otherwise returns NULL.
static Tensor *fold_elements(const Node *node, const TensorList *inputs) {
    Tensor *output = node->outputs[0];
    Graph *graph = output->graph;
    int count = folded_count(graph, &output->shape);
    const Expr *terms = node_extent_product(node, node->reduced);
    if (count < 0 || !expr_is_constant(terms) || terms->max > MAX_FOLDED_ELEMENTS) {
        return NULL;
    }
    for (int i = 0; i < inputs->count && count > 0; i++) {
        if (!inputs->items[i]->elements) {
            return NULL;
        }
    }
    const Expr *value = node_unroll(node, node->values[0]);
    const Expr *elements[MAX_FOLDED_ELEMENTS] = {0};
    for (int i = 0; i < count; i++) {
        const Expr *indices[MAX_RANK];
        unflatten_index(expr_integer(graph, i), output->shape.dims, output->shape.rank, indices);
        elements[i] = expr_substitute(value, indices, output->shape.rank);
        if (!expr_is_size(elements[i])) {
            return NULL;
        }
    }
    return graph_from_elements(graph, output->type, &output->shape, elements);
}

typedef struct ElementReader {
    const Tensor *tensor;
    const Expr **next;
} ElementReader;

static void read_elements(void *user, const void *bytes, size_t count) {
    ElementReader *reader = user;
    thimble_type type = reader->tensor->type;
    for (size_t i = 0; i < count; i++) {
        *reader->next++ = expr_constant(reader->tensor->graph, value_type_of(type),
                                        value_load(type, bytes, (int64_t)i));
    }
}

const Expr *const *evaluate_elements(Tensor *tensor, int count) {
    const Expr **elements = WORK_NEW(tensor->graph->work, const Expr *, (size_t)count + 1);
    evaluate_constant(tensor, tensor->type, read_elements, &(ElementReader){tensor, elements});
    return elements;
}

static void keep_as_recipe(Tensor *constant, const TensorList *inputs) {
    constant_of(constant)->recipe_count = 1;
    for (int i = 0; i < inputs->count; i++) {
        constant_of(constant)->recipe_count += constant_of(inputs->items[i])->recipe_count;
        constant_of(constant)->is_postponed |= constant_of(inputs->items[i])->is_postponed;
    }
    if (constant_of(constant)->recipe_count > MOST_RECIPES) {
        fold_recipe(constant);
    }
    int count = folded_count(constant->graph, &constant->shape);
    if (count >= 0 && take_import_steps(constant)) {
        constant->elements = evaluate_elements(constant, count);
    }
}

// Folds a map, keeps it as a recipe, or adds it to the graph.
static Tensor *add_map(Node *node) {
    Tensor *output = node->outputs[0];
    Graph *graph = output->graph;
    TensorList inputs = node_inputs(node);
    if (inputs.count > MAX_NODE_TENSORS) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED, "it reads %d tensors at once; the limit is %d",
                   inputs.count, MAX_NODE_TENSORS);
    }
    Tensor *folded = fold_elements(node, &inputs);
    if (folded) {
        return folded;
    }

    output->is_constant = !(node->values[0]->contents & HAS_SYMBOL);
    for (int axis = 0; axis < node->axis_count; axis++) {
        output->is_constant &= expr_is_constant(node->extents[axis]);
    }
    for (int i = 0; i < inputs.count; i++) {
        output->is_constant &= inputs.items[i]->is_constant;
    }
    if (output->is_constant) {
        keep_as_recipe(output, &inputs);
    } else {
        LIST_PUSH(graph->work, graph->nodes, node);
    }
    return output;
}

Tensor *graph_map(Graph *graph, thimble_type type, const Shape *shape, const Expr *value) {
    return add_map(graph_map_node(graph_tensor(graph, type, shape), expr_cast(value, type)));
}

Tensor *graph_output(Graph *graph, const char *name, Tensor *value) {
    Tensor *output = value;
    // Fusion could not remove the copy of a plugin's result, which has the right layout already.
    if (!value->is_plain || value->output_index >= 0) {
        output = graph_tensor(graph, value->type, &value->shape);
        Node *copy = graph_map_node(output, load_in_place(value));
        LIST_PUSH(graph->work, graph->nodes, copy);
    }
    output->name = name;
    output->output_index = graph->outputs.count;
    output->dim_names = WORK_NEW(graph->work, const char *, MAX_RANK);
    LIST_PUSH(graph->work, graph->outputs, output);
    return output;
}

// The size that an integer sum adds up again and again, or NULL. Exporters ask for a sequence's
// length by summing its mask, which is all ones where the engine supplies it.
static const Expr *repeated_term(const Expr *sum) {
    bool is_sum = sum->op == OP_REDUCE_SUM && sum->type == VALUE_INTEGER;
    const Expr *term = is_sum ? sum->arguments[0] : NULL;
    while (term && term->op == OP_LOAD && expr_is(term->arguments[0], 1)) {
        const Node *node = term->tensor->producer;
        bool is_map = node && node->kind == NODE_MAP && !node->reduced && !node->repeat;
        term = is_map && !term->tensor->is_frozen ? node->values[0] : NULL;
    }
    return term && expr_is_size(term) ? term : NULL;
}

Tensor *graph_reduce(Graph *graph, thimble_type type, int rank, const Expr *const *extents,
                     int axis_count, uint32_t reduced, const Expr *value) {
    if (rank > MAX_RANK || axis_count > MAX_AXES) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED, "it needs more than %d axes", MAX_AXES);
    }
    Shape shape = {rank};
    for (int axis = 0; axis < rank; axis++) {
        shape.dims[axis] = reduced >> axis & 1 ? expr_integer(graph, 1) : extents[axis];
    }
    const Expr *total = repeated_term(value);
    for (int axis = 0; total && axis < axis_count; axis++) {
        total = reduced >> axis & 1 ? expr_multiply(total, extents[axis]) : total;
    }
    if (total) {
        return graph_map(graph, type, &shape, total);
    }
    Node *node = graph_map_node(graph_tensor(graph, type, &shape), expr_cast(value, type));
    node->axis_count = axis_count;
    node->reduced = reduced;
    for (int axis = 0; axis < axis_count; axis++) {
        node->extents[axis] = extents[axis];
    }
    return add_map(node);
}

static Node *add_product(Graph *graph, NodeKind kind, thimble_type type, const Shape *shape) {
    const Expr *sum = expr_cast(expr_accumulator(graph, value_type_of(type)), type);
    Node *node = graph_map_node(graph_tensor(graph, type, shape), sum);
    node->kind = kind;
    LIST_PUSH(graph->work, graph->nodes, node);
    return node;
}

Tensor *graph_matmul(Graph *graph, thimble_type type, const Shape *shape, const Expr *depth,
                     const Expr *left, const Expr *right) {
    Node *node = add_product(graph, NODE_MATMUL, type, shape);
    node->reduced = 1U << shape->rank;
    node->extents[node->axis_count++] = depth;
    node->left = left;
    node->right = right;
    return node->outputs[0];
}

Tensor *graph_conv(Graph *graph, const Shape *shape, Tensor *input, Tensor *weights,
                   const Convolution *conv) {
    Node *node = add_product(graph, NODE_CONV, input->type, shape);
    node->conv = *conv;
    node->conv.input = input->shape;
    node->conv.weights = weights->shape;
    node->left = load_in_place(input);
    node->right = load_in_place(weights);
    return node->outputs[0];
}
