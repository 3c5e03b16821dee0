#include "settings.h"

#include "arguments/wrong.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "base/values.h"

#include <stdlib.h>
#include <string.h>

// ONNX Runtime puts the provider's name, in lower case, before each of its options.
#define KEY_PREFIX "ep.thimbleexecutionprovider."
#define VARIABLE(name) "ORT_TENSORRT_" name

typedef struct Draft {
    Settings *settings;
    bool skips_cache;
    bool allows_int8;
    bool has_native_table;
    char *calibration_table;
    char *cache_directory;
    char *excluded_operators;
    char *min_shapes;
    char *opt_shapes;
    char *max_shapes;
} Draft;

// ---- Values ----

static bool is_off(const char *value) {
    return strcmp(value, "0") == 0 || equal_ignoring_case(value, "false");
}

static thimble_status read_switch(const char *value, bool *is_on, thimble_error *error) {
    *is_on = strcmp(value, "1") == 0 || equal_ignoring_case(value, "true");
    return *is_on || is_off(value) ? THIMBLE_OK : WRONG(error, "give True, False, 1 or 0");
}

static thimble_status read_count(const char *value, int *count, thimble_error *error) {
    enum {
        MOST = 1 << 20
    };
    char *end = NULL;
    long number = strtol(value, &end, 10);
    if (*end || number < 0 || number > MOST) {
        return WRONG(error, "give a whole number from 0 to %d", MOST);
    }
    *count = (int)number;
    return THIMBLE_OK;
}

static thimble_status set_device(Draft *draft, char *value, thimble_error *error) {
    static const char *const NAMES[] = {[THIMBLE_DEVICE_AUTO] = "auto",
                                        [THIMBLE_DEVICE_CPU] = "cpu",
                                        [THIMBLE_DEVICE_CUDA] = "cuda"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (strcmp(value, NAMES[i]) == 0) {
            draft->settings->build.device = (thimble_device)i;
            return THIMBLE_OK;
        }
    }
    return WRONG(error, "choose auto, cpu or cuda");
}

static thimble_status set_gpu(Draft *draft, char *value, thimble_error *error) {
    return read_count(value, &draft->settings->build.gpu, error);
}

static thimble_status set_threads(Draft *draft, char *value, thimble_error *error) {
    return read_count(value, &draft->settings->build.threads, error);
}

static thimble_status set_budget(Draft *draft, char *value, thimble_error *error) {
    if (!budget_parse(value, &draft->settings->build.budget)) {
        return WRONG(error, "give a size such as 64MiB, or min");
    }
    return THIMBLE_OK;
}

static thimble_status set_fp16(Draft *draft, char *value, thimble_error *error) {
    bool is_on = false;
    TRY(read_switch(value, &is_on, error));
    draft->settings->build.precision = is_on ? THIMBLE_PRECISION_FP16 : THIMBLE_PRECISION_MODEL;
    return THIMBLE_OK;
}

static thimble_status set_int8(Draft *draft, char *value, thimble_error *error) {
    return read_switch(value, &draft->allows_int8, error);
}

static thimble_status set_native_table(Draft *draft, char *value, thimble_error *error) {
    return read_switch(value, &draft->has_native_table, error);
}

static thimble_status set_portable(Draft *draft, char *value, thimble_error *error) {
    return read_switch(value, &draft->settings->build.portable, error);
}

static thimble_status set_scratch(Draft *draft, char *value, thimble_error *error) {
    bool is_size = size_parse(value, &draft->settings->build.scratch_limit);
    return is_size ? THIMBLE_OK : WRONG(error, "give a number of bytes");
}

static thimble_status set_fewest_nodes(Draft *draft, char *value, thimble_error *error) {
    return read_count(value, &draft->settings->fewest_nodes, error);
}

static thimble_status set_caching(Draft *draft, char *value, thimble_error *error) {
    bool is_on = false;
    TRY(read_switch(value, &is_on, error));
    draft->skips_cache = !is_on;
    return THIMBLE_OK;
}

// ---- The options ----

// It has one of the last four fields.
typedef struct Option {
    const char *key;
    const char *variable;
    thimble_status (*set)(Draft *draft, char *value, thimble_error *error);
    size_t text_offset;  // of the string in Draft that it sets
    const char *notice;  // why it has no meaning here
    const char *refusal; // why it cannot be honoured
} Option;

#define TEXT(field) .text_offset = offsetof(Draft, field)

static const char NO_SEARCH[] = "Thimble chooses kernels without timing them";
static const char NO_STREAM[] = "the provider runs on a stream of its own";
static const char NO_DECRYPTION[] = "engines cannot be encrypted";
static const char NO_CONTEXT[] = "no EPContext model is written; the engine cache serves instead";
static const char NO_STRIPPING[] = "an engine always holds its weights";

static const Option OPTIONS[] = {
    {"device", NULL, set_device},
    {"device_id", NULL, set_gpu},
    {"threads", NULL, set_threads},
    {"budget", NULL, set_budget},
    {"trt_fp16_enable", VARIABLE("FP16_ENABLE"), set_fp16},
    {"trt_int8_enable", VARIABLE("INT8_ENABLE"), set_int8},
    {"trt_int8_calibration_table_name", VARIABLE("INT8_CALIBRATION_TABLE_NAME"),
     TEXT(calibration_table)},
    {"trt_int8_use_native_calibration_table", VARIABLE("INT8_USE_NATIVE_CALIBRATION_TABLE"),
     set_native_table},
    {"trt_engine_hw_compatible", NULL, set_portable},
    {"trt_max_workspace_size", VARIABLE("MAX_WORKSPACE_SIZE"), set_scratch},
    {"trt_min_subgraph_size", VARIABLE("MIN_SUBGRAPH_SIZE"), set_fewest_nodes},
    {"trt_op_types_to_exclude", VARIABLE("OP_TYPES_TO_EXCLUDE"), TEXT(excluded_operators)},
    {"trt_engine_cache_enable", VARIABLE("ENGINE_CACHE_ENABLE"), set_caching},
    {"trt_engine_cache_path", VARIABLE("ENGINE_CACHE_PATH"), TEXT(cache_directory)},
    {"trt_engine_cache_path", VARIABLE("CACHE_PATH"), TEXT(cache_directory)},
    {"trt_profile_min_shapes", VARIABLE("PROFILE_MIN_SHAPES"), TEXT(min_shapes)},
    {"trt_profile_opt_shapes", VARIABLE("PROFILE_OPT_SHAPES"), TEXT(opt_shapes)},
    {"trt_profile_max_shapes", VARIABLE("PROFILE_MAX_SHAPES"), TEXT(max_shapes)},

    {"trt_bf16_enable", VARIABLE("BF16_ENABLE"), .notice = "no layer is narrowed to bfloat16"},
    {"trt_sparsity_enable", VARIABLE("SPARSITY_ENABLE"), .notice = "weights are dense"},
    {"trt_layer_norm_fp32_fallback", VARIABLE("LAYER_NORM_FP32_FALLBACK"),
     .notice = "statistics are always FP32"},
    {"trt_max_partition_iterations", VARIABLE("MAX_PARTITION_ITERATIONS"),
     .notice = "partitioning always comes to an end"},
    {"trt_engine_cache_prefix", VARIABLE("CACHE_PREFIX"), .notice = "engines are named by content"},
    {"trt_timing_cache_enable", VARIABLE("TIMING_CACHE_ENABLE"), .notice = NO_SEARCH},
    {"trt_timing_cache_path", VARIABLE("GLOBAL_CACHE_PATH"), .notice = NO_SEARCH},
    {"trt_force_timing_cache", VARIABLE("FORCE_TIMING_CACHE_ENABLE"), .notice = NO_SEARCH},
    {"trt_builder_optimization_level", VARIABLE("BUILDER_OPTIMIZATION_LEVEL"), .notice = NO_SEARCH},
    {"trt_build_heuristics_enable", VARIABLE("BUILD_HEURISTICS_ENABLE"), .notice = NO_SEARCH},
    {"trt_tactic_sources", VARIABLE("TACTIC_SOURCES"), .notice = "all kernels are Thimble's own"},
    {"trt_force_sequential_engine_build", VARIABLE("FORCE_SEQUENTIAL_ENGINE_BUILD"),
     .notice = "a session's engines are always built in turn"},
    {"trt_cuda_graph_enable", VARIABLE("CUDA_GRAPH_ENABLE"),
     .notice = "a CUDA graph is used whenever it can be"},
    {"trt_auxiliary_streams", VARIABLE("AUXILIARY_STREAMS"), .notice = "an engine has one stream"},
    {"trt_context_memory_sharing_enable", VARIABLE("CONTEXT_MEMORY_SHARING_ENABLE"),
     .notice = "a session's engines always share their activations"},
    {"trt_detailed_build_log", VARIABLE("DETAILED_BUILD_LOG_ENABLE"),
     .notice = "log_severity_level 0 shows the build"},
    {"trt_dla_core", VARIABLE("DLA_CORE"), .notice = "the DLA is not used"},
    {"trt_onnx_model_folder_path", VARIABLE("ONNX_MODEL_FOLDER_PATH"), .notice = NO_STRIPPING},
    {"trt_onnx_bytestream", .notice = NO_STRIPPING},
    {"trt_onnx_bytestream_size", .notice = NO_STRIPPING},
    {"trt_ep_context_embed_mode", "ORT_EP_CONTEXT_EMBED_MODE", .notice = NO_CONTEXT},
    {"trt_ep_context_file_path", .notice = NO_CONTEXT},

    {"has_user_compute_stream", .refusal = NO_STREAM},
    {"user_compute_stream", .refusal = NO_STREAM},
    {"trt_dla_enable", VARIABLE("DLA_ENABLE"), .refusal = "Thimble cannot use the DLA"},
    {"trt_dump_subgraphs", VARIABLE("DUMP_SUBGRAPHS"),
     .refusal = "subgraphs are not written; log_severity_level 1 shows the partition"},
    {"trt_extra_plugin_lib_paths", VARIABLE("EXTRA_PLUGIN_LIB_PATHS"),
     .refusal = "TensorRT's plugins cannot be loaded"},
    {"trt_engine_decryption_enable", VARIABLE("ENGINE_DECRYPTION_ENABLE"),
     .refusal = NO_DECRYPTION},
    {"trt_engine_decryption_lib_path", VARIABLE("ENGINE_DECRYPTION_LIB_PATH"),
     .refusal = NO_DECRYPTION},
    {"trt_weight_stripped_engine_enable", VARIABLE("WEIGHT_STRIPPED_ENGINE_ENABLE"),
     .refusal = NO_STRIPPING},
    {"trt_dump_ep_context_model", "ORT_DUMP_EP_CONTEXT_MODEL", .refusal = NO_CONTEXT},
};

// `name` is the key or the variable, whichever was used.
static thimble_status apply(Draft *draft, const Option *option, const char *name, const char *value,
                            thimble_error *error) {
    if (option->notice) {
        log_message(&draft->settings->logger, THIMBLE_LOG_WARNING, "%s has no effect: %s", name,
                    option->notice);
        return THIMBLE_OK;
    }
    if (option->refusal) {
        return is_off(value) ? THIMBLE_OK
                             : WRONG(error, "%s cannot be honoured, so leave it out: %s", name,
                                     option->refusal);
    }
    char *copy = NULL;
    TRY(pile_copy_text(&draft->settings->pile, value, &copy, error));
    if (!option->set) {
        *(char **)((char *)draft + option->text_offset) = copy;
        return THIMBLE_OK;
    }
    thimble_error cause;
    thimble_status status = option->set(draft, copy, &cause);
    return status == THIMBLE_OK ? status
                                : FAIL(error, status, "%s=%s: %s", name, value, cause.message);
}

static thimble_status check_key(const char *key, thimble_error *error) {
    Suggestion suggestion = {key};
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++) {
        if (strcmp(key, OPTIONS[i].key) == 0) {
            return THIMBLE_OK;
        }
        suggestion_consider(&suggestion, OPTIONS[i].key);
    }
    error_set(error, THIMBLE_ERROR_ARGUMENT, "\"%s\" is not an option of " PROVIDER_NAME, key);
    suggestion_append(&suggestion, error);
    return THIMBLE_ERROR_ARGUMENT;
}

static thimble_status read_entries(Draft *draft, const OrtKeyValuePairs *entries,
                                   thimble_error *error) {
    const char *const *keys = NULL;
    const char *const *values = NULL;
    size_t count = 0;
    ort->GetKeyValuePairs(entries, &keys, &values, &count);
    for (size_t i = 0; i < count; i++) {
        if (starts_with(keys[i], KEY_PREFIX)) {
            TRY(check_key(keys[i] + strlen(KEY_PREFIX), error));
        } else if (strcmp(keys[i], "ep.context_enable") == 0) {
            TRY(apply(draft, &(Option){.refusal = NO_CONTEXT}, keys[i], values[i], error));
        }
    }
    for (const Option *option = OPTIONS; option < OPTIONS + COUNT_OF(OPTIONS); option++) {
        const char *given =
            ort->GetKeyValue(entries, path_format(KEY_PREFIX "%s", option->key).text);
        Path variable;
        if (given && given[0]) {
            TRY(apply(draft, option, option->key, given, error));
        } else if (option->variable && read_variable(option->variable, variable.text)) {
            TRY(apply(draft, option, option->variable, variable.text, error));
        }
    }
    return THIMBLE_OK;
}

// As in the TensorRT provider, the table is first looked for in the engines' `folder`, if any.
static thimble_status choose_int8(const Draft *draft, const char *folder, thimble_error *error) {
    Settings *settings = draft->settings;
    const char *name = draft->calibration_table;
    if (draft->allows_int8 != (name != NULL)) {
        log_message(&settings->logger, THIMBLE_LOG_WARNING,
                    "without both trt_int8_enable and trt_int8_calibration_table_name, only what "
                    "the model quantizes is INT8");
    }
    if (!draft->allows_int8 || !name) {
        return THIMBLE_OK;
    }
    if (!draft->has_native_table) {
        return WRONG(error, "calibration tables are read only in TensorRT's own format; write one "
                            "with `thimble build --calibration-cache`, and set "
                            "trt_int8_use_native_calibration_table");
    }
    Path path = path_format("%s/%s", folder ? folder : ".", name);
    char *copy = NULL;
    TRY(pile_copy_text(&settings->pile, path_exists(path.text) ? path.text : name, &copy, error));
    settings->build.precision = THIMBLE_PRECISION_INT8;
    settings->build.calibration_cache = copy;
    return THIMBLE_OK;
}

thimble_status settings_read(Settings *settings, const OrtSessionOptions *session,
                             thimble_logger logger, thimble_error *error) {
    *settings = (Settings){.logger = logger};
    Draft draft = {settings};
    char *usual_cache = NULL;
    TAKE(&settings->pile, usual_cache, THIMBLE_PATH_CAPACITY);
    draft.cache_directory = thimble_default_cache_directory(usual_cache) ? usual_cache : NULL;

    OrtKeyValuePairs *entries = NULL;
    ASK(GetSessionOptionsConfigEntries(session, &entries));
    thimble_status status = read_entries(&draft, entries, error);
    ort->ReleaseKeyValuePairs(entries);
    TRY(status);
    TRY(choose_int8(&draft, draft.cache_directory == usual_cache ? NULL : draft.cache_directory,
                    error));
    settings->build.cache_directory = draft.skips_cache ? NULL : draft.cache_directory;
    settings->excluded_operators = draft.excluded_operators;
    return profiles_parse(&settings->profiles, &settings->pile, draft.min_shapes, draft.opt_shapes,
                          draft.max_shapes, error);
}

bool is_excluded(const Settings *settings, const char *operator_name) {
    for (const char *rest = settings->excluded_operators; rest && *rest;) {
        size_t length = strcspn(rest, ", ");
        if (length == strlen(operator_name) && starts_with(rest, operator_name)) {
            return true;
        }
        rest += length + strspn(rest + length, ", ");
    }
    return false;
}
