// Prints the microseconds of one run of a model from x, of 1 x 16, to y, on a given libonnxruntime.
// Usage: drop_in_runs LIBRARY MODEL
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <time.h>

enum {
    RUNS = 20000,
    ROUNDS = 9
};

static const OrtApi *ort;

static void must(OrtStatus *status) {
    if (status) {
        fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
        exit(1);
    }
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

// With all the calls that a program makes for each run.
static void run(OrtSession *session, const OrtRunOptions *options, const OrtMemoryInfo *memory) {
    float data[16] = {0};
    OrtValue *x = NULL;
    OrtValue *y = NULL;
    void *result = NULL;
    must(ort->CreateTensorWithDataAsOrtValue(memory, data, sizeof data, (int64_t[]){1, 16}, 2,
                                             ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
    must(ort->Run(session, options, (const char *[]){"x"}, (const OrtValue *[]){x}, 1,
                  (const char *[]){"y"}, 1, &y));
    must(ort->GetTensorMutableData(y, &result));
    ort->ReleaseValue(x);
    ort->ReleaseValue(y);
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int count, char **words) {
    void *library = count == 3 ? dlopen(words[1], RTLD_NOW) : NULL;
    if (!library) {
        fprintf(stderr, "Usage: drop_in_runs LIBRARY MODEL\n");
        return 2;
    }
    const OrtApiBase *(*get_base)(void) = NULL;
    *(void **)&get_base = dlsym(library, "OrtGetApiBase");
    ort = get_base()->GetApi(11);
    OrtEnv *env = NULL;
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    OrtRunOptions *run_options = NULL;
    OrtMemoryInfo *memory = NULL;
    must(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "", &env));
    must(ort->DisableTelemetryEvents(env));
    must(ort->CreateSessionOptions(&options));
    must(ort->SetIntraOpNumThreads(options, 2));
    must(ort->CreateSession(env, words[2], options, &session));
    must(ort->CreateRunOptions(&run_options));
    must(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double start = microseconds();
        for (int i = 0; i < RUNS; i++) {
            run(session, run_options, memory);
        }
        times[round] = (microseconds() - start) / RUNS;
    }
    qsort(times, ROUNDS, sizeof *times, compare);
    printf("%.3f\n", times[ROUNDS / 2]);
    ort->ReleaseMemoryInfo(memory);
    ort->ReleaseRunOptions(run_options);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
    return 0;
}
