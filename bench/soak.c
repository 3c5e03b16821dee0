// Runs an engine at changing shapes, then loads and unloads it, and fails if the process has grown.
//
//     soak ENGINE [RUNS CYCLES]
//
// Each phase warms up with a tenth as much again. The process is measured from outside Thimble's
// own accounts, before and after, and in the same state.
#include "workload.h"

#include <dirent.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    WORKERS = 2,
    LONGEST_STAY = 4 // runs at one shape; from the second on, a GPU replays a graph
};

typedef enum Gauge {
    HEAP,
    RESIDENT,
    ADDRESS_SPACE,
    DESCRIPTORS,
    THREADS,
    DEVICE,
    GAUGE_COUNT
} Gauge;

// The slack is for the caches of the C library and the driver. In the full soak, a leak of the
// smallest block in every cycle is beyond it.
static const struct {
    const char *name;
    int64_t slack;
} GAUGES[GAUGE_COUNT] = {
    [HEAP] = {"heap bytes in use", 16 << 10},
    [RESIDENT] = {"resident bytes", 1 << 20},
    [ADDRESS_SPACE] = {"bytes of address space", 1 << 20},
    [DESCRIPTORS] = {"open files", 0},
    [THREADS] = {"threads", 0},
    [DEVICE] = {"device bytes in use", 0},
};

typedef struct Reading {
    int64_t values[GAUGE_COUNT];
} Reading;

typedef struct Soak {
    const char *path;
    Workload workload;
    thimble_context *context;
    uint32_t random;
    int (*get_device_memory)(size_t *free_bytes, size_t *total_bytes); // NULL on the CPU
} Soak;

// ---- Measuring ----

// Makes GPU 0's primary context current for good, as a host program's own CUDA code would.
static void open_driver(Soak *soak) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*retain)(void **context, int device) = NULL;
    int (*make_current)(void *context) = NULL;
    if (driver) {
        *(void **)&retain = dlsym(driver, "cuDevicePrimaryCtxRetain");
        *(void **)&make_current = dlsym(driver, "cuCtxPushCurrent_v2");
        *(void **)&soak->get_device_memory = dlsym(driver, "cuMemGetInfo_v2");
    }
    void *context = NULL;
    if (!retain || !make_current || !soak->get_device_memory || retain(&context, 0) != 0 ||
        make_current(context) != 0) {
        fprintf(stderr, "cannot ask the CUDA driver about its memory\n");
        exit(EXIT_FAILURE);
    }
}

static int64_t read_status(const char *key) {
    int64_t value = -1;
    FILE *file = fopen("/proc/self/status", "re");
    for (char line[256]; file && fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) == 0) {
            value = strtoll(line + strlen(key), NULL, 10);
        }
    }
    if (file) {
        fclose(file);
    }
    return value;
}

static int64_t count_descriptors(void) {
    int64_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        count += entry->d_name[0] != '.';
    }
    if (folder) {
        closedir(folder);
    }
    return count - 1; // the folder's own
}

static int64_t heap_bytes(void) {
#if __GLIBC_PREREQ(2, 33)
    const struct mallinfo2 heap = mallinfo2();
#else
    const struct mallinfo heap = mallinfo();
#endif
    return (int64_t)heap.uordblks + (int64_t)heap.hblkhd;
}

static Reading measure(const Soak *soak) {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    if (soak->get_device_memory && soak->get_device_memory(&free_bytes, &total_bytes) != 0) {
        fprintf(stderr, "the CUDA driver does not say how much memory is free\n");
        exit(EXIT_FAILURE);
    }
    return (Reading){{[HEAP] = heap_bytes(),
                      [RESIDENT] = 1024 * read_status("VmRSS:"),
                      [ADDRESS_SPACE] = 1024 * read_status("VmSize:"),
                      [DESCRIPTORS] = count_descriptors(),
                      [THREADS] = read_status("Threads:"),
                      [DEVICE] = (int64_t)(total_bytes - free_bytes)}};
}

// ---- The phases ----

static void run_at_changing_shapes(Soak *soak, long runs) {
    while (runs > 0) {
        int shape = (int)(next_random(&soak->random) % WORKLOAD_SHAPES);
        long stay = 1 + (long)(next_random(&soak->random) % LONGEST_STAY);
        for (; stay > 0 && runs > 0; stay--, runs--) {
            workload_run(&soak->workload, soak->context, shape);
        }
    }
    for (int i = 0; i < LONGEST_STAY; i++) {
        workload_run(&soak->workload, soak->context, 0);
    }
}

static void load_and_unload(Soak *soak, long cycles) {
    for (long cycle = 0; cycle < cycles; cycle++) {
        thimble_engine *engine = load_engine(soak->path);
        thimble_context *context = create_context(engine, WORKERS);
        workload_run(&soak->workload, context, (int)(cycle % WORKLOAD_SHAPES));
        workload_run(&soak->workload, context, (int)(cycle % WORKLOAD_SHAPES));
        thimble_context_destroy(context);
        thimble_engine_destroy(engine);
    }
}

static bool stays_level(Soak *soak, void (*phase)(Soak *, long), long count, const char *what) {
    phase(soak, count / 10 + 1);
    const Reading before = measure(soak);
    time_t start = time(NULL);
    phase(soak, count);
    const Reading after = measure(soak);

    printf("%ld %s, in %.0f s\n", count, what, difftime(time(NULL), start));
    bool is_level = true;
    for (int gauge = 0; gauge < GAUGE_COUNT; gauge++) {
        int64_t growth = after.values[gauge] - before.values[gauge];
        bool has_grown = growth > GAUGES[gauge].slack;
        printf("  %-24s %14" PRId64 " %+10" PRId64 "%s\n", GAUGES[gauge].name, before.values[gauge],
               growth, has_grown ? "  has grown" : "");
        is_level &= !has_grown;
    }
    fflush(stdout);
    return is_level;
}

int main(int count, char **arguments) {
    long runs = count == 4 ? strtol(arguments[2], NULL, 10) : 100000;
    long cycles = count == 4 ? strtol(arguments[3], NULL, 10) : 1000;
    if ((count != 2 && count != 4) || runs < 1 || cycles < 1) {
        fprintf(stderr, "usage: soak ENGINE [RUNS CYCLES]\n");
        return 2;
    }
    Soak soak = {.path = arguments[1]};
    thimble_engine *engine = load_engine(soak.path);
    if (thimble_engine_get_info(engine)->device == THIMBLE_DEVICE_CUDA) {
        open_driver(&soak);
    }
    soak.context = create_context(engine, WORKERS);
    soak.workload = workload_create(engine, soak.context);
    bool is_level = stays_level(&soak, run_at_changing_shapes, runs, "runs at changing shapes");
    thimble_context_destroy(soak.context);
    thimble_engine_destroy(engine);

    is_level &= stays_level(&soak, load_and_unload, cycles, "cycles of load, run and unload");
    workload_release(&soak.workload);
    return is_level ? EXIT_SUCCESS : EXIT_FAILURE;
}
