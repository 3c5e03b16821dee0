// The model runs on the CPU in FP32. After each tensor that may be quantised comes a plugin that
// adds it to a histogram, so no tensor outlives its readers and no sample is kept.
#include "builder/probe/find_scales.h"

#include "builder/ir/opaque_call.h"
#include "builder/ir/views.h"
#include "builder/passes/quantize/candidates.h"
#include "builder/passes/quantize/histogram.h"
#include "builder/probe/probe.h"
#include "builder/stages/pass_order.h"

#include <math.h>
#include <string.h>

#define OBSERVER_DOMAIN "thimble"
#define OBSERVER_NAME "Observe"

// A normal distribution loses about 1%. Above this, outliers leave the rest too few steps.
static const double MOST_ERROR = 0.04;

typedef struct ScaleFinder {
    Work *work; // its own, so that the probe is gone before the real build starts
    const Build *build;
    Scales *scales;
    thimble_plugin observer;
    LIST(Histogram *) histograms;
    Table numbers_by_name; // the rounds of an unrolled loop share a name, and so a scale
} ScaleFinder;

// The builder makes the nodes itself, so a model that names this plugin is refused.
static thimble_status refuse_node(void *user, thimble_plugin_node *node, thimble_error *error) {
    (void)user;
    (void)node;
    return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "only calibration may use it");
}

static thimble_status observe(void *user, const thimble_plugin_call *call, thimble_error *error) {
    (void)error;
    const ScaleFinder *finder = user;
    const thimble_plugin_buffer *input = &call->inputs[0];
    size_t count = 1;
    for (int axis = 0; axis < input->shape.rank; axis++) {
        count *= (size_t)input->shape.dims[axis];
    }
    histogram_add(finder->histograms.items[call->arguments[0].size], input->data, count);
    *(float *)call->outputs[0].data = 0;
    return THIMBLE_OK;
}

static int histogram_number(ScaleFinder *finder, const Tensor *tensor) {
    size_t length = strlen(tensor->name);
    int *number = table_find(&finder->numbers_by_name, tensor->name, length);
    if (!number) {
        number = WORK_NEW(finder->work, int, 1);
        *number = finder->histograms.count;
        LIST_PUSH(finder->work, finder->histograms, WORK_NEW(finder->work, Histogram, 1));
        table_put(&finder->numbers_by_name, tensor->name, length, number);
    }
    return *number;
}

// A plugin gets a row-major float32 copy, which is cheapest with the axes as they will be stored.
static Tensor *observed_copy(Tensor *tensor) {
    Tensor *view = tensor;
    if (tensor->producer && tensor->producer->kind == NODE_CONV) {
        int channels_last[MAX_RANK] = {0};
        for (int place = 1; place < tensor->shape.rank; place++) {
            channels_last[place] = place + 1 < tensor->shape.rank ? place + 1 : 1;
        }
        view = view_transpose(tensor, channels_last);
    }
    return graph_map(tensor->graph, THIMBLE_FLOAT32, &view->shape, load_in_place(view));
}

static void add_observer(ScaleFinder *finder, const ByteCandidates *candidates, Tensor *tensor) {
    if (!candidates->group_of[tensor->id] || candidates->is_moved[tensor->id]) {
        return;
    }
    Graph *graph = tensor->graph;
    const Expr *none = expr_integer(graph, 0);
    OpaqueCall *call = WORK_NEW(graph->work, OpaqueCall, 1);
    *call = (OpaqueCall){.plugin = &finder->observer,
                         .name = OBSERVER_DOMAIN "." OBSERVER_NAME,
                         .cpu_scratch = none,
                         .cpu_thread_scratch = none};
    LIST_PUSH(graph->work, call->inputs, observed_copy(tensor));
    LIST_PUSH(graph->work, call->arguments, expr_integer(graph, histogram_number(finder, tensor)));
    Tensor *token = graph_tensor(graph, THIMBLE_FLOAT32, &(Shape){0});
    graph_opaque_call(graph, call, &token, 1);
    add_probe_output(token); // so that the node is not dead
}

static void add_observers(ScaleFinder *finder, Graph *graph, const ByteCandidates *candidates) {
    const NodeList model = graph->nodes;
    graph->nodes = (NodeList){0};
    for (int i = 0; i < graph->inputs.count; i++) {
        add_observer(finder, candidates, graph->inputs.items[i]);
    }
    for (int i = 0; i < model.count; i++) {
        LIST_PUSH(graph->work, graph->nodes, model.items[i]);
        for (int k = 0; k < model.items[i]->output_count; k++) {
            add_observer(finder, candidates, model.items[i]->outputs[k]);
        }
    }
}

static const Histogram *histogram_of(ScaleFinder *finder, const Tensor *tensor) {
    return finder->histograms.items[histogram_number(finder, tensor)];
}

static void choose_scale(ScaleFinder *finder, const ByteGroup *group) {
    const thimble_logger *logger = work_logger(finder->work);
    thimble_calibration_method method = finder->build->options->calibration_method;
    int levels = group->is_signed ? INT8_MAX : UINT8_MAX;
    double range = 0;
    for (int i = 0; i < group->sources.count; i++) {
        const Histogram *histogram = histogram_of(finder, group->sources.items[i]);
        range = fmax(range, histogram_range(histogram, method, levels));
    }
    // Of a tensor that was always 0, the samples say nothing.
    bool is_safe = range > 0;
    for (int i = 0; i < group->sources.count && is_safe; i++) {
        const Tensor *source = group->sources.items[i];
        const Histogram *histogram = histogram_of(finder, source);
        double error = sqrt(histogram_noise(histogram, range, levels));
        log_message(logger, THIMBLE_LOG_VERBOSE,
                    "\"%s\" reaches %.3g%s; up to %.3g it loses %.1f%%", source->name,
                    histogram->largest, histogram->has_specials ? ", and infinity or NaN" : "",
                    range, 100 * error);
        is_safe = error <= MOST_ERROR && !histogram->has_specials;
    }
    const TensorList *members[] = {&group->sources, &group->moved};
    for (size_t i = 0; i < COUNT_OF(members) && is_safe; i++) {
        for (int k = 0; k < members[i]->count; k++) {
            const char *name = members[i]->items[k]->name;
            float scale = fmaxf((float)(range / INT8_MAX), scales_find(finder->scales, name));
            scales_add(finder->scales, name, scale);
        }
    }
}

static void observe_samples(void *argument) {
    ScaleFinder *finder = argument;
    const thimble_samples *samples = finder->build->options->samples;
    const Build build = calibration_build(finder->work, finder->build);

    Graph *graph = graph_create(finder->work);
    import_graph(&build, graph);
    run_passes_before_quantizing(graph, create_newest_target(&build, graph));
    if (graph->has_int8_weights) {
        log_message(work_logger(graph->work), THIMBLE_LOG_INFO,
                    "the model is quantised already, and keeps its own scales");
        finder->scales = NULL;
        return;
    }
    ByteCandidates candidates = find_candidates(graph);
    add_observers(finder, graph, &candidates);
    EngineRequest request = optimize_graph(&build, graph);
    thimble_context *context = open_probe(&build, graph, &request);
    for (int sample = 0; sample < samples->count; sample++) {
        run_probe_on_sample(finder->work, &build, context, sample);
    }
    for (int i = 0; i < candidates.groups.count; i++) {
        choose_scale(finder, candidates.groups.items[i]);
    }
}

const Scales *find_scales(Work *work, const Build *build) {
    Scales *scales = WORK_NEW(work, Scales, 1);
    scales->by_tensor.work = work;
    ScaleFinder finder = {work_create_like(work), build, scales};
    if (!finder.work) {
        work_fail(work, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    finder.observer = (thimble_plugin){.interface_version = THIMBLE_PLUGIN_INTERFACE,
                                       .domain = OBSERVER_DOMAIN,
                                       .name = OBSERVER_NAME,
                                       .describe = refuse_node,
                                       .run = observe,
                                       .user = &finder};
    finder.numbers_by_name.work = finder.work;
    thimble_status status = work_run(finder.work, observe_samples, &finder, work_error(work));
    work_destroy(finder.work);
    work_check(work, status);
    return finder.scales;
}
