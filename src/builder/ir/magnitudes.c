#include "builder/ir/magnitudes.h"

#include "builder/ir/interpreter.h"

#include <float.h>
#include <math.h>

// The largest magnitude at each position of one axis, while the elements stream by.
typedef struct Maxima {
    float *largest;
    int64_t count;
    int64_t run;      // consecutive elements with the same position
    int64_t position; // of the next element
    int64_t run_done; // elements of its run that are past
    bool are_finite;
} Maxima;

static void raise_maxima(void *user, const void *elements, size_t count) {
    Maxima maxima = *(Maxima *)user; // a copy can stay in registers
    for (size_t i = 0; i < count; i++) {
        float magnitude = fabsf(((const float *)elements)[i]);
        float *largest = &maxima.largest[maxima.position];
        *largest = magnitude > *largest ? magnitude : *largest;
        maxima.are_finite &= magnitude <= FLT_MAX;
        if (++maxima.run_done == maxima.run) {
            maxima.run_done = 0;
            maxima.position = maxima.position + 1 < maxima.count ? maxima.position + 1 : 0;
        }
    }
    *(Maxima *)user = maxima;
}

float *largest_along(Tensor *constant, int axis, bool *are_finite) {
    Graph *graph = constant->graph;
    const Shape *shape = &constant->shape;
    int64_t count = axis >= 0 ? shape->dims[axis]->max : 1;
    Maxima maxima = {.largest = WORK_NEW(graph->work, float, (size_t)count),
                     .count = count,
                     .run =
                         expr_product(graph, shape->dims + axis + 1, shape->rank - axis - 1)->max,
                     .are_finite = true};
    evaluate_constant(constant, THIMBLE_FLOAT32, raise_maxima, &maxima);
    *are_finite = maxima.are_finite;
    return maxima.largest;
}
