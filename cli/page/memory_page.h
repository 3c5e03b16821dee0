// `inspect --html`: one self-contained page about an engine's memory.
#ifndef THIMBLE_CLI_PAGE_MEMORY_PAGE_H
#define THIMBLE_CLI_PAGE_MEMORY_PAGE_H

#include <thimble/runtime.h>

typedef struct PageSubject {
    const char *engine_path;
    const thimble_engine *engine;
    const thimble_usage *usage;
    const thimble_shape *input_shapes; // those that the usage comes to
    int threads;
} PageSubject;

thimble_status write_memory_page(const char *path, const PageSubject *subject,
                                 thimble_error *error);

#endif
