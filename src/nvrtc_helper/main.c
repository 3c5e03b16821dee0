// thimble-nvrtc, which compiles kernels for the builder that starts it. See compiler/helper.h.
#include "base/system.h"
#include "builder/targets/cuda/compiler/helper.h"

#include <stdlib.h>
#include <string.h>

static bool reply(const Process *builder, const NvrtcOutput *output) {
    const CompiledKernel *kernel = output->kernel;
    const HelperReply header = {output->result, output->log ? strlen(output->log) + 1 : 0,
                                kernel ? sizeof *kernel + kernel->cubin_size + kernel->ptx_size
                                       : 0};
    return process_write(builder, &header, sizeof header) &&
           process_write(builder, output->log, header.log_bytes) &&
           process_write(builder, kernel, header.kernel_bytes);
}

static bool serve(const Process *builder, const Nvrtc *nvrtc, const HelperRequest *request) {
    size_t count = 1 + (size_t)request->option_count + 2 * (size_t)request->header_count;
    const char **texts = malloc(count * sizeof *texts + request->text_bytes);
    if (!texts || !process_read(builder, texts + count, request->text_bytes)) {
        free(texts);
        return false;
    }
    texts[0] = (const char *)(texts + count);
    for (size_t i = 1; i < count; i++) {
        texts[i] = texts[i - 1] + strlen(texts[i - 1]) + 1;
    }
    const char **names = texts + 1 + request->option_count;
    const NvrtcInput input = {.source = texts[0],
                              .option_count = request->option_count,
                              .options = texts + 1,
                              .header_count = request->header_count,
                              .header_names = names,
                              .headers = names + request->header_count};
    NvrtcOutput output = nvrtc_compile(nvrtc, &input);
    bool is_sent = reply(builder, &output);
    nvrtc_output_release(&output);
    free(texts);
    return is_sent;
}

int main(void) {
    const Process builder = process_parent();
    Path path;
    Nvrtc nvrtc;
    void *library = process_read(&builder, &path, sizeof path) ? library_open(path.text) : NULL;
    if (!library || nvrtc_load(&nvrtc, library, path.text, NULL) != THIMBLE_OK) {
        return EXIT_FAILURE;
    }
    nvrtc_preload_builtins(&nvrtc);
    const HelperGreeting greeting = {HELPER_PROTOCOL, nvrtc.version};
    HelperRequest request;
    bool goes_on = process_write(&builder, &greeting, sizeof greeting);
    while (goes_on) {
        goes_on =
            process_read(&builder, &request, sizeof request) && serve(&builder, &nvrtc, &request);
    }
    _Exit(EXIT_SUCCESS); // the builder is waiting, and NVRTC's destructors take time
}
