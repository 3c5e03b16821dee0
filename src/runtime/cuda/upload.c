#include "runtime/cuda/upload.h"

#include "format/checksum.h"
#include "format/cuda_launch.h"
#include "runtime/cuda/overlap.h"
#include "runtime/cuda/target.h"

#include <inttypes.h>

enum {
    // The code passes through the window too, to be verified, even if there are no weights.
    MIN_WINDOW_BYTES = 8 * 1024,
    // Large enough to hide the cost of a read and a copy, small enough to stay in the cache.
    MAX_WINDOW_BYTES = 256 * 1024
};

// The engine's back-end block holds one of these for each kernel, and then the window.
typedef struct LoadedKernel {
    CudaModule module; // NULL if it is that of the kernel before
    CudaFunction function;
    uint32_t shared_bytes;
} LoadedKernel;

static const PlanTarget *target_of(const thimble_engine *engine) {
    return &engine->plan.targets[engine->target];
}

static LoadedKernel *kernels_of(const thimble_engine *engine) {
    return engine->backend_block.memory;
}

static size_t window_bytes(const thimble_engine *engine) {
    uint64_t weights = engine->header.sections[SECTION_WEIGHTS].size;
    bool is_short_of_memory = engine->plan.budget > 0 || engine_streams(engine);
    uint64_t most = is_short_of_memory ? MAX_WINDOW_BYTES / 8 : MAX_WINDOW_BYTES;
    return smaller_of(larger_of(weights, MIN_WINDOW_BYTES), most);
}

size_t cuda_engine_bytes(const thimble_engine *engine) {
    return target_of(engine)->kernel_count * sizeof(LoadedKernel) + window_bytes(engine);
}

CudaFunction cuda_function_of(const thimble_engine *engine, uint32_t kernel) {
    return kernels_of(engine)[kernel].function;
}

// Reads a section through the window and verifies it. With a stream, it is copied to the weights.
static thimble_status read_through_window(const thimble_engine *engine, SectionKind kind,
                                          CudaStream stream, thimble_error *error) {
    const CudaDriver *driver = engine->gpu.driver;
    const Section *section = &engine->header.sections[kind];
    uint32_t checksum = 0;
    for (uint64_t done = 0; done < section->size; done += window_bytes(engine)) {
        void *window = kernels_of(engine) + target_of(engine)->kernel_count;
        size_t size = smaller_of(section->size - done, window_bytes(engine));
        TRY(source_read(&engine->source, section->offset + done, window, size, error));
        if (stream) {
            CudaAddress to = (uintptr_t)engine->state->weights.memory + done;
            TRY(cuda_check(driver, driver->cuMemcpyHtoDAsync_v2(to, window, size, stream),
                           "copy the weights to the device", error));
        }
        checksum = checksum_extend(checksum, window, size);
        if (stream) {
            // The driver does not promise to be done with pageable memory any earlier.
            TRY(cuda_check(driver, driver->cuStreamSynchronize(stream),
                           "copy the weights to the device", error));
        }
    }
    return engine_section_verify(&engine->source, &engine->header, kind, checksum, error);
}

static thimble_status upload_weights(const thimble_engine *engine, thimble_error *error) {
    const CudaDriver *driver = engine->gpu.driver;
    CudaStream stream = NULL;
    TRY(cuda_check(driver, driver->cuStreamCreate(&stream, CUDA_STREAM_NON_BLOCKING),
                   "create a stream", error));
    thimble_status status = read_through_window(engine, SECTION_WEIGHTS, stream, error);
    if (status != THIMBLE_OK) {
        driver->cuStreamSynchronize(stream);
    }
    driver->cuStreamDestroy_v2(stream);
    engine->state->weights_address = engine->state->weights.memory;
    return status;
}

static void append_remedy_for_code(const thimble_engine *engine, thimble_error *error) {
    thimble_gpu_info gpu;
    if (thimble_gpu_query(engine->gpu.ordinal, &gpu, NULL) != THIMBLE_OK) {
        return;
    }
    const PlanTarget *target = target_of(engine);
    int compiler = (int)target->compiler_version;
    error_append(error,
                 ". %s was built for sm_%" PRIu32 " with NVRTC %d.%d, and this is sm_%d with a "
                 "driver for CUDA %d.%d. Rebuild it with `arch=sm_%d`%s",
                 engine->name, target->architecture, compiler / 1000, compiler % 1000 / 10,
                 gpu.architecture, gpu.driver_version / 1000, gpu.driver_version % 1000 / 10,
                 gpu.architecture,
                 compiler > gpu.driver_version
                     ? " and an NVRTC no newer than the driver, or update the driver"
                     : "");
}

static thimble_status check_code(const thimble_engine *engine, CudaResult result,
                                 const char *action, thimble_error *error) {
    thimble_status status = cuda_check(engine->gpu.driver, result, action, error);
    if (status == THIMBLE_ERROR_DEVICE) {
        append_remedy_for_code(engine, error);
    }
    return status;
}

// The driver makes its own copy, so the image is mapped only during the call.
static thimble_status load_module(const thimble_engine *engine, PlanImage image, CudaModule *module,
                                  thimble_error *error) {
    Mapping mapping;
    uint64_t offset = engine->header.sections[SECTION_CODE].offset + image.offset;
    TRY(source_map(&engine->source, offset, image.size, &mapping, error));
    if (engine->uses_ptx && mapping.bytes[image.size - 1] != '\0') {
        mapping_close(&mapping);
        return engine_is_damaged(&engine->source, "its PTX has no end", error);
    }
    CudaResult result = engine->gpu.driver->cuModuleLoadData(module, mapping.bytes);
    mapping_close(&mapping);
    return check_code(engine, result, "load the engine's kernels", error);
}

static void find_shared_bytes(const thimble_engine *engine) {
    for (uint32_t profile = 0; profile < engine->plan.profile_count; profile++) {
        const PlanProgram *program = &engine->programs[profile];
        for (uint32_t i = 0; i < program->step_count; i++) {
            const uint32_t *words = program->steps[i].words;
            if (program->steps[i].kind == STEP_LAUNCH) {
                uint32_t *bytes = &kernels_of(engine)[words[CUDA_WORD_KERNEL]].shared_bytes;
                *bytes = (uint32_t)larger_of(*bytes, most_shared_bytes_of(&engine->gpu, words));
            }
        }
    }
}

static thimble_status load_kernels(const thimble_engine *engine, thimble_error *error) {
    const CudaDriver *driver = engine->gpu.driver;
    const PlanTarget *target = target_of(engine);
    CudaModule module = NULL;
    find_shared_bytes(engine);
    for (uint32_t i = 0; i < target->kernel_count; i++) {
        LoadedKernel *kernel = &kernels_of(engine)[i];
        if (cuda_starts_module(engine, i)) {
            TRY(load_module(engine, cuda_image_of(engine, i), &module, error));
            kernel->module = module;
        }
        CudaResult result =
            driver->cuModuleGetFunction(&kernel->function, module, target->kernels[i].entry);
        TRY(check_code(engine, result, "find one of the engine's kernels", error));

        // Past 48 KiB a kernel must opt in. Its static shared memory counts too, so always do.
        if (kernel->shared_bytes > 0) {
            result = driver->cuFuncSetAttribute(kernel->function, CUDA_FUNCTION_MAX_DYNAMIC_SHARED,
                                                (int)kernel->shared_bytes);
            TRY(check_code(engine, result, "give a kernel its shared memory", error));
        }
    }
    return THIMBLE_OK;
}

thimble_status cuda_upload_engine(const thimble_engine *engine, thimble_error *error) {
    TRY(read_through_window(engine, SECTION_CODE, NULL, error));
    TRY(load_kernels(engine, error));
    log_message(&engine->logger, THIMBLE_LOG_VERBOSE,
                "handed %" PRIu32 " kernels to the driver, in %s of %s",
                target_of(engine)->kernel_count, size_text((int64_t)engine->code_bytes).text,
                engine->uses_ptx ? "PTX" : "cubins");
    return upload_weights(engine, error);
}

void cuda_unload_modules(const thimble_engine *engine) {
    for (uint32_t i = 0; i < target_of(engine)->kernel_count; i++) {
        LoadedKernel *kernel = &kernels_of(engine)[i];
        if (kernel->module) {
            engine->gpu.driver->cuModuleUnload(kernel->module);
        }
        *kernel = (LoadedKernel){0};
    }
}
