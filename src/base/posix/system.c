#include "base/system.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <linux/magic.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

// ---- Threads ----

static void *run_thread(void *argument) {
    Thread *thread = argument;
    thread->function(thread->argument);
    return NULL;
}

bool thread_start(Thread *thread, void (*function)(void *argument), void *argument) {
    thread->function = function;
    thread->argument = argument;

    // The new thread inherits this mask, so the program's signals go to the program's own threads.
    // Those that report a fault stay open, for its crash handler.
    static const int FAULTS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigset_t callers;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(FAULTS); i++) {
        sigdelset(&blocked, FAULTS[i]);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &callers);
    bool has_started = pthread_create(&thread->handle, NULL, run_thread, thread) == 0;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return has_started;
}

void thread_join(Thread *thread) {
    pthread_join(thread->handle, NULL);
}

void thread_yield(void) {
    sched_yield();
}

void monitor_init(Monitor *monitor) {
    pthread_mutex_init(&monitor->mutex, NULL);
    pthread_cond_init(&monitor->condition, NULL);
}

void monitor_destroy(Monitor *monitor) {
    pthread_cond_destroy(&monitor->condition);
    pthread_mutex_destroy(&monitor->mutex);
}

void monitor_lock(Monitor *monitor) {
    pthread_mutex_lock(&monitor->mutex);
}

void monitor_unlock(Monitor *monitor) {
    pthread_mutex_unlock(&monitor->mutex);
}

void monitor_wait(Monitor *monitor) {
    pthread_cond_wait(&monitor->condition, &monitor->mutex);
}

void monitor_wake_all(Monitor *monitor) {
    pthread_cond_broadcast(&monitor->condition);
}

// ---- Cores ----

// Reads up to two numbers from the start of a file. One that is absent, such as "max", is 0.
static void read_numbers(const char *directory, const char *name, long long numbers[2]) {
    char path[2 * PATH_CAPACITY];
    char line[64];
    numbers[0] = numbers[1] = 0;
    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    if (!file) {
        return;
    }
    if (fgets(line, sizeof line, file)) {
        char *rest;
        numbers[0] = strtoll(line, &rest, 10);
        numbers[1] = strtoll(rest, NULL, 10);
    }
    fclose(file);
}

// Version 2 of cgroups has the quota and its period in one file, version 1 in two.
static long long cores_of_group(const char *directory) {
    long long numbers[2];
    read_numbers(directory, "cpu.max", numbers);
    long long quota = numbers[0];
    long long period = numbers[1];
    if (quota <= 0) {
        read_numbers(directory, "cpu.cfs_quota_us", numbers);
        quota = numbers[0];
        read_numbers(directory, "cpu.cfs_period_us", numbers);
        period = numbers[0];
    }
    return quota > 0 && period > 0 ? (quota + period - 1) / period : LLONG_MAX;
}

// A group is bound by its ancestors' quotas too. In a container, only the mount's root may exist.
static int limit_by_ancestors(int cores, const char *mount, const char *group) {
    char directory[PATH_CAPACITY];
    snprintf(directory, sizeof directory, "%s%s", mount, group);
    for (;;) {
        long long allowed = cores_of_group(directory);
        if (allowed < cores) {
            cores = (int)allowed;
        }
        char *slash = strrchr(directory + strlen(mount), '/');
        if (!slash) {
            return cores;
        }
        *slash = '\0';
    }
}

int limit_cores_by_quota(int cores, const char *membership_path, const char *cgroup_root) {
    FILE *file = fopen(membership_path, "re");
    if (!file) {
        return cores;
    }
    // Each line is "id:controllers:group". Version 1 mounts a hierarchy under its controllers'
    // name.
    char line[PATH_CAPACITY / 2];
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group) {
            continue;
        }
        *group++ = '\0';
        if (!*controllers || strstr(controllers, "cpu")) {
            char mount[PATH_CAPACITY];
            snprintf(mount, sizeof mount, "%s/%s", cgroup_root, controllers);
            cores = limit_by_ancestors(cores, mount, group);
        }
    }
    fclose(file);
    return cores;
}

int usable_core_count(void) {
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                    ? CPU_COUNT(&allowed)
                    : (int)sysconf(_SC_NPROCESSORS_ONLN);
    return limit_cores_by_quota(cores > 0 ? cores : 1, "/proc/self/cgroup", "/sys/fs/cgroup");
}

// ---- The process ----

int64_t process_number(void) {
    return getpid();
}

bool read_variable(const char *name, char value[PATH_CAPACITY]) {
    const char *found = getenv(name);
    snprintf(value, PATH_CAPACITY, "%s", found ? found : "");
    return value[0] != '\0';
}

bool is_writable_disk(const char *directory) {
    struct statfs system;
    return access(directory, W_OK | X_OK) == 0 && statfs(directory, &system) == 0 &&
           (uint32_t)system.f_type != TMPFS_MAGIC && (uint32_t)system.f_type != RAMFS_MAGIC;
}

// ---- Time and memory ----

double monotonic_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

void *host_allocate(size_t bytes, size_t alignment) {
    void *memory = NULL;
    if (alignment < sizeof(void *)) {
        alignment = sizeof(void *);
    }
    // An empty request gets a byte, so that NULL always means failure.
    return posix_memalign(&memory, alignment, bytes ? bytes : 1) == 0 ? memory : NULL;
}

void host_release(void *memory) {
    free(memory);
}

// ---- Shared libraries ----

void *library_open(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

const char *library_error(void) {
    const char *message = dlerror();
    return message ? message : "no reason was given";
}

AnyFunction library_function(void *library, const char *name) {
    // ISO C has no cast from an object pointer to a function pointer.
    void *symbol = dlsym(library, name);
    AnyFunction function;
    memcpy(&function, &symbol, sizeof function);
    return function;
}

bool library_path_of(AnyFunction function, char path[PATH_CAPACITY]) {
    void *address;
    memcpy(&address, &function, sizeof address);
    Dl_info info;
    struct link_map *map = NULL;
    path[0] = '\0';
    if (!dladdr1(address, &info, (void **)&map, RTLD_DL_LINKMAP)) {
        return false;
    }
    // The loader has no name for the program itself.
    if (!map->l_name[0]) {
        ssize_t length = readlink("/proc/self/exe", path, PATH_CAPACITY - 1);
        path[length > 0 ? length : 0] = '\0';
        return length > 0;
    }
    return snprintf(path, PATH_CAPACITY, "%s", map->l_name) < PATH_CAPACITY;
}

void library_close(void *library) {
    if (library) {
        dlclose(library);
    }
}
