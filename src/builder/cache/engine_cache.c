#include "builder/cache/engine_cache.h"

#include "base/notice.h"
#include "base/options.h"
#include "base/system.h"
#include "builder/cache/engine_key.h"
#include "builder/compile/devices.h"
#include "builder/support/folders.h"
#include "format/engine_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

// Settles on the CPU if there is no GPU. It does not look for NVRTC, which is large, and which a
// cached engine does not need.
static thimble_gpu_info expect_gpu(Work *work, thimble_build_options *options) {
    thimble_gpu_info gpu = {0};
    thimble_error *why = work_error(work);
    if (options->device != THIMBLE_DEVICE_CPU && options->architecture_count == 0 &&
        thimble_gpu_query(options->gpu, &gpu, why) != THIMBLE_OK) {
        work_check(work, options->device == THIMBLE_DEVICE_AUTO ? THIMBLE_OK : why->status);
        log_message(work_logger(work), THIMBLE_LOG_INFO, "using the CPU: %s", why->message);
        options->device = THIMBLE_DEVICE_CPU;
    }
    return gpu;
}

// ---- The open file ----

static void set_path(thimble_cached_engine *engine, Path path) {
    memcpy(engine->path, path.text, sizeof engine->path);
}

// From here on only the descriptor is used, since another process may remove or replace the name.
static thimble_status open_file(thimble_cached_engine *engine, thimble_error *error) {
    Source file;
    TRY(source_open(&file, engine->path, error));
    engine->descriptor = file.descriptor;
    engine->size = (int64_t)file.size;
    engine->is_open = true;
    return THIMBLE_OK;
}

static Source source_of(const thimble_cached_engine *engine) {
    return (Source){.name = engine->path,
                    .is_file = true,
                    .descriptor = engine->descriptor,
                    .size = (uint64_t)engine->size};
}

thimble_status thimble_cached_engine_read(const thimble_cached_engine *engine, void *bytes,
                                          thimble_error *error) {
    if (!engine || !engine->is_open || !bytes) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "give an engine from thimble_builder_open_cached, and room for its bytes");
    }
    const Source file = source_of(engine);
    return source_read(&file, 0, bytes, (size_t)engine->size, error);
}

void cached_engine_close(thimble_cached_engine *engine) {
    if (engine->is_open) {
        os_close(engine->descriptor);
        engine->is_open = false;
    }
}

void thimble_cached_engine_release(thimble_cached_engine *engine, bool is_damaged) {
    cached_engine_close(engine);
    if (engine->is_temporary || is_damaged) {
        os_remove(engine->path);
    }
    // Windows keeps a file that is in use, so that a later call has to try again.
    if (engine->is_temporary) {
        int folder_length = (int)(path_base_name(engine->path) - engine->path);
        engine->is_temporary =
            !os_remove_directory(path_format("%.*s", folder_length, engine->path).text);
    }
}

// ---- Finding ----

static thimble_status check_sections(const thimble_cached_engine *engine, thimble_error *error) {
    const Source file = source_of(engine);
    EngineHeader header;
    TRY(engine_header_read(&file, &header, error));
    for (SectionKind kind = 0; kind < SECTION_KIND_COUNT; kind++) {
        TRY(engine_section_scan(&file, &header, kind, error));
    }
    return THIMBLE_OK;
}

static thimble_status load(const CacheRequest *request, const thimble_cached_engine *engine,
                           thimble_error *error) {
    return thimble_engine_load_descriptor(engine->descriptor, request->loading, request->loaded,
                                          error);
}

// Loads the entry too, if that is wanted. Loading checks what it reads, so nothing is read twice.
static bool take_entry(Work *work, const CacheRequest *request, bool is_for_cpu,
                       thimble_cached_engine *engine) {
    if (open_file(engine, NULL) != THIMBLE_OK) {
        return false;
    }
    thimble_error *error = work_error(work);
    const thimble_engine_options describing = {.plan_only = true};
    thimble_engine *plan = NULL;
    thimble_status status =
        thimble_engine_load_descriptor(engine->descriptor, &describing, &plan, error);
    // An engine that fell back to the CPU, for want of NVRTC, does not count: it may be there now.
    bool fits = plan && (thimble_engine_get_info(plan)->device == THIMBLE_DEVICE_CPU) == is_for_cpu;
    thimble_engine_destroy(plan);
    if (fits && request->loaded) {
        status = load(request, engine, error);
    } else if (fits && !request->options->trusts_cache) {
        status = check_sections(engine, error);
    }
    if (status == THIMBLE_ERROR_ENGINE || status == THIMBLE_ERROR_FILE) {
        if (request->loaded || !request->options->only_finds) { // else the build will say so
            log_message(work_logger(work), THIMBLE_LOG_WARNING,
                        "the cached engine %s is damaged, so it is built again", engine->path);
        }
        fits = false;
    } else {
        work_check(work, status);
    }
    if (!fits) {
        cached_engine_close(engine);
    }
    return fits;
}

static Path entry_path(Work *work, const CacheRequest *request, const char *folder,
                       const thimble_gpu_info *gpu) {
    Digest key = engine_key(work, request, gpu);
    return path_format("%s/%.32s.engine", folder, digest_text(&key).digits);
}

// ---- Building ----

static bool can_write(const char *folder, const char *path) {
    OutputFile trial = {0};
    bool is_writable = make_directories(folder, NULL) == THIMBLE_OK &&
                       output_file_open(&trial, path, NULL) == THIMBLE_OK;
    output_file_discard(&trial);
    return is_writable;
}

static void build_and_open(Work *work, const CacheRequest *request,
                           const thimble_build_options *options, thimble_cached_engine *engine) {
    request->build(request->user, options, engine->path);
    work_check(work, open_file(engine, work_error(work)));
}

static void build_temporary(Work *work, const CacheRequest *request, thimble_build_options options,
                            thimble_cached_engine *engine) {
    Path folder;
    work_check(work, make_temporary_directory(&folder, work_error(work)));
    set_path(engine, path_format("%s/model.engine", folder.text));
    engine->is_temporary = true;
    options.cache_directory = NULL;
    build_and_open(work, request, &options, engine);
}

static void remove_file(void *path) {
    os_remove(path);
}

// The file becomes an entry, which others may evict, only once it is open.
static void build_entry(Work *work, const CacheRequest *request,
                        const thimble_build_options *options, const thimble_gpu_info *gpu,
                        thimble_cached_engine *engine) {
    static atomic_uint serial;
    const char *folder = cache_part(work, options, ENGINE_PART);
    Path entry = path_format("%s", engine->path);
    // Containers that share a cache may share a process's number too.
    char *draft = work_format(work, "%s/.thimble-%" PRId64 "-%u-%.0f.tmp", folder, process_number(),
                              serial++, monotonic_milliseconds() * 1e6);
    work_defer(work, remove_file, draft);
    set_path(engine, path_format("%s", draft));
    build_and_open(work, request, options, engine);
    // The entry is for the timings that tuning has just added, which the next build will bring.
    if (options->tune && options->timing_cache) {
        entry = entry_path(work, request, folder, gpu);
    }
    // Windows does not replace an entry that another process has just built and opened.
    int failure = os_rename(draft, entry.text) ? 0 : errno;
    if (failure && failure != ENOENT && !path_exists(entry.text)) {
        work_fail(work, THIMBLE_ERROR_FILE, "cannot write %s: %s", entry.text, strerror(failure));
    }
    set_path(engine, entry);
}

void find_or_build(Work *work, const CacheRequest *request, thimble_cached_engine *engine) {
    check_build_options(work, request->options);
    work_check(work, CHECK_OPTIONS(request->loading, work_error(work)));
    thimble_build_options options = *request->options;
    thimble_gpu_info gpu = expect_gpu(work, &options);
    const char *folder = cache_part(work, &options, ENGINE_PART);
    if (folder) {
        set_path(engine, entry_path(work, request, folder, &gpu));
        bool must_write_scales = options.samples && options.calibration_cache;
        // What such plugins do is up to the program, and so is in no key.
        engine->was_cached =
            !must_write_scales && !onnx_has_other_plugins(work, request->model) &&
            take_entry(work, request, options.device == THIMBLE_DEVICE_CPU, engine);
    }
    const thimble_logger *logger = work_logger(work);
    if (engine->was_cached) {
        if (options.device == THIMBLE_DEVICE_AUTO && gpu.architecture) {
            log_message(logger, THIMBLE_LOG_INFO, "using the GPU: found %s (sm_%d)", gpu.name,
                        gpu.architecture);
        }
        log_message(logger, THIMBLE_LOG_VERBOSE, "found %s", engine->path);
    } else if (options.only_finds && !request->loaded) {
        return;
    } else if (folder && can_write(folder, engine->path)) {
        build_entry(work, request, &options, &gpu, engine);
    } else {
        if (folder) {
            give_notice(logger,
                        "cannot keep engines in %s; set THIMBLE_CACHE to a folder that you can "
                        "write to",
                        folder);
        }
        build_temporary(work, request, options, engine);
    }
    if (!engine->is_temporary) {
        os_mark_used(engine->path);
        trim_cache(work, &options, engine->path);
    }
    if (request->loaded && !engine->was_cached) {
        work_check(work, load(request, engine, work_error(work)));
    }
}
