// The order of a build.
#include "builder/compile/compile.h"

#include "builder/budget/fit.h"
#include "builder/compile/devices.h"
#include "builder/onnx/model.h"
#include "builder/passes/quantize/calibration_cache.h"
#include "builder/ports/state/pairing.h"
#include "builder/probe/calibrate.h"
#include "builder/probe/find_scales.h"
#include "builder/stages/scratch_limit.h"

static const Scales *scales_for(const Build *build, Work *work) {
    const char *cache = build->options->calibration_cache;
    if (!build->options->samples) {
        return cache ? calibration_cache_read(work, cache) : NULL;
    }
    if (cache) {
        calibration_cache_check_path(work, cache);
    }
    const Scales *scales = find_scales(work, build);
    if (cache && scales) {
        calibration_cache_write(work, cache, scales, build->options->calibration_method);
    }
    return scales;
}

// They stay out of the list, which is what a cache holds and must fit the model.
static const Scales *with_given_ranges(const Scales *found, const OnnxModel *model, Work *work) {
    if (model->ranges.count == 0) {
        return found;
    }
    Scales *scales = WORK_NEW(work, Scales, 1);
    *scales = found ? *found : (Scales){.by_tensor = {work}};
    int listed = scales->list.count;
    for (int i = 0; i < model->ranges.count; i++) {
        const TensorRange *range = &model->ranges.items[i];
        scales_add(scales, range->tensor, range->magnitude / INT8_MAX);
    }
    scales->list.count = listed;
    return scales;
}

// What it finds stays in `build`, for any graph that is imported later.
static void calibrate(Build *build, Graph *graph) {
    bool is_int8 = build->options->precision == THIMBLE_PRECISION_INT8;
    if (is_int8) {
        build->scales =
            with_given_ranges(scales_for(build, graph->work), build->model, graph->work);
        graph->quantization->scales = build->scales;
        graph->quantization->is_reported = true;
    }
    bool halves_activations = graph->precision == THIMBLE_PRECISION_FP16 &&
                              graph->half_type == THIMBLE_FLOAT16 && build->gpus.count > 0;
    if (build->options->samples && halves_activations) {
        build->is_large = find_large_tensors(build, graph);
    } else if (build->options->samples && !is_int8) {
        log_message(work_logger(graph->work), THIMBLE_LOG_INFO,
                    "the samples are not needed: only INT8, and FP16 on a GPU, narrow the range");
    }
}

void compile_model(Graph *graph, const OnnxModel *model, const InputChoices *choices,
                   const thimble_build_options *options, const char *engine_path) {
    Work *work = graph->work;
    Build build = describe_build(work, model, choices, options, engine_path);
    if (choices->state && options->samples) {
        work_fail(work, THIMBLE_ERROR_UNSUPPORTED,
                  "an engine with states cannot be calibrated; build it once without them to fill "
                  "a `calibration_cache`, and use that in place of `samples`");
    }
    build.choices = settle_states(graph, model, choices, build.gpus.count > 0);
    import_graph(&build, graph);
    if (options->budget != 0) {
        check_budget_is_possible(&build, graph);
    }
    calibrate(&build, graph);
    EngineRequest request = optimize_graph(&build, graph);
    if (options->budget != 0) {
        build_within_budget(work, &build);
        return;
    }
    limit_scratch(&build, graph, &request);
    Draft draft = draft_engine(graph, &request);
    work_check(work, engine_writer_finish(draft.writer, &draft.plan, work_error(work)));
}

void compile_and_trace_model(Graph *graph, const OnnxModel *model, const InputChoices *choices,
                             const thimble_build_options *options, const ReferenceRun *run) {
    Build build = describe_build(graph->work, model, choices, options, NULL);
    build.is_traced = true;
    import_graph(&build, graph);
    calibrate(&build, graph);
    EngineRequest request = optimize_graph(&build, graph);
    trace_graph(graph, &build, &request, run);
}
