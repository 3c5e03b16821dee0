#include "runner.h"

#include "base/shape.h"
#include "base/system.h"
#include "graph.h"

#include <stdlib.h>
#include <string.h>

// For each of the fused node's inputs or outputs, the engine's.
typedef struct PortOrder {
    size_t count;
    int *indices;
} PortOrder;

typedef struct Runner {
    OrtNodeComputeInfo interface;
    Pile pile;
    thimble_engine *engine;
    thimble_context *context;
    Monitor turn; // a session may be run from several threads
    PortOrder inputs;
    PortOrder outputs;
} Runner;

// ---- Running ----

static thimble_status allocate_output(OrtKernelContext *kernel, size_t place,
                                      const thimble_shape *shape, void **data,
                                      thimble_error *error) {
    OrtValue *value = NULL;
    ASK(KernelContext_GetOutput(kernel, place, shape->dims, (size_t)shape->rank, &value));
    ASK(GetTensorMutableData(value, data));
    return THIMBLE_OK;
}

// ONNX Runtime needs a shape before it gives a buffer, and a dynamic one may depend on the data. A
// GPU is quicker with the context's buffers, which are pinned or shared.
static bool is_written_in_place(const thimble_engine_info *info, int output) {
    return info->device == THIMBLE_DEVICE_CPU && shape_elements(&info->outputs[output].shape) > 0;
}

static thimble_status bind_ports(const Runner *runner, OrtKernelContext *kernel,
                                 thimble_error *error) {
    const thimble_engine_info *info = thimble_engine_get_info(runner->engine);
    for (size_t i = 0; i < runner->inputs.count; i++) {
        const OrtValue *value = NULL;
        thimble_tensor tensor;
        ASK(KernelContext_GetInput(kernel, i, &value));
        TRY(view_tensor(value, &tensor, error));
        TRY(thimble_context_set_input(runner->context, runner->inputs.indices[i], &tensor, error));
    }
    for (size_t i = 0; i < runner->outputs.count; i++) {
        int index = runner->outputs.indices[i];
        if (is_written_in_place(info, index)) {
            const thimble_tensor output = {info->outputs[index].type, info->outputs[index].shape};
            void *data = NULL;
            TRY(allocate_output(kernel, i, &output.shape, &data, error));
            TRY(thimble_context_set_output(runner->context, index, data, tensor_size(&output),
                                           THIMBLE_HOST, error));
        }
    }
    return THIMBLE_OK;
}

static thimble_status run(const Runner *runner, OrtKernelContext *kernel, thimble_error *error) {
    const thimble_engine_info *info = thimble_engine_get_info(runner->engine);
    TRY(bind_ports(runner, kernel, error));
    TRY(thimble_context_run(runner->context, NULL, error));
    for (size_t i = 0; i < runner->outputs.count; i++) {
        if (is_written_in_place(info, runner->outputs.indices[i])) {
            continue;
        }
        thimble_tensor output;
        void *data = NULL;
        TRY(thimble_context_get_output(runner->context, runner->outputs.indices[i], &output,
                                       error));
        TRY(allocate_output(kernel, i, &output.shape, &data, error));
        if (tensor_size(&output) > 0) {
            memcpy(data, output.data, tensor_size(&output));
        }
    }
    return THIMBLE_OK;
}

static OrtStatus *ORT_API_CALL compute(OrtNodeComputeInfo *interface, void *state,
                                       OrtKernelContext *kernel) {
    (void)state;
    Runner *runner = (Runner *)interface;
    thimble_error error;
    monitor_lock(&runner->turn);
    thimble_status status = run(runner, kernel, &error);
    monitor_unlock(&runner->turn);
    return to_ort(status, &error);
}

// The runner is all the state that there is.
static OrtStatus *ORT_API_CALL create_state(OrtNodeComputeInfo *interface,
                                            OrtNodeComputeContext *context, void **state) {
    (void)context;
    *state = interface;
    return NULL;
}

static void ORT_API_CALL release_state(OrtNodeComputeInfo *interface, void *state) {
    (void)interface;
    (void)state;
}

// ---- Setting up ----

typedef thimble_status FindPort(const thimble_engine *engine, const char *name, int *index,
                                thimble_error *error);

static thimble_status match_names(Runner *runner, const OrtValueInfo **values, FindPort *find,
                                  PortOrder *order, thimble_error *error) {
    TAKE(&runner->pile, order->indices, order->count);
    for (size_t i = 0; i < order->count; i++) {
        const char *name = NULL;
        ASK(GetValueInfoName(values[i], &name));
        TRY(find(runner->engine, name, &order->indices[i], error));
    }
    return THIMBLE_OK;
}

static thimble_status match_ports(Runner *runner, const OrtNode *fused, thimble_error *error) {
    const OrtValueInfo **values = NULL;
    ASK(Node_GetNumInputs(fused, &runner->inputs.count));
    ASK(Node_GetNumOutputs(fused, &runner->outputs.count));
    TAKE(&runner->pile, values, runner->inputs.count + runner->outputs.count);
    ASK(Node_GetInputs(fused, values, runner->inputs.count));
    TRY(match_names(runner, values, thimble_engine_find_input, &runner->inputs, error));
    ASK(Node_GetOutputs(fused, values, runner->outputs.count));
    return match_names(runner, values, thimble_engine_find_output, &runner->outputs, error);
}

thimble_status runner_create(thimble_engine *engine, const thimble_context_options *options,
                             const OrtNode *fused, OrtNodeComputeInfo **runner,
                             thimble_error *error) {
    Runner *created = malloc(sizeof *created);
    if (!created) {
        thimble_engine_destroy(engine);
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    *created = (Runner){{OLDEST_ORT_API, create_state, compute, release_state}, .engine = engine};
    monitor_init(&created->turn);
    thimble_status status = match_ports(created, fused, error);
    if (status == THIMBLE_OK) {
        status = thimble_context_create(engine, options, &created->context, error);
    }
    if (status != THIMBLE_OK) {
        runner_destroy(&created->interface);
        return status;
    }
    *runner = &created->interface;
    return THIMBLE_OK;
}

void runner_destroy(OrtNodeComputeInfo *runner) {
    Runner *own = (Runner *)runner;
    if (own) {
        thimble_context_destroy(own->context);
        thimble_engine_destroy(own->engine);
        monitor_destroy(&own->turn);
        pile_release(&own->pile);
        free(own);
    }
}
