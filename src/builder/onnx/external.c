// Weights in files beside the model. A model must not be able to copy just any file that its user
// can read into an engine, so these never come from outside its folder.
#include "base/path.h"
#include "builder/onnx/model.h"

#include <string.h>

// With its final slash; empty for a bare name.
static const char *folder_of(Work *work, const char *path) {
    return work_format(work, "%.*s", (int)(path_base_name(path) - path), path);
}

static const char *resolve(Work *work, const char *path) {
    char resolved[PATH_CAPACITY];
    work_check(work, path_resolve(path, resolved, work_error(work)));
    return work_format(work, "%s", resolved);
}

static bool is_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (folder[length - 1] == '/' || path[length] == '/');
}

static bool climbs_out(Work *work, const char *location) {
    return location[0] == '/' || strstr(work_format(work, "/%s/", location), "/../");
}

// Download caches make both the model and its weights links into one store, so the folder that the
// model really is in counts as well as the one that it was named in.
static bool is_beside_model(Work *work, const char *model_path, const char *resolved) {
    const char *named_folder = resolve(work, work_format(work, "%s.", folder_of(work, model_path)));
    return is_within(resolved, named_folder) ||
           (path_exists(model_path) &&
            is_within(resolved, folder_of(work, resolve(work, model_path))));
}

static _Noreturn void refuse_outside(const OnnxModel *model, const char *tensor,
                                     const char *location) {
    work_fail(model->reader.work, THIMBLE_ERROR_MODEL,
              "%s keeps tensor \"%s\" in \"%s\", which is outside the model's folder; save the "
              "model with its weights beside it",
              model->path, tensor, location);
}

static void close_source(void *source) {
    source_close(source);
}

const Source *open_source(Work *work, const char *path) {
    Source *source = WORK_NEW(work, Source, 1);
    work_defer(work, close_source, source);
    work_check(work, source_open(source, work_format(work, "%s", path), work_error(work)));
    return source;
}

const Source *open_external_data(OnnxModel *model, const char *tensor, const char *location) {
    Work *work = model->reader.work;
    if (!model->path) {
        work_fail(work, THIMBLE_ERROR_UNSUPPORTED,
                  "tensor \"%s\" is in the file \"%s\", and a model in memory has no folder to "
                  "find that in; load the model by its path",
                  tensor, location);
    }
    const Source *source = table_find(&model->external_files, location, strlen(location));
    if (source) {
        return source;
    }
    if (climbs_out(work, location)) {
        refuse_outside(model, tensor, location);
    }
    const char *path = work_format(work, "%s%s", folder_of(work, model->path), location);
    char resolved[PATH_CAPACITY];
    thimble_error error;
    if (path_resolve(path, resolved, &error) != THIMBLE_OK) {
        work_fail(work, THIMBLE_ERROR_FILE,
                  "%s keeps its weights in another file: %s; copy that file along with the model",
                  model->path, error.message);
    }
    if (!is_beside_model(work, model->path, resolved)) {
        refuse_outside(model, tensor, location);
    }
    source = open_source(work, resolved);
    table_put(&model->external_files, location, strlen(location), (void *)source);
    LIST_PUSH(work, model->external_paths, source->name);
    LIST_PUSH(work, model->sources, source);
    return source;
}
