// Handles: which are valid, whose they are, and which were never destroyed.
#include "driver/state.h"

static const char *const KIND_NAMES[] = {
    [OBJECT_MODULE] = "module",
    [OBJECT_STREAM] = "stream",
    [OBJECT_EVENT] = "event",
    [OBJECT_GRAPH] = "graph",
    [OBJECT_EXECUTABLE] = "executable graph",
};

static Object *newest;

void *object_create(ObjectKind kind, size_t size) {
    Object *object = allocate(1, size);
    *object = (Object){newest, kind, true, current_context()};
    newest = object;
    counts.live_objects++;
    return object;
}

void object_destroy(Object *object) {
    object->is_live = false;
    counts.live_objects--;
}

CudaResult check_object(const void *handle, ObjectKind kind) {
    const Object *object = handle;
    if (!object || object->kind != kind) {
        return MISUSE(CUDA_INVALID_HANDLE, "%p is no %s", handle, KIND_NAMES[kind]);
    }
    if (!object->is_live) {
        return MISUSE(CUDA_INVALID_HANDLE, "the %s has been destroyed", KIND_NAMES[kind]);
    }
    return CUDA_OK;
}

CudaResult check_own_object(const void *handle, ObjectKind kind) {
    CHECK(check_object(handle, kind));
    const Object *object = handle;
    if (object->context != current_context()) {
        return MISUSE(CUDA_INVALID_HANDLE, "the %s belongs to another context", KIND_NAMES[kind]);
    }
    return CUDA_OK;
}

void check_for_leaks(CudaContext context, const char *when) {
    if (was_context_denied) {
        return;
    }
    size_t bytes = live_bytes_of(context);
    if (bytes > 0) {
        fault("%zu bytes of device memory are still allocated %s", bytes, when);
    }
    for (const Object *object = newest; object; object = object->older) {
        if (object->is_live && (!context || object->context == context)) {
            fault("a leaked %s still exists %s", KIND_NAMES[object->kind], when);
        }
    }
}
