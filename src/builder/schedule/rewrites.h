// Changes to a fused graph that cost time but open the way to less memory.
#ifndef THIMBLE_BUILDER_SCHEDULE_REWRITES_H
#define THIMBLE_BUILDER_SCHEDULE_REWRITES_H

#include "builder/schedule/survey.h"

// Those with a result return whether they changed anything.

// Runs the nodes in another order, if that lowers the peak.
void reorder_nodes(Graph *graph);
// Computes the largest tensors twice where statistics of all their rows are needed first, so that
// neither pass has to store them.
bool recompute_after_statistics(Graph *graph);
// Cuts each product whose weights are larger than this into several, by output channels.
bool split_large_weights(Graph *graph, int64_t piece_bytes);
// Leaves large tables in the file, and fetches only the rows that are looked up.
void fetch_table_rows(Graph *graph);

#endif
