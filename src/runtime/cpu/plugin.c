#include "runtime/cpu/plugin.h"

#include "format/plugin_step.h"

#include <string.h>

struct EnginePlugin {
    const char *name;
    thimble_status (*run)(void *user, const thimble_plugin_call *call, thimble_error *error);
    void *user;
};

// ---- Loading ----

static bool calls_plugin(const PlanStep *step, const char *name) {
    return step->kind == STEP_PLUGIN && strcmp(step->kernel, name) == 0;
}

static bool is_first_call(const PlanProgram *program, uint32_t index) {
    const PlanStep *step = &program->steps[index];
    bool is_first = step->kind == STEP_PLUGIN;
    for (uint32_t i = 0; i < index && is_first; i++) {
        is_first = !calls_plugin(&program->steps[i], step->kernel);
    }
    return is_first;
}

EnginePlugin *engine_plugins_carve(const thimble_engine *engine, Carver *carver) {
    size_t count = 0;
    for (uint32_t profile = 0; profile < engine->plan.profile_count; profile++) {
        for (uint32_t i = 0; i < engine->programs[profile].step_count; i++) {
            count += is_first_call(&engine->programs[profile], i);
        }
    }
    return CARVE(carver, EnginePlugin, count);
}

// The plugin's place in the engine's table, or else the first free one.
static EnginePlugin *place_of(const thimble_engine *engine, const char *name) {
    int index = 0;
    while (index < engine->plugin_count && strcmp(engine->plugins[index].name, name) != 0) {
        index++;
    }
    return &engine->plugins[index];
}

static thimble_status find_plugin(thimble_engine *engine, const PlanStep *step,
                                  const thimble_engine_options *options, thimble_error *error) {
    const thimble_plugin *plugin =
        plugins_find(options->plugins, options->plugin_count, step->kernel);
    if (!plugin || !plugin->run) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                    "%s needs the CPU function of the plugin %s. Give its library with `plugins`",
                    engine->name, step->kernel);
    }
    int version = (int)step->words[PLUGIN_WORD_VERSION];
    if (plugin->version != version) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                    "%s was built with version %d of the plugin %s, but was given version %d. Use "
                    "that version, or rebuild the engine",
                    engine->name, version, step->kernel, plugin->version);
    }
    EnginePlugin *place = place_of(engine, step->kernel);
    *place = (EnginePlugin){step->kernel, plugin->run, plugin->user};
    if (place == &engine->plugins[engine->plugin_count]) {
        engine->plugin_count++;
    }
    return THIMBLE_OK;
}

thimble_status engine_find_plugins(thimble_engine *engine, const thimble_engine_options *options,
                                   thimble_error *error) {
    TRY(plugins_check(options->plugins, options->plugin_count, error));
    for (uint32_t profile = 0; profile < engine->plan.profile_count; profile++) {
        const PlanProgram *program = &engine->programs[profile];
        for (uint32_t i = 0; i < program->step_count; i++) {
            if (program->steps[i].kind == STEP_PLUGIN) {
                TRY(find_plugin(engine, &program->steps[i], options, error));
            }
        }
    }
    return THIMBLE_OK;
}

// ---- Running ----

typedef struct Invocation {
    thimble_plugin_call call; // first, so that its address leads back here
    CpuWorkers *workers;
    char *thread_scratch;
    size_t thread_scratch_bytes;
} Invocation;

typedef struct TaskSet {
    const Invocation *invocation;
    thimble_plugin_task *task;
    void *user;
} TaskSet;

static void run_task(void *user, int64_t number, int thread) {
    const TaskSet *set = user;
    const Invocation *invocation = set->invocation;
    char *scratch = invocation->thread_scratch + (size_t)thread * invocation->thread_scratch_bytes;
    set->task(&invocation->call, set->user, number, scratch);
}

static void for_each(const thimble_plugin_call *call, int64_t count, thimble_plugin_task *task,
                     void *user) {
    TaskSet set = {(const Invocation *)call, task, user};
    cpu_workers_share(set.invocation->workers, count, run_task, &set);
}

static void describe_operands(const Launch *launch, thimble_plugin_argument *arguments,
                              thimble_plugin_buffer *buffers) {
    const PlanStep *step = launch->step;
    const Value *sizes = launch->context->geometry.sizes.values;
    const uint32_t *word = step->words + PLUGIN_FIXED_WORDS;
    for (uint32_t i = 0; i < step->words[PLUGIN_WORD_ARGUMENTS]; i++) {
        arguments[i].size = sizes[*word++].integer; // the bits of a real too
    }
    for (uint32_t i = 0; i + PLUGIN_SCRATCH_OPERANDS < step->operand_count; i++) {
        thimble_plugin_buffer *buffer = &buffers[i];
        *buffer = (thimble_plugin_buffer){.type = (thimble_type)*word++};
        buffer->shape.rank = (int)*word++;
        for (int axis = 0; axis < buffer->shape.rank; axis++) {
            buffer->shape.dims[axis] = sizes[*word++].integer;
        }
        buffer->data = buffer->type ? launch->context->addresses[step->operands[i]] : NULL;
    }
}

thimble_status cpu_call_plugin(const Launch *launch, CpuWorkers *workers, thimble_error *error) {
    const thimble_context *context = launch->context;
    const PlanStep *step = launch->step;
    thimble_plugin_argument arguments[THIMBLE_PLUGIN_MAX_ARGUMENTS];
    thimble_plugin_buffer buffers[THIMBLE_PLUGIN_MAX_INPUTS + THIMBLE_PLUGIN_MAX_OUTPUTS];
    describe_operands(launch, arguments, buffers);

    const uint32_t *scratch = step->operands + step->operand_count - PLUGIN_SCRATCH_OPERANDS;
    const Geometry *geometry = &context->geometry;
    Invocation invocation = {.call = {.input_count = (int)step->words[PLUGIN_WORD_INPUTS],
                                      .inputs = buffers,
                                      .output_count = (int)step->words[PLUGIN_WORD_OUTPUTS],
                                      .outputs = buffers + step->words[PLUGIN_WORD_INPUTS],
                                      .argument_count = (int)step->words[PLUGIN_WORD_ARGUMENTS],
                                      .arguments = arguments,
                                      .scratch = context->addresses[scratch[0]],
                                      .for_each = for_each},
                             .workers = workers,
                             .thread_scratch = context->addresses[scratch[1]],
                             .thread_scratch_bytes =
                                 geometry->buffer_bytes[scratch[1]] / (size_t)geometry->threads};

    const EnginePlugin *plugin = place_of(context->engine, step->kernel);
    thimble_error fault;
    fault.message[0] = '\0';
    thimble_status status = plugin->run(plugin->user, &invocation.call, &fault);
    if (status != THIMBLE_OK) {
        return FAIL(error, status, "the plugin %s failed at step \"%s\": %s", step->kernel,
                    step->name, plugin_message(&fault));
    }
    return THIMBLE_OK;
}
