// The graph as text, for the verbose log and for tests.
#ifndef THIMBLE_BUILDER_IR_PRINT_H
#define THIMBLE_BUILDER_IR_PRINT_H

#include "builder/ir/graph.h"

const char *node_to_string(const Node *node);

#endif
