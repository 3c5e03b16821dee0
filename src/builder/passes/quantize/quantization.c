#include "builder/passes/quantize/quantization.h"

#include "builder/passes/passes.h"

#include <string.h>

void scales_add(Scales *scales, const char *tensor, float value) {
    Work *work = scales->by_tensor.work;
    Scale *scale = table_find(&scales->by_tensor, tensor, strlen(tensor));
    if (!scale) {
        scale = WORK_NEW(work, Scale, 1);
        scale->tensor = work_format(work, "%s", tensor);
        table_put(&scales->by_tensor, tensor, strlen(tensor), scale);
        LIST_PUSH(work, scales->list, scale);
    }
    scale->value = value;
}

bool scales_have(const Scales *scales, const char *tensor) {
    return table_find(&scales->by_tensor, tensor, strlen(tensor)) != NULL;
}

float scales_find(const Scales *scales, const char *tensor) {
    const Scale *scale = table_find(&scales->by_tensor, tensor, strlen(tensor));
    return scale ? scale->value : 0;
}

void quantize(Graph *graph, const Target *target) {
    const Quantization *request = graph->quantization;
    if (!request) {
        return;
    }
    // What a quantised model leaves in floats, its author chose to.
    bool adds_activations = request->of_activations && !graph->has_int8_weights;
    if (adds_activations && !request->scales) {
        graph_fail(graph, THIMBLE_ERROR_ARGUMENT,
                   "INT8 needs the ranges of this model's activations; give `samples` or "
                   "`calibration_cache`, or use `weights_int8`, which needs neither");
    }
    if (!adds_activations && request->scales && request->is_reported) {
        log_message(work_logger(graph->work), THIMBLE_LOG_INFO,
                    "the calibration cache is not used: the model is quantised already");
    }
    if (adds_activations) {
        quantize_activations(graph, target);
        keep_bytes(graph, target);
        remove_dead_nodes(graph, target);
    }
    if (adds_activations || request->of_weights) {
        quantize_weights(graph);
        multiply_bytes(graph, target);
    }
}
