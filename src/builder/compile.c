#include "builder/compile.h"

#include "builder/cuda/compiler.h"
#include "builder/passes/passes.h"
#include "builder/write_engine.h"

typedef LIST(Target *) TargetList;

static void check_options(Work *work, const thimble_build_options *options) {
    if (options->device > THIMBLE_DEVICE_CUDA || options->precision > THIMBLE_PRECISION_FP16 ||
        options->architecture_count < 0 ||
        (options->architecture_count && !options->architectures)) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "the build options are not valid");
    }
    if (options->architecture_count > 0 && options->device == THIMBLE_DEVICE_CPU) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "GPU architectures were given for a CPU build; leave out one or the other");
    }
}

// From the oldest to the newest, each once.
static TargetList named_targets(Graph *graph, const thimble_build_options *options) {
    TargetList targets = {0};
    const int *architectures = options->architectures;
    for (int previous = INT32_MIN;;) {
        int next = INT32_MAX;
        for (int i = 0; i < options->architecture_count; i++) {
            next = architectures[i] > previous && architectures[i] < next ? architectures[i] : next;
        }
        if (next == INT32_MAX && targets.count > 0) {
            return targets;
        }
        work_check(graph->work, cuda_compiler_check(next, work_error(graph->work)));
        Target *target = cuda_target_create(graph, next, 0, options->cache_directory);
        LIST_PUSH(graph->work, targets, target);
        previous = next;
    }
}

static Target *local_target(Graph *graph, const thimble_build_options *options) {
    if (options->device == THIMBLE_DEVICE_CPU) {
        return cpu_target_create(graph);
    }
    const thimble_logger *logger = work_logger(graph->work);
    thimble_error *error = work_error(graph->work);
    thimble_gpu_info gpu;
    thimble_status status = thimble_gpu_query(options->gpu, &gpu, error);
    if (status == THIMBLE_OK) {
        status = cuda_compiler_check(gpu.architecture, error);
    }
    if (status != THIMBLE_OK && options->device == THIMBLE_DEVICE_AUTO) {
        log_message(logger, THIMBLE_LOG_INFO, "building for the CPU: %s", error->message);
        return cpu_target_create(graph);
    }
    work_check(graph->work, status);
    if (options->device == THIMBLE_DEVICE_AUTO) {
        log_message(logger, THIMBLE_LOG_INFO, "building for GPU %d: %s (sm_%d)", options->gpu,
                    gpu.name, gpu.architecture);
    }
    return cuda_target_create(graph, gpu.architecture, gpu.multiprocessors,
                              options->cache_directory);
}

void compile_model(Graph *graph, const OnnxModel *model, const InputChoices *choices,
                   const thimble_build_options *options, const char *engine_path) {
    check_options(graph->work, options);
    graph->precision =
        options->precision == THIMBLE_PRECISION_MODEL ? onnx_precision(model) : options->precision;
    TargetList targets = {0};
    if (options->architecture_count > 0) {
        targets = named_targets(graph, options);
    } else {
        Target *target = local_target(graph, options);
        LIST_PUSH(graph->work, targets, target);
    }

    onnx_lower(model, graph, declare_inputs(graph, choices));
    graph->origin = NULL;
    EngineRequest request = {engine_path, targets.count, targets.items,
                             choices->profile_count ? choices->profile_count : 1,
                             profile_ranges(graph, choices)};
    // The newest is the most particular about its operands; the others read anything that it can.
    run_passes(graph, targets.items[targets.count - 1]);
    write_engine(graph, &request);
}
