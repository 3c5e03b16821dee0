// Running and timing a context.
#include "base/options.h"
#include "runtime/checks.h"
#include "runtime/outputs.h"
#include "runtime/read_size.h"

#include <string.h>

static thimble_status check_ready(thimble_context *context, thimble_error *error) {
    TRY(context_solve(context, error));
    TRY(states_begin_run(context, error));
    return outputs_prepare(context, error);
}

static void record_results(thimble_context *context) {
    const Plan *plan = &context->engine->plan;
    for (uint32_t i = 0; i < plan->output_count; i++) {
        size_t port = (size_t)plan->input_count + i;
        bool is_on_device = context->bindings[port].home == HOME_DEVICE;
        context->results[i] = (thimble_tensor){
            .type = plan->outputs[i].type,
            .shape = sizes_result_shape(&context->geometry.sizes, &plan->outputs[i]),
            .location = is_on_device ? THIMBLE_DEVICE : THIMBLE_HOST,
            .data = port_address_for_caller(context, port)};
    }
    context->has_results = true;
}

// Every job leaves the outputs of a run behind.
static thimble_status perform(thimble_context *context, JobFunction *function, Job job,
                              thimble_error *error) {
    context->is_cancelled = false;
    TRY(engine_check_file(context->engine, error));
    context_gather_planes(context);
    TRY(context_perform(context, function, job, error));
    // Again, since it may have changed during the run.
    TRY(engine_check_file(context->engine, error));
    record_results(context);
    return THIMBLE_OK;
}

thimble_status thimble_context_run(thimble_context *context, void *stream, thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    TRY(check_ready(context, error));
    TRY(perform(context, context->engine->backend->run, (Job){.stream = stream}, error));
    thimble_status status = states_end_run(context, error);
    context->has_results = status == THIMBLE_OK;
    return status;
}

thimble_status thimble_context_run_polling(thimble_context *context, void *stream,
                                           const thimble_poll *poll, thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    context->poll = poll && poll->goes_on ? poll : NULL;
    thimble_status status = thimble_context_run(context, stream, error);
    context->poll = NULL;
    return status;
}

bool thimble_context_has_failed(const thimble_context *context) {
    return context && checks_have_failed(context);
}

static thimble_status wait_for_queued_runs(thimble_context *context, thimble_error *error) {
    TRY(gpu_enter(&context->engine->gpu, error));
    monitor_lock(&context->arena->turn);
    thimble_status status = arena_wait(context->arena, error);
    monitor_unlock(&context->arena->turn);
    gpu_leave(&context->engine->gpu);
    return status;
}

thimble_status thimble_context_wait(thimble_context *context, thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    TRY(wait_for_queued_runs(context, error));
    return checks_report(context, error);
}

thimble_status context_settle_results(thimble_context *context, thimble_error *error) {
    const Plan *plan = &context->engine->plan;
    const Sizes *sizes = &context->geometry.sizes;
    bool depends_on_data = false;
    for (uint32_t i = 0; context->last_run != RUN_FINISHED && i < plan->output_count; i++) {
        depends_on_data |= sizes_depend_on_data(sizes, &plan->outputs[i]);
    }
    if (!depends_on_data || !context->has_results) {
        return THIMBLE_OK;
    }
    if (context->last_run == RUN_QUEUED) {
        TRY(wait_for_queued_runs(context, error));
        context->last_run = RUN_FINISHED;
    }
    accept_deferred_sizes(context, NULL); // one that does not fit has failed a check too
    for (uint32_t i = 0; i < plan->output_count; i++) {
        context->results[i].shape = sizes_result_shape(sizes, &plan->outputs[i]);
    }
    return THIMBLE_OK;
}

void thimble_context_cancel(thimble_context *context) {
    if (context) {
        context->is_cancelled = true;
    }
}

thimble_status thimble_context_time_runs(thimble_context *context, int count, double *milliseconds,
                                         thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    CHECK_NOT_NULL(milliseconds, error);
    if (count < 1) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "cannot time %d runs", count);
    }
    TRY(check_ready(context, error));
    memset(milliseconds, 0, (size_t)count * sizeof *milliseconds);
    Job job = {.count = count, .milliseconds = milliseconds};
    return perform(context, context->engine->backend->time_runs, job, error);
}

thimble_status thimble_context_time_steps(thimble_context *context, int step_count,
                                          double *milliseconds, thimble_error *error) {
    CHECK_NOT_NULL(context, error);
    TRY(check_ready(context, error));
    const PlanProgram *program = geometry_program(&context->geometry);
    int launches = 0;
    for (uint32_t i = 0; i < program->step_count; i++) {
        launches += program->steps[i].kind != STEP_REPEAT;
    }
    if (step_count != launches) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the engine has %d steps at these shapes, not %d", launches, step_count);
    }
    for (int i = 0; i < launches; i++) {
        CHECK_NOT_NULL(milliseconds, error);
        milliseconds[i] = 0;
    }
    Job job = {.count = step_count, .milliseconds = milliseconds};
    // A GPU repeats each step, so one that works in place is given its own results.
    TRY(thimble_context_wait(context, error));
    bool ignored_overflow = context->ignores_overflow;
    context->ignores_overflow = true;
    thimble_status status = perform(context, context->engine->backend->time_steps, job, error);
    context->ignores_overflow = ignored_overflow;
    return status;
}
