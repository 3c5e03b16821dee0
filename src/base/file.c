#include "base/file.h"

#include "base/system.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

// Reports the failure that errno holds.
static thimble_status fail_to(const char *action, const char *path, thimble_error *error) {
    return FAIL(error, THIMBLE_ERROR_FILE, "cannot %s %s: %s", action, path, strerror(errno));
}

static thimble_status check_regular(const FileFacts *facts, const char *action, const char *path,
                                    thimble_error *error) {
    if (facts->kind == FILE_REGULAR) {
        return THIMBLE_OK;
    }
    return FAIL(error, THIMBLE_ERROR_FILE, "cannot %s %s: it is %s, not a regular file", action,
                path, facts->kind == FILE_DIRECTORY ? "a directory" : "a pipe or a device");
}

static thimble_status copy_path(char copy[PATH_CAPACITY], const char *path, thimble_error *error) {
    size_t length = strlen(path);
    if (length == 0) {
        return FAIL(error, THIMBLE_ERROR_FILE, "the path is empty");
    }
    if (length >= PATH_CAPACITY) {
        return FAIL(error, THIMBLE_ERROR_FILE, "the path %.60s... is too long", path);
    }
    memcpy(copy, path, length + 1);
    return THIMBLE_OK;
}

// ---- Reading ----

// Takes over `descriptor`, which is -1 if it could not be opened.
static thimble_status adopt_descriptor(Source *source, int descriptor, const char *name,
                                       thimble_error *error) {
    *source = (Source){0};
    if (descriptor < 0) {
        return fail_to("open", name, error);
    }
    FileFacts facts;
    thimble_status status = os_describe(descriptor, &facts)
                                ? check_regular(&facts, "read", name, error)
                                : fail_to("read", name, error);
    if (status != THIMBLE_OK) {
        os_close(descriptor);
        return status;
    }
    *source = (Source){.name = name,
                       .is_file = true,
                       .descriptor = descriptor,
                       .size = facts.size,
                       .modified = facts.modified};
    return THIMBLE_OK;
}

thimble_status source_open(Source *source, const char *path, thimble_error *error) {
    return adopt_descriptor(source, os_open_to_read(path), path, error);
}

thimble_status source_open_descriptor(Source *source, int descriptor, thimble_error *error) {
    return adopt_descriptor(source, os_duplicate(descriptor), "the engine's file", error);
}

Source source_from_bytes(const void *bytes, size_t size) {
    return (Source){.name = "the given data", .bytes = bytes, .size = size};
}

void source_close(Source *source) {
    if (source->is_file) {
        os_close(source->descriptor);
    }
    *source = (Source){0};
}

static thimble_status check_range(const Source *source, uint64_t offset, size_t size,
                                  thimble_error *error) {
    if (offset <= source->size && size <= source->size - offset) {
        return THIMBLE_OK;
    }
    return FAIL(error, THIMBLE_ERROR_FILE,
                "%s is cut short: it has %" PRIu64 " bytes, but %zu are needed at offset %" PRIu64,
                source->name, source->size, size, offset);
}

thimble_status source_read(const Source *source, uint64_t offset, void *buffer, size_t size,
                           thimble_error *error) {
    TRY(check_range(source, offset, size, error));
    if (!source->is_file && size > 0) {
        memcpy(buffer, source->bytes + offset, size);
        return THIMBLE_OK;
    }
    size_t done = 0;
    while (done < size) {
        int64_t count =
            os_read(source->descriptor, offset + done, (char *)buffer + done, size - done);
        if (count > 0) {
            done += (size_t)count;
        } else if (count == 0) {
            return FAIL(error, THIMBLE_ERROR_FILE, "%s was cut short while it was being read",
                        source->name);
        } else if (errno != EINTR) {
            return fail_to("read", source->name, error);
        }
    }
    return THIMBLE_OK;
}

bool source_is_cached(const Source *source, uint64_t offset) {
    return !source->is_file || os_is_cached(source->descriptor, offset);
}

void source_prefetch(const Source *source, uint64_t offset, size_t size) {
    if (source->is_file && size > 0) {
        os_prefetch(source->descriptor, offset, size);
    }
}

thimble_status source_map(const Source *source, uint64_t offset, size_t size, Mapping *mapping,
                          thimble_error *error) {
    *mapping = (Mapping){0};
    TRY(check_range(source, offset, size, error));
    if (size == 0) {
        return THIMBLE_OK;
    }
    if (!source->is_file) {
        mapping->bytes = source->bytes + offset;
        return THIMBLE_OK;
    }
    size_t lead = (size_t)(offset % os_mapping_alignment());
    void *pages = os_map(source->descriptor, offset - lead, lead + size);
    if (!pages) {
        return fail_to("map", source->name, error);
    }
    *mapping = (Mapping){(const uint8_t *)pages + lead, pages, lead + size};
    return THIMBLE_OK;
}

void mapping_close(Mapping *mapping) {
    if (mapping->pages) {
        os_unmap(mapping->pages, mapping->page_bytes);
    }
    *mapping = (Mapping){0};
}

// ---- Writing ----

// A rename would replace a link or a device, so the first is followed and the second refused.
static thimble_status choose_final_path(OutputFile *file, const char *path, thimble_error *error) {
    FileFacts facts;
    if (!os_describe_path(path, &facts)) {
        return errno == ENOENT ? copy_path(file->path, path, error) : fail_to("write", path, error);
    }
    TRY(check_regular(&facts, "write", path, error));
    return os_resolve(path, file->path) ? THIMBLE_OK : fail_to("write", path, error);
}

// The temporary file is in the final directory, since a rename cannot cross file systems.
static int directory_length(const OutputFile *file) {
    return (int)(path_base_name(file->path) - file->path);
}

// A file with no name vanishes if the process is killed.
static bool open_unnamed(OutputFile *file) {
    file->descriptor =
        os_create_unnamed(path_format("%.*s.", directory_length(file), file->path).text);
    return file->descriptor >= 0;
}

static bool open_named(OutputFile *file, const char *name) {
    file->descriptor = os_create(name);
    return file->descriptor >= 0;
}

static bool link_unnamed(OutputFile *file, const char *name) {
    return os_give_name(file->descriptor, name);
}

// Offers `claim` names until one is free. They are short, since the final name may be the longest.
static thimble_status take_temporary_name(OutputFile *file,
                                          bool (*claim)(OutputFile *file, const char *name),
                                          thimble_error *error) {
    static atomic_uint serial;
    char name[PATH_CAPACITY + 64];
    do {
        snprintf(name, sizeof name, "%.*s.thimble-%" PRId64 "-%u.tmp", directory_length(file),
                 file->path, process_number(), serial++);
        TRY(copy_path(file->temporary_path, name, error));
        if (claim(file, name)) {
            return THIMBLE_OK;
        }
        file->temporary_path[0] = '\0';
    } while (errno == EEXIST);
    return fail_to("write", file->path, error);
}

static void remove_temporary(const OutputFile *file) {
    if (file->temporary_path[0]) {
        os_remove(file->temporary_path);
    }
}

thimble_status output_file_open(OutputFile *file, const char *path, thimble_error *error) {
    file->is_open = false;
    file->temporary_path[0] = '\0';
    TRY(choose_final_path(file, path, error));
    if (!open_unnamed(file)) {
        TRY(take_temporary_name(file, open_named, error));
    }
    os_copy_permissions(file->path, file->descriptor);
    file->is_open = true;
    return THIMBLE_OK;
}

thimble_status output_file_write(OutputFile *file, uint64_t offset, const void *bytes, size_t size,
                                 thimble_error *error) {
    size_t done = 0;
    while (done < size) {
        int64_t count =
            os_write(file->descriptor, offset + done, (const char *)bytes + done, size - done);
        if (count >= 0) {
            done += (size_t)count;
        } else if (errno != EINTR) {
            return fail_to("write", file->path, error);
        }
    }
    return THIMBLE_OK;
}

thimble_status output_file_truncate(OutputFile *file, uint64_t size, thimble_error *error) {
    if (!os_truncate(file->descriptor, size)) {
        return fail_to("write", file->path, error);
    }
    return THIMBLE_OK;
}

thimble_status output_file_commit(OutputFile *file, bool durable, thimble_error *error) {
    thimble_status status = THIMBLE_OK;
    if (durable && !os_sync(file->descriptor)) {
        status = fail_to("write", file->path, error);
    }
    if (status == THIMBLE_OK && !file->temporary_path[0]) {
        status = take_temporary_name(file, link_unnamed, error);
    }
    // Network file systems report a failed write only now.
    if (!os_close(file->descriptor) && status == THIMBLE_OK) {
        status = fail_to("write", file->path, error);
    }
    if (status == THIMBLE_OK && !os_rename(file->temporary_path, file->path)) {
        status = fail_to("write", file->path, error);
    }
    if (status != THIMBLE_OK) {
        remove_temporary(file);
    }
    file->is_open = false;
    return status;
}

void output_file_discard(OutputFile *file) {
    if (file->is_open) {
        os_close(file->descriptor);
        remove_temporary(file);
        file->is_open = false;
    }
}

thimble_status replace_file(const char *path, const void *bytes, size_t size,
                            thimble_error *error) {
    OutputFile file;
    TRY(output_file_open(&file, path, error));
    thimble_status status = output_file_write(&file, 0, bytes, size, error);
    if (status != THIMBLE_OK) {
        output_file_discard(&file);
        return status;
    }
    return output_file_commit(&file, false, error);
}
