// Writes tiny ONNX models, for tests of the builder's API.
#ifndef THIMBLE_TESTS_SUPPORT_ONNX_H
#define THIMBLE_TESTS_SUPPORT_ONNX_H

#include <thimble/builder.h>

// A protobuf message.
typedef struct Proto {
    size_t size;
    uint8_t bytes[4096];
} Proto;

// Lists are of words with spaces between them. In `dims`, a word is a size or a name; in a node's
// inputs, "-" is one that is left out.
void graph_add_input(Proto *graph, const char *name, thimble_type type, const char *dims);
void graph_add_output(Proto *graph, const char *name);
// `body` may be NULL.
void graph_add_node(Proto *graph, const char *name, const char *operator_name, const char *inputs,
                    const char *outputs, const Proto *body);
// A Concat along the first axis.
void graph_add_join(Proto *graph, const char *inputs, const char *output);

// Turns the graph into a model, which must outlive the builder.
thimble_builder *builder_of_graph(Proto *graph);

#endif
