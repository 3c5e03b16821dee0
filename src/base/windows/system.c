#include "base/system.h"

#include "base/windows/wide.h"

#include <malloc.h>
#include <process.h>
#include <string.h>

// ---- Threads ----

_Static_assert(sizeof(SRWLOCK) == sizeof(void *) && sizeof(CONDITION_VARIABLE) == sizeof(void *),
               "a Monitor holds each as a pointer");

static unsigned __stdcall run_thread(void *argument) {
    Thread *thread = argument;
    thread->function(thread->argument);
    return 0;
}

bool thread_start(Thread *thread, void (*function)(void *argument), void *argument) {
    enum {
        STACK_BYTES = 8 << 20 // as on Linux; it is only reserved
    };
    thread->function = function;
    thread->argument = argument;
    thread->handle = (void *)_beginthreadex(NULL, STACK_BYTES, run_thread, thread,
                                            STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->handle != NULL;
}

void thread_join(Thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

void thread_yield(void) {
    SwitchToThread();
}

void monitor_init(Monitor *monitor) {
    *monitor = (Monitor)MONITOR_INITIALIZER;
}

void monitor_destroy(Monitor *monitor) {
    (void)monitor; // it holds nothing of the system's
}

void monitor_lock(Monitor *monitor) {
    AcquireSRWLockExclusive((SRWLOCK *)&monitor->mutex);
}

void monitor_unlock(Monitor *monitor) {
    ReleaseSRWLockExclusive((SRWLOCK *)&monitor->mutex);
}

void monitor_wait(Monitor *monitor) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)&monitor->condition, (SRWLOCK *)&monitor->mutex,
                              INFINITE, 0);
}

void monitor_wake_all(Monitor *monitor) {
    WakeAllConditionVariable((CONDITION_VARIABLE *)&monitor->condition);
}

// ---- The process ----

int usable_core_count(void) {
    DWORD_PTR allowed = 0;
    DWORD_PTR all = 0;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
    return allowed ? __builtin_popcountll(allowed) : 1;
}

int64_t process_number(void) {
    return GetCurrentProcessId();
}

bool is_writable_disk(const char *directory) {
    DWORD attributes = GetFileAttributesW(widen(directory).chars);
    return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY);
}

bool read_variable(const char *name, char value[PATH_CAPACITY]) {
    WideText wide;
    DWORD length = GetEnvironmentVariableW(widen(name).chars, wide.chars, PATH_CAPACITY);
    bool is_set = length > 0 && length < PATH_CAPACITY && narrow(wide.chars, value, PATH_CAPACITY);
    if (!is_set) {
        value[0] = '\0';
    }
    return is_set;
}

// ---- Time and memory ----

double monotonic_milliseconds(void) {
    LARGE_INTEGER ticks;
    LARGE_INTEGER ticks_per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&ticks_per_second);
    return 1e3 * (double)ticks.QuadPart / (double)ticks_per_second.QuadPart;
}

void *host_allocate(size_t bytes, size_t alignment) {
    return _aligned_malloc(bytes ? bytes : 1, alignment < 16 ? 16 : alignment);
}

void host_release(void *memory) {
    _aligned_free(memory);
}

// ---- Shared libraries ----

void *library_open(const char *name) {
    char path[PATH_CAPACITY];
    // A bare name is not looked for in the current directory, where anyone may have put a file.
    if (!strpbrk(name, "/\\")) {
        return LoadLibraryExW(widen(name).chars, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    }
    if (!os_resolve(name, path)) {
        return NULL;
    }
    WideText wide = widen(path);
    for (wchar_t *slash = wcschr(wide.chars, L'/'); slash; slash = wcschr(slash, L'/')) {
        *slash = L'\\';
    }
    return LoadLibraryExW(wide.chars, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
}

const char *library_error(void) {
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_MOD_NOT_FOUND:
        return "the library, or one that it needs, was not found";
    case ERROR_BAD_EXE_FORMAT:
        return "the file is not a 64-bit Windows library";
    default:
        return "the library could not be loaded";
    }
}

AnyFunction library_function(void *library, const char *name) {
    return (AnyFunction)GetProcAddress(library, name);
}

bool library_path_of(AnyFunction function, char path[PATH_CAPACITY]) {
    const DWORD flags =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    HMODULE library = NULL;
    WideText wide;
    path[0] = '\0';
    if (!GetModuleHandleExW(flags, (LPCWSTR)(uintptr_t)function, &library) ||
        !GetModuleFileNameW(library, wide.chars, PATH_CAPACITY) ||
        !narrow(wide.chars, path, PATH_CAPACITY)) {
        return false;
    }
    turn_slashes(path);
    return true;
}

void library_close(void *library) {
    if (library) {
        FreeLibrary(library);
    }
}
