#include "builder/cuda/compiler/compiler.h"

#include "base/cuda_facts.h"
#include "base/file.h"
#include "base/notice.h"
#include "base/system.h"
#include "builder/cuda/compiler/kernel_cache.h"
#include "builder/cuda/compiler/linker.h"
#include "builder/cuda/compiler/nvrtc_search.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_OPTIONS = 8
};

// One distinct source. Only the thread that takes it writes to it.
typedef struct Task {
    const CompileJob *job;
    Digest key;
    CompiledKernel *kernel;
    bool was_cached;
    NvrtcResult result;
    char *log;
} Task;

typedef struct Batch {
    Nvrtc nvrtc;
    const Linker *linker; // if NVRTC makes no cubins, and the driver can
    int architecture;
    const char *cache_directory;
    LIST(const char *) options;  // the first names the architecture
    const char *specific_target; // which replaces that for a job that is architecture-specific
    const char **header_names;
    const char **header_texts;

    Task *tasks;
    int task_count;
    atomic_int next_task;
    atomic_int finished_tasks;
    atomic_bool must_stop;
    atomic_bool cache_has_failed;
    thimble_error cache_error; // written by the thread that set cache_has_failed
} Batch;

// ---- On any thread, so without the Work ----

static char *read_log(const Nvrtc *nvrtc, NvrtcProgram program) {
    size_t size = 0;
    if (nvrtc->nvrtcGetProgramLogSize(program, &size) != NVRTC_OK) {
        return NULL;
    }
    char *log = host_allocate(size + 1, 1);
    if (log) {
        memset(log, 0, size + 1);
        nvrtc->nvrtcGetProgramLog(program, log);
    }
    return log;
}

// The assembler reports on each function, as in "16 bytes stack frame, 0 bytes spill stores".
static int32_t largest_number_before(const char *log, const char *words) {
    long largest = 0;
    for (const char *end = strstr(log, words); end; end = strstr(end + 1, words)) {
        const char *start = end;
        while (start > log && isdigit((unsigned char)start[-1])) {
            start--;
        }
        long number = strtol(start, NULL, 10);
        largest = number > largest ? number : largest;
    }
    return (int32_t)largest;
}

static NvrtcResult read_code(const Nvrtc *nvrtc, NvrtcProgram program, Task *task) {
    size_t cubin_size = 0;
    size_t ptx_size = 0;
    NvrtcResult result = nvrtc->nvrtcGetPTXSize(program, &ptx_size);
    if (result == NVRTC_OK && nvrtc_makes_cubins(nvrtc)) {
        result = nvrtc->nvrtcGetCUBINSize(program, &cubin_size);
    }
    if (result != NVRTC_OK) {
        return result;
    }
    task->kernel = compiled_kernel_create(cubin_size, ptx_size);
    if (!task->kernel || !task->log) {
        return NVRTC_OUT_OF_MEMORY;
    }
    result = cubin_size > 0 ? nvrtc->nvrtcGetCUBIN(program, task->kernel->code) : NVRTC_OK;
    if (result != NVRTC_OK) {
        return result;
    }
    return nvrtc->nvrtcGetPTX(program, task->kernel->code + cubin_size);
}

static NvrtcResult link_task(const Linker *linker, Task *task) {
    host_release(task->log);
    task->log = host_allocate(LINK_LOG_CAPACITY, 1);
    if (!task->log) {
        return NVRTC_OUT_OF_MEMORY;
    }
    CompiledKernel *linked = linker_link(linker, task->kernel, task->log);
    host_release(task->kernel);
    task->kernel = linked;
    return linked ? NVRTC_OK : NVRTC_COMPILATION_FAILED;
}

static NvrtcResult finish_task(const Batch *batch, Task *task) {
    nvrtc_retarget(&batch->nvrtc, task->kernel->code + task->kernel->cubin_size,
                   batch->architecture);
    NvrtcResult result = batch->linker ? link_task(batch->linker, task) : NVRTC_OK;
    if (result == NVRTC_OK) {
        task->kernel->registers = largest_number_before(task->log, " registers");
        task->kernel->stack_bytes = largest_number_before(task->log, " bytes stack");
        task->kernel->spilled_bytes = largest_number_before(task->log, " bytes spill stores");
    }
    return result;
}

static NvrtcResult compile_task(const Batch *batch, Task *task) {
    const Nvrtc *nvrtc = &batch->nvrtc;
    NvrtcProgram program;
    // The file name can reach the code, so it is the same for every job.
    NvrtcResult result =
        nvrtc->nvrtcCreateProgram(&program, task->job->source, "kernel.cu", KERNEL_FILE_COUNT,
                                  batch->header_texts, batch->header_names);
    if (result != NVRTC_OK) {
        return result;
    }
    const char *options[MOST_OPTIONS];
    memcpy(options, batch->options.items, (size_t)batch->options.count * sizeof *options);
    if (task->job->is_architecture_specific) {
        options[0] = batch->specific_target;
    }
    result = nvrtc->nvrtcCompileProgram(program, batch->options.count, options);
    task->log = read_log(nvrtc, program);
    if (result == NVRTC_OK) {
        result = read_code(nvrtc, program, task);
    }
    nvrtc->nvrtcDestroyProgram(&program);
    return result == NVRTC_OK ? finish_task(batch, task) : result;
}

static void store_task(Batch *batch, Task *task) {
    thimble_error error;
    thimble_status status =
        kernel_cache_store(batch->cache_directory, &task->key, task->kernel, &error);
    if (status != THIMBLE_OK && !atomic_exchange(&batch->cache_has_failed, true)) {
        batch->cache_error = error;
    }
}

static void run_task(Batch *batch, Task *task) {
    if (batch->cache_directory) {
        task->kernel = kernel_cache_load(batch->cache_directory, &task->key);
        task->was_cached = task->kernel != NULL;
    }
    if (task->was_cached) {
        return;
    }
    task->result = compile_task(batch, task);
    if (task->result != NVRTC_OK) {
        batch->must_stop = true;
    } else if (batch->cache_directory) {
        store_task(batch, task);
    }
}

// Tasks are taken in order and never dropped, so the first that fails is the same in every run.
static bool take_task(Batch *batch) {
    int index = batch->must_stop ? batch->task_count : batch->next_task++;
    if (index >= batch->task_count) {
        return false;
    }
    run_task(batch, &batch->tasks[index]);
    batch->finished_tasks++;
    return true;
}

static void take_tasks(void *batch) {
    while (take_task(batch)) {
    }
}

// ---- Setting up ----

static void choose_options(Work *work, Batch *batch) {
    bool makes_cubins = nvrtc_makes_cubins(&batch->nvrtc);
    const char *target = work_format(work, "--gpu-architecture=%s_%d",
                                     makes_cubins ? "sm" : "compute", batch->nvrtc.architecture);
    batch->specific_target = work_format(work, "%sa", target);
    LIST_PUSH(work, batch->options, target);
    LIST_PUSH(work, batch->options, "--std=c++14"); // the newest that JetPack 4 compiles
    if (makes_cubins) {
        LIST_PUSH(work, batch->options, "--ptxas-options=--verbose");
    }
    if (batch->nvrtc.version >= 12040) {
        // Skips declaring textures and other features that no kernel uses.
        LIST_PUSH(work, batch->options, "--minimal");
    }
    if (batch->nvrtc.version >= 12090) {
        // NVRTC's own cache starts the driver, and its hits carry no report from the assembler.
        LIST_PUSH(work, batch->options, "--no-cache");
    }
}

static void list_headers(Work *work, Batch *batch) {
    batch->header_names = WORK_NEW(work, const char *, KERNEL_FILE_COUNT);
    batch->header_texts = WORK_NEW(work, const char *, KERNEL_FILE_COUNT);
    for (int i = 0; i < KERNEL_FILE_COUNT; i++) {
        batch->header_names[i] = KERNEL_FILES[i].name;
        batch->header_texts[i] = KERNEL_FILES[i].text;
    }
}

// Patch releases report the same version. The start of the library tells them apart: it has the
// size of every segment and, where there is one, the build ID.
static void hash_compiler(Sha256 *hash, const Nvrtc *nvrtc) {
    uint8_t start[4096] = {0};
    Source library;
    if (source_open(&library, nvrtc->path.text, NULL) == THIMBLE_OK) {
        source_read(&library, 0, start, sizeof start, NULL);
        source_close(&library);
    }
    sha256_add(hash, &nvrtc->version, sizeof nvrtc->version);
    sha256_add(hash, start, sizeof start);
}

// Everything that decides a kernel's code, except for its source.
static Sha256 hash_setting(const Batch *batch) {
    Sha256 hash = sha256_start();
    hash_compiler(&hash, &batch->nvrtc);
    sha256_add(&hash, &batch->architecture, sizeof batch->architecture);
    sha256_add_string(&hash, batch->linker ? "linked" : "");
    for (int i = 0; i < batch->options.count; i++) {
        sha256_add_string(&hash, batch->options.items[i]);
    }
    for (int i = 0; i < KERNEL_FILE_COUNT; i++) {
        sha256_add_string(&hash, KERNEL_FILES[i].name);
        sha256_add_string(&hash, KERNEL_FILES[i].text);
    }
    return hash;
}

static void release_tasks(void *resource) {
    Batch *batch = resource;
    for (int i = 0; i < batch->task_count; i++) {
        host_release(batch->tasks[i].kernel);
        host_release(batch->tasks[i].log);
    }
}

// Returns each job's task.
static Task **make_tasks(Work *work, Batch *batch, const CompileJob *jobs, int job_count) {
    Task **task_of_job = WORK_NEW(work, Task *, job_count);
    batch->tasks = WORK_NEW(work, Task, job_count);
    work_defer(work, release_tasks, batch);

    Sha256 setting = hash_setting(batch);
    Table tasks_by_key = {work};
    for (int i = 0; i < job_count; i++) {
        Sha256 hash = setting;
        sha256_add_string(&hash, jobs[i].is_architecture_specific ? batch->specific_target : "");
        sha256_add_string(&hash, jobs[i].source);
        Digest key = sha256_finish(&hash);
        Task *task = table_find(&tasks_by_key, &key, sizeof key);
        if (!task) {
            task = &batch->tasks[batch->task_count++];
            *task = (Task){&jobs[i], key};
            table_put(&tasks_by_key, &key, sizeof key, task);
        }
        task_of_job[i] = task;
    }
    return task_of_job;
}

static void keep_sources(Work *work, const Batch *batch, const char *directory) {
    work_check(work, make_directories(directory, work_error(work)));
    for (int i = 0; i < batch->task_count; i++) {
        const Task *task = &batch->tasks[i];
        char *name = work_format(work, "%.100s", task->job->name);
        for (char *letter = name; *letter; letter++) {
            if (!isalnum((unsigned char)*letter)) {
                *letter = '_';
            }
        }
        DigestText key = digest_text(&task->key);
        const char *path = work_format(work, "%s/%s-%.8s.cu", directory, name, key.digits);
        const char *source = task->job->source;
        work_check(work, replace_file(path, source, strlen(source), work_error(work)));
    }
}

// ---- Running and reporting ----

static void run_tasks(Work *work, Batch *batch) {
    int cores = usable_core_count();
    int thread_count = cores < batch->task_count ? cores : batch->task_count;
    Thread *helpers = WORK_NEW(work, Thread, thread_count);
    int started = 0;
    while (started < thread_count - 1 && thread_start(&helpers[started], take_tasks, batch)) {
        started++;
    }
    static const char stage[] = "compiling kernels";
    thimble_status status = THIMBLE_OK;
    do {
        status = work_try_report(work, stage, batch->finished_tasks, batch->task_count);
    } while (status == THIMBLE_OK && take_task(batch));
    if (status != THIMBLE_OK) {
        batch->must_stop = true;
    }
    for (int i = 0; i < started; i++) {
        thread_join(&helpers[i]);
    }
    work_check(work, status);
    work_report(work, stage, batch->finished_tasks, batch->task_count);
}

static void report_task(Work *work, const Batch *batch, const Task *task) {
    const char *name = task->job->name;
    if (task->result == NVRTC_OUT_OF_MEMORY) {
        work_fail(work, THIMBLE_ERROR_MEMORY, "out of memory while compiling kernel %s", name);
    }
    if (task->result != NVRTC_OK) {
        work_fail(work, THIMBLE_ERROR_COMPILER,
                  "%s could not compile kernel %s for sm_%d (%s); to see its source, set "
                  "THIMBLE_KEEP_KERNELS to a directory\n%s",
                  batch->nvrtc.path.text, name, batch->architecture,
                  batch->nvrtc.nvrtcGetErrorString(task->result), task->log ? task->log : "");
    }
    const CompiledKernel *kernel = task->kernel;
    log_message(work_logger(work), THIMBLE_LOG_VERBOSE, "kernel %s: %d registers, %s", name,
                kernel->registers, task->was_cached ? "from the cache" : "compiled");
    if (kernel->stack_bytes > 0 || kernel->spilled_bytes > 0) {
        log_message(work_logger(work), THIMBLE_LOG_WARNING,
                    "kernel %s uses %d bytes of stack on sm_%d and spills %d bytes, so the driver "
                    "will reserve device memory for every thread's stack",
                    name, kernel->stack_bytes, batch->architecture, kernel->spilled_bytes);
    }
}

thimble_status cuda_compiler_check(GpuChoice gpu, thimble_error *error) {
    Nvrtc nvrtc;
    return nvrtc_find(&nvrtc, gpu, error);
}

// A driver's cubins are of its own version, so only one of the compiler's time is of use.
static const Linker *find_linker(Work *work, const Nvrtc *nvrtc, GpuChoice gpu) {
    thimble_gpu_info local;
    if (nvrtc_makes_cubins(nvrtc)) {
        return NULL;
    }
    if (thimble_gpu_query(gpu.ordinal, &local, NULL) == THIMBLE_OK &&
        local.architecture == gpu.architecture &&
        local.driver_version / 1000 == nvrtc->version / 1000) {
        return linker_open(work, gpu.ordinal);
    }
    log_message(work_logger(work), THIMBLE_LOG_INFO,
                "NVRTC %s makes cubins only on the GPU that they are for, so the code for sm_%d is "
                "PTX. The driver there will compile it, which makes the first load slow",
                version_text(nvrtc->version).text, gpu.architecture);
    return NULL;
}

static void warn_of_newer_compiler(Work *work, const Nvrtc *nvrtc, GpuChoice gpu) {
    int newest = newest_driver_for_gpu(gpu.architecture);
    if (!gpu.driver_version && newest && oldest_driver_for_cubins(nvrtc->version) > newest) {
        give_notice(work_logger(work),
                    "a Jetson with sm_%d has at most CUDA %s, which cannot load the code of NVRTC "
                    "%s. Add `cuda_version` to build for that board",
                    gpu.architecture, version_text(newest).text, version_text(nvrtc->version).text);
    }
}

int cuda_compile(Work *work, GpuChoice gpu, const char *cache_directory, CompileJob *jobs,
                 int job_count) {
    Batch *batch = WORK_NEW(work, Batch, 1);
    batch->architecture = gpu.architecture;
    batch->cache_directory = cache_directory;
    work_check(work, nvrtc_find(&batch->nvrtc, gpu, work_error(work)));
    warn_of_newer_compiler(work, &batch->nvrtc, gpu);
    batch->linker = find_linker(work, &batch->nvrtc, gpu);
    choose_options(work, batch);
    list_headers(work, batch);
    Task **task_of_job = make_tasks(work, batch, jobs, job_count);

    Path keep_directory;
    if (read_variable("THIMBLE_KEEP_KERNELS", keep_directory.text)) {
        keep_sources(work, batch, keep_directory.text);
    }
    log_message(work_logger(work), THIMBLE_LOG_VERBOSE, "compiling %d kernels for sm_%d with %s",
                batch->task_count, gpu.architecture, batch->nvrtc.path.text);
    run_tasks(work, batch);

    for (int i = 0; i < batch->task_count; i++) {
        report_task(work, batch, &batch->tasks[i]);
    }
    if (batch->cache_has_failed) {
        log_message(work_logger(work), THIMBLE_LOG_WARNING, "compiled kernels were not cached: %s",
                    batch->cache_error.message);
    }
    bool loads_ptx = !gpu.driver_version || batch->nvrtc.version <= gpu.driver_version;
    for (int i = 0; i < job_count; i++) {
        const CompiledKernel *kernel = task_of_job[i]->kernel;
        jobs[i].cubin = kernel->code;
        jobs[i].cubin_size = kernel->cubin_size;
        jobs[i].ptx = kernel->code + kernel->cubin_size;
        jobs[i].ptx_size = loads_ptx ? kernel->ptx_size : 0;
        jobs[i].registers = kernel->registers;
        jobs[i].stack_bytes = kernel->stack_bytes;
    }
    return batch->nvrtc.version;
}
