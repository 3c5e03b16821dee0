// Values of a model that are not one tensor. Only the import has them: each is taken apart into
// tensors and branches, and meanwhile an empty Tensor stands for it.
#ifndef THIMBLE_BUILDER_ONNX_VALUES_COMPOUND_H
#define THIMBLE_BUILDER_ONNX_VALUES_COMPOUND_H

#include "builder/ir/graph.h"

// What the items of a sequence have in common.
typedef struct Packing {
    thimble_type type; // 0 if there is no item to go by
    uint32_t ragged;   // a bit for each axis on which they may differ
    Shape shape;       // on such an axis a bound, or NULL if there is none
} Packing;

// It is *listed* if its items are known one by one while building, and otherwise *packed*.
typedef struct Sequence {
    TensorList items;
    Packing packing;
    // The items end to end. In each, the ragged axes are flattened into a first one, and the others
    // follow. So with none ragged this is the stack of the items.
    Tensor *rows;
    Tensor *table; // if any axis is ragged: for each item its first row, and then its dimensions
} Sequence;

typedef enum CompoundKind {
    COMPOUND_NONE, // an optional without an element; one that has it is just that element
    COMPOUND_SEQUENCE,
    COMPOUND_CHOICE // between values that no one tensor can hold, such as those of two ranks
} CompoundKind;

typedef struct Compound {
    CompoundKind kind;
    Sequence sequence;
    const Expr *condition; // a size
    Tensor *sides[2];      // by its value; each may be read only in a branch on it
} Compound;

static inline bool value_is(const Tensor *value, CompoundKind kind) {
    return value && value->compound && value->compound->kind == kind;
}

static inline Tensor *compound_value(Graph *graph, Compound compound) {
    Compound *kept = WORK_NEW(graph->work, Compound, 1);
    *kept = compound;
    Tensor *value = graph_tensor(graph, THIMBLE_BOOL, &(Shape){0});
    value->compound = kept;
    return value;
}

static inline Tensor *no_element(Graph *graph) {
    return compound_value(graph, (Compound){COMPOUND_NONE});
}

static inline Tensor *sequence_value(Graph *graph, Sequence sequence) {
    return compound_value(graph, (Compound){COMPOUND_SEQUENCE, sequence});
}

// As in "input 0 is a sequence".
static inline const char *describe_value(const Tensor *value) {
    static const char *const KINDS[] = {"an optional without an element", "a sequence",
                                        "of a rank or kind that varies"};
    return value->compound ? KINDS[value->compound->kind] : "a tensor";
}

#endif
