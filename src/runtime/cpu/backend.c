// Connects the CPU's kernels to engines and contexts.
#include "runtime/checks.h"
#include "runtime/cpu/fetch.h"
#include "runtime/cpu/plugin.h"
#include "runtime/memory/growth.h"
#include "runtime/memory/poison.h"
#include "runtime/read_size.h"

enum {
    CPU_DATA_ALIGNMENT = 64
};

typedef struct CpuContext {
    CpuWorkers *workers;
    Lookahead lookahead;
    _Alignas(CPU_DATA_ALIGNMENT) uint8_t workers_memory[]; // and after it the checks' slots
} CpuContext;

static thimble_status choose_target(thimble_engine *engine, const thimble_engine_options *options,
                                    thimble_error *error) {
    const Plan *plan = &engine->plan;
    for (uint32_t profile = 0; profile < plan->profile_count; profile++) {
        const PlanProgram *program = &plan->programs[profile];
        for (uint32_t i = 0; i < program->step_count; i++) {
            thimble_error fault;
            if (program->steps[i].kind == STEP_LAUNCH &&
                cpu_check_step(plan, program, &program->steps[i], &fault) != THIMBLE_OK) {
                return engine_is_damaged(&engine->source, fault.message, error);
            }
        }
    }
    if (!options->plan_only && (uintptr_t)engine->source.bytes % CPU_DATA_ALIGNMENT != 0) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "a CPU engine uses its bytes in place, so they must be aligned to %d",
                    CPU_DATA_ALIGNMENT);
    }
    return THIMBLE_OK;
}

static size_t engine_bytes(const thimble_engine *engine) {
    (void)engine;
    return sizeof(Mapping);
}

static size_t context_bytes(const thimble_engine *engine, int threads) {
    return sizeof(CpuContext) + cpu_workers_bytes(threads) +
           engine->plan.check_count * sizeof(int64_t);
}

static thimble_status load(const thimble_engine *engine, thimble_error *error) {
    Mapping *weights = engine->backend_block.memory;
    TRY(engine_section_map(&engine->source, &engine->header, SECTION_WEIGHTS, weights, error));
    engine->state->weights_address = weights->bytes;
    return THIMBLE_OK;
}

static void unload(const thimble_engine *engine) {
    mapping_close(engine->backend_block.memory);
}

static thimble_status start(thimble_context *context, thimble_error *error) {
    CpuContext *cpu = context->backend_state;
    context->check_slots_for_kernels =
        cpu->workers_memory + cpu_workers_bytes(context->geometry.threads);
    context->check_slots = context->check_slots_for_kernels;
    CpuWorkers *workers = NULL;
    TRY(cpu_workers_start(cpu->workers_memory, context->geometry.threads, &context->engine->logger,
                          &workers, error));
    cpu->workers = workers;
    return THIMBLE_OK;
}

static void stop(thimble_context *context) {
    CpuContext *cpu = context->backend_state;
    cpu_workers_stop(cpu->workers);
}

static bool has_failed_check(const Launch *launch) {
    const PlanProgram *program = geometry_program(&launch->context->geometry);
    for (uint32_t i = 0; i < launch->step->operand_count; i++) {
        const PlanBuffer *buffer = &program->buffers[launch->step->operands[i]];
        if (buffer->kind == BUFFER_CHECK && launch->context->check_slots[buffer->position] != 0) {
            return true;
        }
    }
    return false;
}

// `user` is NULL, or the milliseconds of each step.
static thimble_status launch_on_cpu(const Launch *launch, void *user, thimble_error *error) {
    const thimble_context *context = launch->context;
    CpuContext *cpu = context->backend_state;
    double *milliseconds = user;
    TRY(growth_make_room(launch, NULL, error));
    poison_operands(launch, false);
    double begin = milliseconds ? monotonic_milliseconds() : 0;
    thimble_status status = THIMBLE_OK;
    if (step_is_fetch(launch->step)) {
        status = cpu_fetch(launch, cpu->workers, &cpu->lookahead, error);
    } else if (launch->step->kind == STEP_PLUGIN) {
        status = cpu_call_plugin(launch, cpu->workers, error);
    } else if (launch->step->kind == STEP_READ_SIZE) {
        const int64_t *value = context->addresses[launch->step->operands[0]];
        status = accept_read_size(launch, *value, error);
    } else {
        cpu_launch(cpu->workers, launch->step, context->geometry.sizes.values, context->addresses);
        status = has_failed_check(launch) ? checks_report(launch->context, error) : THIMBLE_OK;
    }
    if (milliseconds) {
        milliseconds[launch->number] += monotonic_milliseconds() - begin;
    }
    poison_operands(launch, true);
    return status;
}

static thimble_status run_once(thimble_context *context, double *step_milliseconds,
                               thimble_error *error) {
    CpuContext *cpu = context->backend_state;
    cpu->lookahead = (Lookahead){0};
    poison_arena(context, true);
    thimble_status status = for_each_launch(context, launch_on_cpu, step_milliseconds, error);
    poison_arena(context, false);
    return status;
}

static thimble_status run(thimble_context *context, const Job *job, thimble_error *error) {
    (void)job;
    return run_once(context, NULL, error);
}

static thimble_status time_runs(thimble_context *context, const Job *job, thimble_error *error) {
    for (int i = 0; i < job->count; i++) {
        double begin = monotonic_milliseconds();
        TRY(run_once(context, NULL, error));
        job->milliseconds[i] = monotonic_milliseconds() - begin;
    }
    return THIMBLE_OK;
}

static thimble_status time_steps(thimble_context *context, const Job *job, thimble_error *error) {
    return run_once(context, job->milliseconds, error);
}

const Backend CPU_BACKEND = {
    .location = THIMBLE_HOST,
    .choose_target = choose_target,
    .engine_bytes = engine_bytes,
    .context_bytes = context_bytes,
    .load = load,
    .unload = unload,
    .start = start,
    .stop = stop,
    .run = run,
    .time_runs = time_runs,
    .time_steps = time_steps,
};
