#include "builder/targets/cuda/compiler/nvrtc.h"

#include "base/cuda_facts.h"
#include "base/system.h"

#include <string.h>

thimble_status nvrtc_load(Nvrtc *nvrtc, void *library, const char *name, thimble_error *error) {
    const char *missing = NULL;
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are the parts of a type.
#define LOAD_CALL(Result, call, parameters)                                                        \
    nvrtc->call = (Result(*) parameters)library_function(library, #call);                          \
    missing = nvrtc->call ? missing : #call;
    // NOLINTEND(bugprone-macro-parentheses)
    NVRTC_CALLS(LOAD_CALL)
    if (!missing) {
        int major = 0;
        int minor = 0;
        nvrtc->nvrtcVersion(&major, &minor);
        nvrtc->version = 1000 * major + 10 * minor;
    }
    if (!missing && nvrtc_makes_cubins(nvrtc)) {
        NVRTC_NEWER_CALLS(LOAD_CALL)
    }
    if (missing || nvrtc->version < OLDEST_CUDA) {
        return FAIL(error, THIMBLE_ERROR_COMPILER, "%s is not NVRTC 10.2 or later", name);
    }
    library_path_of((AnyFunction)nvrtc->nvrtcVersion, nvrtc->path.text);
    return THIMBLE_OK;
}

void nvrtc_preload_builtins(const Nvrtc *nvrtc) {
#ifdef _WIN32
#define BUILTINS "%.*snvrtc-builtins64_%d%d.dll"
#else
#define BUILTINS "%.*slibnvrtc-builtins.so.%d.%d"
#endif
    const char *own = nvrtc->path.text;
    Path builtins = path_format(BUILTINS, (int)(path_base_name(own) - own), own,
                                nvrtc->version / 1000, nvrtc->version % 1000 / 10);
    library_open(builtins.text);
}

// On Linux 10.2 asks for a name with no version, which no preloaded library answers to. It would
// take another release's built-ins without a word.
static thimble_status check_old_builtins(const Nvrtc *nvrtc, thimble_error *error) {
    const char *own = nvrtc->path.text;
    int folder_length = (int)(path_base_name(own) - own);
    Path beside = path_format("%.*slibnvrtc-builtins.so.10.2", folder_length, own);
    if (nvrtc->version != OLDEST_CUDA || !path_exists(beside.text) ||
        library_open("libnvrtc-builtins.so") == library_open(beside.text)) {
        return THIMBLE_OK;
    }
    return FAIL(error, THIMBLE_ERROR_COMPILER,
                "%s is NVRTC 10.2, which works only with %.*s first on LD_LIBRARY_PATH", own,
                folder_length, own);
}

static bool compiles_for(const Nvrtc *nvrtc, int architecture) {
    NvrtcProgram program;
    if (nvrtc->nvrtcCreateProgram(&program, NVRTC_PROBE, "probe.cu", 0, NULL, NULL) != NVRTC_OK) {
        return false;
    }
    char target[64];
    snprintf(target, sizeof target, "--gpu-architecture=compute_%d", architecture);
    const char *options[] = {target};
    NvrtcResult result = nvrtc->nvrtcCompileProgram(program, 1, options);
    nvrtc->nvrtcDestroyProgram(&program);
    return result == NVRTC_OK;
}

// These list no architectures, and those for x86 lack the Jetsons'. Code for the desktop GPU just
// below differs only in what it leaves out, and the kernels' inline PTX brings that in.
static thimble_status aim_old(Nvrtc *nvrtc, int architecture, thimble_error *error) {
    TRY(check_old_builtins(nvrtc, error));
    if (compiles_for(nvrtc, architecture)) {
        return THIMBLE_OK;
    }
    nvrtc->architecture = architecture == 72 ? 70 : architecture - 1;
    if (newest_driver_for_gpu(architecture) && compiles_for(nvrtc, nvrtc->architecture)) {
        return THIMBLE_OK;
    }
    return FAIL(error, THIMBLE_ERROR_COMPILER, "%s is NVRTC %s, which does not know sm_%d",
                nvrtc->path.text, version_text(nvrtc->version).text, architecture);
}

thimble_status nvrtc_aim(Nvrtc *nvrtc, int architecture, thimble_error *error) {
    nvrtc->architecture = architecture;
    nvrtc_preload_builtins(nvrtc);
    if (!nvrtc_makes_cubins(nvrtc)) {
        return aim_old(nvrtc, architecture, error);
    }
    int known[256];
    int count = 0;
    if (nvrtc->nvrtcGetNumSupportedArchs(&count) != NVRTC_OK || count > (int)COUNT_OF(known) ||
        nvrtc->nvrtcGetSupportedArchs(known) != NVRTC_OK) {
        count = 0;
    }
    error_set(error, THIMBLE_ERROR_COMPILER, "%s is NVRTC %s, which knows", nvrtc->path.text,
              version_text(nvrtc->version).text);
    for (int i = 0; i < count; i++) {
        // On x86, 11.2 lists the Jetsons but has no built-in functions for them.
        if (nvrtc->version == NVRTC_WITH_CUBINS && is_jetson(known[i]) &&
            !compiles_for(nvrtc, known[i])) {
            continue;
        }
        if (known[i] == architecture) {
            return THIMBLE_OK;
        }
        error_append(error, " sm_%d", known[i]);
    }
    return THIMBLE_ERROR_COMPILER;
}

void nvrtc_retarget(const Nvrtc *nvrtc, char *ptx, int architecture) {
    static const char DIRECTIVE[] = ".target sm_";
    char *target = nvrtc->architecture == architecture ? NULL : strstr(ptx, DIRECTIVE);
    if (target) {
        // Only the last digit differs.
        target[strlen(DIRECTIVE) + 1] = (char)('0' + architecture % 10);
    }
}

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

static NvrtcResult read_code(const Nvrtc *nvrtc, NvrtcProgram program, NvrtcOutput *output) {
    size_t cubin_size = 0;
    size_t ptx_size = 0;
    NvrtcResult result = nvrtc->nvrtcGetPTXSize(program, &ptx_size);
    if (result == NVRTC_OK && nvrtc_makes_cubins(nvrtc)) {
        result = nvrtc->nvrtcGetCUBINSize(program, &cubin_size);
    }
    if (result != NVRTC_OK) {
        return result;
    }
    output->kernel = compiled_kernel_create(cubin_size, ptx_size);
    if (!output->kernel || !output->log) {
        return NVRTC_OUT_OF_MEMORY;
    }
    result = cubin_size > 0 ? nvrtc->nvrtcGetCUBIN(program, output->kernel->code) : NVRTC_OK;
    if (result != NVRTC_OK) {
        return result;
    }
    return nvrtc->nvrtcGetPTX(program, output->kernel->code + cubin_size);
}

NvrtcOutput nvrtc_compile(const Nvrtc *nvrtc, const NvrtcInput *input) {
    NvrtcProgram program;
    // The file name can reach the code, so it is the same for every kernel.
    NvrtcOutput output = {nvrtc->nvrtcCreateProgram(&program, input->source, "kernel.cu",
                                                    input->header_count, input->headers,
                                                    input->header_names)};
    if (output.result != NVRTC_OK) {
        return output;
    }
    output.result = nvrtc->nvrtcCompileProgram(program, input->option_count, input->options);
    output.log = read_log(nvrtc, program);
    if (output.result == NVRTC_OK) {
        output.result = read_code(nvrtc, program, &output);
    }
    nvrtc->nvrtcDestroyProgram(&program);
    return output;
}

void nvrtc_output_release(NvrtcOutput *output) {
    host_release(output->log);
    host_release(output->kernel);
    output->log = NULL;
    output->kernel = NULL;
}
