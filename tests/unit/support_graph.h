// Short ways to use graph.h. A list of names has spaces between them, and "-" for one left out.
#ifndef THIMBLE_TESTS_SUPPORT_GRAPH_H
#define THIMBLE_TESTS_SUPPORT_GRAPH_H

#include <thimble/graph.h>

// `attributes` is NULL, or ends with one that has no name.
thimble_status add_node(thimble_graph *graph, const char *op_type, const char *inputs,
                        const char *outputs, const thimble_attribute *attributes,
                        thimble_error *error);
thimble_status add_output(thimble_graph *graph, const char *name, thimble_error *error);

// A model with every kind of addition, in steps that each make one call:
//
//   y = x * weights, added `rounds` times to itself in a Loop, where x is float32 n x 2
typedef struct Recipe {
    thimble_graph *graph;
    const float *weights; // two, which are borrowed
    int64_t rounds;
    thimble_graph *body;
} Recipe;

enum {
    RECIPE_STEPS = 16
};

thimble_status follow_recipe(Recipe *recipe, int step, thimble_error *error);

#endif
