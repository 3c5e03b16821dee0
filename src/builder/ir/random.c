// The hash and its constants are those of SplitMix64 (Steele, Lea and Flood, 2014).
#include "builder/ir/random.h"

#include "builder/ir/checks.h"
#include "builder/ir/views.h"

#include <string.h>

static const uint64_t GOLDEN_GAMMA = 0x9e3779b97f4a7c15;

static const Expr *word(Graph *graph, uint64_t bits) {
    return expr_integer(graph, (int64_t)bits);
}

static const Expr *fold_down(const Expr *x, int shift) {
    return expr_binary(OP_XOR, x, expr_binary(OP_SHIFT_RIGHT, x, expr_integer(x->graph, shift)));
}

static const Expr *mixed(const Expr *x) {
    x = expr_multiply(fold_down(x, 30), word(x->graph, 0xbf58476d1ce4e5b9));
    x = expr_multiply(fold_down(x, 27), word(x->graph, 0x94d049bb133111eb));
    return fold_down(x, 31);
}

const Expr *more_random_bits(const Expr *bits) {
    return mixed(expr_multiply(bits, word(bits->graph, GOLDEN_GAMMA)));
}

// A loop that is written out lowers one node many times.
static Tensor *generator_for(Graph *graph, CheckKind kind, const char *name) {
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        Tensor *slot = graph->nodes.items[i]->generator;
        if (slot && slot->check->report.kind == kind &&
            strcmp(slot->check->report.node, name) == 0) {
            return slot;
        }
    }
    return check_slot(graph, kind, name, "");
}

// What makes a generator's keys differ from those of another in the same state.
static uint64_t salt_of(const char *name, const double *seed) {
    uint64_t salt = 0;
    if (seed) {
        memcpy(&salt, seed, sizeof salt);
        return salt;
    }
    for (const char *c = name; *c; c++) {
        salt = (salt ^ salt >> 32 ^ (unsigned char)*c) * GOLDEN_GAMMA;
    }
    return salt;
}

const Expr *graph_random_bits(Graph *graph, const Shape *shape, const double *seed) {
    const char *name = graph->origin ? graph->origin : "";
    Tensor *key = graph_tensor(graph, THIMBLE_INT64, &(Shape){0});
    key->is_frozen = true;
    Node *draw = graph_map_node(key, word(graph, salt_of(name, seed)));
    draw->generator = generator_for(graph, seed ? CHECK_SEEDED_GENERATOR : CHECK_GENERATOR, name);
    LIST_PUSH(graph->work, graph->nodes, draw);

    const Expr *indices[MAX_RANK];
    shape_indices(shape, indices);
    const Expr *position = flatten_indices(graph, indices, shape->dims, shape->rank);
    // A sum would be multiplied out, and its terms that have no data are taken never to wrap.
    return more_random_bits(expr_binary(OP_XOR, position, load_in_place(key)));
}

Node node_as_draw(const Node *node) {
    Tensor *generator = node->generator;
    const Expr *next = expr_add(load_in_place(generator), word(generator->graph, GOLDEN_GAMMA));
    Node draw = *node;
    draw.values[0] = mixed(expr_binary(OP_XOR, mixed(next), node->values[0]));
    draw.values[1] = next;
    draw.outputs[1] = generator;
    draw.output_count = 2;
    return draw;
}
