// What both libraries need to know about CUDA's releases and GPUs. A version is 11040 for 11.4.
#ifndef THIMBLE_BASE_CUDA_FACTS_H
#define THIMBLE_BASE_CUDA_FACTS_H

#include <stdbool.h>
#include <stdio.h>

#ifdef _WIN32
#define DRIVER_LIBRARY "nvcuda.dll"
#else
#define DRIVER_LIBRARY "libcuda.so.1"
#endif

enum {
    OLDEST_CUDA = 10020
};

typedef struct VersionText {
    char text[24];
} VersionText;

static inline VersionText version_text(int version) {
    VersionText result;
    snprintf(result.text, sizeof result.text, "%d.%d", version / 1000, version % 1000 / 10);
    return result;
}

// From 11 on, a cubin loads on any driver of its compiler's major version. PTX never loads on a
// driver that is older than its compiler.
static inline int oldest_driver_for_cubins(int compiler_version) {
    return compiler_version < 11000 ? compiler_version : compiler_version / 1000 * 1000;
}

// The release that brought the architecture, as far as that is later than OLDEST_CUDA.
static inline int oldest_driver_for_gpu(int architecture) {
    static const int RELEASES[][2] = {
        {80, 11000}, {86, 11010}, {87, 11040}, {89, 11080}, {100, 12080}};
    int version = OLDEST_CUDA;
    for (size_t i = 0; i < sizeof RELEASES / sizeof RELEASES[0]; i++) {
        version = architecture >= RELEASES[i][0] ? RELEASES[i][1] : version;
    }
    return version;
}

// The last release for a Jetson that gets no more, or else 0.
static inline int newest_driver_for_gpu(int architecture) {
    return architecture == 53 || architecture == 62 ? 10020 : architecture == 72 ? 11040 : 0;
}

// Orin has had several JetPacks, and only the board knows which it runs.
static inline bool has_many_drivers(int architecture) {
    return architecture == 87;
}

static inline bool is_jetson(int architecture) {
    return newest_driver_for_gpu(architecture) != 0 || architecture == 87 || architecture == 101 ||
           architecture == 110;
}

#endif
