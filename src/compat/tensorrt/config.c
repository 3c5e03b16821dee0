// What the builder's flags and settings mean.
#include "compat/tensorrt/config.h"

#include "base/notice.h"
#include "base/options.h"
#include "base/values.h"

enum {
    FIRST_TUNING_LEVEL = 4,
    AMPERE_PLUS = 1
};

typedef struct ForeignFlag {
    thimble_trt_flag flag;
    const char *name;
    const char *reason;
} ForeignFlag;

#define FLAG(name) THIMBLE_TRT_##name, #name

static const char STEERS_KERNELS[] =
    "it steers TensorRT's choice of kernels, and Thimble generates its own";
static const char ONE_RUNTIME[] = "there is one runtime, which opens earlier releases' engines";

static const ForeignFlag IDLE_FLAGS[] = {
    {FLAG(WEIGHT_STREAMING), "weights are streamed where `budget` needs it"},
    {FLAG(INT4), "a model's own 4-bit weights always stay so"},
    {FLAG(TF32), "FP32 is never computed in TF32"},
    {FLAG(DEBUG), "a run never waits after each layer"},
    {FLAG(GPU_FALLBACK), "no layer runs on a DLA"},
    {FLAG(SPARSE_WEIGHTS), STEERS_KERNELS},
    {FLAG(DIRECT_IO), STEERS_KERNELS},
    {FLAG(REJECT_EMPTY_ALGORITHMS), STEERS_KERNELS},
    {FLAG(ENABLE_TACTIC_HEURISTIC), STEERS_KERNELS},
    {FLAG(STRIP_PLAN), "an engine holds its weights, and can be refitted all the same"},
    {FLAG(VERSION_COMPATIBLE), ONE_RUNTIME},
    {FLAG(EXCLUDE_LEAN_RUNTIME), ONE_RUNTIME},
};

static const ForeignFlag REFUSED_FLAGS[] = {
    {FLAG(FP8), "use FP16 or INT8"},
    {FLAG(SAFETY_SCOPE), "there is no certified runtime"},
    {FLAG(ERROR_ON_TIMING_CACHE_MISS), "a kernel is chosen whether or not the cache has it"},
};

// Programs ask for the most that a size_t holds when they mean no limit.
static int64_t scratch_limit(const thimble_trt_config *config) {
    return config->workspace < INT64_MAX && config->workspace != SIZE_MAX
               ? (int64_t)config->workspace
               : 0;
}

void thimble_trt_give_notices(const thimble_trt_config *config) {
    const thimble_logger *logger = &config->logger;
    for (size_t i = 0; i < COUNT_OF(IDLE_FLAGS); i++) {
        if (trt_has_flag(config, IDLE_FLAGS[i].flag)) {
            give_notice(logger, "%s has no effect: %s", IDLE_FLAGS[i].name, IDLE_FLAGS[i].reason);
        }
    }
    // TensorRT would invent scales, and its engine give wrong results.
    if (trt_has_flag(config, THIMBLE_TRT_INT8) && !config->calibrator &&
        !config->has_dynamic_ranges) {
        give_notice(logger, "without a calibrator, only what the model itself quantises is INT8");
    }
    if (scratch_limit(config) > 0 && config->budget == 0) {
        log_message(
            logger, THIMBLE_LOG_INFO,
            "the workspace limits only the kernels' scratch, to %s. Only `budget` caps all of "
            "the engine's memory",
            size_text(scratch_limit(config)).text);
    }
}

static thimble_status refuse_the_impossible(const thimble_trt_config *config,
                                            thimble_error *error) {
    for (size_t i = 0; i < COUNT_OF(REFUSED_FLAGS); i++) {
        if (trt_has_flag(config, REFUSED_FLAGS[i].flag)) {
            return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "%s is not supported: %s",
                        REFUSED_FLAGS[i].name, REFUSED_FLAGS[i].reason);
        }
    }
    const char *refused = config->has_algorithm_selector ? "an algorithm selector" : NULL;
    refused = config->engine_capability ? "any engine capability but STANDARD" : refused;
    refused = config->default_device_type ? "the DLA" : refused;
    if (refused) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "Thimble does not support %s", refused);
    }
    if (config->is_strongly_typed && trt_has_flag(config, THIMBLE_TRT_FP16)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "a strongly typed network has the model's types; clear the FP16 flag");
    }
    return THIMBLE_OK;
}

// Only a machine with no GPU at all falls back, so that a broken GPU never passes for a slow one.
static thimble_status choose_device(const thimble_trt_config *config, thimble_device *device,
                                    thimble_error *error) {
    *device = config->device == THIMBLE_DEVICE_CPU ? THIMBLE_DEVICE_CPU : THIMBLE_DEVICE_CUDA;
    thimble_gpu_info gpu;
    thimble_error why;
    if (*device == THIMBLE_DEVICE_CPU || thimble_gpu_query(config->gpu, &gpu, &why) == THIMBLE_OK) {
        return THIMBLE_OK;
    }
    if (config->device == THIMBLE_DEVICE_CUDA || config->gpu != 0) {
        return FAIL(error, why.status, "%s", why.message);
    }
    log_message(&config->logger, THIMBLE_LOG_WARNING,
                "Building for the CPU, since no GPU can be used: %s", why.message);
    *device = THIMBLE_DEVICE_CPU;
    return THIMBLE_OK;
}

thimble_status thimble_trt_build_options(const thimble_trt_config *config,
                                         char cache_directory[THIMBLE_PATH_CAPACITY],
                                         thimble_build_options *options, thimble_error *error) {
    CHECK_NOT_NULL(config, error);
    CHECK_NOT_NULL(cache_directory, error);
    CHECK_NOT_NULL(options, error);
    TRY(CHECK_OPTIONS(config, error));
    TRY(refuse_the_impossible(config, error));
    bool is_caching = !trt_has_flag(config, THIMBLE_TRT_DISABLE_COMPILATION_CACHE) &&
                      thimble_default_cache_directory(cache_directory);
    // Where both are allowed, FP16 is as fast and has more digits.
    bool is_half = trt_has_flag(config, THIMBLE_TRT_FP16);
    thimble_precision otherwise =
        trt_has_flag(config, THIMBLE_TRT_BF16) ? THIMBLE_PRECISION_BF16 : THIMBLE_PRECISION_MODEL;
    *options = (thimble_build_options){
        .gpu = config->gpu,
        .portable = config->hardware_compatibility_level == AMPERE_PLUS,
        .precision = is_half ? THIMBLE_PRECISION_FP16 : otherwise,
        .keep_fp32_count = config->keep_fp32_count,
        .keep_fp32 = config->keep_fp32,
        .budget = config->budget,
        .scratch_limit = scratch_limit(config),
        .cache_directory = is_caching ? cache_directory : NULL,
    };
    TRY(choose_device(config, &options->device, error));
    options->tune = config->optimization_level >= FIRST_TUNING_LEVEL;
    if (options->tune && options->device == THIMBLE_DEVICE_CPU) {
        give_notice(&config->logger, "the optimization level has no effect on the CPU");
        options->tune = false;
    }
    return THIMBLE_OK;
}
