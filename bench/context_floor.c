// What an empty CUDA context costs, and how much of that a careful runtime can give back.
//
//   cc bench/context_floor.c -l:libcuda.so.1 -o context_floor
//   ./context_floor [stack] [heap]      each word zeroes that reservation
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// The driver's calls are declared here so that no toolkit is needed. Its objects are all pointers.
typedef void *Handle;
int cuInit(unsigned flags);
int cuDeviceGet(int *device, int ordinal);
int cuDevicePrimaryCtxRetain(Handle *context, int device);
int cuCtxSetCurrent(Handle context);
int cuCtxSetLimit(int limit, size_t value);
int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes);
int cuMemAlloc_v2(unsigned long long *address, size_t bytes);
int cuModuleLoadData(Handle *module, const void *image);
int cuModuleGetFunction(Handle *function, Handle module, const char *name);
int cuLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   Handle stream, void **parameters, void **extra);
int cuStreamCreate(Handle *stream, unsigned flags);
int cuStreamSynchronize(Handle stream);
int cuStreamBeginCapture_v2(Handle stream, int mode);
int cuStreamEndCapture(Handle stream, Handle *graph);
int cuGraphInstantiateWithFlags(Handle *executable, Handle graph, unsigned long long flags);
int cuGraphLaunch(Handle executable, Handle stream);

enum {
    LIMIT_STACK = 0,
    LIMIT_PRINTF = 1,
    LIMIT_HEAP = 2,
    STREAM_NON_BLOCKING = 1,
    CAPTURE_THREAD_LOCAL = 1,
    LAUNCHES = 200,
    REPLAYS = 100
};

static const char PTX[] = ".version 6.0\n"
                          ".target sm_52\n"
                          ".address_size 64\n"
                          ".visible .entry bump(.param .u64 counter) {\n"
                          "    .reg .u64 address;\n"
                          "    .reg .u32 value;\n"
                          "    ld.param.u64 address, [counter];\n"
                          "    ld.global.u32 value, [address];\n"
                          "    add.u32 value, value, 1;\n"
                          "    st.global.u32 [address], value;\n"
                          "    ret;\n"
                          "}\n";

#define CHECK(call) check((call), #call)

static void check(int result, const char *call) {
    if (result != 0) {
        fprintf(stderr, "%s failed: %d\n", call, result);
        exit(EXIT_FAILURE);
    }
}

static double seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double status_mib(const char *key) {
    FILE *file = fopen("/proc/self/status", "r");
    CHECK(file == NULL);
    char line[256];
    double kibibytes = 0;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) == 0) {
            kibibytes = strtod(line + strlen(key), NULL);
        }
    }
    fclose(file);
    return kibibytes / 1024;
}

static void report(const char *step, double start) {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    cuMemGetInfo_v2(&free_bytes, &total_bytes); // leaves zeros before there is a context
    printf("  %-10s device %6.1f  rss %6.1f (anon %5.1f file %5.1f shmem %5.1f) MiB  at %.2f s\n",
           step, (double)(total_bytes - free_bytes) / (1 << 20), status_mib("VmRSS:"),
           status_mib("RssAnon:"), status_mib("RssFile:"), status_mib("RssShmem:"),
           seconds() - start);
}

static void launch(Handle kernel, Handle stream, unsigned long long counter) {
    void *parameters[] = {&counter};
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL));
}

static void measure_graph(Handle kernel, Handle stream, unsigned long long counter, double start) {
    Handle graph = NULL;
    Handle replay = NULL;
    CHECK(cuStreamBeginCapture_v2(stream, CAPTURE_THREAD_LOCAL));
    for (int i = 0; i < LAUNCHES; i++) {
        launch(kernel, stream, counter);
    }
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiateWithFlags(&replay, graph, 0));
    CHECK(cuGraphLaunch(replay, stream));
    CHECK(cuStreamSynchronize(stream));
    report("graph", start);

    double begin = seconds();
    for (int i = 0; i < REPLAYS; i++) {
        CHECK(cuGraphLaunch(replay, stream));
    }
    CHECK(cuStreamSynchronize(stream));
    printf("  %.2f us per dependent kernel in a graph\n",
           (seconds() - begin) * 1e6 / (LAUNCHES * REPLAYS));
}

int main(int count, char **arguments) {
    double start = seconds();
    int device = 0;
    Handle context = NULL;
    CHECK(cuInit(0));
    report("cuInit", start);
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    report("context", start);
    for (int i = 1; i < count; i++) {
        if (strcmp(arguments[i], "stack") == 0) {
            CHECK(cuCtxSetLimit(LIMIT_STACK, 0));
        } else if (strcmp(arguments[i], "heap") == 0) {
            CHECK(cuCtxSetLimit(LIMIT_HEAP, 0));
            CHECK(cuCtxSetLimit(LIMIT_PRINTF, 0));
        }
        report(arguments[i], start);
    }

    Handle module = NULL;
    Handle kernel = NULL;
    Handle stream = NULL;
    unsigned long long counter = 0;
    CHECK(cuModuleLoadData(&module, PTX));
    CHECK(cuModuleGetFunction(&kernel, module, "bump"));
    CHECK(cuMemAlloc_v2(&counter, sizeof(unsigned)));
    CHECK(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
    launch(kernel, stream, counter);
    CHECK(cuStreamSynchronize(stream));
    report("kernel", start);
    measure_graph(kernel, stream, counter, start);
    return EXIT_SUCCESS;
}
