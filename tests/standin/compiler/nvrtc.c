// NVRTC's calls, over the host's compiler. It poses as THIMBLE_STANDIN_NVRTC_VERSION, or as 12.9.
#include "builder/targets/cuda/compiler/nvrtc.h"

#include "compiler/host_compiler.h"
#include "image.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are the parts of a declaration.
#define EXPORT_CALL(Result, name, parameters) THIMBLE_API Result name parameters;
NVRTC_CALLS(EXPORT_CALL)
NVRTC_NEWER_CALLS(EXPORT_CALL)

static const int ARCHITECTURES[] = {50, 52, 53, 60, 61,  62,  70,  72,  75, 80,
                                    86, 87, 89, 90, 100, 101, 103, 120, 121};

struct NvrtcProgramHandle {
    KernelFile *files; // the source, then the headers
    int file_count;
    Bytes log;
    Bytes cubin;
    Bytes ptx;
};

static int posed_version(void) {
    const char *text = getenv("THIMBLE_STANDIN_NVRTC_VERSION");
    return text ? (int)strtol(text, NULL, 10) : 12090;
}

NvrtcResult nvrtcVersion(int *major, int *minor) {
    *major = posed_version() / 1000;
    *minor = posed_version() % 1000 / 10;
    return NVRTC_OK;
}

const char *nvrtcGetErrorString(NvrtcResult result) {
    switch (result) {
    case NVRTC_OK:
        return "NVRTC_SUCCESS";
    case NVRTC_OUT_OF_MEMORY:
        return "NVRTC_ERROR_OUT_OF_MEMORY";
    case NVRTC_INVALID_OPTION:
        return "NVRTC_ERROR_INVALID_OPTION";
    default:
        return "NVRTC_ERROR_COMPILATION";
    }
}

NvrtcResult nvrtcGetNumSupportedArchs(int *count) {
    *count = (int)COUNT_OF(ARCHITECTURES);
    return NVRTC_OK;
}

NvrtcResult nvrtcGetSupportedArchs(int *architectures) {
    memcpy(architectures, ARCHITECTURES, sizeof ARCHITECTURES);
    return NVRTC_OK;
}

NvrtcResult nvrtcCreateProgram(NvrtcProgram *program, const char *source, const char *name,
                               int header_count, const char *const *headers,
                               const char *const *header_names) {
    NvrtcProgram created = calloc(1, sizeof *created);
    KernelFile *files = calloc((size_t)header_count + 1, sizeof *files);
    if (!created || !files) {
        free(created);
        free(files);
        return NVRTC_OUT_OF_MEMORY;
    }
    files[0] = (KernelFile){strdup(name), strdup(source)};
    for (int i = 0; i < header_count; i++) {
        files[i + 1] = (KernelFile){strdup(header_names[i]), strdup(headers[i])};
    }
    created->files = files;
    created->file_count = header_count + 1;
    *program = created;
    return NVRTC_OK;
}

NvrtcResult nvrtcDestroyProgram(NvrtcProgram *program) {
    NvrtcProgram doomed = *program;
    for (int i = 0; i < doomed->file_count; i++) {
        free((char *)doomed->files[i].name);
        free((char *)doomed->files[i].text);
    }
    free(doomed->files);
    free(doomed->log.data);
    free(doomed->cubin.data);
    free(doomed->ptx.data);
    free(doomed);
    *program = NULL;
    return NVRTC_OK;
}

// Returns 0 if it is absent.
static int find_architecture(int option_count, const char *const *options) {
    const char *prefix = posed_version() < NVRTC_WITH_CUBINS ? "--gpu-architecture=compute_"
                                                             : "--gpu-architecture=sm_";
    for (int i = 0; i < option_count; i++) {
        if (strncmp(options[i], prefix, strlen(prefix)) == 0) {
            return (int)strtol(options[i] + strlen(prefix), NULL, 10);
        }
    }
    return 0;
}

// That of the assembler's optimisation.
static int find_level(int option_count, const char *const *options) {
    for (int i = 1; i < option_count; i++) {
        if (strcmp(options[i - 1], "-Xptxas") == 0 && strncmp(options[i], "-O", 2) == 0) {
            return options[i][2] - '0';
        }
    }
    return 3;
}

// 11.3 has the first fault and 11.5 the second, so the 11.4 between them poses with both.
static bool refuses_an_option(int option_count, const char *const *options) {
    for (int i = 0; i < option_count; i++) {
        if (posed_version() < 11050 && strstr(options[i], "--ptxas-options=")) {
            return true;
        }
    }
    return false;
}

static void crash_if_due(const char *source, int level) {
    const char *least_level = getenv("THIMBLE_STANDIN_NVRTC_CRASH");
    bool is_faulty = posed_version() >= 11040 && posed_version() < 11070;
    if ((least_level && level >= strtol(least_level, NULL, 10)) ||
        (is_faulty && level == 3 && strstr(source, "\"attention.cu\""))) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGSEGV, SIG_DFL); // a sanitizer's report would fail the test
        raise(SIGSEGV);
    }
}

static void make_images(NvrtcProgram program, int architecture, const Bytes *library) {
    const Image image = {false, architecture, posed_version(), library->size, library->data};
    write_image(&image, false, &program->cubin.data, &program->cubin.size);
    write_image(&image, true, &program->ptx.data, &program->ptx.size);
}

NvrtcResult nvrtcCompileProgram(NvrtcProgram program, int option_count,
                                const char *const *options) {
    int architecture = find_architecture(option_count, options);
    if (architecture == 0 || refuses_an_option(option_count, options)) {
        return NVRTC_INVALID_OPTION;
    }
    crash_if_due(program->files[0].text, find_level(option_count, options));
    Bytes library = {0};
    bool is_built = compile_for_host(program->files, program->file_count, architecture, &library,
                                     &program->log);
    if (is_built) {
        make_images(program, architecture, &library);
    }
    free(library.data);
    return is_built ? NVRTC_OK : NVRTC_COMPILATION_FAILED;
}

static NvrtcResult copy_text(char *to, const Bytes *text) {
    memcpy(to, text->data ? text->data : "", text->size + 1);
    return NVRTC_OK;
}

NvrtcResult nvrtcGetProgramLogSize(NvrtcProgram program, size_t *size) {
    *size = program->log.size + 1;
    return NVRTC_OK;
}

NvrtcResult nvrtcGetProgramLog(NvrtcProgram program, char *log) {
    return copy_text(log, &program->log);
}

NvrtcResult nvrtcGetCUBINSize(NvrtcProgram program, size_t *size) {
    *size = program->cubin.size;
    return NVRTC_OK;
}

NvrtcResult nvrtcGetCUBIN(NvrtcProgram program, char *cubin) {
    memcpy(cubin, program->cubin.data, program->cubin.size);
    return NVRTC_OK;
}

NvrtcResult nvrtcGetPTXSize(NvrtcProgram program, size_t *size) {
    *size = program->ptx.size + 1;
    return NVRTC_OK;
}

NvrtcResult nvrtcGetPTX(NvrtcProgram program, char *ptx) {
    return copy_text(ptx, &program->ptx);
}
