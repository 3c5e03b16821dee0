// Usage: ort_client cpu|cuda CASE MODEL [CASE MODEL]...
#include "support.h"

#include <inttypes.h>

const OrtApi *ort;
OrtEnv *env;
OrtAllocator *host;
const char *place = "Cpu";

void must(OrtStatus *status, const char *call) {
    if (status) {
        fprintf(stderr, "%s: %s\n", call, ort->GetErrorMessage(status));
        _Exit(1); // with no report of all that is still open
    }
}

void check(bool condition, const char *text) {
    must(condition ? NULL : ort->CreateStatus(ORT_FAIL, "is false"), text);
}

void report(const char *label, OrtStatus *status) {
    printf("%s: code %d\n", label, status ? (int)ort->GetErrorCode(status) : 0);
    if (status) {
        fprintf(stderr, "%s: %s\n", label, ort->GetErrorMessage(status));
        ort->ReleaseStatus(status);
    }
}

OrtSessionOptions *new_options(void) {
    OrtSessionOptions *result = NULL;
    MUST(CreateSessionOptions(&result));
    MUST(SetIntraOpNumThreads(result, 2));
    MUST(SetSessionGraphOptimizationLevel(result, ORT_ENABLE_BASIC));
    if (strcmp(place, "Cuda") == 0) {
        const OrtCUDAProviderOptions cuda = {.gpu_mem_limit = SIZE_MAX};
        MUST(SessionOptionsAppendExecutionProvider_CUDA(result, &cuda));
    }
    return result;
}

OrtSession *open_model(const char *path, OrtSessionOptions *given) {
    OrtSession *session = NULL;
    given = given ? given : new_options();
    MUST(CreateSession(env, path, given, &session));
    ort->ReleaseSessionOptions(given);
    return session;
}

OrtValue *borrow(void *data, size_t bytes, ONNXTensorElementDataType type, const int64_t *dims,
                 size_t rank) {
    OrtValue *value = NULL;
    MUST(CreateTensorWithDataAsOrtValue(host->Info(host), data, bytes, dims, rank, type, &value));
    return value;
}

void *data_of(const OrtValue *value) {
    void *data = NULL;
    MUST(GetTensorMutableData((OrtValue *)value, &data));
    return data;
}

const char *place_of(const OrtValue *value) {
    const OrtMemoryInfo *memory = NULL;
    const char *name = NULL;
    MUST(GetTensorMemoryInfo(value, &memory));
    MUST(MemoryInfoGetName(memory, &name));
    return name;
}

OrtValue *counting(OrtAllocator *allocator, float first, const int64_t *dims, size_t rank) {
    OrtValue *value = NULL;
    size_t bytes = 0;
    MUST(CreateTensorAsOrtValue(allocator, dims, rank, FLOAT, &value));
    MUST(GetTensorSizeInBytes(value, &bytes));
    if (strcmp(place_of(value), "Cuda") == 0) {
        OrtValue *source = counting(host, first, dims, rank);
        MUST(CopyTensors(env, (const OrtValue *const *)&source, &value, NULL, 1));
        ort->ReleaseValue(source);
        return value;
    }
    for (size_t i = 0; i < bytes / sizeof(float); i++) {
        ((float *)data_of(value))[i] = first + (float)i;
    }
    return value;
}

void print_value(const char *label, const OrtValue *value) {
    OrtTensorTypeAndShapeInfo *info = NULL;
    ONNXTensorElementDataType type = 0;
    size_t rank = 0;
    size_t count = 0;
    int64_t dims[16];
    MUST(GetTensorTypeAndShape(value, &info));
    MUST(GetTensorElementType(info, &type));
    MUST(GetDimensionsCount(info, &rank));
    MUST(GetDimensions(info, dims, rank));
    MUST(GetTensorShapeElementCount(info, &count));
    ort->ReleaseTensorTypeAndShapeInfo(info);
    OrtValue *copy = NULL;
    if (strcmp(place_of(value), "Cuda") == 0) {
        MUST(CreateTensorAsOrtValue(host, dims, rank, type, &copy));
        MUST(CopyTensors(env, &value, &copy, NULL, 1));
    }
    printf("%s: type %d, shape", label, (int)type);
    for (size_t axis = 0; axis < rank; axis++) {
        printf(" %" PRId64, dims[axis]);
    }
    printf(":");
    const void *data = data_of(copy ? copy : value);
    for (size_t i = 0; i < count; i++) {
        printf(" %g", type == FLOAT ? ((const float *)data)[i] : (float)((const int64_t *)data)[i]);
    }
    printf("\n");
    ort->ReleaseValue(copy);
}

void print_run(OrtSession *session, const char *const *names, OrtValue **inputs, size_t count) {
    OrtValue *y = NULL;
    MUST(Run(session, NULL, names, (const OrtValue *const *)inputs, count, NAMES("y"), 1, &y));
    print_value("y", y);
    ort->ReleaseValue(y);
}

#define CASE(name)                                                                                 \
    { #name, name }

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*function)(const char *path);
    } CASES[] = {CASE(describe),        CASE(values),    CASE(runs),
                 CASE(wrong_runs),      CASE(defaults),  CASE(sizes_from_data),
                 CASE(axes_from_input), CASE(binding),   CASE(threads),
                 CASE(cancelling),      CASE(table),     CASE(options),
                 CASE(aliasing),        CASE(providers), CASE(namesakes)};
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    place = strcmp(words[1], "cuda") == 0 ? "Cuda" : "Cpu";
    MUST(CreateEnv(ORT_LOGGING_LEVEL_WARNING, "client", &env));
    MUST(DisableTelemetryEvents(env));
    MUST(GetAllocatorWithDefaultOptions(&host));
    for (int word = 2; word + 1 < count; word += 2) {
        size_t index = 0;
        while (strcmp(CASES[index].name, words[word]) != 0) {
            CHECK(++index < sizeof CASES / sizeof *CASES);
        }
        CASES[index].function(words[word + 1]);
    }
    ort->ReleaseEnv(env);
    return 0;
}
