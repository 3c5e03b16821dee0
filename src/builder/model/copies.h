// Checks the structs of graph.h, and copies them into the model's own.
#ifndef THIMBLE_BUILDER_MODEL_COPIES_H
#define THIMBLE_BUILDER_MODEL_COPIES_H

#include "builder/model/model_graph.h"

// Here and below, `name` is not copied.
OnnxValue copy_declaration(Work *work, const char *name, const thimble_port *port);
const OnnxTensor *copy_tensor(Work *work, const char *name, const thimble_tensor *tensor,
                              bool borrows_data);
// Only what says which operator it is.
OnnxNode *copy_operator(Work *work, const thimble_node *node);
OnnxNode *copy_node(Work *work, const thimble_node *node);
// See thimble_graph_copy_node.
OnnxNode *copy_node_as(Work *work, const OnnxNode *original, const thimble_node *as);

#endif
