#include "runtime/plugins.h"

#include "format/plugin_step.h"

#include <string.h>

struct EnginePlugin {
    const char *name;
    // Its `run` or its `enqueue`.
    thimble_status (*compute)(void *user, const thimble_plugin_call *call, thimble_error *error);
    thimble_status (*create)(void *user, const void *state, size_t state_size, void **instance,
                             thimble_error *error);
    void (*destroy)(void *user, void *instance);
    thimble_status (*clone)(void *user, void *original, void **instance, thimble_error *error);
    void *user;
};

struct PluginInstance {
    const PlanStep *step;
    void *instance;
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
    plugin = plugin ? plugin : thimble_plugin_find(step->kernel);
    bool is_cuda = engine->plan.device == THIMBLE_DEVICE_CUDA;
    if (!plugin || !(is_cuda ? plugin->enqueue : plugin->run)) {
        return FAIL(
            error, THIMBLE_ERROR_UNSUPPORTED,
            is_cuda ? "%s needs the plugin %s. Load its library first, or give that with `plugins`"
                    : "%s needs the CPU function of the plugin %s. Give its library with `plugins`",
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
    *place = (EnginePlugin){step->kernel,   is_cuda ? plugin->enqueue : plugin->run,
                            plugin->create, plugin->destroy,
                            plugin->clone,  plugin->user};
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

// ---- Instances ----

static bool has_state(const PlanStep *step) {
    size_t size = 0;
    return step->kind == STEP_PLUGIN && plugin_step_state(step, &size);
}

PluginInstances plugin_instances_carve(const thimble_engine *engine, Carver *carver) {
    size_t count = 0;
    for (uint32_t profile = 0; profile < engine->plan.profile_count; profile++) {
        for (uint32_t i = 0; i < engine->programs[profile].step_count; i++) {
            count += has_state(&engine->programs[profile].steps[i]);
        }
    }
    return (PluginInstances){CARVE(carver, PluginInstance, count)};
}

static thimble_status blame(const PlanStep *step, thimble_status status, thimble_error *fault,
                            thimble_error *error) {
    return status == THIMBLE_OK ? status
                                : FAIL(error, status, "the plugin %s failed at step \"%s\": %s",
                                       step->kernel, step->name, plugin_message(fault));
}

static void *instance_of(const PluginInstances *instances, const PlanStep *step) {
    for (int i = 0; i < instances->count; i++) {
        if (instances->items[i].step == step) {
            return instances->items[i].instance;
        }
    }
    return NULL;
}

static thimble_status create_instance(const thimble_engine *engine, const PlanStep *step,
                                      PluginInstances *instances, thimble_error *error) {
    const EnginePlugin *plugin = place_of(engine, step->kernel);
    bool is_original = instances == &engine->plugin_originals;
    if (!plugin->create || (is_original && !plugin->clone)) {
        return THIMBLE_OK;
    }
    size_t size = 0;
    const void *state = plugin_step_state(step, &size);
    void *instance = NULL;
    thimble_error fault = {0};
    thimble_status status =
        plugin->clone && !is_original
            ? plugin->clone(plugin->user, instance_of(&engine->plugin_originals, step), &instance,
                            &fault)
            : plugin->create(plugin->user, state, size, &instance, &fault);
    TRY(blame(step, status, &fault, error));
    instances->items[instances->count++] = (PluginInstance){step, instance};
    return THIMBLE_OK;
}

// Now and not in a run, since a plugin may allocate, and the first run may be captured.
thimble_status plugin_instances_create(const thimble_engine *engine, int only,
                                       PluginInstances *instances, thimble_error *error) {
    for (uint32_t profile = 0; profile < engine->plan.profile_count; profile++) {
        const PlanProgram *program = &engine->programs[profile];
        for (uint32_t i = 0;
             (only == ANY_PROFILE || only == (int)profile) && i < program->step_count; i++) {
            if (has_state(&program->steps[i])) {
                TRY(create_instance(engine, &program->steps[i], instances, error));
            }
        }
    }
    return THIMBLE_OK;
}

void plugin_instances_destroy(const thimble_engine *engine, const PluginInstances *instances) {
    for (int i = 0; i < instances->count; i++) {
        const PluginInstance *own = &instances->items[i];
        const EnginePlugin *plugin = place_of(engine, own->step->kernel);
        if (plugin->destroy && own->instance) {
            plugin->destroy(plugin->user, own->instance);
        }
    }
}

// ---- Running ----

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

thimble_status call_plugin(const Launch *launch, thimble_plugin_call *call, thimble_error *error) {
    const thimble_context *context = launch->context;
    const PlanStep *step = launch->step;
    thimble_plugin_argument arguments[THIMBLE_PLUGIN_MAX_ARGUMENTS];
    thimble_plugin_buffer buffers[THIMBLE_PLUGIN_MAX_INPUTS + THIMBLE_PLUGIN_MAX_OUTPUTS];
    describe_operands(launch, arguments, buffers);
    uint32_t scratch = step->operands[step->operand_count - PLUGIN_SCRATCH_OPERANDS];
    const thimble_plugin_call given = *call;
    *call = (thimble_plugin_call){.input_count = (int)step->words[PLUGIN_WORD_INPUTS],
                                  .inputs = buffers,
                                  .output_count = (int)step->words[PLUGIN_WORD_OUTPUTS],
                                  .outputs = buffers + step->words[PLUGIN_WORD_INPUTS],
                                  .argument_count = (int)step->words[PLUGIN_WORD_ARGUMENTS],
                                  .arguments = arguments,
                                  .scratch = context->addresses[scratch],
                                  .for_each = given.for_each,
                                  .scratch_bytes = context->geometry.buffer_bytes[scratch],
                                  .instance = instance_of(&context->plugin_instances, step),
                                  .stream = given.stream};
    const EnginePlugin *plugin = place_of(context->engine, step->kernel);
    thimble_error fault;
    fault.message[0] = '\0';
    thimble_status status = plugin->compute(plugin->user, call, &fault);
    *call = given;
    return blame(step, status, &fault, error);
}
