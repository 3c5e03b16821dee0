// A session's model, which is open only while engines are built from it.
#ifndef THIMBLE_LIBONNXRUNTIME_MODEL_H
#define THIMBLE_LIBONNXRUNTIME_MODEL_H

#include "status.h"

#include <sys/stat.h>
#include <thimble/graph.h>

typedef struct ModelSource {
    const char *path; // or else
    const void *bytes;
    size_t size;
} ModelSource;

// Zero it at first.
typedef struct SessionModel {
    thimble_graph *graph; // NULL while it is closed
    thimble_logger logger;
    char *path; // absolute; of bytes, a name beside their external weights
    bool is_file;
    struct stat file; // as it was when first read
    const void *bytes;
    size_t size;
    void *copy; // of the bytes
} SessionModel;

// `folder` has the external weights of a model in bytes. NULL means the current one.
OrtStatus *model_open(SessionModel *model, const ModelSource *source, const char *folder,
                      thimble_logger logger);
// Lets it stay open after the caller has freed its bytes.
OrtStatus *model_keep(SessionModel *model);
void model_close(SessionModel *model);
// Whether it was kept, or can be opened again.
bool model_is_at_hand(const SessionModel *model);
// Fails if the file has changed.
OrtStatus *model_reopen(SessionModel *model);
void model_release(SessionModel *model);

#endif
