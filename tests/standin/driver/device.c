// Devices, each with a primary context; the program's own contexts; and every thread's stack of
// current contexts.
#include "driver/state.h"

#include <stdio.h>

enum {
    MOST_DEVICES = 8,
    MOST_OWN_CONTEXTS = 64,
    MOST_NESTED_CONTEXTS = 64,
    KIB = 1024
};

enum {
    ATTRIBUTE_BLOCK_THREADS = 1,
    ATTRIBUTE_BLOCK_SHARED = 8,
    ATTRIBUTE_WARP_SIZE = 10,
};

struct CudaContextHandle {
    int references;
    CudaDevice device;
};

static struct CudaContextHandle contexts[MOST_DEVICES];
static _Thread_local CudaContext context_stack[MOST_NESTED_CONTEXTS];
static _Thread_local int context_depth;

// ---- What the devices pose as. It is read at each use, so that a test can change it. ----

int device_architecture(void) {
    return (int)setting("ARCH", 87);
}

int driver_version(void) {
    return (int)setting("VERSION", 13000);
}

size_t device_memory_bytes(void) {
    return (size_t)setting("MEMORY", 4LL << 30);
}

static int device_count(void) {
    long long count = setting("DEVICES", 1);
    return count < MOST_DEVICES ? (int)count : MOST_DEVICES;
}

bool device_is_integrated(int architecture) {
    return architecture == 53 || architecture == 62 || architecture == 72 || architecture == 87 ||
           architecture == 101 || architecture == 110;
}

unsigned most_shared_bytes(void) {
    int architecture = device_architecture();
    if (architecture < 70) {
        return DEFAULT_SHARED_BYTES;
    }
    if (architecture < 80) {
        return architecture == 75 ? 64 * KIB : 96 * KIB;
    }
    if (architecture == 80 || architecture == 87) {
        return 163 * KIB;
    }
    return architecture >= 90 && architecture < 120 ? 227 * KIB : 99 * KIB;
}

// ---- Devices ----

static CudaResult check_device(CudaDevice device) {
    return device >= 0 && device < device_count() ? CUDA_OK : CUDA_INVALID_DEVICE;
}

CudaResult cuInit(unsigned flags) {
    ENTER(NEEDS_NOTHING);
    if (flags != 0) {
        return MISUSE(CUDA_INVALID_VALUE, "the flags must be 0");
    }
    if (device_count() == 0) {
        return CUDA_NO_DEVICE;
    }
    is_initialized = true;
    return CUDA_OK;
}

CudaResult cuDriverGetVersion(int *version) {
    ENTER(NEEDS_NOTHING);
    *version = driver_version();
    return CUDA_OK;
}

CudaResult cuDeviceGetCount(int *count) {
    ENTER(NEEDS_INIT);
    *count = device_count();
    return CUDA_OK;
}

CudaResult cuDeviceGet(CudaDevice *device, int ordinal) {
    ENTER(NEEDS_INIT);
    CHECK(check_device(ordinal));
    *device = ordinal;
    return CUDA_OK;
}

CudaResult cuDeviceGetName(char *name, int capacity, CudaDevice device) {
    ENTER(NEEDS_INIT);
    CHECK(check_device(device));
    snprintf(name, (size_t)capacity, "Stand-in sm_%d", device_architecture());
    return CUDA_OK;
}

CudaResult cuDeviceGetAttribute(int *value, int attribute, CudaDevice device) {
    ENTER(NEEDS_INIT);
    CHECK(check_device(device));
    int architecture = device_architecture();
    int is_integrated = (int)setting("INTEGRATED", device_is_integrated(architecture));
    const int attributes[][2] = {
        {ATTRIBUTE_BLOCK_THREADS, MOST_BLOCK_THREADS},
        {ATTRIBUTE_BLOCK_SHARED, DEFAULT_SHARED_BYTES},
        {ATTRIBUTE_WARP_SIZE, WARP_SIZE},
        {CUDA_ATTRIBUTE_MOST_SHARED_BYTES, (int)most_shared_bytes()},
        {CUDA_ATTRIBUTE_MULTIPROCESSORS, (int)setting("MULTIPROCESSORS", 8)},
        {CUDA_ATTRIBUTE_INTEGRATED, is_integrated},
        {CUDA_ATTRIBUTE_KILOHERTZ, 1000000},
        {CUDA_ATTRIBUTE_MEMORY_KILOHERTZ, is_integrated ? 13000 : 2000000}, // as wrong as a Nano's
        {CUDA_ATTRIBUTE_MEMORY_BUS_BITS, 128},
        {CUDA_ATTRIBUTE_L2_BYTES, 2 << 20},
        {CUDA_ATTRIBUTE_MAJOR, architecture / 10},
        {CUDA_ATTRIBUTE_MINOR, architecture % 10},
    };
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        if (attributes[i][0] == attribute) {
            *value = attributes[i][1];
            return CUDA_OK;
        }
    }
    return MISUSE(CUDA_INVALID_VALUE, "the stand-in does not know attribute %d", attribute);
}

CudaResult cuDeviceTotalMem_v2(size_t *bytes, CudaDevice device) {
    ENTER(NEEDS_INIT);
    CHECK(check_device(device));
    *bytes = device_memory_bytes();
    return CUDA_OK;
}

// ---- Primary contexts ----

CudaResult cuDevicePrimaryCtxGetState(CudaDevice device, unsigned *flags, int *active) {
    ENTER(NEEDS_INIT);
    CHECK(check_device(device));
    *flags = 0;
    *active = contexts[device].references > 0;
    return CUDA_OK;
}

CudaResult cuDevicePrimaryCtxRetain(CudaContext *context, CudaDevice device) {
    ENTER(NEEDS_INIT);
    CHECK(check_device(device));
    if (contexts[device].references++ == 0) {
        counts.stack_limit = CUDA_DEFAULT_STACK_BYTES;
    }
    counts.context_references++;
    contexts[device].device = device;
    *context = &contexts[device];
    return CUDA_OK;
}

CudaResult cuDevicePrimaryCtxRelease(CudaDevice device) {
    ENTER(NEEDS_INIT | RELEASES);
    CHECK(check_device(device));
    CudaContext context = &contexts[device];
    if (context->references == 0) {
        return MISUSE(CUDA_INVALID_CONTEXT, "the context has not been retained");
    }
    counts.context_references--;
    if (--context->references == 0) {
        run_all_streams();
        check_for_leaks(context, "when the context is destroyed");
    }
    return CUDA_OK;
}

// ---- The current context ----

CudaContext current_context(void) {
    CudaContext top = context_depth > 0 ? context_stack[context_depth - 1] : NULL;
    return top && top->references > 0 ? top : NULL;
}

static CudaResult push_context(CudaContext context) {
    if (!context || context->references == 0) {
        return MISUSE(CUDA_INVALID_CONTEXT, "the context does not exist");
    }
    if (context_depth == MOST_NESTED_CONTEXTS) {
        fault("contexts are pushed and never popped");
    }
    context_stack[context_depth++] = context;
    return CUDA_OK;
}

CudaResult cuCtxPushCurrent_v2(CudaContext context) {
    ENTER(NEEDS_INIT);
    return push_context(context);
}

CudaResult cuCtxPopCurrent_v2(CudaContext *context) {
    ENTER(NEEDS_INIT | RELEASES);
    if (context_depth == 0) {
        return MISUSE(CUDA_INVALID_CONTEXT, "this thread has no current context");
    }
    context_depth--;
    if (context) {
        *context = context_stack[context_depth];
    }
    return CUDA_OK;
}

CudaResult cuCtxSetCurrent(CudaContext context) {
    ENTER(NEEDS_INIT | RELEASES);
    if (context_depth > 0) {
        context_depth--;
    }
    return context ? push_context(context) : CUDA_OK;
}

CudaResult cuCtxGetCurrent(CudaContext *context) {
    ENTER(NEEDS_INIT);
    *context = current_context();
    return CUDA_OK;
}

CudaResult cuCtxGetDevice(CudaDevice *device) {
    ENTER(NEEDS_CONTEXT);
    *device = current_context()->device;
    return CUDA_OK;
}

// ---- The program's own contexts ----

CudaResult cuCtxCreate_v2(CudaContext *context, unsigned flags, CudaDevice device) {
    static struct CudaContextHandle made[MOST_OWN_CONTEXTS];
    static int count;
    (void)flags;
    ENTER(NEEDS_INIT);
    CHECK(check_device(device));
    if (count == MOST_OWN_CONTEXTS) {
        return CUDA_OUT_OF_MEMORY;
    }
    *context = &made[count++];
    **context = (struct CudaContextHandle){1, device};
    return push_context(*context);
}

CudaResult cuCtxAttach(CudaContext *context, unsigned flags) {
    (void)flags;
    ENTER(NEEDS_CONTEXT | RELEASES);
    *context = current_context();
    (*context)->references++;
    return CUDA_OK;
}

CudaResult cuCtxDetach(CudaContext context) {
    ENTER(NEEDS_CONTEXT | RELEASES);
    if (!context || context != current_context()) {
        return MISUSE(CUDA_INVALID_CONTEXT, "the context is not current");
    }
    if (context->references == 1) {
        run_all_streams();
        check_for_leaks(context, "when the context is destroyed");
        context_depth--;
    }
    context->references--;
    return CUDA_OK;
}

static CudaResult check_limit(int limit) {
    if (limit != CUDA_LIMIT_STACK) {
        return MISUSE(CUDA_INVALID_VALUE, "the stand-in does not know limit %d", limit);
    }
    return CUDA_OK;
}

CudaResult cuCtxSetLimit(int limit, size_t value) {
    ENTER(NEEDS_CONTEXT);
    CHECK(check_limit(limit));
    counts.stack_limit = (long long)value;
    return CUDA_OK;
}

CudaResult cuCtxGetLimit(size_t *value, int limit) {
    ENTER(NEEDS_CONTEXT);
    CHECK(check_limit(limit));
    *value = (size_t)counts.stack_limit;
    return CUDA_OK;
}

CudaResult cuCtxSynchronize(void) {
    ENTER(NEEDS_CONTEXT | WAITS);
    CHECK(check_no_strict_capture());
    counts.synchronizations++;
    run_all_streams();
    return CUDA_OK;
}
