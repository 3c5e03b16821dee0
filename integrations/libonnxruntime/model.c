#include "model.h"

#include "base/path.h"

#include <stdlib.h>
#include <string.h>

static OrtStatus *read_graph(SessionModel *model) {
    const thimble_builder_options options = {model->logger};
    thimble_error error;
    switch (model->is_file ? thimble_graph_read(model->path, &options, &model->graph, &error)
                           : thimble_graph_read_bytes(model->bytes, model->size, model->path,
                                                      &options, &model->graph, &error)) {
    case THIMBLE_OK:
        return NULL;
    case THIMBLE_ERROR_MODEL:
        return STATUS(ORT_INVALID_PROTOBUF, "%s", error.message);
    default:
        return status_of_error(&error);
    }
}

OrtStatus *model_open(SessionModel *model, const ModelSource *source, const char *folder,
                      thimble_logger logger) {
    *model = (SessionModel){.logger = logger,
                            .is_file = source->path != NULL,
                            .bytes = source->bytes,
                            .size = source->size};
    Path path = source->path ? path_format("%s", source->path)
                             : path_format("%s/model.onnx", folder ? folder : ".");
    // Links stay, since external weights lie beside the link.
    Path current;
    if (path.text[0] && path.text[0] != '/' &&
        path_resolve(".", current.text, NULL) == THIMBLE_OK) {
        path = path_format("%s/%s", current.text, path.text);
    }
    PASS_ON(set_text(&model->path, path.text));
    if (model->is_file) {
        stat(model->path, &model->file);
    }
    return read_graph(model);
}

OrtStatus *model_keep(SessionModel *model) {
    if (model->is_file) {
        return NULL;
    }
    model_close(model);
    model->copy = malloc(model->size);
    if (!model->copy) {
        return out_of_memory();
    }
    model->bytes = memcpy(model->copy, model->bytes, model->size);
    return read_graph(model);
}

void model_close(SessionModel *model) {
    thimble_graph_destroy(model->graph);
    model->graph = NULL;
}

bool model_is_at_hand(const SessionModel *model) {
    return model->is_file || model->copy;
}

OrtStatus *model_reopen(SessionModel *model) {
    const struct stat *first = &model->file;
    struct stat now;
    if (stat(model->path, &now) != 0 || now.st_ino != first->st_ino ||
        now.st_size != first->st_size || now.st_mtim.tv_sec != first->st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != first->st_mtim.tv_nsec) {
        return REFUSE("axes of one name differ, which takes another engine, but %s has changed "
                      "since the session was made",
                      model->path);
    }
    return read_graph(model);
}

void model_release(SessionModel *model) {
    model_close(model);
    free(model->path);
    free(model->copy);
}
