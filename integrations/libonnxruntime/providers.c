#include "providers.h"

#include "allocator.h"
#include "api.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <thimble/device.h>
#include <thimble/onnxruntime.h>

#define STREAM_KEY "user_compute_stream"
#define HAS_STREAM_KEY "has_user_compute_stream"

// Behind both OrtCUDAProviderOptionsV2 and OrtTensorRTProviderOptionsV2.
typedef struct NamedOptions {
    // Some programs set ONNX Runtime's private fields, whose order is each release's own. That must
    // show, and harm nothing.
    char private_fields[512];
    OrtKeyValuePairs pairs;
} NamedOptions;

// ---- Appending ----

static void *stream_in(const OrtKeyValuePairs *given) {
    const char *address = GetKeyValue(given, STREAM_KEY);
    return address ? (void *)(uintptr_t)strtoull(address, NULL, 10) : NULL;
}

OrtStatus *append_provider(OrtSessionOptions *options, const char *provider,
                           const OrtKeyValuePairs *given) {
    NEED(options);
    if (strcmp(provider, CUDA_PROVIDER) == 0 || strcmp(provider, TENSORRT_PROVIDER) == 0) {
        CALL(thimble_gpu_query(0, &(thimble_gpu_info){0}, &error));
    }
    if (options->provider) {
        return NULL;
    }
    PASS_ON(pairs_add_all(&options->provider_options, given));
    RemoveKeyValuePair(&options->provider_options, STREAM_KEY);
    RemoveKeyValuePair(&options->provider_options, HAS_STREAM_KEY);
    options->stream = stream_in(given);
    options->provider = provider;
    return NULL;
}

// `status` is that of filling `given`, which is cleared.
static OrtStatus *append_filled(OrtSessionOptions *options, const char *provider,
                                OrtKeyValuePairs *given, OrtStatus *status) {
    status = status ? status : append_provider(options, provider, given);
    pairs_clear(given);
    return status;
}

static OrtStatus *SessionOptionsAppendExecutionProvider(OrtSessionOptions *options,
                                                        const char *name, const char *const *keys,
                                                        const char *const *values, size_t count) {
    static const char *const NAMES[][2] = {{CPU_PROVIDER, "CPU"},
                                           {CUDA_PROVIDER, "CUDA"},
                                           {TENSORRT_PROVIDER, "TensorRT"},
                                           {THIMBLE_PROVIDER_NAME, "Thimble"}};
    NEED(name);
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (equal_ignoring_case(name, NAMES[i][0]) || equal_ignoring_case(name, NAMES[i][1])) {
            OrtKeyValuePairs given = {0};
            return append_filled(options, NAMES[i][0], &given,
                                 pairs_set_each(&given, keys, values, count));
        }
    }
    return REFUSE("there is no provider \"%s\" here; give CPU, CUDA, TensorRT or Thimble", name);
}

static OrtStatus *name_gpu(OrtKeyValuePairs *given, int gpu, bool has_stream, void *stream) {
    PASS_ON(pairs_set_number(given, "device_id", gpu));
    return has_stream ? pairs_set_number(given, STREAM_KEY, (intptr_t)stream) : NULL;
}

// Above INT64_MAX is how programs say that there is none.
static OrtStatus *name_limit(OrtKeyValuePairs *given, const char *key, size_t limit) {
    return pairs_set_number(given, key, (int64_t)limit < 0 ? 0 : (int64_t)limit);
}

static OrtStatus *SessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *options,
                                                             const OrtCUDAProviderOptions *cuda) {
    NEED(cuda);
    OrtKeyValuePairs given = {0};
    OrtStatus *status =
        name_gpu(&given, cuda->device_id, cuda->has_user_compute_stream, cuda->user_compute_stream);
    status = status ? status : name_limit(&given, "gpu_mem_limit", cuda->gpu_mem_limit);
    return append_filled(options, CUDA_PROVIDER, &given, status);
}

// A field that is zero was not set, so that its variable, or Thimble's default, applies.
static OrtStatus *name_fields(OrtKeyValuePairs *given, const OrtTensorRTProviderOptions *trt) {
#define NAMED(field)                                                                               \
    { #field, trt->field ? "1" : NULL }
    const char *const fields[][2] = {
        NAMED(trt_fp16_enable),
        NAMED(trt_int8_enable),
        NAMED(trt_int8_use_native_calibration_table),
        NAMED(trt_dla_enable),
        NAMED(trt_engine_decryption_enable),
        {"trt_int8_calibration_table_name",
         trt->trt_int8_enable ? trt->trt_int8_calibration_table_name : NULL},
        {"trt_engine_cache_path",
         trt->trt_engine_cache_enable ? trt->trt_engine_cache_path : NULL}};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        PASS_ON(fields[i][1] ? pairs_set(given, fields[i][0], fields[i][1]) : NULL);
    }
    PASS_ON(
        name_gpu(given, trt->device_id, trt->has_user_compute_stream, trt->user_compute_stream));
    return trt->trt_max_workspace_size
               ? name_limit(given, "trt_max_workspace_size", trt->trt_max_workspace_size)
               : NULL;
}

static OrtStatus *
SessionOptionsAppendExecutionProvider_TensorRT(OrtSessionOptions *options,
                                               const OrtTensorRTProviderOptions *tensorrt) {
    NEED(tensorrt);
    OrtKeyValuePairs given = {0};
    return append_filled(options, TENSORRT_PROVIDER, &given, name_fields(&given, tensorrt));
}

// ---- Those that the library exports by name ----

THIMBLE_API OrtStatus *OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions *options,
                                                                    int uses_arena) {
    (void)uses_arena;
    return append_provider(options, CPU_PROVIDER, &(OrtKeyValuePairs){0});
}

THIMBLE_API OrtStatus *OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *options,
                                                                     int gpu) {
    return SessionOptionsAppendExecutionProvider_CUDA(options, &(OrtCUDAProviderOptions){gpu});
}

THIMBLE_API OrtStatus *OrtSessionOptionsAppendExecutionProvider_Tensorrt(OrtSessionOptions *options,
                                                                         int gpu) {
    return SessionOptionsAppendExecutionProvider_TensorRT(options,
                                                          &(OrtTensorRTProviderOptions){gpu});
}

// ---- Options by name ----

static OrtStatus *append_named(OrtSessionOptions *options, const char *provider,
                               const NamedOptions *named) {
    NEED(named);
    for (size_t i = 0; i < sizeof named->private_fields; i++) {
        if (named->private_fields[i]) {
            return REFUSE("the fields of %s's options cannot be read; make them with the Create "
                          "function, and set them with the Update function",
                          provider);
        }
    }
    return append_provider(options, provider, &named->pairs);
}

static OrtStatus *write_named(const NamedOptions *named, OrtAllocator *allocator, char **text) {
    const OrtKeyValuePairs *pairs = &named->pairs;
    size_t size = 1;
    for (size_t i = 0; i < pairs->count; i++) {
        size += strlen(pairs->keys[i]) + strlen(pairs->values[i]) + 2;
    }
    void *memory = NULL;
    PASS_ON(AllocatorAlloc(allocator, size, &memory));
    char *end = *text = memory;
    *end = '\0';
    for (size_t i = 0; i < pairs->count; i++) {
        end += sprintf(end, "%s%s=%s", i ? ";" : "", pairs->keys[i], pairs->values[i]);
    }
    return NULL;
}

static OrtStatus *read_pointer(const NamedOptions *named, const char *key, void **pointer) {
    NEED(key);
    if (strcmp(key, HAS_STREAM_KEY) == 0) {
        *pointer = (void *)(uintptr_t)(stream_in(&named->pairs) != NULL);
        return NULL;
    }
    *pointer = strcmp(key, STREAM_KEY) == 0 ? stream_in(&named->pairs) : NULL;
    return NULL;
}

static void release_named(NamedOptions *named) {
    if (named) {
        pairs_clear(&named->pairs);
        free(named);
    }
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_NAMED_OPTIONS(Name, Type, provider)                                                 \
    static OrtStatus *Create##Name##ProviderOptions(Type **named) {                                \
        NamedOptions *made = calloc(1, sizeof *made);                                              \
        *named = (Type *)made;                                                                     \
        return *named ? NULL : out_of_memory();                                                    \
    }                                                                                              \
    static OrtStatus *Update##Name##ProviderOptions(Type *named, const char *const *keys,          \
                                                    const char *const *values, size_t count) {     \
        return pairs_set_each(&((NamedOptions *)named)->pairs, keys, values, count);               \
    }                                                                                              \
    static OrtStatus *Update##Name##ProviderOptionsWithValue(Type *named, const char *key,         \
                                                             void *pointer) {                      \
        return pairs_set_number(&((NamedOptions *)named)->pairs, key, (intptr_t)pointer);          \
    }                                                                                              \
    static OrtStatus *Get##Name##ProviderOptionsByName(const Type *named, const char *key,         \
                                                       void **pointer) {                           \
        return read_pointer((const NamedOptions *)named, key, pointer);                            \
    }                                                                                              \
    static OrtStatus *Get##Name##ProviderOptionsAsString(const Type *named,                        \
                                                         OrtAllocator *allocator, char **text) {   \
        return write_named((const NamedOptions *)named, allocator, text);                          \
    }                                                                                              \
    static void Release##Name##ProviderOptions(Type *named) {                                      \
        release_named((NamedOptions *)named);                                                      \
    }                                                                                              \
    static OrtStatus *SessionOptionsAppendExecutionProvider_##Name##_V2(                           \
        OrtSessionOptions *options, const Type *named) {                                           \
        return append_named(options, provider, (const NamedOptions *)named);                       \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define GIVE_NAMED_OPTIONS(Name)                                                                   \
    GIVE(Create##Name##ProviderOptions);                                                           \
    GIVE(Update##Name##ProviderOptions);                                                           \
    GIVE(Update##Name##ProviderOptionsWithValue);                                                  \
    GIVE(Get##Name##ProviderOptionsByName);                                                        \
    GIVE(Get##Name##ProviderOptionsAsString);                                                      \
    GIVE(Release##Name##ProviderOptions);                                                          \
    GIVE(SessionOptionsAppendExecutionProvider_##Name##_V2)

DEFINE_NAMED_OPTIONS(CUDA, OrtCUDAProviderOptionsV2, CUDA_PROVIDER)
DEFINE_NAMED_OPTIONS(TensorRT, OrtTensorRTProviderOptionsV2, TENSORRT_PROVIDER)

// ---- What is there ----

static OrtStatus *GetAvailableProviders(char ***names, int *count) {
    static char *all[] = {TENSORRT_PROVIDER, CUDA_PROVIDER, CPU_PROVIDER};
    bool has_gpu = thimble_gpu_query(0, &(thimble_gpu_info){0}, NULL) == THIMBLE_OK;
    *count = has_gpu ? (int)COUNT_OF(all) : 1;
    *names = all + COUNT_OF(all) - *count;
    return NULL;
}

static OrtStatus *GetCurrentGpuDeviceId(int *gpu) {
    CALL(thimble_gpu_query(0, &(thimble_gpu_info){0}, &error));
    *gpu = thimble_gpu_current();
    return NULL;
}

// Sessions and values name their GPU themselves.
static OrtStatus *SetCurrentGpuDeviceId(int gpu) {
    CALL(thimble_gpu_query(gpu, &(thimble_gpu_info){0}, &error));
    return NULL;
}

void give_provider_calls(OrtApi *api) {
    GIVE(SessionOptionsAppendExecutionProvider);
    GIVE(SessionOptionsAppendExecutionProvider_CUDA);
    GIVE(SessionOptionsAppendExecutionProvider_TensorRT);
    GIVE_NAMED_OPTIONS(CUDA);
    GIVE_NAMED_OPTIONS(TensorRT);
    GIVE(GetAvailableProviders);
    GIVE(GetCurrentGpuDeviceId);
    GIVE(SetCurrentGpuDeviceId);
    ACCEPT(ReleaseAvailableProviders);
}
