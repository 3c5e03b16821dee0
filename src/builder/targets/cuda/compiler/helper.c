#include "builder/targets/cuda/compiler/helper.h"

#include "base/system.h"
#include "builder/targets/cuda/compiler/nvrtc_search.h"

#include <string.h>

static bool start_under(Helper *helper, const Nvrtc *nvrtc, const char *prefix) {
    Path path = path_format("%s/libexec/thimble-nvrtc" PROGRAM_SUFFIX, prefix);
    if (!path_exists(path.text) || is_public_folder(prefix) ||
        !process_start(&helper->process, path.text)) {
        return false;
    }
    HelperGreeting greeting = {0};
    if (process_write(&helper->process, &nvrtc->path, sizeof nvrtc->path) &&
        process_read(&helper->process, &greeting, sizeof greeting) &&
        greeting.protocol == HELPER_PROTOCOL && greeting.nvrtc_version == nvrtc->version) {
        return true;
    }
    process_finish(&helper->process);
    return false;
}

// It is found from the library or program that holds this code, since an installed tree can move.
// A program that links the static library may be anywhere, and has the system's prefixes too.
static bool start(Helper *helper, const Nvrtc *nvrtc) {
    static const char *const NEARBY[] = {".", "..", PREFIX_FROM_LIBRARY};
    Path own;
    Path folder;
    if (library_path_of((AnyFunction)helper_compile, own.text) &&
        path_resolve(own.text, folder.text, NULL) == THIMBLE_OK) {
        cut_to_library_folder(&folder);
        for (size_t i = 0; i < COUNT_OF(NEARBY); i++) {
            if (start_under(helper, nvrtc, path_format("%s%s", folder.text, NEARBY[i]).text)) {
                return true;
            }
        }
    }
#ifdef _WIN32
    return false;
#else
    return start_under(helper, nvrtc, "/usr/local") || start_under(helper, nvrtc, "/usr");
#endif
}

static uint64_t bytes_of(const char *const *texts, int count) {
    uint64_t bytes = 0;
    for (int i = 0; i < count; i++) {
        bytes += strlen(texts[i]) + 1;
    }
    return bytes;
}

static bool write_texts(const Process *process, const char *const *texts, int count) {
    bool is_written = true;
    for (int i = 0; is_written && i < count; i++) {
        is_written = process_write(process, texts[i], strlen(texts[i]) + 1);
    }
    return is_written;
}

static bool write_request(const Process *process, const NvrtcInput *input) {
    const HelperRequest request = {input->option_count, input->header_count,
                                   bytes_of(&input->source, 1) +
                                       bytes_of(input->options, input->option_count) +
                                       bytes_of(input->header_names, input->header_count) +
                                       bytes_of(input->headers, input->header_count)};
    return process_write(process, &request, sizeof request) &&
           write_texts(process, &input->source, 1) &&
           write_texts(process, input->options, input->option_count) &&
           write_texts(process, input->header_names, input->header_count) &&
           write_texts(process, input->headers, input->header_count);
}

// Leaves the result as it is if the stream ends.
static bool read_reply(const Process *process, NvrtcOutput *output) {
    HelperReply reply;
    if (!process_read(process, &reply, sizeof reply)) {
        return false;
    }
    output->log = reply.log_bytes ? host_allocate(reply.log_bytes, 1) : NULL;
    output->kernel = reply.kernel_bytes ? host_allocate(reply.kernel_bytes, 16) : NULL;
    if ((reply.log_bytes && !output->log) || (reply.kernel_bytes && !output->kernel)) {
        output->result = NVRTC_OUT_OF_MEMORY;
        return false;
    }
    if (!process_read(process, output->log, reply.log_bytes) ||
        !process_read(process, output->kernel, reply.kernel_bytes)) {
        return false;
    }
    output->result = (NvrtcResult)reply.result;
    return true;
}

NvrtcOutput helper_compile(Helper *helper, const Nvrtc *nvrtc, const NvrtcInput *input) {
    if (!helper->is_running && !helper->is_missing) {
        helper->is_running = start(helper, nvrtc);
        helper->is_missing = !helper->is_running;
    }
    if (helper->is_missing) {
        return nvrtc_compile(nvrtc, input);
    }
    NvrtcOutput output = {NVRTC_CRASHED};
    if (write_request(&helper->process, input) && read_reply(&helper->process, &output)) {
        return output;
    }
    nvrtc_output_release(&output);
    helper->is_running = false;
    ProcessEnd end = process_finish(&helper->process);
    output.log = host_allocate(sizeof end.cause, 1);
    if (output.log) {
        memcpy(output.log, end.cause, sizeof end.cause);
    }
    output.result = end.was_killed || !output.log ? NVRTC_OUT_OF_MEMORY : output.result;
    return output;
}

void helper_stop(Helper *helper) {
    if (helper->is_running) {
        process_finish(&helper->process);
        helper->is_running = false;
    }
}
