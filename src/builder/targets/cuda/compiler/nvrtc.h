// One NVRTC library. Its calls are declared here so that no toolkit is needed.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_COMPILER_NVRTC_H
#define THIMBLE_BUILDER_TARGETS_CUDA_COMPILER_NVRTC_H

#include "base/path.h"
#include "builder/targets/cuda/compiler/kernel_cache.h"

typedef int NvrtcResult;
typedef struct NvrtcProgramHandle *NvrtcProgram;

enum {
    NVRTC_CRASHED = -1, // not one of NVRTC's own
    NVRTC_OK = 0,
    NVRTC_OUT_OF_MEMORY = 1,
    NVRTC_INVALID_OPTION = 5,
    NVRTC_COMPILATION_FAILED = 6
};

enum {
    NVRTC_WITH_CUBINS = 11020 // older ones are used only for PTX
};

// Compiles with any NVRTC that knows the architecture.
#define NVRTC_PROBE "extern \"C\" __global__ void __launch_bounds__(32, 1) probe(int *x) {}"

// clang-format off
#define NVRTC_CALLS(X)                                                                             \
    X(NvrtcResult, nvrtcVersion, (int *major, int *minor))                                         \
    X(const char *, nvrtcGetErrorString, (NvrtcResult result))                                     \
    X(NvrtcResult, nvrtcCreateProgram, (NvrtcProgram *program, const char *source,                 \
                                        const char *name, int header_count,                        \
                                        const char *const *headers,                                \
                                        const char *const *header_names))                          \
    X(NvrtcResult, nvrtcDestroyProgram, (NvrtcProgram *program))                                   \
    X(NvrtcResult, nvrtcCompileProgram, (NvrtcProgram program, int option_count,                   \
                                         const char *const *options))                              \
    X(NvrtcResult, nvrtcGetProgramLogSize, (NvrtcProgram program, size_t *size))                   \
    X(NvrtcResult, nvrtcGetProgramLog, (NvrtcProgram program, char *log))                          \
    X(NvrtcResult, nvrtcGetPTXSize, (NvrtcProgram program, size_t *size))                          \
    X(NvrtcResult, nvrtcGetPTX, (NvrtcProgram program, char *ptx))

// From NVRTC_WITH_CUBINS on.
#define NVRTC_NEWER_CALLS(X)                                                                       \
    X(NvrtcResult, nvrtcGetNumSupportedArchs, (int *count))                                        \
    X(NvrtcResult, nvrtcGetSupportedArchs, (int *architectures))                                   \
    X(NvrtcResult, nvrtcGetCUBINSize, (NvrtcProgram program, size_t *size))                        \
    X(NvrtcResult, nvrtcGetCUBIN, (NvrtcProgram program, char *cubin))
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are the parts of a declaration.
#define NVRTC_CALL_AS_FIELD(Result, name, parameters) Result(*name) parameters;

typedef struct Nvrtc {
    NVRTC_CALLS(NVRTC_CALL_AS_FIELD)
    NVRTC_NEWER_CALLS(NVRTC_CALL_AS_FIELD)
    int version; // 13000 for 13.0
    Path path;
    int architecture; // to ask it for, which may stand in for the one that is wanted
} Nvrtc;

static inline bool nvrtc_makes_cubins(const Nvrtc *nvrtc) {
    return nvrtc->version >= NVRTC_WITH_CUBINS;
}

// Finds its calls and its version. `name` is for the message.
thimble_status nvrtc_load(Nvrtc *nvrtc, void *library, const char *name, thimble_error *error);
// NVRTC opens its built-in functions by bare name, which fails in a directory that the loader does
// not search unless they are loaded already. If they are absent, the first compilation says so.
void nvrtc_preload_builtins(const Nvrtc *nvrtc);
// Readies it for an architecture, or says why it cannot compile for that.
thimble_status nvrtc_aim(Nvrtc *nvrtc, int architecture, thimble_error *error);
// Makes its PTX name the architecture that was wanted.
void nvrtc_retarget(const Nvrtc *nvrtc, char *ptx, int architecture);

typedef struct NvrtcInput {
    const char *source;
    int option_count;
    const char *const *options;
    int header_count;
    const char *const *header_names;
    const char *const *headers;
} NvrtcInput;

// Either pointer may be NULL after a failure.
typedef struct NvrtcOutput {
    NvrtcResult result;
    char *log;
    CompiledKernel *kernel;
} NvrtcOutput;

// On any thread.
NvrtcOutput nvrtc_compile(const Nvrtc *nvrtc, const NvrtcInput *input);
void nvrtc_output_release(NvrtcOutput *output);

#endif
