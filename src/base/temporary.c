#include "base/temporary.h"

#include <errno.h>
#include <string.h>

static thimble_status fail_to_write(const TemporaryFile *file, thimble_error *error) {
    const char *folder = file->directory.text;
    return FAIL(error, THIMBLE_ERROR_FILE,
                "cannot write a temporary file in %.*s: %s; set TMPDIR to a folder with room",
                (int)(path_base_name(folder) - folder), folder, strerror(errno));
}

thimble_status temporary_file_open(TemporaryFile *file, thimble_error *error) {
    file->source = (Source){0};
    TRY(make_temporary_directory(&file->directory, error));
    Path path = path_format("%s/file", file->directory.text);
    int descriptor = os_create(path.text);
    thimble_status status = descriptor < 0 ? fail_to_write(file, error) : THIMBLE_OK;
    os_remove(path.text);
    os_remove_directory(file->directory.text);
    file->source =
        (Source){.name = "a temporary file", .is_file = descriptor >= 0, .descriptor = descriptor};
    return status;
}

thimble_status temporary_file_append(TemporaryFile *file, const void *bytes, size_t size,
                                     thimble_error *error) {
    Source *source = &file->source;
    const uint64_t end = source->size + size;
    while (source->size < end) {
        size_t left = (size_t)(end - source->size);
        int64_t count =
            os_write(source->descriptor, source->size, (const char *)bytes + (size - left), left);
        if (count < 0 && errno != EINTR) {
            return fail_to_write(file, error);
        }
        source->size += count > 0 ? (uint64_t)count : 0;
    }
    return THIMBLE_OK;
}

void temporary_file_close(TemporaryFile *file) {
    if (file->source.is_file) {
        source_close(&file->source);
        os_remove_directory(file->directory.text); // Windows may keep it while the file is open
    }
}
