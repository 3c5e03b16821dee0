#include "builder/targets/cuda/tuning/tuner.h"

#include "base/element.h"
#include "base/system.h"
#include "base/text.h"
#include "builder/targets/cuda/tuning/timing_cache.h"

#include <stdio.h>
#include <string.h>

// One tiling of one problem, over all the layers that have it.
typedef struct Trial {
    const char *problem;
    const char *tiling;
    double milliseconds;
    int count;
} Trial;

typedef struct Tuner {
    Work *work;
    thimble_engine *engine;
    LIST(const char *) kernels; // of the steps of one profile
    Table trial_of_kernel;
    LIST(Trial *) trials;
} Tuner;

static void remove_file(void *path) {
    os_remove(path);
}

static char *temporary_path(Work *work, const char *beside, const char *kind) {
    char *path = work_format(work, "%s.%lld.%s", beside, (long long)process_number(), kind);
    work_defer(work, remove_file, path);
    return path;
}

static void destroy_engine(void *engine) {
    thimble_engine_destroy(engine);
}

static void destroy_context(void *context) {
    thimble_context_destroy(context);
}

// Floats vary, because tensor cores run faster on zeros. Integers are 0, which is a valid index.
static thimble_tensor sample_input(Work *work, thimble_type type, const thimble_shape *shape) {
    size_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        count *= (size_t)shape->dims[axis];
    }
    void *data = work_allocate(work, count + 1, type_size(type));
    for (size_t i = 0; i < count; i++) {
        float value = (float)(i * 7919 % 2003) / 1001 - 1;
        if (type == THIMBLE_FLOAT32) {
            ((float *)data)[i] = value;
        } else if (type == THIMBLE_FLOAT16) {
            ((uint16_t *)data)[i] = float_to_float16(value);
        } else if (type == THIMBLE_BFLOAT16) {
            ((uint16_t *)data)[i] = float_to_bfloat16(value);
        }
    }
    return (thimble_tensor){type, *shape, THIMBLE_HOST, data};
}

static void count_step(void *user, const thimble_step_info *step) {
    (void)step;
    ((Tuner *)user)->kernels.count++;
}

static void note_step(void *user, const thimble_step_info *step) {
    Tuner *tuner = user;
    tuner->kernels.items[tuner->kernels.count++] = step->kernel;
}

// Counts first: a visitor must not allocate, since a failure would jump out of the runtime.
static void list_steps(Tuner *tuner, const thimble_usage *usage) {
    Work *work = tuner->work;
    thimble_prediction_details visits[] = {{.visit_step = count_step, .user = tuner},
                                           {.visit_step = note_step, .user = tuner}};
    for (size_t i = 0; i < COUNT_OF(visits); i++) {
        thimble_memory memory;
        tuner->kernels.items = WORK_NEW(work, const char *, (size_t)tuner->kernels.count + 1);
        tuner->kernels.count = 0;
        work_check(work, thimble_engine_predict(tuner->engine, usage, &memory, &visits[i],
                                                work_error(work)));
    }
}

static void record(Tuner *tuner, const char *kernel, double milliseconds) {
    Trial *trial = table_find(&tuner->trial_of_kernel, kernel, strlen(kernel));
    if (!trial) {
        const char *problem = kernel + strlen(TRIAL_PREFIX);
        const char *separator = strstr(problem, TILING_SEPARATOR);
        trial = WORK_NEW(tuner->work, Trial, 1);
        trial->problem = work_format(tuner->work, "%.*s", (int)(separator - problem), problem);
        trial->tiling = separator + strlen(TILING_SEPARATOR);
        table_put(&tuner->trial_of_kernel, kernel, strlen(kernel), trial);
        LIST_PUSH(tuner->work, tuner->trials, trial);
    }
    trial->count++;
    trial->milliseconds += (milliseconds - trial->milliseconds) / trial->count;
}

static void time_profile(Tuner *tuner, int profile) {
    Work *work = tuner->work;
    thimble_error *error = work_error(work);
    const thimble_engine_info *info = thimble_engine_get_info(tuner->engine);
    const thimble_context_options options = {.has_profile = true, .profile = profile};
    thimble_context *context = NULL;
    work_check(work, thimble_context_create(tuner->engine, &options, &context, error));
    work_defer(work, destroy_context, context);

    thimble_shape *shapes = WORK_NEW(work, thimble_shape, (size_t)info->input_count);
    for (int i = 0; i < info->input_count; i++) {
        shapes[i] = info->ranges[profile * info->input_count + i].opt;
        thimble_tensor input = sample_input(work, info->inputs[i].type, &shapes[i]);
        work_check(work, thimble_context_set_input(context, i, &input, error));
    }
    list_steps(tuner, &(thimble_usage){shapes, .has_profile = true, .profile = profile});
    int count = tuner->kernels.count;
    double *milliseconds = WORK_NEW(work, double, (size_t)count + 1);
    work_check(work, thimble_context_time_steps(context, count, milliseconds, error));
    thimble_context_trim(context);
    for (int i = 0; i < count; i++) {
        if (starts_with(tuner->kernels.items[i], TRIAL_PREFIX)) {
            record(tuner, tuner->kernels.items[i], milliseconds[i]);
        }
    }
}

static bool is_fastest(const Tuner *tuner, int index) {
    const Trial *trial = tuner->trials.items[index];
    for (int i = 0; i < tuner->trials.count; i++) {
        const Trial *other = tuner->trials.items[i];
        bool beats = i < index ? other->milliseconds <= trial->milliseconds
                               : other->milliseconds < trial->milliseconds;
        if (beats && strcmp(other->problem, trial->problem) == 0) {
            return false;
        }
    }
    return true;
}

static void save_winners(const Tuner *tuner, const thimble_gpu_info *gpu, const char *path) {
    Work *work = tuner->work;
    TimingCache cache = timing_cache_read(work, path, true);
    for (int i = 0; i < tuner->trials.count; i++) {
        const Trial *trial = tuner->trials.items[i];
        log_message(work_logger(work), THIMBLE_LOG_VERBOSE, "%s" TILING_SEPARATOR "%s: %.2f us",
                    trial->problem, trial->tiling, 1000 * trial->milliseconds);
        if (is_fastest(tuner, i)) {
            TimingEntry timing = {gpu->architecture, gpu->multiprocessors, trial->problem,
                                  trial->tiling};
            LIST_PUSH(work, cache, timing);
        }
    }
    timing_cache_write(work, &cache, path);
}

static thimble_gpu_info find_gpu(Work *work, const thimble_build_options *options) {
    if (options->device == THIMBLE_DEVICE_CPU || options->architecture_count != 0) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "tuning is for this machine's GPU, so leave out %s. To build for a GPU that is "
                  "elsewhere, tune there and bring its timing cache",
                  options->device == THIMBLE_DEVICE_CPU ? "`device=cpu`" : "`arch`");
    }
    thimble_gpu_info gpu;
    work_check(work, thimble_gpu_query(options->gpu, &gpu, work_error(work)));
    return gpu;
}

void build_tuned(Work *work, const thimble_build_options *options, const char *engine_path,
                 BuildEngine *build, void *user) {
    thimble_gpu_info gpu = find_gpu(work, options);
    thimble_build_options trial = *options;
    trial.device = THIMBLE_DEVICE_CUDA;
    trial.budget = 0;
    trial.process_budget = 0;
    char *trial_path = temporary_path(work, engine_path, "trial");
    build(user, &trial, trial_path);

    Tuner tuner = {work, .trial_of_kernel = {work}};
    const thimble_engine_options loading = {.gpu = options->gpu, .logger = *work_logger(work)};
    work_check(work, thimble_engine_load(trial_path, &loading, &tuner.engine, work_error(work)));
    work_defer(work, destroy_engine, tuner.engine);
    remove_file(trial_path);
    int profiles = thimble_engine_get_info(tuner.engine)->profile_count;
    work_report(work, "tuning", 0, profiles);
    for (int i = 0; i < profiles; i++) {
        time_profile(&tuner, i);
        work_report(work, "tuning", i + 1, profiles);
    }

    thimble_build_options tuned = *options;
    tuned.tune = false;
    if (!tuned.timing_cache) {
        tuned.timing_cache = temporary_path(work, engine_path, "timings");
    }
    save_winners(&tuner, &gpu, tuned.timing_cache);
    build(user, &tuned, engine_path);
}
