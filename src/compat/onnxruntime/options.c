// The options of ONNX Runtime's TensorRT and CUDA providers, and Thimble's own, as settings.
#include "base/options.h"
#include "base/notice.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "base/values.h"
#include "compat/onnxruntime/profiles.h"

#include <string.h>
#include <thimble/onnxruntime.h>

enum {
    FIRST_TUNING_LEVEL = 4,
    LARGEST_COUNT = 1 << 20
};

typedef struct ProviderRule {
    const char *key;
    const char *variable;
    // At most one of these. An option that has none is read by a function below, or ignored.
    const char *setting; // which takes its value as it is
    const char *notice;  // why it has no meaning here
    const char *refusal; // why it cannot be honoured
} ProviderRule;

#define VARIABLE(name) "ORT_TENSORRT_" name
#define CONTEXT_ENTRY "ep.context_enable"

static const char NO_STREAM[] = "a run is complete when it returns, whatever the stream";
static const char OWN_MEMORY[] = "Thimble plans and allocates its own memory";
static const char NO_DECRYPTION[] = "engines cannot be encrypted";
static const char NO_CONTEXT[] = "no EPContext model is written; the engine cache serves instead";
static const char NO_STRIPPING[] = "an engine always holds its weights";

static const ProviderRule OPTIONS[] = {
    {"device"},
    {"device_id"},
    {"threads", .setting = "threads"},
    {"budget", .setting = "budget"},
    {"bounds", .setting = "bounds"},
    {"weights_int4", .setting = "weights_int4"},
    {"weights_int8", .setting = "weights_int8"},
    {"gpu_mem_limit"},
    {"trt_fp16_enable", VARIABLE("FP16_ENABLE")},
    {"trt_bf16_enable", VARIABLE("BF16_ENABLE")},
    {"trt_int8_enable", VARIABLE("INT8_ENABLE")},
    {"trt_int8_calibration_table_name", VARIABLE("INT8_CALIBRATION_TABLE_NAME")},
    {"trt_int8_use_native_calibration_table", VARIABLE("INT8_USE_NATIVE_CALIBRATION_TABLE")},
    {"trt_engine_hw_compatible", .setting = "portable"},
    {"trt_max_workspace_size", VARIABLE("MAX_WORKSPACE_SIZE"), "scratch_limit"},
    {"trt_min_subgraph_size", VARIABLE("MIN_SUBGRAPH_SIZE")},
    {"trt_op_types_to_exclude", VARIABLE("OP_TYPES_TO_EXCLUDE")},
    {"trt_engine_cache_enable", VARIABLE("ENGINE_CACHE_ENABLE"), "cache"},
    {"trt_engine_cache_path", VARIABLE("ENGINE_CACHE_PATH"), "cache_directory"},
    {"trt_engine_cache_path", VARIABLE("CACHE_PATH"), "cache_directory"},
    {"trt_timing_cache_enable", VARIABLE("TIMING_CACHE_ENABLE")},
    {"trt_timing_cache_path", VARIABLE("GLOBAL_CACHE_PATH")},
    {"trt_builder_optimization_level", VARIABLE("BUILDER_OPTIMIZATION_LEVEL")},
    {"trt_profile_min_shapes", VARIABLE("PROFILE_MIN_SHAPES")},
    {"trt_profile_opt_shapes", VARIABLE("PROFILE_OPT_SHAPES")},
    {"trt_profile_max_shapes", VARIABLE("PROFILE_MAX_SHAPES")},

    {"trt_sparsity_enable", VARIABLE("SPARSITY_ENABLE"), .notice = "weights are dense"},
    {"trt_layer_norm_fp32_fallback", VARIABLE("LAYER_NORM_FP32_FALLBACK"),
     .notice = "statistics are always FP32"},
    {"trt_max_partition_iterations", VARIABLE("MAX_PARTITION_ITERATIONS"),
     .notice = "partitioning always comes to an end"},
    {"trt_engine_cache_prefix", VARIABLE("CACHE_PREFIX"), .notice = "engines are named by content"},
    {"trt_force_timing_cache", VARIABLE("FORCE_TIMING_CACHE_ENABLE"),
     .notice = "each timing serves the kind of GPU that it was taken on"},
    {"trt_build_heuristics_enable", VARIABLE("BUILD_HEURISTICS_ENABLE"),
     .notice = "kernels are timed only for a timing cache, or from optimization level 4"},
    {"trt_tactic_sources", VARIABLE("TACTIC_SOURCES"), .notice = "all kernels are Thimble's own"},
    {"trt_force_sequential_engine_build", VARIABLE("FORCE_SEQUENTIAL_ENGINE_BUILD"),
     .notice = "a session's engines are always built in turn"},
    {"trt_cuda_graph_enable", VARIABLE("CUDA_GRAPH_ENABLE"),
     .notice = "a CUDA graph is used whenever it can be"},
    {"trt_auxiliary_streams", VARIABLE("AUXILIARY_STREAMS"), .notice = "an engine has one stream"},
    {"trt_context_memory_sharing_enable", VARIABLE("CONTEXT_MEMORY_SHARING_ENABLE"),
     .notice = "a session's engines always share their activations"},
    {"trt_extra_plugin_lib_paths", VARIABLE("EXTRA_PLUGIN_LIB_PATHS"),
     .notice = "TensorRT's plugins cannot be loaded"},
    {"trt_dla_core", VARIABLE("DLA_CORE"), .notice = "the DLA is not used"},
    {"trt_weight_stripped_engine_enable", VARIABLE("WEIGHT_STRIPPED_ENGINE_ENABLE"),
     .notice = NO_STRIPPING},
    {"trt_onnx_model_folder_path", VARIABLE("ONNX_MODEL_FOLDER_PATH"), .notice = NO_STRIPPING},
    {"trt_onnx_bytestream", .notice = NO_STRIPPING},
    {"trt_onnx_bytestream_size", .notice = NO_STRIPPING},
    {"trt_engine_decryption_lib_path", VARIABLE("ENGINE_DECRYPTION_LIB_PATH"),
     .notice = NO_DECRYPTION},
    {"trt_ep_context_embed_mode", "ORT_EP_CONTEXT_EMBED_MODE", .notice = NO_CONTEXT},
    {"trt_ep_context_file_path", .notice = NO_CONTEXT},
    {"has_user_compute_stream", .notice = NO_STREAM},
    {"user_compute_stream", .notice = NO_STREAM},
    {"gpu_external_alloc", .notice = OWN_MEMORY},
    {"gpu_external_free", .notice = OWN_MEMORY},
    {"gpu_external_empty_cache", .notice = OWN_MEMORY},

    // These steer only ONNX Runtime's log, arena and kernels, and many programs set them.
    {"trt_detailed_build_log"},
    {"trt_dump_subgraphs"},
    {"arena_extend_strategy"},
    {"enable_cpu_mem_arena"},
    {"enable_cuda_graph"},
    {"do_copy_in_default_stream"},
    {"use_ep_level_unified_stream"},
    {"cudnn_conv_algo_search"},
    {"cudnn_conv_use_max_workspace"},
    {"cudnn_conv1d_pad_to_nc1d"},
    {"enable_skip_layer_norm_strict_mode"},
    {"fuse_conv_bias"},
    {"prefer_nhwc"},
    {"sdpa_kernel"},
    {"tunable_op_enable"},
    {"tunable_op_tuning_enable"},
    {"tunable_op_max_tuning_duration_ms"},
    {"use_tf32"},

    {"trt_dla_enable", VARIABLE("DLA_ENABLE"), .refusal = "Thimble cannot use the DLA"},
    // To go on would put the weights in the cache as they are.
    {"trt_engine_decryption_enable", VARIABLE("ENGINE_DECRYPTION_ENABLE"),
     .refusal = NO_DECRYPTION},
    {"trt_dump_ep_context_model", "ORT_DUMP_EP_CONTEXT_MODEL", .refusal = NO_CONTEXT},
    {CONTEXT_ENTRY, .refusal = NO_CONTEXT},
};

// ---- Values ----

typedef struct ProviderRequest {
    const char *provider;
    const char *const *keys;
    const char *const *values;
    int count;
    const thimble_logger *logger;
    thimble_settings *settings;
} ProviderRequest;

typedef struct ProviderOption {
    const char *name; // the key or the variable, whichever was used; NULL if neither
    const char *value;
    char own_name[64];
    Path variable;
} ProviderOption;

static bool is_provider(const ProviderRequest *request, const char *name) {
    return strcmp(request->provider, name) == 0;
}

// The option that a key names. Of a session's config entries, which have a dot, most name none.
static const char *option_of(const char *key) {
    static const char *const PREFIXES[] = {"thimble.", "ep.thimbleexecutionprovider."};
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++) {
        if (starts_with(key, PREFIXES[i])) {
            return key + strlen(PREFIXES[i]);
        }
    }
    return strchr(key, '.') && strcmp(key, CONTEXT_ENTRY) != 0 ? "" : key;
}

static bool look_up_own_variable(const char *key, ProviderOption *given) {
    snprintf(given->own_name, sizeof given->own_name, "THIMBLE_ORT_%s", key);
    for (char *letter = given->own_name; *letter; letter++) {
        *letter = (char)(*letter >= 'a' && *letter <= 'z' ? *letter - 'a' + 'A' : *letter);
    }
    if (!read_variable(given->own_name, given->variable.text)) {
        return false;
    }
    given->name = given->own_name;
    given->value = given->variable.text;
    return true;
}

// Thimble's own variable is for programs that cannot be edited, so it wins over a key. A key wins
// over the TensorRT provider's variable. An empty value is none.
static bool look_up(const ProviderRequest *request, const char *key, ProviderOption *given) {
    given->name = NULL;
    given->value = "";
    if (look_up_own_variable(key, given)) {
        return true;
    }
    for (int i = request->count - 1; i >= 0; i--) {
        if (strcmp(option_of(request->keys[i]), key) == 0 && request->values[i][0]) {
            given->name = key;
            given->value = request->values[i];
            return true;
        }
    }
    bool has_variables = is_provider(request, THIMBLE_PROVIDER_NAME) ||
                         is_provider(request, "TensorrtExecutionProvider");
    for (const ProviderRule *option = OPTIONS; option < OPTIONS + COUNT_OF(OPTIONS); option++) {
        if (has_variables && option->variable && strcmp(option->key, key) == 0 &&
            read_variable(option->variable, given->variable.text)) {
            given->name = option->variable;
            given->value = given->variable.text;
            return true;
        }
    }
    return false;
}

static thimble_status refuse(const ProviderOption *given, const char *remedy,
                             thimble_error *error) {
    return FAIL(error, THIMBLE_ERROR_ARGUMENT, "%s=%s: %s", given->name, given->value, remedy);
}

// A failure names what the caller wrote, and not the setting.
static thimble_status set_from(const ProviderRequest *request, const ProviderOption *given,
                               const char *setting, const char *text, thimble_error *error) {
    thimble_error cause;
    thimble_status status = thimble_settings_set(request->settings, setting, text, &cause);
    const char *remedy = status == THIMBLE_OK ? NULL : strstr(cause.message, "`: ");
    return remedy ? FAIL(error, status, "%s=%s%s", given->name, given->value, remedy + 1) : status;
}

static thimble_status read_switch(const ProviderRequest *request, const char *key, bool *is_on,
                                  thimble_error *error) {
    ProviderOption given;
    *is_on = false;
    bool is_valid = !look_up(request, key, &given) || switch_parse(given.value, is_on);
    return is_valid ? THIMBLE_OK : refuse(&given, "give True, False, 1 or 0", error);
}

static thimble_status read_count(const ProviderRequest *request, const char *key, int *count,
                                 thimble_error *error) {
    ProviderOption given;
    *count = 0;
    bool is_valid =
        !look_up(request, key, &given) || count_parse(given.value, 0, LARGEST_COUNT, count);
    return is_valid ? THIMBLE_OK : refuse(&given, "give a whole number from 0 up", error);
}

// ---- The table ----

// Another provider may have options that are newer than the table. Thimble's own has none.
static thimble_status check_key(const ProviderRequest *request, const char *given,
                                thimble_error *error) {
    const char *key = option_of(given);
    if (!key[0] && given[0]) {
        return THIMBLE_OK;
    }
    Suggestion suggestion = {key};
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++) {
        if (strcmp(key, OPTIONS[i].key) == 0) {
            return THIMBLE_OK;
        }
        suggestion_consider(&suggestion, OPTIONS[i].key);
    }
    thimble_error unknown;
    error_set(&unknown, THIMBLE_ERROR_ARGUMENT, "it is not an option of " THIMBLE_PROVIDER_NAME);
    suggestion_append(&suggestion, &unknown);
    if (key != given || is_provider(request, THIMBLE_PROVIDER_NAME)) {
        return FAIL(error, unknown.status, "\"%s\": %s", key, unknown.message);
    }
    give_notice(request->logger, "%s has no effect: %s", key, unknown.message);
    return THIMBLE_OK;
}

static thimble_status apply_row(const ProviderRequest *request, const ProviderRule *option,
                                thimble_error *error) {
    ProviderOption given;
    if (!look_up(request, option->key, &given)) {
        return THIMBLE_OK;
    }
    if (option->setting) {
        return set_from(request, &given, option->setting, given.value, error);
    }
    bool is_on = false;
    if (switch_parse(given.value, &is_on) && !is_on) {
        return THIMBLE_OK;
    }
    if (option->refusal) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "%s cannot be honoured, so leave it out: %s",
                    given.name, option->refusal);
    }
    if (option->notice) {
        give_notice(request->logger, "%s has no effect: %s", given.name, option->notice);
    }
    return THIMBLE_OK;
}

// ---- Options that go together ----

static thimble_status choose_device(const ProviderRequest *request, thimble_error *error) {
    int gpu = 0;
    TRY(read_count(request, "device_id", &gpu, error));
    ProviderOption given;
    const char *kind = is_provider(request, "CPUExecutionProvider") ? "cpu" : "cuda";
    kind = is_provider(request, THIMBLE_PROVIDER_NAME) ? "auto" : kind;
    kind = look_up(request, "device", &given) ? given.value : kind;
    bool is_numbered = gpu > 0 && (strcmp(kind, "auto") == 0 || strcmp(kind, "cuda") == 0);
    Path device = is_numbered ? path_format("%s:%d", kind, gpu) : path_format("%s", kind);
    return thimble_settings_set(request->settings, "device", device.text, error);
}

static thimble_status choose_precision(const ProviderRequest *request, thimble_error *error) {
    bool allows_fp16 = false;
    bool allows_bf16 = false;
    bool allows_int8 = false;
    bool is_native = false;
    ProviderOption table;
    ProviderOption folder;
    TRY(read_switch(request, "trt_fp16_enable", &allows_fp16, error));
    TRY(read_switch(request, "trt_bf16_enable", &allows_bf16, error));
    TRY(read_switch(request, "trt_int8_enable", &allows_int8, error));
    TRY(read_switch(request, "trt_int8_use_native_calibration_table", &is_native, error));
    if (allows_int8 != look_up(request, "trt_int8_calibration_table_name", &table)) {
        give_notice(request->logger, "without both trt_int8_enable and "
                                     "trt_int8_calibration_table_name, only what the model "
                                     "quantizes is INT8");
    }
    if (!allows_int8 || !table.name) {
        const char *name = allows_fp16 ? "fp16" : "bf16";
        return allows_fp16 || allows_bf16
                   ? thimble_settings_set(request->settings, "precision", name, error)
                   : THIMBLE_OK;
    }
    if (!is_native) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                    "calibration tables are read only in TensorRT's own format; have Thimble or "
                    "TensorRT write one, and set trt_int8_use_native_calibration_table");
    }
    // As in the TensorRT provider, the table is first looked for beside the engines.
    bool has_folder = look_up(request, "trt_engine_cache_path", &folder);
    Path beside = path_format("%s/%s", folder.value, table.value);
    TRY(thimble_settings_set(request->settings, "precision", "int8", error));
    return set_from(request, &table, "calibration_cache",
                    has_folder && path_exists(beside.text) ? beside.text : table.value, error);
}

static bool is_for_gpu(const thimble_settings *settings) {
    const thimble_build_options options = thimble_settings_build_options(settings);
    thimble_gpu_info gpu;
    return options.device == THIMBLE_DEVICE_AUTO
               ? thimble_gpu_query(options.gpu, &gpu, NULL) == THIMBLE_OK
               : options.device == THIMBLE_DEVICE_CUDA;
}

// As with trtexec, a timing cache is filled by timing what it lacks.
static thimble_status choose_tuning(const ProviderRequest *request, thimble_error *error) {
    bool keeps_timings = false;
    int level = 0;
    TRY(read_switch(request, "trt_timing_cache_enable", &keeps_timings, error));
    TRY(read_count(request, "trt_builder_optimization_level", &level, error));
    if (!keeps_timings && level < FIRST_TUNING_LEVEL) {
        return THIMBLE_OK;
    }
    ProviderOption given;
    if (!is_for_gpu(request->settings)) {
        look_up(request,
                keeps_timings ? "trt_timing_cache_enable" : "trt_builder_optimization_level",
                &given);
        give_notice(request->logger, "%s has no effect: kernels are timed only on a GPU",
                    given.name);
        return THIMBLE_OK;
    }
    TRY(thimble_settings_set(request->settings, "tune", "true", error));
    if (!keeps_timings) {
        return THIMBLE_OK;
    }
    if (!look_up(request, "trt_timing_cache_path", &given) &&
        !look_up(request, "trt_engine_cache_path", &given)) {
        given.value =
            thimble_default_cache_directory(given.variable.text) ? given.variable.text : ".";
    }
    TRY(make_directories(given.value, error));
    return thimble_settings_set(request->settings, "timing_cache",
                                path_format("%s/thimble.timing", given.value).text, error);
}

static thimble_status choose_profiles(const ProviderRequest *request, thimble_error *error) {
    ProviderOption lists[3];
    look_up(request, "trt_profile_min_shapes", &lists[0]);
    look_up(request, "trt_profile_opt_shapes", &lists[1]);
    look_up(request, "trt_profile_max_shapes", &lists[2]);
    return add_listed_profiles((const char *[]){lists[0].value, lists[1].value, lists[2].value},
                               request->settings, error);
}

static thimble_status read_choices(const ProviderRequest *request,
                                   thimble_provider_choices *choices, thimble_error *error) {
    ProviderOption given;
    *choices = (thimble_provider_choices){0};
    if (look_up(request, "gpu_mem_limit", &given) &&
        !limit_parse(given.value, &choices->device_cap)) {
        return refuse(&given, "give a number of bytes", error);
    }
    if (look_up(request, "trt_op_types_to_exclude", &given)) {
        if (strlen(given.value) >= sizeof choices->excluded_operators) {
            return refuse(&given, "the list is too long", error);
        }
        memcpy(choices->excluded_operators, given.value, strlen(given.value));
    }
    return read_count(request, "trt_min_subgraph_size", &choices->fewest_nodes, error);
}

thimble_status thimble_provider_read_options(const char *provider, const char *const *keys,
                                             const char *const *values, int count,
                                             const thimble_logger *logger,
                                             thimble_settings *settings,
                                             thimble_provider_choices *choices,
                                             thimble_error *error) {
    CHECK_NOT_NULL(provider, error);
    CHECK_NOT_NULL(settings, error);
    CHECK_NOT_NULL(choices, error);
    const ProviderRequest request = {provider, keys, values, count, logger, settings};
    for (int i = 0; i < count; i++) {
        if (!keys || !values || !keys[i] || !values[i]) {
            return FAIL(error, THIMBLE_ERROR_ARGUMENT, "a key or a value must not be NULL");
        }
        TRY(check_key(&request, keys[i], error));
    }
    for (const ProviderRule *option = OPTIONS; option < OPTIONS + COUNT_OF(OPTIONS); option++) {
        TRY(apply_row(&request, option, error));
    }
    TRY(choose_device(&request, error));
    TRY(choose_precision(&request, error));
    TRY(choose_profiles(&request, error));
    TRY(read_choices(&request, choices, error));
    return choose_tuning(&request, error);
}
