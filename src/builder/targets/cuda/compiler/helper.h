// Runs NVRTC in the program thimble-nvrtc, so that a crash in it ends only that.
//
// The builder sends the library's path, and hears a HelperGreeting. For each kernel it then sends a
// HelperRequest and the texts that this counts, and hears a HelperReply, the log and the kernel.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_COMPILER_HELPER_H
#define THIMBLE_BUILDER_TARGETS_CUDA_COMPILER_HELPER_H

#include "builder/support/process.h"
#include "builder/targets/cuda/compiler/nvrtc.h"

enum {
    HELPER_PROTOCOL = 1 // raised with any change here, or to CompiledKernel
};

typedef struct HelperGreeting {
    int32_t protocol;
    int32_t nvrtc_version;
} HelperGreeting;

// The texts are the source, the options, the headers' names and the headers, each with its zero.
typedef struct HelperRequest {
    int32_t option_count;
    int32_t header_count;
    uint64_t text_bytes;
} HelperRequest;

typedef struct HelperReply {
    int64_t result;
    uint64_t log_bytes;    // with its zero, or 0
    uint64_t kernel_bytes; // or 0
} HelperReply;

// A zeroed one starts at its first use. It belongs to one thread.
typedef struct Helper {
    Process process;
    bool is_running;
    bool is_missing; // so NVRTC runs in this process
} Helper;

// As nvrtc_compile. If NVRTC does not return, it gives NVRTC_CRASHED with the cause as the log.
NvrtcOutput helper_compile(Helper *helper, const Nvrtc *nvrtc, const NvrtcInput *input);
void helper_stop(Helper *helper);

#endif
