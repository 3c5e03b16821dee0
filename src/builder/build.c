#include "builder/build.h"

#include "builder/passes/passes.h"
#include "builder/probe/calibrate.h"

Target *create_target(const Build *build, Graph *graph, int index) {
    if (build->gpus.count == 0) {
        return cpu_target_create(graph);
    }
    return cuda_target_create(graph, build->gpus.items[index], build->options);
}

Target *create_newest_target(const Build *build, Graph *graph) {
    return create_target(build, graph, build->gpus.count - 1);
}

void import_graph(const Build *build, Graph *graph) {
    thimble_precision precision = build->options->precision;
    graph->precision =
        precision == THIMBLE_PRECISION_MODEL ? onnx_precision(build->model) : precision;
    work_report(graph->work, "importing", 0, 1);
    onnx_lower(build->model, graph, declare_inputs(graph, build->choices));
    graph->origin = NULL;
    work_report(graph->work, "importing", 1, 1);
    for (int i = 0; i < build->options->keep_fp32_count; i++) {
        LIST_PUSH(graph->work, graph->fp32_patterns, build->options->keep_fp32[i]);
    }
    check_fp32_patterns(graph);
    if (precision == THIMBLE_PRECISION_MODEL && graph->precision == THIMBLE_PRECISION_FP16) {
        keep_declared_fp32(graph);
    }
}

static void keep_large_tensors(const Build *build, Graph *graph) {
    TensorList tensors = activations_of(graph);
    for (int i = 0; i < tensors.count; i++) {
        tensors.items[i]->keeps_fp32 |= build->is_large[tensors.items[i]->id];
    }
}

EngineRequest optimize_graph(const Build *build, Graph *graph) {
    if (build->is_large) {
        keep_large_tensors(build, graph);
    }
    const thimble_shape_range *ranges = profile_ranges(graph, build->choices);
    run_passes(graph, create_newest_target(build, graph));

    int count = build->gpus.count ? build->gpus.count : 1;
    Target **targets = WORK_NEW(graph->work, Target *, (size_t)count);
    for (int i = 0; i < count; i++) {
        targets[i] = create_target(build, graph, i);
    }
    int profiles = build->choices->profile_count;
    return (EngineRequest){build->engine_path, count, targets, profiles ? profiles : 1, ranges};
}

EngineRequest prepare_graph(const Build *build, Graph *graph) {
    import_graph(build, graph);
    return optimize_graph(build, graph);
}

EngineRequest calibrate_and_prepare_graph(Build *build, Graph *graph) {
    import_graph(build, graph);
    bool halves_activations = graph->precision == THIMBLE_PRECISION_FP16 && build->gpus.count > 0;
    if (build->options->samples && halves_activations) {
        build->is_large = find_large_tensors(build, graph);
    } else if (build->options->samples) {
        log_message(work_logger(graph->work), THIMBLE_LOG_INFO,
                    "the samples are not needed: only an FP16 build for a GPU halves activations");
    }
    return optimize_graph(build, graph);
}
