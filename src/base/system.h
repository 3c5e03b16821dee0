// Threads, time, host memory and shared libraries.
#ifndef THIMBLE_BASE_SYSTEM_H
#define THIMBLE_BASE_SYSTEM_H

#include "base/os_file.h"
#include "base/status.h"

#ifdef _WIN32

typedef void *SystemThread;
typedef void *SystemMutex;
typedef void *SystemCondition;
#define MONITOR_INITIALIZER                                                                        \
    { NULL, NULL }

#else

#include <pthread.h>

typedef pthread_t SystemThread;
typedef pthread_mutex_t SystemMutex;
typedef pthread_cond_t SystemCondition;
#define MONITOR_INITIALIZER                                                                        \
    { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER }

#endif

typedef struct Thread {
    SystemThread handle;
    void (*function)(void *argument);
    void *argument;
} Thread;

// `thread` must stay where it is until it is joined.
bool thread_start(Thread *thread, void (*function)(void *argument), void *argument);
void thread_join(Thread *thread);
void thread_yield(void);

// A lock with a condition variable.
typedef struct Monitor {
    SystemMutex mutex;
    SystemCondition condition;
} Monitor;

void monitor_init(Monitor *monitor);
void monitor_destroy(Monitor *monitor);
void monitor_lock(Monitor *monitor);
void monitor_unlock(Monitor *monitor);
void monitor_wait(Monitor *monitor);
void monitor_wake_all(Monitor *monitor);

// The cores that this process may use, given its affinity and its cgroup's quota.
int usable_core_count(void);
// On Linux, the quota alone, from a file like /proc/self/cgroup and a directory like
// /sys/fs/cgroup.
int limit_cores_by_quota(int cores, const char *membership_path, const char *cgroup_root);
int64_t process_number(void);
// Of the environment. Returns false, and leaves `value` empty, if it is not set or is empty.
bool read_variable(const char *name, char value[PATH_CAPACITY]);
// Whether this process can make files in the directory, and they would not be held in memory.
bool is_writable_disk(const char *directory);
double monotonic_milliseconds(void);

// `alignment` is a power of two. Returns NULL on failure.
void *host_allocate(size_t bytes, size_t alignment);
void host_release(void *memory);

typedef void (*AnyFunction)(void);

// Returns NULL on failure; library_error then says why.
void *library_open(const char *name);
const char *library_error(void);
AnyFunction library_function(void *library, const char *name);
// The library or program that a function is in.
bool library_path_of(AnyFunction function, char path[PATH_CAPACITY]);
void library_close(void *library);

#endif
