#include "json_file.h"

static void flush(JsonFile *file) {
    if (file->failure.status == THIMBLE_OK) {
        output_file_write(&file->file, file->offset, file->buffer, file->buffered, &file->failure);
    }
    file->offset += file->buffered;
    file->buffered = 0;
}

static void write_text(void *user, const char *text, size_t length) {
    JsonFile *file = user;
    for (size_t i = 0; i < length; i++) {
        if (file->buffered == sizeof file->buffer) {
            flush(file);
        }
        file->buffer[file->buffered++] = text[i];
    }
}

thimble_status json_file_open(JsonFile *file, const char *path, thimble_error *error) {
    *file = (JsonFile){.json = {.write = write_text, .user = file}};
    return output_file_open(&file->file, path, error);
}

thimble_status json_file_close(JsonFile *file, thimble_error *error) {
    flush(file);
    if (file->failure.status != THIMBLE_OK) {
        output_file_discard(&file->file);
        return FAIL(error, file->failure.status, "%s", file->failure.message);
    }
    return output_file_commit(&file->file, false, error);
}
