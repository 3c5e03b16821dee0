#include "loader.h"

#include "base/notice.h"
#include "base/shape.h"
#include "choices.h"
#include "providers.h"

#include <stdlib.h>
#include <string.h>
#include <thimble/onnxruntime.h>

// ---- Options ----

static OrtStatus *read_options(EngineLoader *loader, const OrtSessionOptions *options, int threads,
                               OrtKeyValuePairs *all) {
    PASS_ON(pairs_add_all(all, &options->provider_options));
    for (size_t i = 0; i < options->entries.count; i++) {
        // Without a dot it would pass for an option of the provider.
        const char *key = options->entries.keys[i];
        PASS_ON(strchr(key, '.') ? pairs_set(all, key, options->entries.values[i]) : NULL);
    }
    char count[16];
    snprintf(count, sizeof count, "%d", threads > 0 ? threads : 0);
    CALL(thimble_settings_set(loader->given, "threads", count, &error));
    thimble_provider_choices choices;
    CALL(thimble_provider_read_options(options->provider ? options->provider : CPU_PROVIDER,
                                       (const char *const *)all->keys,
                                       (const char *const *)all->values, (int)all->count,
                                       &loader->logger, loader->given, &choices, &error));
    if (choices.excluded_operators[0]) {
        give_notice(&loader->logger, "trt_op_types_to_exclude has no effect: no other provider is "
                                     "there to take those nodes");
    }
    if (choices.device_cap) {
        CALL(thimble_pool_create(&(thimble_pool_options){.device_cap = choices.device_cap},
                                 &loader->pool, &error));
    }
    return NULL;
}

OrtStatus *loader_configure(EngineLoader *loader, const OrtSessionOptions *options, int threads,
                            thimble_logger logger) {
    loader->logger = logger;
    CALL(thimble_settings_create(&loader->given, &error));
    CALL(thimble_settings_create(&loader->for_any_model, &error));
    OrtKeyValuePairs all = {0};
    OrtStatus *status = read_options(loader, options, threads, &all);
    pairs_clear(&all);
    PASS_ON(status);
    loader->build = thimble_settings_build_options(loader->given);
    const char *name = NULL;
    const char *text = NULL;
    for (int i = 0; thimble_settings_get(loader->given, i, &name, &text); i++) {
        if (strcmp(name, "profiles") != 0 && strcmp(name, "bounds") != 0) {
            CALL(thimble_settings_set(loader->for_any_model, name, text, &error));
        }
    }
    return NULL;
}

void loader_release(EngineLoader *loader) {
    for (int i = 0; i < loader->assumption_count; i++) {
        ReleaseValue(loader->assumptions[i].pin);
    }
    free(loader->assumptions);
    model_release(&loader->model);
    thimble_pool_destroy(loader->pool);
    thimble_settings_destroy(loader->given);
    thimble_settings_destroy(loader->for_any_model);
}

// ---- One engine for all inputs ----

// After THIMBLE_ERROR_NEEDS_PIN, `to_pin` is the input.
static thimble_status try_loading(const EngineLoader *loader, thimble_progress progress,
                                  thimble_engine **engine, const ListedPort **to_pin,
                                  thimble_error *error) {
    thimble_builder *builder = NULL;
    TRY(thimble_builder_create_from_graph(loader->model.graph, &builder, error));
    thimble_build_options build = loader->build;
    build.progress = progress;
    const thimble_engine_options loading = {build.gpu, .logger = loader->logger,
                                            .pool = loader->pool};
    thimble_status status = give_choices(loader, builder, error);
    if (status == THIMBLE_OK) {
        status = thimble_builder_load(builder, &build, &loading, engine, error);
    }
    const char *name = thimble_builder_input_to_pin(builder);
    *to_pin = name ? ports_find_input(loader->ports, name) : NULL;
    thimble_builder_destroy(builder);
    return status;
}

OrtStatus *loader_load(EngineLoader *loader, thimble_progress progress, thimble_engine **engine) {
    *engine = NULL;
    if (lacks_largest_shapes(loader)) {
        give_notice(&loader->logger,
                    "with a budget and no profile, each new shape takes a build; give ranges with "
                    "trt_profile_min_shapes, _opt_shapes and _max_shapes");
        loader->waits_for_inputs = loader->needs_shapes = true;
        return model_keep(&loader->model);
    }
    thimble_error error;
    const ListedPort *to_pin = NULL;
    switch (try_loading(loader, progress, engine, &to_pin, &error)) {
    case THIMBLE_OK:
        model_close(&loader->model);
        return NULL;
    case THIMBLE_ERROR_NEEDS_PIN:
    case THIMBLE_ERROR_NEEDS_SHAPE:
        loader->waits_for_inputs = true;
        log_message(&loader->logger, THIMBLE_LOG_INFO,
                    "the engine is built for the inputs of each run: %s", error.message);
        return model_keep(&loader->model);
    case THIMBLE_ERROR_CANCELLED:
        return STATUS(ORT_MODEL_LOAD_CANCELED, "%s", error.message);
    default:
        return status_of_error(&error);
    }
}

OrtStatus *loader_reload(EngineLoader *loader, thimble_progress progress, thimble_engine **engine) {
    PASS_ON(loader->waits_for_inputs ? NULL : model_reopen(&loader->model));
    thimble_error error;
    const ListedPort *to_pin = NULL;
    thimble_status status = try_loading(loader, progress, engine, &to_pin, &error);
    if (!loader->waits_for_inputs) {
        model_close(&loader->model);
    }
    return status == THIMBLE_OK ? NULL : status_of_error(&error);
}

// ---- An engine for the inputs of a run ----

static OrtStatus *pin_input(InputAssumption *input, const RunFeed *feed) {
    const OrtValue *value = fed_value(feed, input->port->name);
    if (!value) {
        return REFUSE("input \"%s\" decides the model's shapes, so it must be given",
                      input->port->name);
    }
    OrtValue *copy = NULL;
    PASS_ON(value_copy(value, &HOST_MEMORY, &copy));
    ReleaseValue(input->pin);
    input->pin = copy;
    return NULL;
}

static OrtStatus *assume_feed(EngineLoader *loader, const RunFeed *feed) {
    const ListedPorts *inputs = &loader->ports->inputs;
    if (!loader->assumptions) {
        ALLOCATE(loader->assumptions, ports_input_count(loader->ports));
        loader->assumption_count = ports_input_count(loader->ports);
    }
    for (int i = 0; i < loader->assumption_count; i++) {
        const ListedPort *listed = ports_input(loader->ports, i);
        InputAssumption *input = &loader->assumptions[i];
        input->port = &listed->port;
        const OrtValue *value = fed_value(feed, input->port->name);
        if (!value && i < inputs->count && !listed->is_optional) {
            return REFUSE("input \"%s\" is missing", input->port->name);
        }
        thimble_tensor tensor = {.shape.rank = THIMBLE_UNKNOWN};
        PASS_ON(value ? value_view(value, input->port, &tensor) : NULL);
        input->shape = tensor.shape;
        PASS_ON(input->pin ? pin_input(input, feed) : NULL);
    }
    return NULL;
}

OrtStatus *loader_load_for(EngineLoader *loader, const RunFeed *feed, thimble_progress progress,
                           thimble_engine **engine) {
    PASS_ON(assume_feed(loader, feed));
    while (true) {
        thimble_error error;
        const ListedPort *to_pin = NULL;
        thimble_status status = try_loading(loader, progress, engine, &to_pin, &error);
        InputAssumption *input = loader->assumptions;
        while (to_pin && input->port != &to_pin->port) {
            input++;
        }
        if (status == THIMBLE_ERROR_NEEDS_PIN && to_pin && !input->pin) {
            PASS_ON(pin_input(input, feed));
        } else if (status == THIMBLE_ERROR_NEEDS_SHAPE && !loader->needs_shapes) {
            loader->needs_shapes = true;
        } else {
            return status == THIMBLE_OK ? NULL : status_of_error(&error);
        }
    }
}

static OrtStatus *equals_pin(const OrtValue *value, const OrtValue *pin, bool *is_equal) {
    OrtValue *copy = NULL;
    PASS_ON(value_copy(value, &HOST_MEMORY, &copy));
    *is_equal = copy->type == pin->type && memcmp(copy->data, pin->data, pin->bytes) == 0;
    ReleaseValue(copy);
    return NULL;
}

OrtStatus *loader_fits(const EngineLoader *loader, const RunFeed *feed, bool *fits) {
    *fits = true;
    for (int i = 0; *fits && i < loader->assumption_count; i++) {
        const InputAssumption *input = &loader->assumptions[i];
        const OrtValue *value = fed_value(feed, input->port->name);
        if (input->pin || loader->needs_shapes) {
            thimble_tensor tensor = {.shape.rank = THIMBLE_UNKNOWN};
            PASS_ON(value ? value_view(value, input->port, &tensor) : NULL);
            *fits = shapes_equal(&tensor.shape, &input->shape);
        }
        PASS_ON(*fits && value && input->pin ? equals_pin(value, input->pin, fits) : NULL);
    }
    return NULL;
}
