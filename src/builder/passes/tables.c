#include "builder/passes/tables.h"

#include "builder/ir/bytes.h"
#include "builder/ir/exact_halves.h"
#include "builder/ir/folding.h"
#include "builder/ir/interpreter.h"
#include "builder/ir/node.h"
#include "builder/ir/quantized.h"
#include "builder/ir/views.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

#include <string.h>

enum {
    FEWEST_SHARED_ELEMENTS = 1 << 14
};

bool is_look_up(const Expr *load) {
    return load->op == OP_LOAD && load->tensor->is_constant && load->tensor->shape.rank >= 2 &&
           load->arguments[1]->contents & HAS_LOAD;
}

// The axis of the tensor that follows `line`, if the load reads all of it at those two indices.
static int axis_of_line(const Expr *load, const Expr *line, const Expr *k) {
    const Tensor *tensor = load->tensor;
    if (!tensor || !tensor->is_constant || tensor->shape.rank != 2 ||
        !expr_is(load->arguments[0], 1)) {
        return -1;
    }
    for (int axis = 0; axis < 2; axis++) {
        if (load->arguments[1 + axis] == line && load->arguments[2 - axis] == k &&
            tensor->shape.dims[axis]->max == line->max + 1 &&
            tensor->shape.dims[1 - axis]->max == k->max + 1) {
            return axis;
        }
    }
    return -1;
}

WeightLines weight_lines(Tensor *tensor, int axis) {
    const Expr *at[MAX_RANK];
    shape_indices(&tensor->shape, at);
    const Expr *load = is_view_recipe(tensor) ? tensor->producer->values[0] : NULL;
    int inner = load ? axis_of_line(load, at[axis], at[1 - axis]) : -1;
    return inner < 0 ? (WeightLines){tensor, axis} : weight_lines(load->tensor, inner);
}

WeightLines matmul_lines(const Node *node) {
    if (node->kind != NODE_MATMUL || node->right->contents & HAS_SYMBOL) {
        return (WeightLines){0};
    }
    int columns = node_channel_axis(node);
    const Expr *load = has_byte_weights(node) ? node->right->arguments[0] : node->right;
    int axis = axis_of_line(load, node_index(node, columns), node_index(node, columns + 1));
    return axis < 0 ? (WeightLines){0} : weight_lines(load->tensor, axis);
}

// A tensor with those lines as its rows.
static Tensor *as_rows(WeightLines lines) {
    return lines.axis == 0 ? lines.tensor : view_transpose(lines.tensor, (int[]){1, 0});
}

static bool is_large_look_up(const Expr *load) {
    return is_look_up(load) && (matrix_of_words(load->tensor) ||
                                typical_elements(load->tensor) >= FEWEST_SHARED_ELEMENTS);
}

static void rewrite_maps(Graph *graph, ExprRewriter rewriter, void *user) {
    for (int i = 0; i < graph->nodes.count; i++) {
        if (graph->nodes.items[i]->kind == NODE_MAP) {
            node_rewrite(graph->nodes.items[i], rewriter, user);
        }
    }
}

// ---- Finding the copies that an exporter made ----

// A sum over the weights and their places, so it is the same in whichever order they come.
typedef struct Fingerprint {
    uint64_t sum;
    int64_t row_length;
    uint64_t steps[2]; // of a place, along each axis
    int64_t row;
    int64_t column;
} Fingerprint;

static uint64_t scrambled(uint64_t x) {
    for (int round = 0; round < 2; round++) {
        x = (x ^ x >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return x ^ x >> 32;
}

static void add_to_fingerprint(void *user, const void *elements, size_t count) {
    Fingerprint print = *(Fingerprint *)user; // a copy can stay in registers
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, (const float *)elements + i, sizeof bits);
        uint64_t place =
            (uint64_t)print.row * print.steps[0] + (uint64_t)print.column * print.steps[1];
        print.sum += scrambled(scrambled(place) ^ bits);
        if (++print.column == print.row_length) {
            print.column = 0;
            print.row++;
        }
    }
    *(Fingerprint *)user = print;
}

static uint64_t fingerprint_of(Table *known, WeightLines lines) {
    int key[] = {lines.tensor->id, lines.axis};
    Fingerprint *print = table_find(known, key, sizeof key);
    if (!print) {
        const Shape *shape = &lines.tensor->shape;
        print = WORK_NEW(known->work, Fingerprint, 1);
        *print = (Fingerprint){.row_length = shape->dims[1]->max, .steps = {1, 1}};
        print->steps[lines.axis] = (uint64_t)shape->dims[1 - lines.axis]->max;
        evaluate_constant(lines.tensor, THIMBLE_FLOAT32, add_to_fingerprint, print);
        table_put(known, key, sizeof key, print);
    }
    return print->sum;
}

static bool have_one_shape(WeightLines a, WeightLines b) {
    return a.tensor->type == b.tensor->type &&
           a.tensor->shape.dims[a.axis] == b.tensor->shape.dims[b.axis] &&
           a.tensor->shape.dims[1 - a.axis] == b.tensor->shape.dims[1 - b.axis];
}

static const Expr *read_original(const Expr *load, void *fingerprints) {
    if (!is_large_look_up(load) || load->tensor->shape.rank != 2 || load->type != VALUE_FLOAT) {
        return load;
    }
    const NodeList *nodes = &load->graph->nodes;
    WeightLines table = weight_lines(load->tensor, 0);
    for (int i = nodes->count - 1; i >= 0; i--) {
        WeightLines lines = matmul_lines(nodes->items[i]);
        if (!lines.tensor || !have_one_shape(lines, table)) {
            continue;
        }
        if (lines.tensor == table.tensor) {
            break;
        }
        if (fingerprint_of(fingerprints, lines) == fingerprint_of(fingerprints, table)) {
            return expr_load_if(as_rows(lines), load->arguments + 1, load->arguments[0]);
        }
    }
    return load;
}

void tie_tables(Graph *graph, const Target *target) {
    (void)target;
    rewrite_maps(graph, read_original, &(Table){graph->work});
}

// ---- Sharing the packed copy ----

typedef struct TableSharing {
    const Target *target;
    const Node *matmul;
    WeightLines lines;
    QuantizedWeights quantized; // if there are no lines
} TableSharing;

static const Expr *read_packed_codes(const Expr *load, void *user) {
    const TableSharing *sharing = user;
    const QuantizedMatrix *matrix = sharing->quantized.matrix;
    const Tensor *part = load->op == OP_LOAD ? load->tensor : NULL;
    if (!part || (part != matrix->words && part != matrix->scales && part != matrix->zeros)) {
        return load;
    }
    const QuantizedMatrix *packed =
        pack_quantized_weights(&sharing->quantized, sharing->target->weight_lanes);
    Tensor *copy = part == matrix->words    ? packed->words
                   : part == matrix->scales ? packed->scales
                                            : packed->zeros;
    return expr_guard(load_of_line(copy, load->arguments[1], load->arguments[2]),
                      load->arguments[0]);
}

static const Expr *read_packed_weights(const Expr *load, void *user) {
    const TableSharing *sharing = user;
    if (!is_large_look_up(load) || load->tensor->shape.rank != 2) {
        return load;
    }
    WeightLines table = weight_lines(load->tensor, 0);
    bool is_tied = table.tensor == sharing->lines.tensor && table.axis == sharing->lines.axis;
    const Expr *packed =
        is_tied ? sharing->target->packed_weight(sharing->target, sharing->matmul) : NULL;
    if (!packed ||
        (packed->tensor->stored_type != load->tensor->stored_type && !is_exact_as_halves(load))) {
        return load;
    }
    const Expr *indices[MAX_AXES] = {0};
    indices[node_channel_axis(sharing->matmul)] = load->arguments[1];
    indices[node_channel_axis(sharing->matmul) + 1] = load->arguments[2];
    return expr_guard(expr_substitute(packed, indices, MAX_AXES), load->arguments[0]);
}

static bool has_large_look_up(const Node *node) {
    ExprList loads = node->kind == NODE_MAP ? node_loads(node) : (ExprList){0};
    for (int i = 0; i < loads.count; i++) {
        if (is_large_look_up(loads.items[i])) {
            return true;
        }
    }
    return false;
}

static void share_with(const Target *target, const Node *matmul, const NodeList *look_ups) {
    TableSharing sharing = {target, matmul, matmul_lines(matmul)};
    bool has_codes = as_quantized_weights(matmul, &sharing.quantized) &&
                     sharing.quantized.lines == sharing.quantized.matrix->lines;
    for (int i = 0; i < look_ups->count && (has_codes || sharing.lines.tensor); i++) {
        node_rewrite(look_ups->items[i], has_codes ? read_packed_codes : read_packed_weights,
                     &sharing);
    }
}

void share_tables(Graph *graph, const Target *target) {
    NodeList look_ups = {0};
    for (int i = 0; i < graph->nodes.count; i++) {
        if (has_large_look_up(graph->nodes.items[i])) {
            LIST_PUSH(graph->work, look_ups, graph->nodes.items[i]);
        }
    }
    for (int i = 0; i < graph->nodes.count && look_ups.count > 0; i++) {
        share_with(target, graph->nodes.items[i], &look_ups);
    }
}
