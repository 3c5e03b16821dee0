#include "builder/build.h"

#include "builder/passes/passes.h"

static Target *create_target(const Build *build, Graph *graph, int index) {
    if (build->gpus.count == 0) {
        return cpu_target_create(graph);
    }
    const GpuChoice *gpu = &build->gpus.items[index];
    return cuda_target_create(graph, gpu->architecture, gpu->multiprocessors, build->options);
}

Target *create_newest_target(const Build *build, Graph *graph) {
    return create_target(build, graph, build->gpus.count - 1);
}

EngineRequest prepare_graph(const Build *build, Graph *graph) {
    thimble_precision precision = build->options->precision;
    graph->precision =
        precision == THIMBLE_PRECISION_MODEL ? onnx_precision(build->model) : precision;
    onnx_lower(build->model, graph, declare_inputs(graph, build->choices));
    graph->origin = NULL;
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
