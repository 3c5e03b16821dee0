#include "runtime/cuda/driver.h"

#include "base/cuda_facts.h"
#include "base/system.h"

#include <stdatomic.h>

// The library stays open for the life of the process: the driver cannot be unloaded once started.
static Monitor driver_lock = MONITOR_INITIALIZER;
static CudaDriver the_driver;
static atomic_bool is_started;

// Returns the name of a required function that the library lacks, or NULL.
static const char *find_functions(void *library, CudaDriver *driver) {
    const char *missing = NULL;
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a name and a parameter list.
#define FIND_OPTIONAL(name, parameters)                                                            \
    driver->name = (CudaResult(*) parameters)library_function(library, #name);
#define FIND_REQUIRED(name, parameters)                                                            \
    FIND_OPTIONAL(name, parameters)                                                                \
    missing = driver->name ? missing : #name;
    // NOLINTEND(bugprone-macro-parentheses)
    CUDA_CALLS(FIND_REQUIRED)
    CUDA_OPTIONAL_CALLS(FIND_OPTIONAL)
    return missing;
}

static thimble_status start_driver(CudaDriver *driver, thimble_error *error) {
    void *library = library_open(DRIVER_LIBRARY);
    if (!library) {
        return FAIL(error, THIMBLE_ERROR_DEVICE,
                    "no NVIDIA driver was found (%s). Install one, or use `device=cpu`",
                    library_error());
    }
    const char *missing = find_functions(library, driver);
    if (missing) {
        library_close(library);
        return FAIL(error, THIMBLE_ERROR_DEVICE,
                    "the NVIDIA driver is too old: it lacks %s. Update it to CUDA 10.2 or later",
                    missing);
    }
    CudaResult result = driver->cuInit(0);
    if (result == CUDA_STUB_LIBRARY) {
        return FAIL(error, THIMBLE_ERROR_DEVICE,
                    "libcuda.so.1 is the CUDA toolkit's stub, not a driver. Take its folder off "
                    "LD_LIBRARY_PATH, or use `device=cpu`");
    }
    if (result == CUDA_NO_DEVICE) {
        return FAIL(error, THIMBLE_ERROR_DEVICE,
                    "the NVIDIA driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or "
                    "use `device=cpu`");
    }
    TRY(cuda_check(driver, result, "start the NVIDIA driver", error));

    int version = 0;
    TRY(cuda_check(driver, driver->cuDriverGetVersion(&version), "get the driver's version",
                   error));
    if (version < OLDEST_CUDA) {
        return FAIL(error, THIMBLE_ERROR_DEVICE,
                    "the NVIDIA driver is too old: it has CUDA %d.%d. Update it to 10.2 or later",
                    version / 1000, version % 1000 / 10);
    }
    return THIMBLE_OK;
}

thimble_status cuda_driver_open(const CudaDriver **driver, thimble_error *error) {
    thimble_status status = THIMBLE_OK;
    if (!atomic_load(&is_started)) {
        monitor_lock(&driver_lock);
        if (!atomic_load(&is_started)) {
            status = start_driver(&the_driver, error);
            atomic_store(&is_started, status == THIMBLE_OK);
        }
        monitor_unlock(&driver_lock);
    }
    *driver = &the_driver;
    return status;
}

// After one of these, the driver fails every further call in the process.
static bool ruins_the_context(CudaResult result) {
    enum {
        ECC_UNCORRECTABLE = 214,
        ILLEGAL_ADDRESS = 700,
        LAUNCH_TIMEOUT = 702,
        DEVICE_ASSERT = 710,
        HARDWARE_STACK_ERROR = 714, // the first of a run of kernel faults
        LAUNCH_FAILED = 719
    };
    return result == ECC_UNCORRECTABLE || result == ILLEGAL_ADDRESS || result == LAUNCH_TIMEOUT ||
           result == DEVICE_ASSERT || (result >= HARDWARE_STACK_ERROR && result <= LAUNCH_FAILED);
}

thimble_status cuda_check(const CudaDriver *driver, CudaResult result, const char *action,
                          thimble_error *error) {
    if (result == CUDA_OK) {
        return THIMBLE_OK;
    }
    const char *text = NULL;
    if (driver->cuGetErrorString(result, &text) != CUDA_OK || !text) {
        text = "unknown error";
    }
    if (ruins_the_context(result)) {
        return FAIL(error, THIMBLE_ERROR_DEVICE_LOST,
                    "could not %s: %s (CUDA error %d). The process must be restarted before it can "
                    "use the GPU again",
                    action, text, result);
    }
    thimble_status status =
        result == CUDA_OUT_OF_MEMORY ? THIMBLE_ERROR_MEMORY : THIMBLE_ERROR_DEVICE;
    return FAIL(error, status, "could not %s: %s (CUDA error %d)", action, text, result);
}
