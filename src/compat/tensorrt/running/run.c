// Running a context.
#include "base/options.h"
#include "compat/tensorrt/running/context.h"
#include "compat/tensorrt/values.h"

enum {
    OUTPUT_ALIGNMENT = 256,
    LAST_DEFAULT_STREAM = 2 // CUDA's per-thread one
};

static thimble_status check_memory(const thimble_trt_context *context, thimble_error *error) {
    int64_t bytes = 0;
    if (context->options.strategy == THIMBLE_TRT_USER_MANAGED && !context->arena &&
        (thimble_trt_context_memory(context, &bytes, NULL) != THIMBLE_OK || bytes != 0)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the context has no device memory. Call setDeviceMemory, or in Python "
                    "set_device_memory");
    }
    return THIMBLE_OK;
}

static void *reallocate(const thimble_trt_context *context, int tensor, size_t bytes) {
    const TrtBuffer *buffer = &context->buffers[tensor];
    return buffer->allocator.reallocate(buffer->allocator.user,
                                        context->engine->info.tensors[tensor].name, buffer->address,
                                        bytes ? bytes : 1, OUTPUT_ALIGNMENT, context->stream);
}

static void *reallocate_in_run(const thimble_output_request *request) {
    const thimble_trt_context *context = request->user;
    return reallocate(context, context->engine->info.input_count + request->output, request->bytes);
}

static thimble_status bind_output(thimble_trt_context *context, int tensor, thimble_error *error) {
    const thimble_trt_engine_info *info = &context->engine->info;
    const thimble_port *port = &info->tensors[tensor];
    bool has_allocator = context->buffers[tensor].allocator.reallocate != NULL;
    thimble_shape *shape = &context->shapes[tensor];
    int output = tensor - info->input_count;
    TRY(thimble_context_forecast_shape(context->context, output, shape, error));
    if (has_allocator && !shape_is_known(shape)) {
        const thimble_output_allocator late = {reallocate_in_run, context, info->location};
        return thimble_context_set_output_allocator(context->context, output, &late, error);
    }
    TRY(trt_check_bounded(context, tensor, shape, error));
    size_t bytes = trt_byte_count(port->type, shape);
    void *address = context->buffers[tensor].address;
    if (has_allocator) {
        address = reallocate(context, tensor, bytes);
        if (!address && bytes > 0) {
            return FAIL(error, THIMBLE_ERROR_MEMORY, "the allocator of \"%s\" refused %zu bytes",
                        port->name, bytes);
        }
    }
    TRY(trt_usable_address(context, tensor, bytes, &address, error));
    return thimble_context_set_output(context->context, output, address, bytes, info->location,
                                      error);
}

static thimble_status give_shape(thimble_trt_context *context, int tensor, thimble_error *error) {
    const thimble_trt_engine_info *info = &context->engine->info;
    const char *name = info->tensors[tensor].name;
    const thimble_trt_output_allocator *allocator = &context->buffers[tensor].allocator;
    thimble_shape *shape = &context->shapes[tensor];
    thimble_tensor output;
    TRY(thimble_context_get_output(context->context, tensor - info->input_count, &output, error));
    if (allocator->notify_shape) {
        allocator->notify_shape(allocator->user, name, &output.shape);
    } else if (context->options.needs_output_allocators && !shapes_equal(shape, &output.shape)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the shape of \"%s\" depends on the data, and is %s this time. To be told "
                    "that, use set_output_allocator",
                    name, written_shape(&output.shape).text);
    }
    *shape = output.shape;
    return THIMBLE_OK;
}

// Only a stream or an event of the program's makes a CPU engine start a CUDA context.
static thimble_status find_gpu(thimble_trt_context *context, const thimble_gpu **gpu,
                               thimble_error *error) {
    if (!context->engine->gpu && !context->gpu) {
        TRY(thimble_gpu_open(context->engine->info.gpu, &context->gpu, error));
    }
    *gpu = context->engine->gpu ? context->engine->gpu : context->gpu;
    return THIMBLE_OK;
}

static thimble_status run_bound(thimble_trt_context *context, void *stream,
                                const thimble_poll *poll, thimble_error *error) {
    const thimble_gpu *gpu = context->engine->gpu;
    if (gpu) {
        if (context->options.strategy == THIMBLE_TRT_ON_PROFILE_CHANGE && !context->is_captured) {
            TRY(thimble_stream_is_capturing(gpu, stream, &context->is_captured, error));
        }
        return thimble_context_run_polling(context->context, stream, poll, error);
    }
    // The stream's work may be what fills the inputs.
    if ((uintptr_t)stream > LAST_DEFAULT_STREAM && context->engine->machine_has_gpu) {
        TRY(find_gpu(context, &gpu, error));
        TRY(thimble_stream_synchronize(gpu, stream, error));
    }
    return thimble_context_run_polling(context->context, NULL, poll, error);
}

thimble_status thimble_trt_context_run(thimble_trt_context *context, void *stream, void *consumed,
                                       const thimble_poll *poll, thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    const thimble_trt_engine_info *info = &context->engine->info;
    const thimble_gpu *gpu = context->engine->gpu;
    context->has_run = false;
    context->stream = stream;
    TRY(gpu ? thimble_gpu_check_current(gpu, error) : THIMBLE_OK);
    TRY(check_memory(context, error));
    TRY(trt_bind_inputs(context, true, error));
    for (int tensor = info->input_count; tensor < info->tensor_count; tensor++) {
        TRY(bind_output(context, tensor, error));
    }
    TRY(run_bound(context, stream, poll, error));
    if (consumed) {
        TRY(find_gpu(context, &gpu, error));
        TRY(thimble_event_record(gpu, consumed, stream, error));
    }
    for (int tensor = info->input_count; tensor < info->tensor_count; tensor++) {
        TRY(give_shape(context, tensor, error));
    }
    context->has_run = true;
    return THIMBLE_OK;
}

thimble_status thimble_trt_context_wait(thimble_trt_context *context, thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    TRY(context->captured ? thimble_context_wait(context->captured, error) : THIMBLE_OK);
    return context->context ? thimble_context_wait(context->context, error) : THIMBLE_OK;
}
