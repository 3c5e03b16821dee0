#include "builder/targets/cuda/compiler/compiler.h"

#include "base/cuda_facts.h"
#include "base/file.h"
#include "base/notice.h"
#include "base/system.h"
#include "builder/targets/cuda/compiler/helper.h"
#include "builder/targets/cuda/compiler/linker.h"
#include "builder/targets/cuda/compiler/nvrtc_search.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_OPTIONS = 11
};

// One distinct source. Only the thread that takes it writes to it.
typedef struct CompileTask {
    const CompileJob *job;
    Digest key;
    bool was_cached;
    bool has_crashed; // at the first try
    NvrtcOutput output;
} CompileTask;

typedef struct Batch {
    Nvrtc nvrtc;
    const Linker *linker; // if NVRTC makes no cubins, and the driver can
    int architecture;
    const char *cache_directory;
    LIST(const char *) options;  // the first names the architecture
    const char *specific_target; // which replaces that for a job that is architecture-specific
    const char *assembler_level; // of optimisation; NULL for its own choice
    const char **header_names;
    const char **header_texts;

    CompileTask *tasks;
    int task_count;
    atomic_int next_task;
    atomic_int finished_tasks;
    atomic_bool must_stop;
    atomic_bool lacks_helper;
    atomic_bool cache_has_failed;
    thimble_error cache_error; // written by the thread that set cache_has_failed
} Batch;

typedef struct Worker {
    Batch *batch;
    Thread thread;
    Helper helper;
} Worker;

// ---- On any thread, so without the Work ----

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

static NvrtcResult link_task(const Linker *linker, CompileTask *task) {
    host_release(task->output.log);
    task->output.log = host_allocate(LINK_LOG_CAPACITY, 1);
    if (!task->output.log) {
        return NVRTC_OUT_OF_MEMORY;
    }
    CompiledKernel *linked = linker_link(linker, task->output.kernel, task->output.log);
    host_release(task->output.kernel);
    task->output.kernel = linked;
    return linked ? NVRTC_OK : NVRTC_COMPILATION_FAILED;
}

static NvrtcResult finish_task(const Batch *batch, CompileTask *task) {
    nvrtc_retarget(&batch->nvrtc, task->output.kernel->code + task->output.kernel->cubin_size,
                   batch->architecture);
    NvrtcResult result = batch->linker ? link_task(batch->linker, task) : NVRTC_OK;
    if (result == NVRTC_OK) {
        task->output.kernel->registers = largest_number_before(task->output.log, " registers");
        task->output.kernel->stack_bytes = largest_number_before(task->output.log, " bytes stack");
        task->output.kernel->spilled_bytes =
            largest_number_before(task->output.log, " bytes spill stores");
    }
    return result;
}

static NvrtcOutput compile_job(Worker *worker, const CompileJob *job, const char *assembler_level,
                               bool has_spilled) {
    const Batch *batch = worker->batch;
    const char *options[MOST_OPTIONS];
    NvrtcInput input = {job->source,       batch->options.count, options,
                        KERNEL_FILE_COUNT, batch->header_names,  batch->header_texts};
    memcpy(options, batch->options.items, (size_t)batch->options.count * sizeof *options);
    if (job->is_architecture_specific) {
        options[0] = batch->specific_target;
    }
    if (has_spilled) {
        options[input.option_count++] = "-DHAS_SPILLED";
    }
    if (assembler_level) {
        options[input.option_count++] = "-Xptxas";
        options[input.option_count++] = assembler_level;
    }
    return helper_compile(&worker->helper, &batch->nvrtc, &input);
}

static NvrtcResult try_task(Worker *worker, CompileTask *task, bool has_spilled) {
    const Batch *batch = worker->batch;
    task->output = compile_job(worker, task->job, batch->assembler_level, has_spilled);
    // A board has only its one NVRTC, and the known crashes are in the assembler's optimiser.
    if (task->output.result == NVRTC_CRASHED && nvrtc_makes_cubins(&batch->nvrtc)) {
        task->has_crashed = true;
        nvrtc_output_release(&task->output);
        task->output = compile_job(worker, task->job, "-O1", has_spilled);
    }
    return task->output.result == NVRTC_OK ? finish_task(batch, task) : task->output.result;
}

// A kernel that states its resident blocks has a second form for this; see kernels/body.cuh.
static NvrtcResult compile_task(Worker *worker, CompileTask *task) {
    NvrtcResult result = try_task(worker, task, false);
    if (result != NVRTC_OK || task->output.kernel->spilled_bytes == 0 ||
        !strstr(task->job->source, "RESIDENT_BLOCKS(")) {
        return result;
    }
    nvrtc_output_release(&task->output);
    return try_task(worker, task, true);
}

static void store_task(Batch *batch, CompileTask *task) {
    thimble_error error;
    thimble_status status =
        kernel_cache_store(batch->cache_directory, &task->key, task->output.kernel, &error);
    if (status != THIMBLE_OK && !atomic_exchange(&batch->cache_has_failed, true)) {
        batch->cache_error = error;
    }
}

static void run_task(Worker *worker, CompileTask *task) {
    Batch *batch = worker->batch;
    if (batch->cache_directory) {
        task->output.kernel = kernel_cache_load(batch->cache_directory, &task->key);
        task->was_cached = task->output.kernel != NULL;
    }
    if (task->was_cached) {
        return;
    }
    task->output.result = compile_task(worker, task);
    if (task->output.result != NVRTC_OK) {
        batch->must_stop = true;
    } else if (batch->cache_directory && !task->has_crashed) {
        store_task(batch, task);
    }
}

// Tasks are taken in order and never dropped, so the first that fails is the same in every run.
static bool take_task(Worker *worker) {
    Batch *batch = worker->batch;
    int index = batch->must_stop ? batch->task_count : batch->next_task++;
    if (index >= batch->task_count) {
        return false;
    }
    run_task(worker, &batch->tasks[index]);
    batch->finished_tasks++;
    return true;
}

static void stop_worker(Worker *worker) {
    helper_stop(&worker->helper);
    if (worker->helper.is_missing) {
        worker->batch->lacks_helper = true;
    }
}

static void take_tasks(void *worker) {
    while (take_task(worker)) {
    }
    stop_worker(worker);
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
        // In one argument, 11.2 and 11.3 do not know it.
        LIST_PUSH(work, batch->options, "-Xptxas");
        LIST_PUSH(work, batch->options, "-v");
    }
    if (batch->nvrtc.version > 11030 && batch->nvrtc.version < 11070) {
        // At level 3 their assembler crashes where a loop scales sums between two runs of mma, as
        // attention does.
        batch->assembler_level = "-O2";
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
    sha256_add_string(&hash, batch->assembler_level ? batch->assembler_level : "");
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
        nvrtc_output_release(&batch->tasks[i].output);
    }
}

// Returns each job's task.
static CompileTask **make_tasks(Work *work, Batch *batch, const CompileJob *jobs, int job_count) {
    CompileTask **task_of_job = WORK_NEW(work, CompileTask *, job_count);
    batch->tasks = WORK_NEW(work, CompileTask, job_count);
    work_defer(work, release_tasks, batch);

    Sha256 setting = hash_setting(batch);
    Table tasks_by_key = {work};
    for (int i = 0; i < job_count; i++) {
        Sha256 hash = setting;
        sha256_add_string(&hash, jobs[i].is_architecture_specific ? batch->specific_target : "");
        sha256_add_string(&hash, jobs[i].source);
        Digest key = sha256_finish(&hash);
        CompileTask *task = table_find(&tasks_by_key, &key, sizeof key);
        if (!task) {
            task = &batch->tasks[batch->task_count++];
            *task = (CompileTask){&jobs[i], key};
            table_put(&tasks_by_key, &key, sizeof key, task);
        }
        task_of_job[i] = task;
    }
    return task_of_job;
}

static void keep_sources(Work *work, const Batch *batch, const char *directory) {
    work_check(work, make_directories(directory, work_error(work)));
    for (int i = 0; i < batch->task_count; i++) {
        const CompileTask *task = &batch->tasks[i];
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
    Worker *others = WORK_NEW(work, Worker, thread_count);
    Worker own = {batch};
    int started = 0;
    for (; started < thread_count - 1; started++) {
        others[started].batch = batch;
        if (!thread_start(&others[started].thread, take_tasks, &others[started])) {
            break;
        }
    }
    static const char stage[] = "compiling kernels";
    thimble_status status = THIMBLE_OK;
    do {
        status = work_try_report(work, stage, batch->finished_tasks, batch->task_count);
    } while (status == THIMBLE_OK && take_task(&own));
    if (status != THIMBLE_OK) {
        batch->must_stop = true;
    }
    stop_worker(&own);
    for (int i = 0; i < started; i++) {
        thread_join(&others[i].thread);
    }
    work_check(work, status);
    work_report(work, stage, batch->finished_tasks, batch->task_count);
}

static void report_task(Work *work, const Batch *batch, const CompileTask *task) {
    const CompileJob *job = task->job;
    const char *name = job->name;
    const NvrtcResult result = task->output.result;
    const char *compiler = work_format(
        work, "NVRTC %s (%s)", version_text(batch->nvrtc.version).text, batch->nvrtc.path.text);
    const char *subject = work_format(
        work, "kernel %s%s for sm_%d", name,
        job->layer ? work_format(work, " of layer \"%s\"", job->layer) : "", batch->architecture);
    if (result == NVRTC_OUT_OF_MEMORY) {
        work_fail(work, THIMBLE_ERROR_MEMORY, "out of memory while compiling %s", subject);
    }
    if (result == NVRTC_CRASHED) {
        work_fail(work, THIMBLE_ERROR_COMPILER,
                  "%s crashed on %s (%s). Install another release of it, and set THIMBLE_NVRTC to "
                  "that",
                  compiler, subject, task->output.log);
    }
    if (result != NVRTC_OK) {
        work_fail(work, THIMBLE_ERROR_COMPILER,
                  "%s could not compile %s (%s); to see its source, set THIMBLE_KEEP_KERNELS to a "
                  "directory\n%s",
                  compiler, subject, batch->nvrtc.nvrtcGetErrorString(result),
                  task->output.log ? task->output.log : "");
    }
    if (task->has_crashed) {
        log_message(work_logger(work), THIMBLE_LOG_WARNING,
                    "%s crashed on %s, and then compiled it with less optimisation. Another "
                    "release of it may make a faster engine",
                    compiler, subject);
    }
    const CompiledKernel *kernel = task->output.kernel;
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
    if (!gpu.driver_version && has_many_drivers(gpu.architecture) && nvrtc->version >= 13000) {
        log_message(work_logger(work), THIMBLE_LOG_WARNING,
                    "an Orin's JetPack 5 and 6 cannot load the code of NVRTC %s. To build for "
                    "them, run `pip install nvidia-cuda-nvrtc-cu11`, or -cu12 for JetPack 6 alone",
                    version_text(nvrtc->version).text);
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
    CompileTask **task_of_job = make_tasks(work, batch, jobs, job_count);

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
    if (batch->lacks_helper) {
        log_message(work_logger(work), THIMBLE_LOG_INFO,
                    "libexec/thimble-nvrtc could not be started, so NVRTC ran in this process, "
                    "which a crash in it would end");
    }
    if (batch->cache_has_failed) {
        log_message(work_logger(work), THIMBLE_LOG_WARNING, "compiled kernels were not cached: %s",
                    batch->cache_error.message);
    }
    bool loads_ptx = !gpu.driver_version || batch->nvrtc.version <= gpu.driver_version;
    for (int i = 0; i < job_count; i++) {
        const CompiledKernel *kernel = task_of_job[i]->output.kernel;
        jobs[i].cubin = kernel->code;
        jobs[i].cubin_size = kernel->cubin_size;
        jobs[i].ptx = kernel->code + kernel->cubin_size;
        jobs[i].ptx_size = loads_ptx ? kernel->ptx_size : 0;
        jobs[i].registers = kernel->registers;
        jobs[i].stack_bytes = kernel->stack_bytes;
    }
    return batch->nvrtc.version;
}
