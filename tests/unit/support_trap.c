#include "support_trap.h"

#include "support_gpu.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>

static struct {
    Resource resource;
    Fault fault;
    long at; // 0 for never
    atomic_long calls;
    atomic_long live_blocks;
    long long earlier_driver_calls;
} trap;

static bool is_trapped(Resource resource) {
    if (resource != trap.resource && !(resource == HEAP && trap.resource == MEMORY)) {
        return false;
    }
    long call = ++trap.calls;
    bool is_due = trap.at > 0 && (trap.fault == KEEPS_FAILING ? call >= trap.at : call == trap.at);
    if (is_due && trap.fault == KILLS) {
        raise(SIGKILL);
    }
    if (is_due) {
        errno = resource == DISK ? ENOSPC : ENOMEM;
    }
    return is_due;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
#define WRAP(resource, Result, failure, name, parameters, arguments)                               \
    Result __real_##name parameters;                                                               \
    Result __wrap_##name parameters {                                                              \
        return is_trapped(resource) ? (failure) : __real_##name arguments;                         \
    }

WRAP(HEAP, void *, NULL, malloc, (size_t size), (size))
WRAP(HEAP, void *, NULL, calloc, (size_t count, size_t size), (count, size))
WRAP(HEAP, void *, NULL, realloc, (void *memory, size_t size), (memory, size))
WRAP(HEAP, char *, NULL, strdup, (const char *text), (text))
WRAP(DISK, int64_t, -1, os_write, (int file, uint64_t offset, const void *bytes, size_t size),
     (file, offset, bytes, size))
WRAP(DISK, bool, false, os_truncate, (int file, uint64_t size), (file, size))
WRAP(DISK, bool, false, os_give_name, (int file, const char *name), (file, name))
WRAP(DISK, bool, false, os_rename, (const char *from, const char *to), (from, to))

// Waiting for the disk hundreds of times would show nothing.
bool __wrap_os_sync(int file) {
    (void)file;
    return !is_trapped(DISK);
}

void *__real_host_allocate(size_t bytes, size_t alignment);
void __real_host_release(void *memory);

void *__wrap_host_allocate(size_t bytes, size_t alignment) {
    void *memory = is_trapped(MEMORY) ? NULL : __real_host_allocate(bytes, alignment);
    trap.live_blocks += memory != NULL;
    return memory;
}

void __wrap_host_release(void *memory) {
    trap.live_blocks -= memory != NULL;
    __real_host_release(memory);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)

void set_trap(Resource resource, Fault fault, long at) {
    trap.resource = resource;
    trap.fault = fault;
    trap.at = at;
    trap.calls = 0;
    if (resource == DRIVER) {
        trap.earlier_driver_calls = gpu.read_counts().calls;
        gpu.fail_call(at, fault == KEEPS_FAILING);
    }
}

long lift_trap(void) {
    trap.at = 0;
    if (trap.resource != DRIVER) {
        return trap.calls;
    }
    gpu.fail_call(0, false);
    return (long)(gpu.read_counts().calls - trap.earlier_driver_calls);
}

void assert_blames(Resource resource, thimble_status status, const thimble_error *error) {
    assert_contains(error->message, resource == DISK ? "No space left" : "memory");
    assert_int_equal(status, resource == DISK ? THIMBLE_ERROR_FILE : THIMBLE_ERROR_MEMORY);
}

long count_live_blocks(void) {
    return trap.live_blocks;
}
