// Checks the rules of graph.h, so that a fault in Thimble is a refusal and not a wrong answer.
#ifndef THIMBLE_BUILDER_IR_VERIFY_H
#define THIMBLE_BUILDER_IR_VERIFY_H

#include "builder/ir/graph.h"

// `stage` names what made the graph, for the message.
void verify_graph(Graph *graph, const char *stage);
// The same in a build with sanitizers, or where THIMBLE_VERIFY_GRAPH is set, as the tests do.
void verify_graph_in_tests(Graph *graph, const char *stage);

#endif
