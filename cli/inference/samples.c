#include "inference/samples.h"

#include "inference/model.h"
#include "output/log.h"
#include "output/output_folder.h"

#include <stdlib.h>
#include <string.h>

// Sets `path` to the first that exists of STEM.npy and the like.
static bool find_with_stem(const Path *sample, const char *stem, Path *path) {
    for (const char *const *extension = TENSOR_EXTENSIONS; *extension; extension++) {
        int length =
            snprintf(path->text, sizeof path->text, "%s/%s%s", sample->text, stem, *extension);
        if (length < PATH_CAPACITY && path_exists(path->text)) {
            return true;
        }
    }
    return false;
}

static thimble_status find_in_folder(const SampleFolder *folder, const Path *entry, int input,
                                     Path *path, thimble_error *error) {
    FileStem stem = file_stem(folder->ports[input].name);
    char numbered[32]; // as in ONNX's test data
    snprintf(numbered, sizeof numbered, "input_%d", input);
    if (find_with_stem(entry, stem.text, path) || find_with_stem(entry, numbered, path)) {
        return THIMBLE_OK;
    }
    return FAIL(error, THIMBLE_ERROR_FILE, "%s has no file for input \"%s\"; add %s.npy",
                entry->text, folder->ports[input].name, stem.text);
}

static thimble_status read_sample(void *user, int sample, int input, thimble_tensor *tensor,
                                  thimble_error *error) {
    SampleFolder *folder = user;
    const Path entry =
        path_format("%s/%s", folder->options->sample_directory, folder->entries.names[sample]);
    Path path = entry;
    bool is_folder = path_is_directory(entry.text);
    if (is_folder) {
        TRY(find_in_folder(folder, &entry, input, &path, error));
    }
    const thimble_port *port = &folder->ports[input];
    TensorRequest request =
        bound_file_request(folder->options, path.text, port, folder->port_count);
    request.is_shared = !is_folder && folder->port_count - folder->pinned_count > 1;
    if (has_profile(folder->options, port->name)) {
        request.shape = NULL; // that is the shape to run at, and samples may have others
    }
    host_tensor_release(&folder->tensors[input]);
    TRY(tensor_file_read(&request, &folder->tensors[input], error));
    *tensor = host_tensor_view(&folder->tensors[input]);
    return THIMBLE_OK;
}

// A sample, or a file of one. Hidden files are not, such as the ._NAME.jpg that macOS adds.
static thimble_status visit_files(const char *folder, const char *name, int depth,
                                  const Guard *guard, bool *is_found, thimble_error *error) {
    const Path path = path_format("%s/%s", folder, name);
    if (name[0] == '.') {
        return THIMBLE_OK;
    }
    if (!path_is_directory(path.text)) {
        bool is_sample = is_tensor_file(path.text);
        *is_found |= is_sample;
        return guard_check_input(guard, is_sample ? path.text : NULL, "a sample", error);
    }
    DirectoryListing files = {0};
    thimble_status status = depth == 0 ? listing_read(&files, path.text, error) : THIMBLE_OK;
    for (int i = 0; status == THIMBLE_OK && i < files.count; i++) {
        status = visit_files(path.text, files.names[i], depth + 1, guard, is_found, error);
    }
    listing_release(&files);
    return status;
}

// Moves the samples to the start of the entries, and counts them.
static thimble_status find_samples(SampleFolder *folder, const Guard *guard, thimble_error *error) {
    enum {
        MOST_NAMED = 5
    };
    const char *directory = folder->options->sample_directory;
    char **names = folder->entries.names;
    thimble_error notice = {0};
    int skipped = 0;
    for (int i = 0; i < folder->entries.count; i++) {
        char *name = names[i];
        bool is_sample = false;
        TRY(visit_files(directory, name, 0, guard, &is_sample, error));
        if (is_sample) {
            names[i] = names[folder->samples.count];
            names[folder->samples.count++] = name;
        } else if (name[0] != '.' && ++skipped <= MOST_NAMED) {
            error_append(&notice, "%s%s", skipped > 1 ? ", " : "", name);
        }
    }
    if (skipped > MOST_NAMED) {
        error_append(&notice, " and %d more", skipped - MOST_NAMED);
    }
    if (folder->samples.count == 0) {
        return FAIL(error, THIMBLE_ERROR_FILE,
                    "cannot calibrate from %s: it %s%s; put some typical inputs there", directory,
                    skipped ? "has no array or picture, only " : "is empty", notice.message);
    }
    if (skipped > 0) {
        log_message(&LOGGER, THIMBLE_LOG_INFO, "skipping what is no array or picture in %s: %s",
                    directory, notice.message);
    }
    return THIMBLE_OK;
}

thimble_status sample_folder_open(SampleFolder *folder, const Options *options,
                                  const thimble_builder *builder, const Guard *guard,
                                  thimble_error *error) {
    *folder = (SampleFolder){.options = options};
    folder->ports = thimble_builder_inputs(builder, &folder->port_count);
    thimble_error why;
    if (listing_read(&folder->entries, options->sample_directory, &why) != THIMBLE_OK) {
        return FAIL(error, why.status, "cannot calibrate from %s: %s", options->sample_directory,
                    why.message);
    }
    folder->samples = (thimble_samples){0, read_sample, folder};
    TRY(find_samples(folder, guard, error));
    folder->tensors = calloc((size_t)folder->port_count + 1, sizeof *folder->tensors);
    return folder->tensors ? THIMBLE_OK : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
}

void sample_folder_close(SampleFolder *folder) {
    for (int i = 0; folder->tensors && i < folder->port_count; i++) {
        host_tensor_release(&folder->tensors[i]);
    }
    free(folder->tensors);
    listing_release(&folder->entries);
}
