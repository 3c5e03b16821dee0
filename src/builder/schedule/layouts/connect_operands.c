// Gives each convolution and matmul operands that its kernel can read. In order of preference: the
// view behind the operand, in place; the operand as it is; the same with padded rows; a copy.
#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/usage.h"
#include "builder/schedule/layouts/layouts.h"

typedef struct Connector {
    Graph *graph;
    const Target *target;
    NodeList nodes; // the new running order
    // By tensor id.
    bool *is_settled; // a product already counts on its layout
    Tensor **matmul_copies;
    Tensor **conv_copies;
} Connector;

// What a side reads, without the zero point and the conversion that bytes have around them.
static const Expr *stored_side(const Node *node, OperandSide side) {
    const Expr *operand = side == OPERAND_LEFT ? node->left : node->right;
    ByteOperand bytes;
    return as_byte_operand(operand, &bytes) ? bytes.stored : operand;
}

// The side with something else stored in it.
static const Expr *side_reading(const Node *node, OperandSide side, const Expr *stored) {
    ByteOperand bytes;
    bool is_bytes = as_byte_operand(side == OPERAND_LEFT ? node->left : node->right, &bytes);
    return is_bytes ? byte_operand(stored, bytes.zero) : stored;
}

static bool try_operand(Connector *connector, Node *node, OperandSide side, const Expr *stored) {
    const Expr *operand = side_reading(node, side, stored);
    if (operand != stored && !as_byte_operand(operand, &(ByteOperand){0})) {
        return false;
    }
    Node trial = *node;
    *(side == OPERAND_LEFT ? &trial.left : &trial.right) = operand;
    if (node_inputs(&trial).count > MAX_NODE_TENSORS ||
        !connector->target->can_read(connector->target, node, side, operand)) {
        return false;
    }
    *node = trial;
    ExprList loads = {0};
    expr_collect_loads(operand, &loads);
    for (int i = 0; i < loads.count; i++) {
        connector->is_settled[loads.items[i]->tensor->id] = true;
    }
    return true;
}

static bool try_view(Connector *connector, Node *node, OperandSide side, const Expr *load) {
    const Tensor *tensor = load->tensor;
    if (tensor->is_constant || !is_pointwise_result(tensor) || leaves_engine(tensor) ||
        !value_is_view(tensor->producer->values[0])) {
        return false;
    }
    // A view of constants that is not itself one has a dynamic shape, so it cannot be packed.
    const Expr *view = inline_load(load);
    if (value_is_constant(view) || !try_operand(connector, node, side, view)) {
        return false;
    }
    node_add_origins(node, tensor->producer);
    return true;
}

// The target counts in 16-bit elements, so rows of bytes need twice as many.
static int row_alignment_for(const Target *target, const Tensor *tensor) {
    if (target->row_alignment <= 1) {
        return 1;
    }
    return type_is_byte(tensor->type) ? 2 * target->row_alignment : target->row_alignment;
}

static const Expr *read_camera_bytes(const Expr *part, void *user) {
    (void)user;
    bool is_decoded = part->op == OP_LOAD && part->tensor->is_decoded_input;
    return is_decoded && !part->tensor->is_constant ? inline_load(part) : part;
}

static void try_decoding(Connector *connector, Node *node, OperandSide side, const Expr *operand) {
    const Expr *decoding = expr_rewrite(operand, read_camera_bytes, NULL);
    if (decoding != operand) {
        try_operand(connector, node, side, decoding);
    }
}

// What a residual branch starts with cannot be its producer's epilogue, since the sum needs the
// tensor as it was.
static void try_activating(Connector *connector, Node *node) {
    const Expr *load = node->left;
    const Target *target = connector->target;
    if (!target->activates_input || !target->activates_input(node) || load->op != OP_LOAD ||
        load->type != VALUE_FLOAT || load->tensor->is_constant ||
        !is_pointwise_result(load->tensor) || leaves_engine(load->tensor)) {
        return;
    }
    const Node *map = load->tensor->producer;
    ExprList reads = node_loads(map);
    if (reads.count == 1 && reads.items[0]->type == VALUE_FLOAT && map->repeat == node->repeat &&
        value_is_cheap(map->values[0]) &&
        try_operand(connector, node, OPERAND_LEFT, inline_load(load))) {
        node_add_origins(node, map);
    }
}

static bool try_padding(Connector *connector, Node *node, OperandSide side, const Expr *load) {
    Tensor *tensor = load->tensor;
    if (connector->target->row_alignment <= 1 || !tensor->producer || tensor->is_constant ||
        leaves_engine(tensor) || tensor->is_frozen || connector->is_settled[tensor->id]) {
        return false;
    }
    tensor->row_alignment = row_alignment_for(connector->target, tensor);
    if (try_operand(connector, node, side, load)) {
        return true;
    }
    tensor->row_alignment = 1;
    return false;
}

static Tensor *copy_for(Connector *connector, const Node *node, Tensor *tensor) {
    Tensor **copies = node->kind == NODE_CONV ? connector->conv_copies : connector->matmul_copies;
    Tensor **known = &copies[tensor->id];
    if (*known && (*known)->producer->repeat == node->repeat) {
        return *known;
    }
    Graph *graph = connector->graph;
    const Target *target = connector->target;
    Tensor *copy = graph_tensor(graph, tensor->type, &tensor->shape);
    copy->name = tensor->name;
    copy->row_alignment = row_alignment_for(target, tensor);
    if (value_type_of(tensor->type) == VALUE_FLOAT) {
        bool is_halved = graph->precision == THIMBLE_PRECISION_FP16 &&
                         target->device == THIMBLE_DEVICE_CUDA && !tensor->may_be_huge;
        copy->stored_type = is_halved ? graph->half_type : THIMBLE_FLOAT32;
    }
    if (node->kind == NODE_CONV) {
        make_channels_last(copy);
    }
    Node *map = graph_map_node(copy, load_in_place(tensor));
    map->repeat = node->repeat;
    node_add_origins(map, node);
    if (map->origins.count > 1) {
        map->origins.count = 1; // the product itself, without its epilogue
    }
    LIST_PUSH(graph->work, connector->nodes, map);
    *known = copy;
    return copy;
}

static void connect(Connector *connector, Node *node, OperandSide side) {
    const Expr **operand = side == OPERAND_LEFT ? &node->left : &node->right;
    const Expr *load = stored_side(node, side);
    if (load->op != OP_LOAD || (side == OPERAND_RIGHT && load->tensor->is_constant)) {
        return;
    }
    if (try_view(connector, node, side, load) || try_operand(connector, node, side, load) ||
        try_padding(connector, node, side, load)) {
        try_decoding(connector, node, side, stored_side(node, side));
        return;
    }
    Tensor *copy = copy_for(connector, node, load->tensor);
    *operand =
        side_reading(node, side, expr_load_if(copy, load->arguments + 1, load->arguments[0]));
}

void connect_operands(Graph *graph, const Target *target) {
    size_t count = (size_t)graph->tensor_count;
    Connector connector = {.graph = graph,
                           .target = target,
                           .is_settled = WORK_NEW(graph->work, bool, count),
                           .matmul_copies = WORK_NEW(graph->work, Tensor *, count),
                           .conv_copies = WORK_NEW(graph->work, Tensor *, count)};
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        if (node->left) {
            connect(&connector, node, OPERAND_LEFT);
            try_activating(&connector, node);
            connect(&connector, node, OPERAND_RIGHT);
        }
        LIST_PUSH(graph->work, connector.nodes, node);
    }
    graph->nodes = connector.nodes;
}
