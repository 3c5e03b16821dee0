// What happens around every call: the lock, the checks that most share, counts and failures.
#include "driver/state.h"

#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

StandinCounts counts = {.stack_limit = CUDA_DEFAULT_STACK_BYTES};
bool is_initialized;
bool was_context_denied;

static Monitor lock = MONITOR_INITIALIZER;
static const char *call_name;

static long long failing_call; // as a value of counts.calls; 0 for none
static bool failure_persists;

long long setting(const char *name, long long fallback) {
    char variable[64];
    snprintf(variable, sizeof variable, "THIMBLE_STANDIN_%s", name);
    const char *text = getenv(variable);
    if (!text || !*text) {
        return fallback;
    }
    char *end;
    long long value = strtoll(text, &end, 10);
    if (*end != '\0' || value < 0) {
        fault("%s must be a whole number, not \"%s\"", variable, text);
    }
    return value;
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) {
        fault("the host is out of memory");
    }
    return memory;
}

void explain_misuse(const char *format, ...) {
    fprintf(stderr, "stand-in GPU: %s: ", call_name);
    va_list list;
    va_start(list, format);
    vfprintf(stderr, format, list);
    va_end(list);
    fputc('\n', stderr);
}

static bool should_fail(void) {
    counts.calls++;
    if (failing_call == 0) {
        return false;
    }
    return failure_persists ? counts.calls >= failing_call : counts.calls == failing_call;
}

static int calling_threads;

bool has_several_callers(void) {
    return calling_threads > 1;
}

CudaResult enter_call(const char *name, int flags) {
    static _Thread_local bool has_called;
    monitor_lock(&lock);
    calling_threads += !has_called;
    has_called = true;
    call_name = name;
    if ((flags & NEEDS_INIT) && !is_initialized) {
        return MISUSE(CUDA_NOT_INITIALIZED, "cuInit has not succeeded");
    }
    if ((flags & NEEDS_CONTEXT) == NEEDS_CONTEXT && !current_context()) {
        return MISUSE(CUDA_INVALID_CONTEXT, "this thread has no current context");
    }
    if (!(flags & RELEASES) && should_fail()) {
        counts.injected_failures++;
        was_context_denied |= strcmp(name, "cuCtxPushCurrent_v2") == 0;
        if (flags & WAITS) {
            run_all_streams();
        }
        return (CudaResult)setting("FAIL_RESULT", CUDA_OUT_OF_MEMORY);
    }
    return CUDA_OK;
}

void leave_call(const CudaResult *entry_result) {
    (void)entry_result;
    monitor_unlock(&lock);
}

THIMBLE_API StandinCounts standin_read_counts(void) {
    monitor_lock(&lock);
    StandinCounts copy = counts;
    monitor_unlock(&lock);
    return copy;
}

THIMBLE_API void standin_fail_call(long long nth, bool persist) {
    monitor_lock(&lock);
    failing_call = nth > 0 ? counts.calls + nth : 0;
    failure_persists = persist;
    monitor_unlock(&lock);
}

__attribute__((constructor)) static void read_failure_settings(void) {
    long long first = setting("FAIL_FROM", 0);
    standin_fail_call(first ? first : setting("FAIL_CALL", 0), first != 0);
}

static void write_report(const char *path) {
    FILE *file = fopen(path, "we");
    if (!file) {
        fault("cannot write %s", path);
    }
    const char *separator = "{";
#define WRITE_COUNTER(name)                                                                        \
    fprintf(file, "%s\"%s\": %lld", separator, #name, counts.name);                                \
    separator = ", ";
    STANDIN_COUNTERS(WRITE_COUNTER)
#undef WRITE_COUNTER
    fputs("}\n", file);
    fclose(file);
}

__attribute__((destructor)) static void finish(void) {
    const char *path = getenv("THIMBLE_STANDIN_REPORT");
    if (path && *path) {
        write_report(path);
    }
    check_for_leaks(NULL, "at exit");
}

CudaResult cuGetErrorString(CudaResult result, const char **text) {
    static const struct {
        CudaResult result;
        const char *text;
    } TEXTS[] = {
        {CUDA_OK, "no error"},
        {CUDA_INVALID_VALUE, "invalid argument"},
        {CUDA_OUT_OF_MEMORY, "out of memory"},
        {CUDA_NOT_INITIALIZED, "the driver has not been started"},
        {CUDA_NO_DEVICE, "no CUDA-capable device is detected"},
        {CUDA_INVALID_DEVICE, "invalid device ordinal"},
        {CUDA_INVALID_IMAGE, "the kernel image is invalid"},
        {CUDA_INVALID_CONTEXT, "invalid context"},
        {CUDA_NO_BINARY_FOR_GPU, "no kernel image suits the device"},
        {CUDA_INVALID_PTX, "the PTX could not be compiled"},
        {CUDA_INVALID_HANDLE, "invalid handle"},
        {CUDA_ILLEGAL_STATE, "the object is in the wrong state"},
        {CUDA_NOT_FOUND, "the symbol was not found"},
        {CUDA_NOT_READY, "the device is not ready"},
        {CUDA_CAPTURE_UNSUPPORTED, "the operation is not permitted during capture"},
        {CUDA_CAPTURE_INVALIDATED, "an earlier error ended the capture"},
        {CUDA_CAPTURE_ISOLATION, "a capture cannot depend on work outside it"},
        {CUDA_CAPTURE_IMPLICIT, "the default stream cannot depend on a capture"},
        {CUDA_CAPTURED_EVENT, "the event was last recorded during capture"},
    };
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++) {
        if (TEXTS[i].result == result) {
            *text = TEXTS[i].text;
            return CUDA_OK;
        }
    }
    *text = NULL;
    return CUDA_INVALID_VALUE;
}
