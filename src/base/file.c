#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

// Reports the failure that errno holds.
static thimble_status fail_to(const char *action, const char *path, thimble_error *error) {
    return FAIL(error, THIMBLE_ERROR_FILE, "cannot %s %s: %s", action, path, strerror(errno));
}

static thimble_status check_regular(const struct stat *info, const char *action, const char *path,
                                    thimble_error *error) {
    if (S_ISREG(info->st_mode)) {
        return THIMBLE_OK;
    }
    return FAIL(error, THIMBLE_ERROR_FILE, "cannot %s %s: it is %s, not a regular file", action,
                path, S_ISDIR(info->st_mode) ? "a directory" : "a pipe or a device");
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
    struct stat info;
    thimble_status status = fstat(descriptor, &info) == 0
                                ? check_regular(&info, "read", name, error)
                                : fail_to("read", name, error);
    if (status != THIMBLE_OK) {
        close(descriptor);
        return status;
    }
    *source = (Source){
        .name = name, .is_file = true, .descriptor = descriptor, .size = (uint64_t)info.st_size};
    return THIMBLE_OK;
}

thimble_status source_open(Source *source, const char *path, thimble_error *error) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer instead of being refused.
    return adopt_descriptor(source, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), path, error);
}

thimble_status source_open_descriptor(Source *source, int descriptor, thimble_error *error) {
    return adopt_descriptor(source, fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "the given file", error);
}

Source source_from_bytes(const void *bytes, size_t size) {
    return (Source){.name = "the given data", .bytes = bytes, .size = size};
}

void source_close(Source *source) {
    if (source->is_file) {
        close(source->descriptor);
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
        ssize_t count =
            pread(source->descriptor, (char *)buffer + done, size - done, (off_t)(offset + done));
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
    if (!source->is_file) {
        return true;
    }
#ifdef RWF_NOWAIT
    char byte = 0;
    struct iovec piece = {&byte, 1};
    return preadv2(source->descriptor, &piece, 1, (off_t)offset, RWF_NOWAIT) == 1;
#else
    (void)offset;
    return false;
#endif
}

void source_prefetch(const Source *source, uint64_t offset, size_t size) {
    if (source->is_file && size > 0) {
        posix_fadvise(source->descriptor, (off_t)offset, (off_t)size, POSIX_FADV_WILLNEED);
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
    size_t lead = (size_t)(offset % (uint64_t)sysconf(_SC_PAGESIZE));
    void *pages =
        mmap(NULL, lead + size, PROT_READ, MAP_PRIVATE, source->descriptor, (off_t)(offset - lead));
    if (pages == MAP_FAILED) {
        return fail_to("map", source->name, error);
    }
    *mapping = (Mapping){(const uint8_t *)pages + lead, pages, lead + size};
    return THIMBLE_OK;
}

void mapping_close(Mapping *mapping) {
    if (mapping->pages) {
        munmap(mapping->pages, mapping->page_bytes);
    }
    *mapping = (Mapping){0};
}

// ---- Writing ----

// A rename would replace a link or a device, so the first is followed and the second refused.
static thimble_status choose_final_path(OutputFile *file, const char *path, thimble_error *error) {
    struct stat info;
    if (stat(path, &info) != 0) {
        return errno == ENOENT ? copy_path(file->path, path, error) : fail_to("write", path, error);
    }
    TRY(check_regular(&info, "write", path, error));
    char *resolved = realpath(path, NULL);
    if (!resolved) {
        return fail_to("write", path, error);
    }
    thimble_status status = copy_path(file->path, resolved, error);
    free(resolved);
    return status;
}

// The temporary file is in the final directory, since a rename cannot cross file systems.
static int directory_length(const OutputFile *file) {
    const char *slash = strrchr(file->path, '/');
    return slash ? (int)(slash + 1 - file->path) : 0;
}

typedef struct DescriptorPath {
    char chars[32];
} DescriptorPath;

static DescriptorPath path_of_descriptor(int descriptor) {
    DescriptorPath path;
    snprintf(path.chars, sizeof path.chars, "/proc/self/fd/%d", descriptor);
    return path;
}

// A file with no name vanishes if the process is killed. Not every file system has them, and
// naming one later takes /proc.
static bool open_unnamed(OutputFile *file) {
    char directory[PATH_CAPACITY + 1];
    snprintf(directory, sizeof directory, "%.*s.", directory_length(file), file->path);
    file->descriptor = open(directory, O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
    if (file->descriptor < 0) {
        return false;
    }
    DescriptorPath path = path_of_descriptor(file->descriptor);
    if (access(path.chars, F_OK) != 0) {
        close(file->descriptor);
        return false;
    }
    return true;
}

static bool open_named(OutputFile *file, const char *name) {
    file->descriptor = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return file->descriptor >= 0;
}

static bool link_unnamed(OutputFile *file, const char *name) {
    DescriptorPath path = path_of_descriptor(file->descriptor);
    return linkat(AT_FDCWD, path.chars, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

// Offers `claim` names until one is free. They are short, since the final name may be the longest.
static thimble_status take_temporary_name(OutputFile *file,
                                          bool (*claim)(OutputFile *file, const char *name),
                                          thimble_error *error) {
    static atomic_uint serial;
    char name[PATH_CAPACITY + 64];
    do {
        snprintf(name, sizeof name, "%.*s.thimble-%ld-%u.tmp", directory_length(file), file->path,
                 (long)getpid(), serial++);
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
        unlink(file->temporary_path);
    }
}

thimble_status output_file_open(OutputFile *file, const char *path, thimble_error *error) {
    file->is_open = false;
    file->temporary_path[0] = '\0';
    TRY(choose_final_path(file, path, error));
    if (!open_unnamed(file)) {
        TRY(take_temporary_name(file, open_named, error));
    }
    file->is_open = true;
    return THIMBLE_OK;
}

thimble_status output_file_write(OutputFile *file, uint64_t offset, const void *bytes, size_t size,
                                 thimble_error *error) {
    size_t done = 0;
    while (done < size) {
        ssize_t count = pwrite(file->descriptor, (const char *)bytes + done, size - done,
                               (off_t)(offset + done));
        if (count >= 0) {
            done += (size_t)count;
        } else if (errno != EINTR) {
            return fail_to("write", file->path, error);
        }
    }
    return THIMBLE_OK;
}

thimble_status output_file_truncate(OutputFile *file, uint64_t size, thimble_error *error) {
    if (ftruncate(file->descriptor, (off_t)size) != 0) {
        return fail_to("write", file->path, error);
    }
    return THIMBLE_OK;
}

thimble_status output_file_commit(OutputFile *file, bool durable, thimble_error *error) {
    thimble_status status = THIMBLE_OK;
    if (durable && fsync(file->descriptor) != 0) {
        status = fail_to("write", file->path, error);
    }
    if (status == THIMBLE_OK && !file->temporary_path[0]) {
        status = take_temporary_name(file, link_unnamed, error);
    }
    // Network file systems report a failed write only now.
    if (close(file->descriptor) != 0 && status == THIMBLE_OK) {
        status = fail_to("write", file->path, error);
    }
    if (status == THIMBLE_OK && rename(file->temporary_path, file->path) != 0) {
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
        close(file->descriptor);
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

// ---- Directories ----

static thimble_status make_directory(const char *path, thimble_error *error) {
    if (mkdir(path, 0777) == 0) {
        return THIMBLE_OK;
    }
    int reason = errno;
    struct stat info;
    if (stat(path, &info) == 0 && S_ISDIR(info.st_mode)) {
        return THIMBLE_OK;
    }
    errno = reason;
    return fail_to("create the directory", path, error);
}

const char *temporary_directory(void) {
    const char *directory = getenv("TMPDIR");
    return directory && *directory ? directory : "/tmp";
}

thimble_status make_directories(const char *path, thimble_error *error) {
    char parent[PATH_CAPACITY];
    TRY(copy_path(parent, path, error));
    for (char *slash = strchr(parent + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        TRY(make_directory(parent, error));
        *slash = '/';
    }
    return make_directory(path, error);
}

bool find_path(const char *pattern, bool (*accept)(void *argument, const char *path),
               void *argument) {
    glob_t matches = {0};
    bool found = false;
    if (glob(pattern, 0, NULL, &matches) == 0) {
        for (size_t i = matches.gl_pathc; i > 0 && !found; i--) {
            found = accept(argument, matches.gl_pathv[i - 1]);
        }
    }
    globfree(&matches);
    return found;
}
