#include "session.h"

#include "arguments/shapes.h"
#include "base/os_file.h"
#include "base/system.h"
#include "base/values.h"
#include "console.h"
#include "io_formats.h"
#include "machine/host.h"
#include "profiles.h"

#include <stdlib.h>

int session_port_count(const Session *session) {
    return session->info->input_count + session->info->output_count;
}

const thimble_port *session_port(const Session *session, int port) {
    const thimble_engine_info *info = session->info;
    return port < info->input_count ? &info->inputs[port]
                                    : &info->outputs[port - info->input_count];
}

static thimble_status load(Session *session, const char *path, thimble_error *error) {
    const Settings *settings = session->settings;
    const thimble_engine_options options = {
        .gpu = settings->gpu,
        .logger = CONSOLE_LOGGER,
        .plugin_count = settings->plugins.count,
        .plugins = settings->plugins.items,
        .exclusive_gpu = true,
    };
    explain_overwritten_engine(path, "[E] ");
    double start = monotonic_milliseconds();
    thimble_status status = thimble_engine_load(path, &options, &session->engine, error);
    if (status == THIMBLE_ERROR_ENGINE) {
        error_append(error, ". With these flags: thimble-trtexec --onnx=MODEL.onnx "
                            "--saveEngine=ENGINE");
    }
    TRY(status);
    double seconds = (monotonic_milliseconds() - start) / 1000;
    session->info = thimble_engine_get_info(session->engine);

    FileFacts file;
    if (os_describe_path(path, &file)) {
        say("%s engine with size: %.6f MiB", settings->load_path ? "Loaded" : "Created",
            (double)file.size / MIB);
    }
    say("Engine deserialized in %.6f sec.", seconds);
    return THIMBLE_OK;
}

static thimble_status describe_device(const Session *session, thimble_error *error) {
    if (session->info->device == THIMBLE_DEVICE_CPU) {
        say("Selected Device: CPU");
        if (!session->settings->wants_cpu) {
            say_warning("This engine runs on the CPU, so its \"GPU\" times are the CPU's");
        }
        return THIMBLE_OK;
    }
    if (session->settings->wants_cpu) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the engine is for a GPU; build it again with --device=cpu");
    }
    thimble_gpu_info gpu;
    TRY(thimble_gpu_query(session->settings->gpu, &gpu, error));
    say("Selected Device: %s", gpu.name);
    say("Compute Capability: %d.%d", gpu.architecture / 10, gpu.architecture % 10);
    return THIMBLE_OK;
}

static void print_profiles(const thimble_engine_info *info) {
    for (int i = 0; i < info->profile_count * info->input_count; i++) {
        const thimble_shape_range *values =
            stated_values(info, i / info->input_count, i % info->input_count);
        const thimble_shape_range *range = values ? values : &info->ranges[i];
        say("Model input %s (profile %d): min=%s, opt=%s, max=%s",
            info->inputs[i % info->input_count].name, i / info->input_count,
            written_shape(&range->min).text, written_shape(&range->opt).text,
            written_shape(&range->max).text);
    }
}

static thimble_status plan_run(Session *session, thimble_error *error) {
    const Settings *settings = session->settings;
    const thimble_engine_info *info = session->info;
    session->shapes = calloc((size_t)info->input_count + 1, sizeof *session->shapes);
    if (!session->shapes) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    TRY(choose_run_shapes(settings, info, session->shapes, error));

    // As in TensorRT, inputs and outputs are the application's.
    thimble_location location = info->device == THIMBLE_DEVICE_CUDA ? THIMBLE_DEVICE : THIMBLE_HOST;
    session->usage = (thimble_usage){
        .input_shapes = session->shapes,
        .input_owner = THIMBLE_INPUT_OWNER_CALLER,
        .input_location = location,
        .caller_owns_outputs = true,
        .output_location = location,
        .has_profile = true,
        .profile = settings->run_profile,
    };
    TRY(thimble_engine_predict(session->engine, &session->usage, &session->memory, NULL, error));
    const thimble_memory *memory = &session->memory;
    say("Memory without inputs and outputs: %s, of which weights %s and activations %s",
        size_text(memory->total).text, size_text(memory->weights).text,
        size_text(memory->activations).text);
    for (int i = 0; i < info->unbounded_size_count; i++) {
        say("The size \"%s\" comes from the data and has no bound; --bound states one",
            info->unbounded_sizes[i]);
    }
    return THIMBLE_OK;
}

thimble_status session_open(Session *session, const Settings *settings, const char *path,
                            thimble_error *error) {
    *session = (Session){.settings = settings};
    TRY(load(session, path, error));
    const thimble_engine_info *info = session->info;
    TRY(check_formats(settings, info, error));
    TRY(describe_device(session, error));
    if (info->device == THIMBLE_DEVICE_CUDA) {
        TRY(thimble_gpu_open(settings->gpu, &session->gpu, error));
    }
    if (settings->dumps_profiles) {
        print_profiles(info);
    }
    return plan_run(session, error);
}

void session_close(Session *session) {
    thimble_gpu_close(session->gpu);
    thimble_engine_destroy(session->engine);
    free(session->shapes);
}
