// Finds and opens NVRTC. Its calls are declared here so that no toolkit is needed.
#ifndef THIMBLE_BUILDER_CUDA_NVRTC_H
#define THIMBLE_BUILDER_CUDA_NVRTC_H

#include "base/status.h"

typedef int NvrtcResult;
typedef struct NvrtcProgramHandle *NvrtcProgram;

enum {
    NVRTC_OK = 0,
    NVRTC_OUT_OF_MEMORY = 1,
    NVRTC_INVALID_OPTION = 5,
    NVRTC_COMPILATION_FAILED = 6
};

// NVRTC has had all of these since 11.2.
// clang-format off
#define NVRTC_CALLS(X)                                                                             \
    X(NvrtcResult, nvrtcVersion, (int *major, int *minor))                                         \
    X(const char *, nvrtcGetErrorString, (NvrtcResult result))                                     \
    X(NvrtcResult, nvrtcGetNumSupportedArchs, (int *count))                                        \
    X(NvrtcResult, nvrtcGetSupportedArchs, (int *architectures))                                   \
    X(NvrtcResult, nvrtcCreateProgram, (NvrtcProgram *program, const char *source,                 \
                                        const char *name, int header_count,                        \
                                        const char *const *headers,                                \
                                        const char *const *header_names))                          \
    X(NvrtcResult, nvrtcDestroyProgram, (NvrtcProgram *program))                                   \
    X(NvrtcResult, nvrtcCompileProgram, (NvrtcProgram program, int option_count,                   \
                                         const char *const *options))                              \
    X(NvrtcResult, nvrtcGetProgramLogSize, (NvrtcProgram program, size_t *size))                   \
    X(NvrtcResult, nvrtcGetProgramLog, (NvrtcProgram program, char *log))                          \
    X(NvrtcResult, nvrtcGetCUBINSize, (NvrtcProgram program, size_t *size))                        \
    X(NvrtcResult, nvrtcGetCUBIN, (NvrtcProgram program, char *cubin))                             \
    X(NvrtcResult, nvrtcGetPTXSize, (NvrtcProgram program, size_t *size))                          \
    X(NvrtcResult, nvrtcGetPTX, (NvrtcProgram program, char *ptx))
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are the parts of a declaration.
#define NVRTC_CALL_AS_FIELD(Result, name, parameters) Result(*name) parameters;

typedef struct Nvrtc {
    NVRTC_CALLS(NVRTC_CALL_AS_FIELD)
    int version; // 13000 for 13.0
    const char *path;
} Nvrtc;

// Opens the first NVRTC that knows the architecture, or says what to install. THIMBLE_NVRTC, a
// library or its directory, replaces the search. What is found stays loaded.
thimble_status nvrtc_open(Nvrtc *nvrtc, int architecture, thimble_error *error);

#endif
