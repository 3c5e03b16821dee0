// A build: TensorRT's programs hold caches and engines as bytes, and the builder works on files.
#include "base/options.h"
#include "compat/tensorrt/batches.h"
#include "compat/tensorrt/config.h"
#include "compat/tensorrt/profiles.h"
#include "compat/tensorrt/recipe.h"
#include "compat/tensorrt/values.h"

#include <stdlib.h>
#include <string.h>

enum {
    // A stage may count bytes, which a phase's 32 bits cannot.
    MOST_STEPS = 100,
    PIECE_BYTES = 256 * 1024
};

// TensorRT's CalibrationAlgoType.
enum {
    LEGACY_CALIBRATION = 0,
    MINMAX_CALIBRATION = 3
};

typedef struct NetworkBuild {
    thimble_trt_network *network;
    NetworkModel model;
    const thimble_trt_config *config;
    thimble_build_options options;
    Batches batches;
    char phase[128]; // empty between phases
    int step_count;
    int completed_steps;

    Path cache_directory;
    Path folder; // of the next two, which are empty unless they are used
    Path scales;
    Path timings;
    thimble_cached_engine engine;
} NetworkBuild;

// ---- Progress ----

static void finish_phase(NetworkBuild *build) {
    if (build->phase[0]) {
        build->config->monitor->finish_phase(build->config->monitor->user, build->phase);
        build->phase[0] = '\0';
    }
}

static bool report(void *user, const char *stage, int64_t done, int64_t total) {
    NetworkBuild *build = user;
    const thimble_trt_monitor *monitor = build->config->monitor;
    int steps = total < MOST_STEPS ? (int)total : MOST_STEPS;
    int64_t reached = total > 0 ? done * steps / total : 0;
    if (strcmp(build->phase, stage) != 0 || steps != build->step_count ||
        reached < build->completed_steps) {
        finish_phase(build);
        snprintf(build->phase, sizeof build->phase, "%s", stage);
        build->step_count = steps;
        build->completed_steps = 0;
        monitor->start_phase(monitor->user, stage, steps);
    }
    bool goes_on = true;
    while (goes_on && build->completed_steps < reached) {
        goes_on = monitor->complete_step(monitor->user, stage, build->completed_steps++);
    }
    return goes_on;
}

// ---- The program's caches ----

static thimble_status name_file(NetworkBuild *build, const char *name, Path *path,
                                thimble_error *error) {
    if (!build->folder.text[0]) {
        Path folder;
        TRY(make_temporary_directory(&folder, error));
        build->folder = folder;
    }
    *path = path_format("%s/%s", build->folder.text, name);
    return THIMBLE_OK;
}

static thimble_status prepare_calibration(NetworkBuild *build, thimble_error *error) {
    const thimble_trt_calibrator *calibrator = build->config->calibrator;
    thimble_build_options *options = &build->options;
    if (!trt_has_flag(build->config, THIMBLE_TRT_INT8) ||
        (!calibrator && !build->config->has_dynamic_ranges)) {
        return THIMBLE_OK;
    }
    options->precision = THIMBLE_PRECISION_INT8;
    if (!calibrator) {
        return THIMBLE_OK;
    }
    TRY(name_file(build, "calibration-cache", &build->scales, error));
    options->calibration_cache = build->scales.text;
    const void *cache = NULL;
    size_t size = calibrator->read_cache(calibrator->user, &cache);
    if (cache && size > 0) {
        return replace_file(build->scales.text, cache, size, error);
    }
    options->samples = &build->batches.samples;
    options->calibration_method = THIMBLE_CALIBRATION_ENTROPY;
    if (calibrator->algorithm == LEGACY_CALIBRATION) {
        options->calibration_method = THIMBLE_CALIBRATION_PERCENTILE;
    } else if (calibrator->algorithm == MINMAX_CALIBRATION) {
        options->calibration_method = THIMBLE_CALIBRATION_MINMAX;
    }
    return batches_collect(&build->batches, build->model.builder, build->config, error);
}

// A model that is quantised already is not calibrated, and leaves no file.
static thimble_status hand_back_scales(const NetworkBuild *build, thimble_error *error) {
    if (!build->options.samples || !path_exists(build->scales.text)) {
        return THIMBLE_OK;
    }
    const thimble_trt_calibrator *calibrator = build->config->calibrator;
    Source file;
    Mapping scales;
    TRY(source_open(&file, build->scales.text, error));
    thimble_status status = source_map(&file, 0, (size_t)file.size, &scales, error);
    if (scales.bytes) {
        calibrator->write_cache(calibrator->user, scales.bytes, (size_t)file.size);
    }
    mapping_close(&scales);
    source_close(&file);
    return status;
}

static thimble_status prepare_timings(NetworkBuild *build, thimble_error *error) {
    const thimble_trt_config *config = build->config;
    if (!config->timings || trt_has_flag(config, THIMBLE_TRT_DISABLE_TIMING_CACHE) ||
        build->options.device == THIMBLE_DEVICE_CPU) {
        return THIMBLE_OK;
    }
    TRY(name_file(build, "timing-cache", &build->timings, error));
    build->options.timing_cache = build->timings.text;
    return replace_file(build->timings.text, config->timings, config->timings_size, error);
}

static thimble_status hand_back_timings(const NetworkBuild *build, thimble_error *error) {
    const thimble_trt_sink *sink = &build->config->new_timings;
    if (!build->options.tune || !build->options.timing_cache || !sink->allocate) {
        return THIMBLE_OK;
    }
    Source file;
    TRY(source_open(&file, build->timings.text, error));
    thimble_status status = trt_pour(&file, sink, error);
    source_close(&file);
    return status;
}

// ---- The engine ----

static Source source_of(const thimble_cached_engine *engine) {
    return (Source){.name = engine->path,
                    .is_file = true,
                    .descriptor = engine->descriptor,
                    .size = (uint64_t)engine->size};
}

static thimble_status open_engine(NetworkBuild *build, thimble_error *error) {
    const thimble_trt_config *config = build->config;
    thimble_build_options *options = &build->options;
    TRY(thimble_trt_build_options(config, build->cache_directory.text, options, error));
    TRY(network_model_open(&build->model, build->network, config->max_batch_size, error));
    TRY(trt_add_profiles(&build->model, config, error));
    TRY(prepare_calibration(build, error));
    TRY(prepare_timings(build, error));
    // A monitor hears of a build, and can cancel it, even if the cache has the engine.
    if (config->monitor && !report(build, "preparing", 1, 1)) {
        return FAIL(error, THIMBLE_ERROR_CANCELLED, "the build was cancelled");
    }
    options->progress = (thimble_progress){config->monitor ? report : NULL, build};
    TRY(thimble_builder_open_cached(build->model.builder, options, &build->engine, error));
    TRY(hand_back_timings(build, error));
    return hand_back_scales(build, error);
}

// Unless it leaves `*build` NULL, end that.
static thimble_status start_build(thimble_trt_network *network, const thimble_trt_config *config,
                                  NetworkBuild **build, thimble_error *error) {
    CHECK_NOT_NULL(network, error);
    *build = calloc(1, sizeof **build);
    if (!*build) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    (*build)->network = network;
    (*build)->config = config;
    thimble_status status = open_engine(*build, error);
    finish_phase(*build);
    return status;
}

static void end_build(NetworkBuild *build) {
    if (!build) {
        return;
    }
    thimble_cached_engine_release(&build->engine, false);
    batches_release(&build->batches);
    network_model_close(&build->model);
    if (build->folder.text[0]) {
        os_remove(build->scales.text);
        os_remove(build->timings.text);
        os_remove_directory(build->folder.text);
    }
    free(build);
}

static bool is_refittable(const thimble_trt_config *config) {
    return trt_has_flag(config, THIMBLE_TRT_REFIT) ||
           trt_has_flag(config, THIMBLE_TRT_REFIT_IDENTICAL) ||
           trt_has_flag(config, THIMBLE_TRT_REFIT_INDIVIDUAL) ||
           trt_has_flag(config, THIMBLE_TRT_STRIP_PLAN);
}

static thimble_status pour_engine(const NetworkBuild *build, const thimble_trt_sink *sink,
                                  thimble_error *error) {
    const Source engine = source_of(&build->engine);
    if (!is_refittable(build->config)) {
        return trt_pour(&engine, sink, error);
    }
    Source file = source_from_bytes("", 0);
    if (build->scales.text[0] && path_exists(build->scales.text)) {
        TRY(source_open(&file, build->scales.text, error));
    }
    char *scales = calloc((size_t)file.size + 1, 1);
    thimble_status status = scales ? source_read(&file, 0, scales, (size_t)file.size, error)
                                   : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    if (status == THIMBLE_OK) {
        status = recipe_pour(&engine, &(BuildRecipe){build->network, *build->config, scales}, sink,
                             error);
    }
    free(scales);
    source_close(&file);
    return status;
}

thimble_status thimble_trt_build(thimble_trt_network *network, const thimble_trt_config *config,
                                 const thimble_trt_sink *sink, thimble_error *error) {
    CHECK_NOT_NULL(sink, error);
    NetworkBuild *build = NULL;
    thimble_status status = start_build(network, config, &build, error);
    if (status == THIMBLE_OK) {
        status = pour_engine(build, sink, error);
    }
    end_build(build);
    return status;
}

typedef struct PieceReader {
    Source source;
    uint64_t offset;
    uint8_t piece[PIECE_BYTES];
} PieceReader;

// A failure ends the engine early, which loading then reports.
static size_t read_piece(void *user, const void **piece) {
    PieceReader *reader = user;
    uint64_t left = reader->source.size - reader->offset;
    size_t size = left < PIECE_BYTES ? (size_t)left : PIECE_BYTES;
    if (source_read(&reader->source, reader->offset, reader->piece, size, NULL) != THIMBLE_OK) {
        return 0;
    }
    reader->offset += size;
    *piece = reader->piece;
    return size;
}

static thimble_status load(const NetworkBuild *build, const thimble_trt_allocator *allocator,
                           thimble_trt_engine **engine, thimble_error *error) {
    PieceReader *reader = calloc(1, sizeof *reader);
    if (!reader) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    HeapBytes whole = {0};
    thimble_status status = THIMBLE_OK;
    reader->source = source_of(&build->engine);
    if (is_refittable(build->config)) {
        status = pour_engine(build, &(thimble_trt_sink){trt_allocate_on_heap, &whole}, error);
        reader->source = source_from_bytes(whole.bytes, whole.size);
    }
    const thimble_trt_engine_options options = {
        .read = read_piece,
        .user = reader,
        .logger = build->config->logger,
        .allocator = allocator ? *allocator : (thimble_trt_allocator){0},
    };
    status = status == THIMBLE_OK ? thimble_trt_engine_load(&options, engine, error) : status;
    free(whole.bytes);
    free(reader);
    return status;
}

thimble_status thimble_trt_build_engine(thimble_trt_network *network,
                                        const thimble_trt_config *config,
                                        const thimble_trt_allocator *allocator,
                                        thimble_trt_engine **engine, thimble_error *error) {
    CHECK_NOT_NULL(engine, error);
    *engine = NULL;
    NetworkBuild *build = NULL;
    thimble_status status = start_build(network, config, &build, error);
    if (status == THIMBLE_OK) {
        status = load(build, allocator, engine, error);
    }
    end_build(build);
    return status;
}
