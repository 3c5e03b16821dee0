#include "builder/stages/stages.h"

#include "builder/passes/passes.h"
#include "builder/passes/quantize/quantization.h"
#include "builder/passes/tables.h"
#include "builder/ports/values.h"
#include "builder/schedule/groups/groups.h"
#include "builder/schedule/launches/launches.h"
#include "builder/schedule/layouts/layouts.h"
#include "builder/stages/pass_order.h"

Target *create_target(const Build *build, Graph *graph, int index) {
    if (build->gpus.count == 0) {
        return cpu_target_create(graph);
    }
    return cuda_target_create(graph, build->gpus.items[index], build->options);
}

Target *create_newest_target(const Build *build, Graph *graph) {
    return create_target(build, graph, build->gpus.count - 1);
}

bool gpus_have_bf16(const Build *build) {
    const int first_with_bf16 = 80;
    return build->gpus.count > 0 && build->gpus.items[0].architecture >= first_with_bf16;
}

static thimble_precision float_precision(const Build *build) {
    thimble_precision precision = build->options->precision;
    if (precision == THIMBLE_PRECISION_INT8) {
        return build->gpus.count > 0 ? THIMBLE_PRECISION_FP16 : THIMBLE_PRECISION_FP32;
    }
    if (precision != THIMBLE_PRECISION_MODEL) {
        return precision;
    }
    precision = onnx_precision(build->model);
    return precision == THIMBLE_PRECISION_BF16 && !gpus_have_bf16(build) ? THIMBLE_PRECISION_FP32
                                                                         : precision;
}

// The CPU widens each weight, so there float16's further digits cost nothing.
static void set_precision(const Build *build, Graph *graph) {
    graph->precision = float_precision(build);
    if (graph->precision == THIMBLE_PRECISION_BF16) {
        graph->precision = THIMBLE_PRECISION_FP16;
        graph->half_type = THIMBLE_BFLOAT16;
        graph->weight_type = build->gpus.count > 0 ? THIMBLE_BFLOAT16 : THIMBLE_FLOAT16;
    }
}

void import_graph(const Build *build, Graph *graph) {
    thimble_precision precision = build->options->precision;
    set_precision(build, graph);
    graph->has_int8_activations = precision == THIMBLE_PRECISION_INT8;
    if (precision == THIMBLE_PRECISION_INT8 || build->options->weights_int8 ||
        build->options->weights_int4) {
        graph->quantization = WORK_NEW(graph->work, Quantization, 1);
        *graph->quantization = (Quantization){.of_weights = build->options->weights_int8 ||
                                                            build->options->weights_int4,
                                              .prefers_4_bits = build->options->weights_int4,
                                              .of_activations = precision == THIMBLE_PRECISION_INT8,
                                              .scales = build->scales};
    }
    for (int i = 0; i < build->options->keep_fp32_count; i++) {
        LIST_PUSH(graph->work, graph->fp32_patterns, build->options->keep_fp32[i]);
    }
    work_report(graph->work, "importing", 0, 1);
    lower_with_choices(graph, build->model, build->choices);
    work_report(graph->work, "importing", 1, 1);
    graph->keeps_fp32_states = precision == THIMBLE_PRECISION_FP32;
    check_fp32_patterns(graph);
    graph->least_precisions = onnx_node_precisions(graph->work, build->model);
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

EngineRequest request_without_targets(const Build *build, Graph *graph) {
    int profiles = build->choices->profile_count;
    return (EngineRequest){.path = build->engine_path,
                           .profile_count = profiles ? profiles : 1,
                           .ranges = profile_ranges(graph, build->choices),
                           .value_ranges = profile_value_ranges(graph, build->choices)};
}

EngineRequest optimize_graph(const Build *build, Graph *graph) {
    if (build->is_large) {
        keep_large_tensors(build, graph);
    }
    EngineRequest request = request_without_targets(build, graph);
    run_passes(graph, create_newest_target(build, graph));
    if (build->gpus.count > 0 && !build->is_traced) {
        store_in_outputs(graph);
    }

    int count = build->gpus.count ? build->gpus.count : 1;
    Target **targets = WORK_NEW(graph->work, Target *, (size_t)count);
    for (int i = 0; i < count; i++) {
        targets[i] = create_target(build, graph, i);
    }
    form_groups(graph, targets, count);
    form_conv_chains(&(ChainSearch){graph, targets, count, build->is_scheduled});
    if (!build->is_scheduled) {
        share_tables(graph, targets[0]);
        form_projections(graph, targets, count);
    }
    if (build->gpus.count > 0 && !build->is_scheduled && !build->is_traced) {
        merge_convs(graph);
        put_side_by_side(graph);
    }
    request.target_count = count;
    request.targets = targets;
    return request;
}

EngineRequest prepare_graph(const Build *build, Graph *graph) {
    import_graph(build, graph);
    return optimize_graph(build, graph);
}
