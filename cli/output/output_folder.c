#include "output/output_folder.h"

#include "files/picture_output.h"
#include "output/log.h"
#include "output/text.h"

#include <stdio.h>
#include <stdlib.h>

FileStem file_stem(const char *name) {
    FileStem result;
    char *stem = result.text;
    size_t length = 0;
    bool after_wide = false;
    for (; *name && length + 1 < sizeof result.text; name++) {
        // A character of several UTF-8 bytes becomes one underscore.
        bool continues = after_wide && (*name & 0xC0) == 0x80;
        after_wide = (*name & 0x80) != 0;
        if (strchr(PLAIN_NAME_LETTERS, *name)) {
            stem[length++] = *name;
        } else if (!continues) {
            stem[length++] = '_';
        }
    }
    stem[length] = '\0';
    return result;
}

static bool is_taken(const Output *outputs, int count, const char *path) {
    for (int i = 0; i < count; i++) {
        if (strcmp(outputs[i].path, path) == 0) {
            return true;
        }
    }
    return false;
}

// "a/b" and "a:b" would share a file, so the later one is numbered.
static thimble_status choose_path(const char *folder, Output *outputs, int index,
                                  thimble_error *error) {
    Output *output = &outputs[index];
    const char *separator = has_extension(folder, "/") ? "" : "/";
    FileStem stem = file_stem(output->name);
    char number[16] = "";
    for (int attempt = 2;; attempt++) {
        if (snprintf(output->path, PATH_CAPACITY, "%s%s%s%s.npy", folder, separator, stem.text,
                     number) >= PATH_CAPACITY) {
            return FAIL(error, THIMBLE_ERROR_FILE, "the path of --output-dir is too long");
        }
        if (!is_taken(outputs, index, output->path)) {
            break;
        }
        snprintf(number, sizeof number, "-%d", attempt);
    }
    output->is_numbered = number[0] != 0;
    return THIMBLE_OK;
}

thimble_status guard_output_folder(Guard *guard, const char *folder, const thimble_port *ports,
                                   int count, thimble_error *error) {
    Output *outputs = calloc((size_t)count + 1, sizeof *outputs);
    thimble_status status =
        outputs ? THIMBLE_OK : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    for (int i = 0; status == THIMBLE_OK && i < count; i++) {
        outputs[i].name = ports[i].name;
        status = choose_path(folder, outputs, i, error);
        if (status == THIMBLE_OK) {
            status = guard_add_result(guard, outputs[i].path, "an output", error);
        }
    }
    free(outputs);
    return status;
}

static thimble_status write_arrays(const char *folder, Output *outputs, int count,
                                   thimble_error *error) {
    TRY(make_directories(folder, error));
    for (int i = 0; i < count; i++) {
        TRY(choose_path(folder, outputs, i, error));
        if (outputs[i].is_numbered) {
            log_message(&LOGGER, THIMBLE_LOG_WARNING,
                        "output \"%s\" is in %s, since another output has %s.npy", outputs[i].name,
                        outputs[i].path, file_stem(outputs[i].name).text);
        }
        TRY(npy_write(&outputs[i].file, outputs[i].path, &outputs[i].tensor, error));
    }
    return THIMBLE_OK;
}

static thimble_status commit_if_open(OutputFile *file, thimble_error *error) {
    return file->is_open ? output_file_commit(file, false, error) : THIMBLE_OK;
}

static thimble_status write_and_commit(const Options *options, Output *outputs, int count,
                                       thimble_error *error) {
    if (options->output_directory) {
        TRY(write_arrays(options->output_directory, outputs, count, error));
    }
    for (int i = 0; i < count; i++) {
        Output *output = &outputs[i];
        if (output->picture_path) {
            TRY(picture_write(&output->picture, output->picture_path, output->name, &output->tensor,
                              &options->picture, error));
        }
    }
    for (int i = 0; i < count; i++) {
        TRY(commit_if_open(&outputs[i].file, error));
        TRY(commit_if_open(&outputs[i].picture, error));
    }
    return THIMBLE_OK;
}

thimble_status write_outputs(const Options *options, Output *outputs, int count,
                             thimble_error *error) {
    thimble_status status = write_and_commit(options, outputs, count, error);
    for (int i = 0; i < count; i++) {
        output_file_discard(&outputs[i].file);
        output_file_discard(&outputs[i].picture);
    }
    return status;
}
