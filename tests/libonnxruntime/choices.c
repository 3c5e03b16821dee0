// What only Thimble's library answers so.
#include "support.h"

void table(const char *path) {
    (void)path;
    for (uint32_t version = 11; version < 50; version++) {
        void *const *slots = (void *const *)OrtGetApiBase()->GetApi(version);
        // A binding for a later release copies more of them.
        for (size_t i = 0; i < sizeof(OrtApi) / sizeof *slots + 200; i++) {
            CHECK(slots && slots[i]);
        }
    }
    OrtCustomOpDomain *domain = NULL;
    REPORT("lacking", CreateCustomOpDomain("mine", &domain));
    OrtModelCompilationOptions *compiling = NULL;
    report("side table", ort->GetCompileApi()->CreateModelCompilationOptionsFromSessionOptions(
                             env, NULL, &compiling));
    CHECK(!ort->GetTrainingApi(ORT_API_VERSION));
}

static void print_message(void *user, OrtLoggingLevel level, const char *category, const char *id,
                          const char *location, const char *message) {
    (void)user, (void)category, (void)location;
    printf("log %d of %s: %s\n", (int)level, id, message);
}

// Releases the options. The model has y = x + b, for an x of n x 2.
static void try_options(const char *label, const char *path, OrtSessionOptions *given) {
    OrtSession *session = NULL;
    REPORT(label, CreateSession(env, path, given, &session));
    ort->ReleaseSessionOptions(given);
    if (!session) {
        return;
    }
    const OrtMemoryInfo *memories[2];
    const char *name = NULL;
    MUST(SessionGetMemoryInfoForInputs(session, memories, 2));
    MUST(MemoryInfoGetName(memories[0], &name));
    printf("on %s\n", name);
    OrtValue *inputs[] = {counting(host, 2049, SHAPE(1, 2)), counting(host, 0, SHAPE(2))};
    print_run(session, NAMES("x", "b"), inputs, 2);
    ort->ReleaseValue(inputs[0]);
    ort->ReleaseValue(inputs[1]);
    ort->ReleaseSession(session);
}

static OrtSessionOptions *with_entry(const char *key, const char *value) {
    OrtSessionOptions *given = new_options();
    MUST(AddFreeDimensionOverrideByName(given, "n", 1));
    MUST(AddSessionConfigEntry(given, key, value));
    return given;
}

void options(const char *path) {
    try_options("ample budget", path, with_entry("thimble.budget", "8MiB"));
    try_options("small budget", path, with_entry("thimble.budget", "100"));
    try_options("misspelt", path, with_entry("thimble.buget", "8MiB"));
    OrtSessionOptions *given = with_entry("session.intra_op.allow_spinning", "0");
    MUST(SetUserLoggingFunction(given, print_message, NULL));
    MUST(SetSessionLogId(given, "mine"));
    MUST(EnableProfiling(given, "profile"));
    try_options("profiling", path, given);
    given = new_options();
    MUST(SessionOptionsSetLoadCancellationFlag(given, true));
    try_options("cancelled", path, given);
}

static OrtSessionOptions *with_tensorrt(const char *key, const char *value) {
    OrtSessionOptions *given = NULL;
    OrtTensorRTProviderOptionsV2 *tensorrt = NULL;
    char *text = NULL;
    MUST(CreateSessionOptions(&given));
    MUST(CreateTensorRTProviderOptions(&tensorrt));
    MUST(UpdateTensorRTProviderOptions(tensorrt, NAMES("device_id", key), NAMES("0", value), 2));
    // The legacy default stream is the one that a program can name without CUDA.
    MUST(UpdateTensorRTProviderOptionsWithValue(tensorrt, "user_compute_stream", (void *)1));
    MUST(GetTensorRTProviderOptionsAsString(tensorrt, host, &text));
    puts(text);
    MUST(AllocatorFree(host, text));
    REPORT("append", SessionOptionsAppendExecutionProvider_TensorRT_V2(given, tensorrt));
    ort->ReleaseTensorRTProviderOptions(tensorrt);
    return given;
}

void providers(const char *path) {
    char **names = NULL;
    int count = 0;
    MUST(GetAvailableProviders(&names, &count));
    for (int i = 0; i < count; i++) {
        puts(names[i]);
    }
    MUST(ReleaseAvailableProviders(names, count));
    try_options("fp16", path, with_tensorrt("trt_fp16_enable", "1"));
    try_options("capped", path, with_tensorrt("gpu_mem_limit", "16"));
    try_options("dla", path, with_tensorrt("trt_dla_enable", "1"));

    OrtSessionOptions *given = NULL;
    MUST(CreateSessionOptions(&given));
    REPORT("foreign", SessionOptionsAppendExecutionProvider(given, "XNNPACK", NULL, NULL, 0));
    const OrtEpDevice *const *devices = NULL;
    size_t device_count = 0;
    MUST(GetEpDevices(env, &devices, &device_count));
    devices += device_count > 1;
    MUST(SessionOptionsAppendExecutionProvider_V2(given, env, devices, 1, NULL, NULL, 0));
    try_options(ort->EpDevice_EpName(*devices), path, given);
}
