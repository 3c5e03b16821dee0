// Modules, which are shared libraries for the host, and the launches of their kernels.
#include "driver/state.h"

#include "base/system.h"
#include "image.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_PARAMETER_BYTES = 4096
};

struct CudaFunctionHandle {
    CudaModule module;
    const HostKernel *kernel;
    unsigned most_shared_bytes;
};

struct CudaModuleHandle {
    Object object;
    void *library;
    int descriptor; // stays open, or the loader would take the next module's path for this one's
    struct CudaFunctionHandle function;
};

// ---- Loading ----

// PTX runs on any later GPU. A cubin runs on later ones of its family, unless either is a Jetson.
static CudaResult check_image_runs(const Image *image) {
    int built = image->architecture;
    int actual = device_architecture();
    if (image->is_ptx) {
        if (image->compiler_version > driver_version()) {
            return CUDA_PTX_TOO_NEW;
        }
        return built <= actual ? CUDA_OK : CUDA_INVALID_PTX;
    }
    if (image->compiler_version / 1000 > driver_version() / 1000) {
        return CUDA_INVALID_IMAGE;
    }
    bool is_same_family =
        built / 10 == actual / 10 && !device_is_integrated(built) && !device_is_integrated(actual);
    return built == actual || (is_same_family && built < actual) ? CUDA_OK : CUDA_NO_BINARY_FOR_GPU;
}

// Returns the descriptor of a file in memory.
static int unpack_library(const Image *image) {
    size_t size = image->library_size;
    char *bytes = allocate(size, 1);
    for (size_t i = 0; i < size; i++) {
        bytes[i] = library_byte(image, i);
    }
    int descriptor = memfd_create("kernel", MFD_CLOEXEC);
    if (descriptor < 0 || write(descriptor, bytes, size) != (ssize_t)size) {
        fault("cannot unpack a module: there are too many open files, or no memory");
    }
    free(bytes);
    return descriptor;
}

CudaResult cuModuleLoadData(CudaModule *module, const void *image) {
    ENTER(NEEDS_CONTEXT);
    Image parsed;
    if (!parse_image(image, &parsed)) {
        return MISUSE(CUDA_INVALID_IMAGE, "this code is not from the stand-in compiler");
    }
    CHECK(check_image_runs(&parsed));
    int descriptor = unpack_library(&parsed);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    void *library = library_open(path);
    if (!library) {
        close(descriptor);
        return MISUSE(CUDA_INVALID_IMAGE, "%s", library_error());
    }
    const HostKernel *(*describe)(void) =
        (const HostKernel *(*)(void))library_function(library, "standin_kernel");

    CudaModule loaded = object_create(OBJECT_MODULE, sizeof *loaded);
    loaded->library = library;
    loaded->descriptor = descriptor;
    loaded->function = (struct CudaFunctionHandle){loaded, describe(), DEFAULT_SHARED_BYTES};
    *module = loaded;
    return CUDA_OK;
}

CudaResult cuModuleUnload(CudaModule module) {
    ENTER(NEEDS_CONTEXT | RELEASES);
    CHECK(check_own_object(module, OBJECT_MODULE));
    run_all_streams();
    library_close(module->library);
    close(module->descriptor);
    object_destroy(&module->object);
    return CUDA_OK;
}

CudaResult cuModuleGetFunction(CudaFunction *function, CudaModule module, const char *name) {
    ENTER(NEEDS_CONTEXT);
    CHECK(check_own_object(module, OBJECT_MODULE));
    const char *entry = module->function.kernel->name;
    if (strcmp(name, entry) != 0) {
        return MISUSE(CUDA_NOT_FOUND, "the module's kernel is %s, not %s", entry, name);
    }
    *function = &module->function;
    return CUDA_OK;
}

static CudaResult check_function(CudaFunction function) {
    return check_own_object(function ? function->module : NULL, OBJECT_MODULE);
}

CudaResult cuFuncSetAttribute(CudaFunction function, int attribute, int value) {
    ENTER(NEEDS_CONTEXT);
    CHECK(check_function(function));
    if (attribute != CUDA_FUNCTION_MAX_DYNAMIC_SHARED) {
        return MISUSE(CUDA_INVALID_VALUE, "the stand-in does not know attribute %d", attribute);
    }
    if (value < 0 || (unsigned)value > most_shared_bytes()) {
        return MISUSE(CUDA_INVALID_VALUE, "sm_%d allows %u bytes of shared memory, not %d",
                      device_architecture(), most_shared_bytes(), value);
    }
    function->most_shared_bytes = (unsigned)value;
    return CUDA_OK;
}

// ---- Launching ----

static CudaResult check_shape(const CudaKernelNode *request) {
    const HostKernel *kernel = request->function->kernel;
    const unsigned *grid = request->grid;
    const unsigned *block = request->block;
    if (grid[1] != 1 || grid[2] != 1 || block[1] != 1 || block[2] != 1) {
        return MISUSE(CUDA_INVALID_VALUE, "grids and blocks must have one dimension");
    }
    if (grid[0] == 0 || grid[0] > INT32_MAX) {
        return MISUSE(CUDA_INVALID_VALUE, "kernel %s cannot run %u blocks", kernel->name, grid[0]);
    }
    if (block[0] == 0 || block[0] > MOST_BLOCK_THREADS || (int)block[0] > kernel->most_threads) {
        return MISUSE(CUDA_INVALID_VALUE, "kernel %s, bounded to %d threads, cannot run %u",
                      kernel->name, kernel->most_threads, block[0]);
    }
    if (request->shared_bytes > request->function->most_shared_bytes) {
        return MISUSE(CUDA_INVALID_VALUE,
                      "kernel %s wants %u bytes of shared memory, but has opted in to %u",
                      kernel->name, request->shared_bytes, request->function->most_shared_bytes);
    }
    return CUDA_OK;
}

CudaResult make_launch(Operation *operation, const CudaKernelNode *request) {
    CHECK(check_function(request->function));
    CHECK(check_shape(request));
    size_t count = (size_t)request->function->kernel->parameter_count;
    if (count * sizeof(CudaAddress) > MOST_PARAMETER_BYTES) {
        return MISUSE(CUDA_INVALID_VALUE, "%zu parameters are too many", count);
    }
    if (request->extra || (count > 0 && !request->parameters)) {
        return MISUSE(CUDA_INVALID_VALUE, "parameters must be given as an array of pointers");
    }
    unsigned long long *words = allocate(count, sizeof *words);
    for (size_t i = 0; i < count; i++) {
        memcpy(&words[i], request->parameters[i], sizeof *words);
    }
    if (request->shared_bytes > counts.most_shared_bytes) {
        counts.most_shared_bytes = request->shared_bytes;
    }
    *operation = (Operation){
        .kind = OPERATION_LAUNCH,
        .function = request->function,
        .shape = {request->grid[0], request->block[0], request->shared_bytes},
        .owned = words,
        .owned_bytes = count * sizeof *words,
    };
    return CUDA_OK;
}

void run_launch(const Operation *launch) {
    const unsigned long long *parameters = launch->owned;
    if (!launch->function->module->object.is_live) {
        fault("a graph launched a kernel whose module has been unloaded");
    }
    // On the host, a kernel could use host memory without any sign.
    const HostKernel *kernel = launch->function->kernel;
    for (int i = 0; i < kernel->parameter_count; i++) {
        CudaAddress address = parameters[i];
        if (kernel->is_pointer[i] && address != 0 && !is_near_device_memory(address) &&
            !is_mapped_for_kernels(address)) {
            fault("parameter %d of kernel %s, %#llx, is not device memory", i, kernel->name,
                  address);
        }
    }
    counts.kernels_run++;
    run_kernel(kernel, launch->shape, parameters, counts.stack_limit);
}

CudaResult cuLaunchKernel(CudaFunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, CudaStream stream, void **parameters,
                          void **extra) {
    ENTER(NEEDS_CONTEXT);
    CHECK(resolve_stream(&stream));
    CHECK(check_own_object(stream, OBJECT_STREAM));
    CudaKernelNode request = {
        .function = function,
        .grid = {grid_x, grid_y, grid_z},
        .block = {block_x, block_y, block_z},
        .shared_bytes = shared_bytes,
        .parameters = parameters,
        .extra = extra,
    };
    Operation operation;
    CHECK(make_launch(&operation, &request));
    counts.launches++;
    return submit(stream, operation);
}
