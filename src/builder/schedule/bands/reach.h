// Which rows of a tensor a load can touch, as a function of the reader's own row.
#ifndef THIMBLE_BUILDER_SCHEDULE_BANDS_REACH_H
#define THIMBLE_BUILDER_SCHEDULE_BANDS_REACH_H

#include "builder/ir/graph.h"

// At position i of `axis`, the rows are within slope * i + low and slope * i + high.
typedef struct Reach {
    int axis; // of the reader's domain; -1 if there is no such bound
    double slope;
    double low;
    double high;
} Reach;

// `load` is over the domain of `product`; see node_as_product. The bound holds at every shape.
Reach find_reach(const Node *product, const Expr *load, int tensor_axis);

// The whole number, or the reciprocal of one, that is nearest to a ratio of two extents.
double simple_ratio(const Expr *numerator, const Expr *denominator);

#endif
