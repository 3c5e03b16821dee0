// The text is preprocessed first, because the entry may be in a header or be named by a macro. A
// function that describes the entry is appended to the result, which is then compiled.
#include "compiler/host_compiler.h"

#include "base/file.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// As on the GPU, signed integers wrap, char is signed and memory may be read as any type.
// NVRTC has none of GCC's extensions, such as arrays of no length.
#define LANGUAGE_FLAGS                                                                             \
    "-std=c++14 -nostdinc -fwrapv -fsigned-char -fno-strict-aliasing -fno-exceptions -fno-rtti "   \
    "-fno-threadsafe-statics -Werror=return-type -pedantic-errors -fmax-errors=5"

// Paths stay relative so that the same text gives the same bytes.
#define CODE_FLAGS                                                                                 \
    "-O1 -fno-math-errno -fsanitize=alignment -fPIC -fvisibility=hidden -pipe -shared -nostdlib "  \
    "-Wl,-z,noseparate-code -fdebug-prefix-map=\"$PWD\"=. " HOST_SANITIZER_FLAGS

// They are slow, so only a source that says __noinline__, as a recursive one should, gets them.
#define RECURSION_FLAGS                                                                            \
    "-include recursion.cuh -finstrument-functions "                                               \
    "-finstrument-functions-exclude-file-list=entry.cuh,recursion.cuh"

static const char ENTRY_MARKER[] = "static standin_entry_follows";

typedef struct Workshop {
    char directory[PATH_CAPACITY];
    FILE *log;
    bool may_recurse;
} Workshop;

static FILE *open_file(Workshop *workshop, const char *name, const char *mode) {
    char path[2 * PATH_CAPACITY];
    snprintf(path, sizeof path, "%s/%s", workshop->directory, name);
    FILE *file = fopen(path, mode);
    if (!file) {
        fprintf(workshop->log, "cannot open %s: %s\n", path, strerror(errno));
    }
    return file;
}

static bool write_files(Workshop *workshop, const KernelFile *files, int count) {
    for (int i = 0; i < count; i++) {
        FILE *file = open_file(workshop, files[i].name, "we");
        if (!file) {
            return false;
        }
        fputs(files[i].text, file);
        if (fclose(file) != 0) {
            return false;
        }
    }
    return true;
}

static void copy_stream(FILE *from, FILE *to) {
    char buffer[4096];
    size_t size;
    while ((size = fread(buffer, 1, sizeof buffer, from)) > 0) {
        fwrite(buffer, 1, size, to);
    }
}

static bool read_file(Workshop *workshop, const char *name, Bytes *bytes) {
    FILE *file = open_file(workshop, name, "re");
    if (!file) {
        return false;
    }
    FILE *memory = open_memstream(&bytes->data, &bytes->size);
    copy_stream(file, memory);
    fclose(file);
    return fclose(memory) == 0;
}

static bool run_compiler(Workshop *workshop, const char *arguments) {
    char command[3 * PATH_CAPACITY];
    snprintf(command, sizeof command, "cd '%s' && '%s' %s %s %s 2>&1", workshop->directory,
             HOST_COMPILER, LANGUAGE_FLAGS, workshop->may_recurse ? RECURSION_FLAGS : "",
             arguments);
    // NOLINTNEXTLINE(cert-env33-c): the command is made of constants and a temporary name.
    FILE *output = popen(command, "re");
    if (!output) {
        fprintf(workshop->log, "cannot run %s: %s\n", HOST_COMPILER, strerror(errno));
        return false;
    }
    copy_stream(output, workshop->log);
    return pclose(output) == 0;
}

static bool preprocess(Workshop *workshop, const char *source_name, int architecture) {
    char arguments[PATH_CAPACITY];
    snprintf(arguments, sizeof arguments,
             "-E -fno-working-directory -x c++ -D__CUDA_ARCH__=%d0 -include entry.cuh '%s' "
             "-o kernel.ii",
             architecture, source_name);
    return run_compiler(workshop, arguments);
}

// Skips blanks and the preprocessor's line markers.
static const char *skip_to_token(const char *text) {
    while (isspace((unsigned char)*text) || *text == '#') {
        text += *text == '#' ? strcspn(text, "\n") : 1;
    }
    return text;
}

static bool describe_entry(Workshop *workshop, const char *text) {
    const char *marker = strstr(text, ENTRY_MARKER);
    if (!marker) {
        fputs(
            "error: no entry is declared `extern \"C\" __global__ void __launch_bounds__(T, 1)`\n",
            workshop->log);
        return false;
    }
    const char *name = skip_to_token(marker + strlen(ENTRY_MARKER));
    int length = (int)strcspn(name, "( \n");
    FILE *file = open_file(workshop, "kernel.ii", "ae");
    if (!file) {
        return false;
    }
    fprintf(file,
            "extern \"C\" __attribute__((visibility(\"default\"), no_instrument_function))\n"
            "const HostKernel *standin_kernel() {\n"
            "    typedef standin::Entry<decltype(%.*s), %.*s> Entry;\n"
            "    return Entry::describe(\"%.*s\", STANDIN_MOST_THREADS);\n"
            "}\n",
            length, name, length, name, length, name);
    return fclose(file) == 0;
}

static bool build_library(Workshop *workshop, const KernelFile *files, int file_count,
                          int architecture, Bytes *library) {
    // KERNEL_FILES is device/ here. It is written last, so the twin replaces the real ptx.cuh.
    if (!write_files(workshop, files, file_count) ||
        !write_files(workshop, KERNEL_FILES, KERNEL_FILE_COUNT) ||
        !preprocess(workshop, files[0].name, architecture)) {
        return false;
    }
    Bytes text = {0};
    bool is_described =
        read_file(workshop, "kernel.ii", &text) && describe_entry(workshop, text.data);
    free(text.data);
    return is_described && run_compiler(workshop, CODE_FLAGS " kernel.ii -o kernel.so -lm -lgcc") &&
           read_file(workshop, "kernel.so", library);
}

static void remove_file(const Workshop *workshop, const char *name) {
    char path[2 * PATH_CAPACITY];
    snprintf(path, sizeof path, "%s/%s", workshop->directory, name);
    unlink(path);
}

static void clear_workshop(const Workshop *workshop, const KernelFile *files, int file_count) {
    for (int i = 0; i < file_count; i++) {
        remove_file(workshop, files[i].name);
    }
    for (int i = 0; i < KERNEL_FILE_COUNT; i++) {
        remove_file(workshop, KERNEL_FILES[i].name);
    }
    remove_file(workshop, "kernel.ii");
    remove_file(workshop, "kernel.so");
    rmdir(workshop->directory);
}

bool compile_for_host(const KernelFile *files, int file_count, int architecture, Bytes *library,
                      Bytes *log) {
    Workshop workshop = {.log = open_memstream(&log->data, &log->size),
                         .may_recurse = strstr(files[0].text, "__noinline__") != NULL};
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent || strchr(parent, '\'')) {
        parent = "/tmp";
    }
    snprintf(workshop.directory, PATH_CAPACITY, "%s/thimble-standin-XXXXXX", parent);
    bool is_built = false;
    if (mkdtemp(workshop.directory)) {
        is_built = build_library(&workshop, files, file_count, architecture, library);
        clear_workshop(&workshop, files, file_count);
    } else {
        fprintf(workshop.log, "cannot create %s: %s\n", workshop.directory, strerror(errno));
    }
    fclose(workshop.log);
    return is_built;
}
