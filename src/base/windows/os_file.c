#include "base/windows/wide.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <string.h>

enum {
    // So that a file in use can be renamed and removed, as on other systems.
    SHARED_WITH_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
    LARGEST_TRANSFER = 1 << 30
};

static const int64_t TICKS_BEFORE_1970 = 116444736000000000; // of 100 ns, from 1601

static int errno_of(DWORD code) {
    static const struct {
        DWORD code;
        int number;
    } REASONS[] = {
        {ERROR_FILE_NOT_FOUND, ENOENT}, {ERROR_PATH_NOT_FOUND, ENOENT},
        {ERROR_INVALID_NAME, ENOENT},   {ERROR_DIRECTORY, ENOTDIR},
        {ERROR_ACCESS_DENIED, EACCES},  {ERROR_SHARING_VIOLATION, EACCES},
        {ERROR_FILE_EXISTS, EEXIST},    {ERROR_ALREADY_EXISTS, EEXIST},
        {ERROR_DISK_FULL, ENOSPC},      {ERROR_NOT_ENOUGH_MEMORY, ENOMEM},
        {ERROR_INVALID_HANDLE, EBADF},  {ERROR_FILENAME_EXCED_RANGE, ENAMETOOLONG},
    };
    for (size_t i = 0; i < sizeof REASONS / sizeof REASONS[0]; i++) {
        if (REASONS[i].code == code) {
            return REASONS[i].number;
        }
    }
    return EIO;
}

static bool checked(bool has_succeeded) {
    if (!has_succeeded) {
        errno = errno_of(GetLastError());
    }
    return has_succeeded;
}

static HANDLE handle_of(int descriptor) {
    return descriptor < 0 ? INVALID_HANDLE_VALUE : (HANDLE)_get_osfhandle(descriptor);
}

// Opens directories too.
static int open_with(const char *path, DWORD access, DWORD disposition) {
    HANDLE file = CreateFileW(widen(path).chars, access, SHARED_WITH_ALL, NULL, disposition,
                              FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (!checked(file != INVALID_HANDLE_VALUE)) {
        return -1;
    }
    int descriptor = _open_osfhandle((intptr_t)file, _O_NOINHERIT);
    if (descriptor < 0) {
        CloseHandle(file);
    }
    return descriptor;
}

static int64_t nanoseconds(LARGE_INTEGER ticks) {
    return (int64_t)(100 * (uint64_t)(ticks.QuadPart - TICKS_BEFORE_1970));
}

bool os_describe(int descriptor, FileFacts *facts) {
    HANDLE file = handle_of(descriptor);
    *facts = (FileFacts){.kind = FILE_SPECIAL};
    if (GetFileType(file) != FILE_TYPE_DISK) {
        return checked(file != INVALID_HANDLE_VALUE);
    }
    BY_HANDLE_FILE_INFORMATION info;
    FILE_BASIC_INFO times;
    if (!checked(GetFileInformationByHandle(file, &info) &&
                 GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times))) {
        return false;
    }
    bool is_directory = info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY;
    *facts = (FileFacts){.kind = is_directory ? FILE_DIRECTORY : FILE_REGULAR,
                         .size = (uint64_t)info.nFileSizeHigh << 32 | info.nFileSizeLow,
                         .volume = info.dwVolumeSerialNumber,
                         .number = (uint64_t)info.nFileIndexHigh << 32 | info.nFileIndexLow,
                         .accessed = nanoseconds(times.LastAccessTime),
                         .modified = nanoseconds(times.LastWriteTime),
                         .changed = nanoseconds(times.ChangeTime)};
    return true;
}

bool os_describe_path(const char *path, FileFacts *facts) {
    *facts = (FileFacts){.kind = FILE_SPECIAL};
    int descriptor = open_with(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING);
    if (descriptor < 0) {
        return false;
    }
    bool is_described = os_describe(descriptor, facts);
    os_close(descriptor);
    return is_described;
}

// ---- Descriptors ----

int os_open_to_read(const char *path) {
    return open_with(path, GENERIC_READ, OPEN_EXISTING);
}

int os_create(const char *path) {
    return open_with(path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW);
}

int os_create_unnamed(const char *directory) {
    (void)directory;
    errno = ENOSYS;
    return -1;
}

bool os_give_name(int descriptor, const char *path) {
    (void)descriptor;
    (void)path;
    errno = ENOSYS;
    return false;
}

void os_copy_permissions(const char *path, int descriptor) {
    uint64_t security[1024];
    DWORD size = 0;
    HANDLE file = ReOpenFile(handle_of(descriptor), WRITE_DAC, SHARED_WITH_ALL, 0);
    if (file == INVALID_HANDLE_VALUE) {
        return;
    }
    if (GetFileSecurityW(widen(path).chars, DACL_SECURITY_INFORMATION, security, sizeof security,
                         &size)) {
        SetKernelObjectSecurity(file, DACL_SECURITY_INFORMATION, security);
    }
    CloseHandle(file);
}

int os_duplicate(int descriptor) {
    return _dup(descriptor);
}

bool os_close(int descriptor) {
    return _close(descriptor) == 0;
}

FILE *os_open_stream(const char *path) {
    return _wfopen(widen(path).chars, L"rb");
}

static OVERLAPPED position_at(uint64_t offset) {
    OVERLAPPED position = {0};
    position.Offset = (DWORD)offset;
    position.OffsetHigh = (DWORD)(offset >> 32);
    return position;
}

static DWORD one_transfer(size_t size) {
    return size < LARGEST_TRANSFER ? (DWORD)size : LARGEST_TRANSFER;
}

int64_t os_read(int descriptor, uint64_t offset, void *buffer, size_t size) {
    OVERLAPPED position = position_at(offset);
    DWORD done = 0;
    bool has_read = ReadFile(handle_of(descriptor), buffer, one_transfer(size), &done, &position);
    return checked(has_read || GetLastError() == ERROR_HANDLE_EOF) ? (int64_t)done : -1;
}

int64_t os_write(int descriptor, uint64_t offset, const void *bytes, size_t size) {
    OVERLAPPED position = position_at(offset);
    DWORD done = 0;
    bool has_written =
        WriteFile(handle_of(descriptor), bytes, one_transfer(size), &done, &position);
    return checked(has_written) ? (int64_t)done : -1;
}

bool os_truncate(int descriptor, uint64_t size) {
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = (LONGLONG)size};
    return checked(
        SetFileInformationByHandle(handle_of(descriptor), FileEndOfFileInfo, &end, sizeof end));
}

bool os_sync(int descriptor) {
    return checked(FlushFileBuffers(handle_of(descriptor)));
}

bool os_is_cached(int descriptor, uint64_t offset) {
    (void)descriptor;
    (void)offset;
    return false;
}

// Windows reads ahead by itself, and takes no advice about a range.
void os_prefetch(int descriptor, uint64_t offset, size_t size) {
    (void)descriptor;
    (void)offset;
    (void)size;
}

size_t os_mapping_alignment(void) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwAllocationGranularity;
}

void *os_map(int descriptor, uint64_t offset, size_t size) {
    HANDLE section = CreateFileMappingW(handle_of(descriptor), NULL, PAGE_READONLY, 0, 0, NULL);
    if (!checked(section != NULL)) {
        return NULL;
    }
    void *pages = MapViewOfFile(section, FILE_MAP_READ, (DWORD)(offset >> 32), (DWORD)offset, size);
    checked(pages != NULL);
    CloseHandle(section); // the view keeps it
    return pages;
}

void os_unmap(void *pages, size_t size) {
    (void)size;
    UnmapViewOfFile(pages);
}

// ---- Names ----

// From Windows 10 1607 on, and on NTFS, this replaces even a file that is open.
static bool rename_as_posix_does(const char *from, const char *to) {
    enum {
        RENAME_INFO_EX = 22, // FileRenameInfoEx, which older headers lack
        REPLACES = 1,
        HAS_POSIX_SEMANTICS = 2
    };
    struct {
        DWORD flags;
        HANDLE root;
        DWORD name_bytes;
        wchar_t name[PATH_CAPACITY];
    } request = {REPLACES | HAS_POSIX_SEMANTICS};
    DWORD length = GetFullPathNameW(widen(to).chars, PATH_CAPACITY, request.name, NULL);
    int descriptor =
        length > 0 && length < PATH_CAPACITY ? open_with(from, DELETE, OPEN_EXISTING) : -1;
    if (descriptor < 0) {
        return false;
    }
    request.name_bytes = length * sizeof(wchar_t);
    bool is_renamed = SetFileInformationByHandle(
        handle_of(descriptor), (FILE_INFO_BY_HANDLE_CLASS)RENAME_INFO_EX, &request, sizeof request);
    _close(descriptor);
    return is_renamed;
}

bool os_rename(const char *from, const char *to) {
    return rename_as_posix_does(from, to) ||
           checked(MoveFileExW(widen(from).chars, widen(to).chars, MOVEFILE_REPLACE_EXISTING));
}

bool os_remove(const char *path) {
    return checked(DeleteFileW(widen(path).chars));
}

bool os_mark_used(const char *path) {
    int descriptor = open_with(path, FILE_WRITE_ATTRIBUTES, OPEN_EXISTING);
    if (descriptor < 0) {
        return false;
    }
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    bool is_set = checked(SetFileTime(handle_of(descriptor), NULL, &now, NULL));
    os_close(descriptor);
    return is_set;
}

bool os_resolve(const char *path, char resolved[PATH_CAPACITY]) {
    static const wchar_t PREFIX[] = L"\\\\?\\";
    int descriptor = open_with(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING);
    if (descriptor < 0) {
        return false;
    }
    WideText final;
    DWORD length = GetFinalPathNameByHandleW(handle_of(descriptor), final.chars, PATH_CAPACITY, 0);
    bool is_found = checked(length > 0 && length < PATH_CAPACITY);
    os_close(descriptor);
    if (!is_found) {
        return false;
    }
    // The result starts \\?\C:\ for a drive, or \\?\UNC\server\ for a share.
    wchar_t *start = final.chars + (wcsncmp(final.chars, PREFIX, 4) == 0 ? 4 : 0);
    if (wcsncmp(start, L"UNC\\", 4) == 0) {
        start += 2;
        *start = L'\\';
    }
    if (!checked(narrow(start, resolved, PATH_CAPACITY))) {
        return false;
    }
    turn_slashes(resolved);
    return true;
}

// A user's temporary directory is private already.
bool os_make_directory(const char *path, bool is_private) {
    (void)is_private;
    return checked(CreateDirectoryW(widen(path).chars, NULL));
}

bool os_remove_directory(const char *path) {
    return checked(RemoveDirectoryW(widen(path).chars));
}

bool os_list(const char *directory, void (*visit)(void *user, const char *name), void *user) {
    char pattern[PATH_CAPACITY + 2];
    snprintf(pattern, sizeof pattern, "%s/*", directory);
    WIN32_FIND_DATAW entry;
    HANDLE listing = FindFirstFileW(widen(pattern).chars, &entry);
    if (!checked(listing != INVALID_HANDLE_VALUE)) {
        return false;
    }
    do {
        char name[4 * MAX_PATH];
        if (narrow(entry.cFileName, name, sizeof name) && strcmp(name, ".") != 0 &&
            strcmp(name, "..") != 0) {
            visit(user, name);
        }
    } while (FindNextFileW(listing, &entry));
    FindClose(listing);
    return true;
}
