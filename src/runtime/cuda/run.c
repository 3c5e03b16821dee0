#include "runtime/cuda/run.h"

#include "runtime/checks.h"
#include "runtime/memory/growth.h"
#include "runtime/memory/poison.h"
#include "runtime/outputs.h"
#include "runtime/plugins.h"
#include "runtime/read_size.h"

static thimble_status read_size(const Launch *launch, CudaStream stream, thimble_error *error) {
    static const char action[] = "read a size from the device";
    const CudaDriver *driver = launch->context->engine->gpu.driver;
    CudaAddress source = (uintptr_t)launch->context->addresses[launch->step->operands[0]];
    int64_t *value = &((CudaRunner *)launch->context->backend_state)->read_size;
    TRY(cuda_check(driver, driver->cuMemcpyDtoHAsync_v2(value, source, sizeof *value, stream),
                   action, error));
    TRY(cuda_check(driver, driver->cuStreamSynchronize(stream), action, error));
    // A size that comes from spoilt values could keep a loop running for ever.
    TRY(checks_report(launch->context, error));
    return accept_read_size(launch, *value, error);
}

thimble_status queue_step(const Launch *launch, CudaStream stream, thimble_error *error) {
    CudaRunner *runner = launch->context->backend_state;
    TRY(growth_make_room(launch, stream, error));
    bool follows_kernel = runner->follows_kernel;
    runner->follows_kernel =
        launch->step->kind == STEP_LAUNCH && (follows_kernel || !launch_is_empty(launch));
    if (launch->step->kind == STEP_READ_SIZE) {
        bool is_deferred =
            is_deferred_size(geometry_program(&launch->context->geometry), launch->step);
        return is_deferred ? THIMBLE_OK : read_size(launch, stream, error);
    }
    if (launch->step->kind == STEP_PLUGIN) {
        return call_plugin(launch, &(thimble_plugin_call){.stream = stream}, error);
    }
    return step_is_fetch(launch->step) ? cuda_fetch(&runner->staging, launch, stream, error)
                                       : launch_on_stream(launch, stream, follows_kernel, error);
}

static thimble_status queue_visited(const Launch *launch, void *stream, thimble_error *error) {
    TRY(queue_step(launch, stream, error));
    return spoil_dead_operands(launch, stream, error);
}

thimble_status queue_plainly(thimble_context *context, CudaStream stream, thimble_error *error) {
    CudaRunner *runner = context->backend_state;
    runner->staging.lookahead = (Lookahead){0};
    runner->follows_kernel = false;
    TRY(spoil_arena(context, stream, error));
    return for_each_launch(context, queue_visited, stream, error);
}

static uint64_t bytes_in_use(const thimble_context *context, size_t port) {
    const PlanPort *declared = declared_port(&context->engine->plan, port);
    thimble_shape shape = sizes_result_shape(&context->geometry.sizes, declared);
    uint64_t bytes = thimble_type_size(declared->type);
    for (int axis = 0; axis < shape.rank; axis++) {
        bytes *= (uint64_t)shape.dims[axis];
    }
    return smaller_of(bytes, port_room(context, port));
}

static thimble_status copy_planes(const thimble_context *context, size_t input, CudaStream stream,
                                  thimble_error *error) {
    const CudaDriver *driver = context->engine->gpu.driver;
    const Binding *binding = &context->bindings[input];
    CudaAddress next = (uintptr_t)port_address_for_kernels(context, input);
    for (int i = 0; i < binding->plane_count; i++) {
        const thimble_plane *plane = &binding->planes[i];
        const CudaRowCopy copy = {
            {.memory_type =
                 binding->has_device_planes ? CUDA_MEMORY_OF_DEVICE : CUDA_MEMORY_OF_HOST,
             .host = plane->data,
             .device = (uintptr_t)plane->data,
             .pitch = plane->pitch},
            {.memory_type = CUDA_MEMORY_OF_DEVICE, .device = next, .pitch = plane->row_bytes},
            plane->row_bytes,
            plane->rows};
        if (plane->rows * plane->row_bytes > 0) {
            TRY(cuda_check(driver, driver->cuMemcpy2DAsync_v2(&copy, stream), "copy a plane",
                           error));
        }
        next += plane->rows * plane->row_bytes;
    }
    return THIMBLE_OK;
}

// `knows_sizes` says that the outputs' shapes are those of this run, and not only their bounds.
static thimble_status copy_ports(const thimble_context *context, size_t first, size_t count,
                                 bool knows_sizes, CudaStream stream, thimble_error *error) {
    const CudaDriver *driver = context->engine->gpu.driver;
    for (size_t port = first; port < first + count; port++) {
        const PortGeometry *geometry = &context->geometry.ports[port];
        uint64_t bytes = knows_sizes ? bytes_in_use(context, port) : port_room(context, port);
        if (!geometry->has_copy[THIMBLE_DEVICE] || bytes == 0) {
            continue;
        }
        void *host = port_address_for_caller(context, port);
        CudaAddress device = (uintptr_t)port_address_for_kernels(context, port);
        if (context->bindings[port].planes) {
            TRY(copy_planes(context, port, stream, error));
        } else if (port < context->engine->plan.input_count) {
            TRY(cuda_check(driver, driver->cuMemcpyHtoDAsync_v2(device, host, bytes, stream),
                           "copy an input to the device", error));
        } else {
            TRY(cuda_check(driver, driver->cuMemcpyDtoHAsync_v2(host, device, bytes, stream),
                           "copy an output from the device", error));
        }
    }
    return THIMBLE_OK;
}

// An input that holds sizes does not count: programs keep those on the host, and still queue runs.
static bool has_host_ports(const thimble_context *context) {
    const Plan *plan = &context->engine->plan;
    for (size_t port = 0; port < port_count(plan); port++) {
        const Binding *binding = &context->bindings[port];
        bool holds_sizes =
            port < plan->input_count && plan->value_ranges && plan->value_ranges[port].min.rank > 0;
        bool is_copied =
            binding->home == HOME_CONTEXT || (binding->home == HOME_HOST && !holds_sizes);
        if (is_copied && !binding->has_device_planes) {
            return true;
        }
    }
    return false;
}

// Those that a caller fills or reads: one for each input, and one for all the outputs.
static Block *host_block(thimble_context *context, uint32_t index) {
    return index < context->engine->plan.input_count ? &context->own_inputs[index].block
                                                     : &context->io[THIMBLE_HOST];
}

// On a Jetson, the host faults on managed memory that any running kernel might use. So it belongs
// to a stream only during a run.
static thimble_status attach_managed_blocks(thimble_context *context, CudaStream stream,
                                            unsigned owner, thimble_error *error) {
    const CudaDriver *driver = context->engine->gpu.driver;
    thimble_status status = THIMBLE_OK;
    for (uint32_t i = 0; i <= context->engine->plan.input_count; i++) {
        const Block *block = host_block(context, i);
        if (block->is_managed && block->memory) {
            CudaResult result =
                driver->cuStreamAttachMemAsync(stream, (uintptr_t)block->memory, 0, owner);
            status = status == THIMBLE_OK
                         ? cuda_check(driver, result, "share a buffer with the GPU", error)
                         : status;
        }
    }
    return status;
}

// Pinning takes longer than a copy, so it waits until the shapes repeat, as a graph does.
static void pin_steady_blocks(thimble_context *context) {
    const CudaRunner *runner = context->backend_state;
    if (runner->replay.solution_count == context->solution_count &&
        !context->engine->suits_managed_memory) {
        for (uint32_t i = 0; i <= context->engine->plan.input_count; i++) {
            block_try_to_pin(&context->engine->state->account, host_block(context, i));
        }
    }
}

// Whether outputs whose sizes depend on the data could take longer to copy than a wait does.
static bool has_large_bounds(const thimble_context *context) {
    enum {
        MOST_BYTES_COPIED_BLINDLY = 64 * 1024
    };
    const Plan *plan = &context->engine->plan;
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < plan->output_count; i++) {
        const PortGeometry *port = &context->geometry.ports[plan->input_count + i];
        if (port->has_copy[THIMBLE_DEVICE] &&
            sizes_depend_on_data(&context->geometry.sizes, &plan->outputs[i])) {
            bytes += port->bytes;
        }
    }
    return bytes > MOST_BYTES_COPIED_BLINDLY;
}

static thimble_status copy_outputs(thimble_context *context, CudaStream stream,
                                   thimble_error *error) {
    const Plan *plan = &context->engine->plan;
    const CudaDriver *driver = context->engine->gpu.driver;
    bool learns_sizes = has_large_bounds(context);
    if (learns_sizes) {
        TRY(cuda_check(driver, driver->cuStreamSynchronize(stream), "finish the run", error));
        TRY(checks_report(context, error));
        TRY(accept_deferred_sizes(context, error));
    }
    return copy_ports(context, plan->input_count, plan->output_count, learns_sizes, stream, error);
}

static thimble_status copy_lengths(const thimble_context *context, CudaStream stream,
                                   thimble_error *error) {
    const CudaDriver *driver = context->engine->gpu.driver;
    size_t bytes = context->engine->plan.state_count * sizeof(int64_t);
    CudaAddress device = (uintptr_t)context->states.block.memory;
    CudaResult result =
        bytes ? driver->cuMemcpyHtoDAsync_v2(device, context->states.lengths, bytes, stream)
              : CUDA_OK;
    return cuda_check(driver, result, "copy the states' lengths to the device", error);
}

static thimble_status queue_all(thimble_context *context, const Job *job, RunBody *body,
                                CudaStream stream, thimble_error *error) {
    const Plan *plan = &context->engine->plan;
    TRY(arena_order_stream(context->arena, stream, error));
    pin_steady_blocks(context);
    TRY(copy_ports(context, 0, plan->input_count, false, stream, error));
    TRY(copy_lengths(context, stream, error));
    TRY(body(context, job, stream, error));
    return copy_outputs(context, stream, error);
}

static thimble_status queue_with_managed_blocks(thimble_context *context, const Job *job,
                                                RunBody *body, CudaStream stream,
                                                thimble_error *error) {
    thimble_status status = attach_managed_blocks(context, stream, CUDA_ATTACH_TO_STREAM, error);
    if (status == THIMBLE_OK) {
        status = queue_all(context, job, body, stream, error);
    }
    thimble_status returned = attach_managed_blocks(context, stream, CUDA_ATTACH_TO_HOST,
                                                    status == THIMBLE_OK ? error : NULL);
    return status == THIMBLE_OK ? returned : status;
}

// A caller who never asks must still hear of it. A run that will wait anyway waits here, so that it
// is not blamed for another's failure.
static thimble_status report_earlier_runs(thimble_context *context, bool waits,
                                          thimble_error *error) {
    if (context->engine->plan.check_count == 0 || (!waits && !checks_have_failed(context))) {
        return THIMBLE_OK;
    }
    TRY(arena_wait(context->arena, error));
    thimble_status status = checks_report(context, error);
    if (status != THIMBLE_OK) {
        error_append(error,
                     ". That was in an earlier run, which was only queued; this one has not run");
    }
    return status;
}

thimble_status cuda_run_around(thimble_context *context, const Job *job, RunBody *body,
                               thimble_error *error) {
    const CudaRunner *runner = context->backend_state;
    const CudaDriver *driver = context->engine->gpu.driver;
    bool waits = !job->stream || has_host_ports(context) || context->engine->plan.state_count > 0;
    // Managed memory cannot be attached to the default stream. Ours takes turns with that.
    bool is_default = (uintptr_t)job->stream <= CUDA_STREAM_LEGACY;
    CudaStream stream = waits && is_default ? runner->stream : job->stream;
    bool reads_sizes = program_reads_sizes(geometry_program(&context->geometry));
    TRY(report_earlier_runs(context, waits || reads_sizes, error));
    thimble_status status = waits ? queue_with_managed_blocks(context, job, body, stream, error)
                                  : queue_all(context, job, body, stream, error);
    if (status == THIMBLE_OK && !waits) {
        status = arena_mark_stream(context->arena, stream, error);
        if (status == THIMBLE_OK) {
            context->last_run = RUN_QUEUED;
            return THIMBLE_OK;
        }
    }
    // After a failure too, so that nothing is left using the caller's buffers or ours.
    CudaResult result = driver->cuStreamSynchronize(stream);
    if (status != THIMBLE_OK) {
        checks_report(context, NULL); // the next run is not to hear of this one
        return status;
    }
    TRY(cuda_check(driver, result, "finish the run", error));
    context->arena->has_queued_work = false;
    TRY(checks_report(context, error));
    return accept_deferred_sizes(context, error);
}

static thimble_status queue_kernels(thimble_context *context, const Job *job, CudaStream stream,
                                    thimble_error *error) {
    (void)job;
    CudaRunner *runner = context->backend_state;
    return replay_queue(&runner->replay, context, stream, error);
}

thimble_status cuda_run(thimble_context *context, const Job *job, thimble_error *error) {
    if (!job->is_capturing) {
        return cuda_run_around(context, job, queue_kernels, error);
    }
    // A capture may not wait for the host, nor for an event from outside it.
    if (context->engine->plan.state_count > 0) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "an engine with states cannot run on a stream that is capturing, since the "
                    "host counts their rows");
    }
    if (engine_streams(context->engine)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "an engine that streams weights cannot run on a stream that is capturing. "
                    "Build it with `no_streaming`");
    }
    if (program_reads_sizes(geometry_program(&context->geometry))) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "a model whose loops or branches depend on its data cannot run on a stream "
                    "that is capturing%s",
                    plan_grows(&context->engine->plan)
                        ? ", nor can one with a size that has no bound. State those with `bounds`"
                        : "");
    }
    if (has_host_ports(context)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "on a stream that is capturing, every input and output must be a device "
                    "buffer of the caller's");
    }
    context->last_run = RUN_CAPTURED;
    TRY(copy_ports(context, 0, context->engine->plan.input_count, false, job->stream, error));
    return queue_plainly(context, job->stream, error);
}
