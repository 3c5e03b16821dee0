// Tables of embeddings, and the matmuls that a model ties to them.
#ifndef THIMBLE_BUILDER_PASSES_TABLES_H
#define THIMBLE_BUILDER_PASSES_TABLES_H

#include "builder/plan/target.h"

// A constant of two axes as lines of weights: a table's rows, or a matmul's columns.
typedef struct WeightLines {
    Tensor *tensor;
    int axis; // that counts the lines
} WeightLines;

// Whether it loads from a constant, at a row that data chooses.
bool is_look_up(const Expr *load);
// Finds what is behind any transposes of a tensor of two axes.
WeightLines weight_lines(Tensor *tensor, int axis);
// The same for a matmul that reads all of such a tensor; otherwise the tensor is NULL.
WeightLines matmul_lines(const Node *node);

// Makes look-ups read the copy that the target packs for a matmul of the same weights. It comes
// after the passes, unless a budget fetches the rows from the file.
void share_tables(Graph *graph, const Target *target);

#endif
