// The model runs on the CPU in FP32, with one more output for each tensor: its largest magnitude.
#include "builder/probe/calibrate.h"

#include "base/element.h"
#include "builder/ir/control.h"
#include "builder/ir/views.h"
#include "builder/probe/probe.h"

#include <math.h>

// Real inputs will go further than the samples did.
static const double HEADROOM = 4;

typedef struct Calibration {
    Work *work; // its own, so that the probe is gone before the real build starts
    const Build *build;
    bool *is_large;
} Calibration;

static TensorList float_tensors(Graph *graph) {
    TensorList all = activations_of(graph);
    TensorList floats = {0};
    for (int i = 0; i < all.count; i++) {
        if (value_type_of(all.items[i]->type) == VALUE_FLOAT && !all.items[i]->slice) {
            LIST_PUSH(graph->work, floats, all.items[i]);
        }
    }
    return floats;
}

// Infinities are left out, since float16 has them too.
static Tensor *largest_magnitude(Tensor *tensor) {
    Graph *graph = tensor->graph;
    const Shape *shape = &tensor->shape;
    const Expr *magnitude = expr_unary(OP_ABS, load_in_place(tensor));
    const Expr *is_finite = expr_less(magnitude, expr_number(graph, VALUE_FLOAT, INFINITY));
    const Expr *value = expr_select(is_finite, magnitude, expr_number(graph, VALUE_FLOAT, 0));
    uint32_t axes = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        axes |= (uint32_t)!expr_is(shape->dims[axis], 1) << axis;
    }
    if (axes == 0) {
        return graph_map(graph, THIMBLE_FLOAT32, shape, value);
    }
    return graph_reduce(graph, THIMBLE_FLOAT32, shape->rank, shape->dims, shape->rank, axes,
                        expr_reduce(OP_REDUCE_MAX, value));
}

static const Repeat *repeat_of(const Tensor *tensor) {
    return tensor->producer ? tensor->producer->repeat : NULL;
}

// A tensor in a loop or a branch is measured in every round, into a variable.
static void raise_variable(Tensor *variable, Tensor *largest) {
    const Expr *first[MAX_RANK];
    shape_indices(&largest->shape, first);
    const Expr *value = expr_max(load_in_place(variable_read(variable)), expr_load(largest, first));
    variable_write(variable, graph_map(variable->graph, THIMBLE_FLOAT32, &variable->shape, value));
}

static void move_nodes_through(Graph *graph, const NodeList *from, int *next, const Node *last) {
    while (last && (*next == 0 || from->items[*next - 1] != last)) {
        LIST_PUSH(graph->work, graph->nodes, from->items[*next]);
        ++*next;
    }
}

// Each reduction follows its tensor at once, so that the probe takes no more memory than the model.
static void add_measurements(Graph *graph, const TensorList *tensors) {
    const NodeList model = graph->nodes;
    graph->nodes = (NodeList){0};
    Tensor **results = WORK_NEW(graph->work, Tensor *, (size_t)tensors->count);
    Tensor *zero =
        graph_map(graph, THIMBLE_FLOAT32, &(Shape){0}, expr_number(graph, VALUE_FLOAT, 0));
    for (int i = 0; i < tensors->count; i++) {
        results[i] = repeat_of(tensors->items[i]) ? variable_from(zero) : NULL;
    }
    int next = 0;
    for (int i = 0; i < tensors->count; i++) {
        Tensor *tensor = tensors->items[i];
        move_nodes_through(graph, &model, &next, tensor->producer);
        graph->repeat = repeat_of(tensor);
        if (results[i]) {
            raise_variable(results[i], largest_magnitude(tensor));
        } else {
            results[i] = largest_magnitude(tensor);
        }
    }
    graph->repeat = NULL;
    move_nodes_through(graph, &model, &next, model.count ? model.items[model.count - 1] : NULL);
    for (int i = 0; i < tensors->count; i++) {
        add_probe_output(repeat_of(tensors->items[i]) ? variable_read(results[i]) : results[i]);
    }
}

static void measure_sample(Work *work, const Build *build, thimble_context *context, int sample,
                           int first_output, int count, double *largest) {
    run_probe_on_sample(work, build, context, sample);
    for (int i = 0; i < count; i++) {
        thimble_tensor output;
        work_check(
            work, thimble_context_get_output(context, first_output + i, &output, work_error(work)));
        largest[i] = fmax(largest[i], *(const float *)output.data);
    }
}

static void calibrate(void *argument) {
    Calibration *calibration = argument;
    Work *work = calibration->work;
    const thimble_samples *samples = calibration->build->options->samples;
    const Build build = calibration_build(work, calibration->build);

    Graph *graph = graph_create(work);
    import_graph(&build, graph);
    TensorList tensors = float_tensors(graph);
    int first_output = graph->outputs.count;
    add_measurements(graph, &tensors);
    EngineRequest request = optimize_graph(&build, graph);
    thimble_context *context = open_probe(&build, graph, &request);

    double *largest = WORK_NEW(work, double, (size_t)tensors.count);
    for (int sample = 0; sample < samples->count; sample++) {
        measure_sample(work, &build, context, sample, first_output, tensors.count, largest);
    }
    int large_count = 0;
    for (int i = 0; i < tensors.count; i++) {
        if (largest[i] * HEADROOM > FLOAT16_MAX) {
            calibration->is_large[tensors.items[i]->id] = true;
            large_count++;
            log_message(work_logger(work), THIMBLE_LOG_VERBOSE, "\"%s\" reaches %g",
                        tensors.items[i]->name, largest[i]);
        }
    }
    log_message(work_logger(work), THIMBLE_LOG_INFO,
                "calibration on %d sample%s keeps %d of %d tensors in FP32", samples->count,
                samples->count == 1 ? "" : "s", large_count, tensors.count);
}

const bool *find_large_tensors(const Build *build, const Graph *graph) {
    Work *work = graph->work;
    bool *is_large = WORK_NEW(work, bool, (size_t)graph->tensor_count);
    Calibration calibration = {work_create_like(work), build, is_large};
    if (!calibration.work) {
        work_fail(work, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    thimble_status status = work_run(calibration.work, calibrate, &calibration, work_error(work));
    work_destroy(calibration.work);
    work_check(work, status);
    return is_large;
}
