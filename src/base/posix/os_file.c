#include "base/os_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

static int64_t nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

static FileFacts facts_of(const struct stat *info) {
    FileKind other_kind = S_ISDIR(info->st_mode) ? FILE_DIRECTORY : FILE_SPECIAL;
    return (FileFacts){.kind = S_ISREG(info->st_mode) ? FILE_REGULAR : other_kind,
                       .size = (uint64_t)info->st_size,
                       .volume = info->st_dev,
                       .number = info->st_ino,
                       .accessed = nanoseconds(info->st_atim),
                       .modified = nanoseconds(info->st_mtim),
                       .changed = nanoseconds(info->st_ctim)};
}

bool os_describe_path(const char *path, FileFacts *facts) {
    struct stat info = {0};
    bool exists = stat(path, &info) == 0;
    *facts = facts_of(&info);
    return exists;
}

bool os_describe(int descriptor, FileFacts *facts) {
    struct stat info = {0};
    bool exists = fstat(descriptor, &info) == 0;
    *facts = facts_of(&info);
    return exists;
}

// ---- Descriptors ----

int os_open_to_read(const char *path) {
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int os_create(const char *path) {
    return open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

typedef struct DescriptorPath {
    char chars[32];
} DescriptorPath;

static DescriptorPath path_of_descriptor(int descriptor) {
    DescriptorPath path;
    snprintf(path.chars, sizeof path.chars, "/proc/self/fd/%d", descriptor);
    return path;
}

int os_create_unnamed(const char *directory) {
    int descriptor = open(directory, O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
    // Naming it later takes /proc.
    if (descriptor >= 0 && access(path_of_descriptor(descriptor).chars, F_OK) != 0) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

bool os_give_name(int descriptor, const char *path) {
    DescriptorPath own = path_of_descriptor(descriptor);
    return linkat(AT_FDCWD, own.chars, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

void os_copy_permissions(const char *path, int descriptor) {
    static const char ACL[] = "system.posix_acl_access";
    struct stat info;
    if (stat(path, &info) != 0) {
        return;
    }
    mode_t mode = info.st_mode & ACCESSPERMS;
    if (fchown(descriptor, info.st_uid, info.st_gid) != 0 &&
        fchown(descriptor, (uid_t)-1, info.st_gid) != 0) {
        // Its new group was among the others.
        mode = (mode & ~(mode_t)S_IRWXG) | (mode & S_IRWXO) << 3;
    }
    fchmod(descriptor, mode);
    char acl[4096];
    ssize_t size = getxattr(path, ACL, acl, sizeof acl);
    if (size > 0) {
        fsetxattr(descriptor, ACL, acl, (size_t)size, 0);
    } else {
        fremovexattr(descriptor, ACL); // one that it inherited from the folder
    }
}

int os_duplicate(int descriptor) {
    return fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
}

bool os_close(int descriptor) {
    return close(descriptor) == 0;
}

FILE *os_open_stream(const char *path) {
    return fopen(path, "rbe");
}

int64_t os_read(int descriptor, uint64_t offset, void *buffer, size_t size) {
    return pread(descriptor, buffer, size, (off_t)offset);
}

int64_t os_write(int descriptor, uint64_t offset, const void *bytes, size_t size) {
    return pwrite(descriptor, bytes, size, (off_t)offset);
}

bool os_truncate(int descriptor, uint64_t size) {
    return ftruncate(descriptor, (off_t)size) == 0;
}

bool os_sync(int descriptor) {
    return fsync(descriptor) == 0;
}

bool os_is_cached(int descriptor, uint64_t offset) {
#ifdef RWF_NOWAIT
    char byte = 0;
    struct iovec piece = {&byte, 1};
    return preadv2(descriptor, &piece, 1, (off_t)offset, RWF_NOWAIT) == 1;
#else
    (void)descriptor;
    (void)offset;
    return false;
#endif
}

void os_prefetch(int descriptor, uint64_t offset, size_t size) {
    posix_fadvise(descriptor, (off_t)offset, (off_t)size, POSIX_FADV_WILLNEED);
}

size_t os_mapping_alignment(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

void *os_map(int descriptor, uint64_t offset, size_t size) {
    void *pages = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, (off_t)offset);
    if (pages == MAP_FAILED) {
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    madvise(pages, size, MADV_HUGEPAGE); // for what the system has yet to read; see pages_allocate
#endif
    return pages;
}

void os_unmap(void *pages, size_t size) {
    munmap(pages, size);
}

// ---- Names ----

bool os_rename(const char *from, const char *to) {
    return rename(from, to) == 0;
}

bool os_remove(const char *path) {
    return unlink(path) == 0;
}

bool os_mark_used(const char *path) {
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
    return utimensat(AT_FDCWD, path, times, 0) == 0;
}

bool os_resolve(const char *path, char resolved[PATH_CAPACITY]) {
    char *absolute = realpath(path, NULL);
    if (!absolute) {
        return false;
    }
    bool fits = snprintf(resolved, PATH_CAPACITY, "%s", absolute) < PATH_CAPACITY;
    free(absolute);
    errno = fits ? 0 : ENAMETOOLONG;
    return fits;
}

bool os_make_directory(const char *path, bool is_private) {
    return mkdir(path, is_private ? 0700 : 0777) == 0;
}

bool os_remove_directory(const char *path) {
    return rmdir(path) == 0;
}

bool os_list(const char *directory, void (*visit)(void *user, const char *name), void *user) {
    DIR *listing = opendir(directory);
    if (!listing) {
        return false;
    }
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            visit(user, entry->d_name);
        }
    }
    closedir(listing);
    return true;
}
