// Builds a kernel's text into a shared library for the host.
#ifndef THIMBLE_STANDIN_HOST_COMPILER_H
#define THIMBLE_STANDIN_HOST_COMPILER_H

#include "builder/targets/cuda/compiler/compiler.h"

// From malloc, with a zero after the end.
typedef struct Bytes {
    char *data;
    size_t size;
} Bytes;

// The first file is the source, and the rest are headers. Returns whether it compiled.
bool compile_for_host(const KernelFile *files, int file_count, int architecture, Bytes *library,
                      Bytes *log);

#endif
