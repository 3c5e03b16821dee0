// Keeps out of float16 the integers that a model holds in floats, if they can be beyond 2,048 (or
// 256), where it starts to skip some: positions, counts and identifiers. Once one is scaled down,
// or meets other data, it is a number like any other.
#include "base/element.h"
#include "builder/ir/expr_map.h"
#include "builder/ir/interpreter.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/flow.h"
#include "builder/passes/passes.h"

#include <math.h>

static double last_consecutive(thimble_type type) {
    return type == THIMBLE_BFLOAT16 ? 256 : 2048;
}

// What arithmetic on several gives is the first of these that any of them is.
typedef enum Origin {
    ORIGIN_DATA,
    ORIGIN_INTEGERS,
    ORIGIN_CONSTANTS
} Origin;

typedef struct Magnitude {
    Origin origin;
    double largest; // of the magnitudes, unless they are data
} Magnitude;

typedef struct MagnitudeWalk {
    const Node *node;
    const Magnitude *tensors; // by id
    ExprMap known;
} MagnitudeWalk;

static Magnitude range_of(MagnitudeWalk *walk, const Expr *value);

static Magnitude joined(Magnitude a, Magnitude b, double largest) {
    return (Magnitude){a.origin < b.origin ? a.origin : b.origin, largest};
}

static Magnitude product_range(Magnitude a, Magnitude b) {
    bool shrinks = (a.origin == ORIGIN_CONSTANTS && a.largest < 1) ||
                   (b.origin == ORIGIN_CONSTANTS && b.largest < 1);
    return shrinks ? (Magnitude){ORIGIN_DATA} : joined(a, b, a.largest * b.largest);
}

static Magnitude sum_range(const Node *node, Magnitude term) {
    Node product = node_as_product(node);
    term.largest *= (double)node_extent_product(&product, product.reduced)->max;
    return term;
}

static Magnitude binary_range(const Expr *part, Magnitude a, Magnitude b) {
    if (part->op == OP_MULTIPLY) {
        return product_range(a, b);
    }
    if (part->op == OP_SELECT && (a.origin == ORIGIN_INTEGERS || b.origin == ORIGIN_INTEGERS)) {
        Magnitude integers = a.origin == ORIGIN_INTEGERS ? a : b;
        // As in a concatenation, each side stays what it is.
        if (a.origin == ORIGIN_DATA || b.origin == ORIGIN_DATA) {
            return integers;
        }
    }
    bool adds = part->op == OP_ADD || part->op == OP_SUBTRACT;
    return joined(a, b, adds ? a.largest + b.largest : fmax(a.largest, b.largest));
}

static Magnitude compute_range(MagnitudeWalk *walk, const Expr *part) {
    const Node *node = walk->node;
    int last = part->argument_count - 1;
    if (part->type == VALUE_INTEGER) {
        // A product of integers is a quantised layer's.
        return (Magnitude){part->contents & HAS_ACCUMULATOR ? ORIGIN_DATA : ORIGIN_INTEGERS,
                           fmax(-(double)part->min, (double)part->max)};
    }
    switch (part->op) {
    case OP_CONSTANT:
        return (Magnitude){ORIGIN_CONSTANTS,
                           isfinite(part->value.real) ? fabs(part->value.real) : 0};
    case OP_LOAD:
        return part->tensor->is_constant
                   ? (Magnitude){ORIGIN_CONSTANTS, constant_magnitude(part->tensor)}
                   : walk->tensors[part->tensor->id];
    case OP_ACCUMULATOR:
        return !node->left || is_layer(node)
                   ? (Magnitude){ORIGIN_DATA}
                   : sum_range(node, product_range(range_of(walk, node->left),
                                                   range_of(walk, node->right)));
    case OP_REDUCE_SUM:
        return sum_range(node, range_of(walk, part->arguments[0]));
    case OP_CONVERT:
    case OP_NEGATE:
    case OP_ABS:
    case OP_REDUCE_MIN:
    case OP_REDUCE_MAX:
        return range_of(walk, part->arguments[0]);
    case OP_SELECT:
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_MULTIPLY:
    case OP_MIN:
    case OP_MAX:
        return binary_range(part, range_of(walk, part->arguments[last - 1]),
                            range_of(walk, part->arguments[last]));
    default:
        return (Magnitude){ORIGIN_DATA};
    }
}

static Magnitude range_of(MagnitudeWalk *walk, const Expr *value) {
    const ExprMapEntry *known = expr_map_find(&walk->known, value);
    if (known) {
        return *(const Magnitude *)known->pointer;
    }
    Magnitude *range = WORK_NEW(value->graph->work, Magnitude, 1);
    *range = compute_range(walk, value);
    expr_map_put(&walk->known, value)->pointer = range;
    return *range;
}

// Such a node may sum its integers.
static Magnitude opaque_range(const Node *node, const Magnitude *tensors) {
    TensorList inputs = node_inputs(node);
    bool has_integers = inputs.count == 1 && tensors[inputs.items[0]->id].origin == ORIGIN_INTEGERS;
    return (Magnitude){has_integers ? ORIGIN_INTEGERS : ORIGIN_DATA, INFINITY};
}

typedef struct WholeTally {
    bool are_whole;
    bool fit;
    thimble_type type;
} WholeTally;

static void tally_elements(void *user, const void *elements, size_t count) {
    WholeTally *tally = user;
    for (size_t i = 0; i < count && tally->are_whole; i++) {
        float value = ((const float *)elements)[i];
        tally->are_whole = value == rintf(value);
        tally->fit &=
            value == (tally->type == THIMBLE_BFLOAT16 ? bfloat16_to_float(float_to_bfloat16(value))
                                                      : float16_to_float(float_to_float16(value)));
    }
}

// Constant folding leaves tables of positions.
static void keep_tables(const Node *node, bool *is_seen) {
    TensorList inputs = node_inputs(node);
    for (int i = 0; i < inputs.count; i++) {
        Tensor *table = inputs.items[i];
        if (!table->is_constant || value_type_of(table->type) != VALUE_FLOAT ||
            is_seen[table->id]) {
            continue;
        }
        is_seen[table->id] = true;
        double largest = constant_magnitude(table);
        thimble_type type = table->graph->weight_type;
        if (largest > last_consecutive(type) && weight_storage_type(load_in_place(table)) == type) {
            WholeTally tally = {true, true, type};
            evaluate_constant(table, THIMBLE_FLOAT32, tally_elements, &tally);
            table->keeps_fp32 |= tally.are_whole && !tally.fit;
        }
    }
}

void keep_integers(Graph *graph) {
    Magnitude *ranges = WORK_NEW(graph->work, Magnitude, (size_t)graph->tensor_count);
    bool *is_seen = new_marks(graph);
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        Tensor *result = tensor_storage(node->outputs[0]);
        keep_tables(node, is_seen);
        if (node->values[0]->type == VALUE_INTEGER) {
            continue;
        }
        Magnitude range = node->opaque ? opaque_range(node, ranges)
                                       : range_of(&(MagnitudeWalk){node, ranges}, node->values[0]);
        if (range.origin == ORIGIN_INTEGERS) {
            // Later rounds may add to a state.
            ranges[result->id] = result->is_frozen ? (Magnitude){ORIGIN_INTEGERS, INFINITY} : range;
            result->keeps_fp32 |= range.largest > last_consecutive(graph->half_type);
        }
    }
}
