// How far a row's number can stray from a straight line, at any allowed shape. It follows clamps,
// reflections and ratios of sizes, which is what padding and resizing make of a dynamic axis.
#ifndef THIMBLE_BUILDER_SCHEDULE_BANDS_DRIFT_H
#define THIMBLE_BUILDER_SCHEDULE_BANDS_DRIFT_H

#include "builder/ir/graph.h"

// Bounds row - slope * i, for each position i of an axis of the node. `slope` is a ratio of small
// integers. Returns false if the row has another form.
bool find_drift(const Node *node, const Expr *row, int axis, double slope, double *low,
                double *high);

#endif
