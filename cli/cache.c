#include "cache.h"

#include "files/model_files.h"
#include "log.h"
#include "text.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    DEFAULT_LIMIT_MIB = 4096,
    ROOM_FOR_NAME = 256
};

static const uint64_t FNV_OFFSET = 0xCBF29CE484222325;
static const uint64_t FNV_PRIME = 0x100000001B3;

void cache_key_add(CacheKey *key, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        key->hash = (key->hash ^ ((const uint8_t *)bytes)[i]) * FNV_PRIME;
    }
}

void cache_key_add_text(CacheKey *key, const char *text) {
    cache_key_add(key, text, strlen(text) + 1);
}

void cache_key_add_number(CacheKey *key, int64_t number) {
    cache_key_add(key, &number, sizeof number);
}

void cache_key_add_shape(CacheKey *key, const thimble_shape *shape) {
    cache_key_add_number(key, shape->rank);
    for (int axis = 0; axis < shape->rank; axis++) {
        cache_key_add_number(key, shape->dims[axis]);
    }
}

static int64_t nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

// Reading all the weights would take longer than most runs. The time of the last status change
// catches a copy that restores the modification time.
void cache_key_add_file(CacheKey *key, const char *path) {
    struct stat file = {0};
    cache_key_add_number(key, stat(path, &file));
    cache_key_add_number(key, (int64_t)file.st_dev);
    cache_key_add_number(key, (int64_t)file.st_ino);
    cache_key_add_number(key, file.st_size);
    cache_key_add_number(key, nanoseconds(file.st_mtim));
    cache_key_add_number(key, nanoseconds(file.st_ctim));
}

static void add_model_file(void *key, const char *path) {
    cache_key_add_file(key, path);
}

CacheKey cache_key_for_model(const char *model_path) {
    CacheKey key = {FNV_OFFSET};
    cache_key_add_text(&key, thimble_version());
    cache_key_add_file(&key, "/proc/self/exe");
    visit_model_files(model_path, add_model_file, &key);
    for (char **variable = environ; *variable; variable++) {
        if (starts_with(*variable, "THIMBLE_") && !starts_with(*variable, "THIMBLE_CACHE")) {
            cache_key_add_text(&key, *variable);
        }
    }
    return key;
}

static bool find_folder(const char *part, Path *folder) {
    static const struct {
        const char *variable;
        const char *below;
    } ROOTS[] = {
        {"THIMBLE_CACHE", ""},
        {"XDG_CACHE_HOME", "/thimble"},
        {"HOME", "/.cache/thimble"},
    };
    for (size_t i = 0; i < COUNT_OF(ROOTS); i++) {
        const char *root = getenv(ROOTS[i].variable);
        if (root && *root) {
            int length =
                snprintf(folder->text, sizeof folder->text, "%s%s/%s", root, ROOTS[i].below, part);
            return length < PATH_CAPACITY - ROOM_FOR_NAME;
        }
    }
    snprintf(folder->text, sizeof folder->text, "the home folder");
    return false;
}

bool cache_open_folder(const char *part, Path *folder) {
    if (find_folder(part, folder) && make_directories(folder->text, NULL) == THIMBLE_OK &&
        access(folder->text, W_OK) == 0) {
        return true;
    }
    log_message(&LOGGER, THIMBLE_LOG_WARNING,
                "cannot keep %s in %s; set THIMBLE_CACHE to a folder that you can write to", part,
                folder->text);
    return false;
}

Path cache_engine_path(const Path *folder, const char *model_path, CacheKey key) {
    const char *slash = strrchr(model_path, '/');
    const char *name = slash ? slash + 1 : model_path;
    int name_length = (int)strspn(name, PLAIN_NAME_LETTERS);
    Path path;
    snprintf(path.text, sizeof path.text, "%.*s/%.*s-%016" PRIx64 ".engine",
             PATH_CAPACITY - ROOM_FOR_NAME, folder->text, name_length < 64 ? name_length : 64, name,
             key.hash);
    return path;
}

static int64_t size_limit(void) {
    const char *text = getenv("THIMBLE_CACHE_MIB");
    char *end = NULL;
    long long mebibytes = text ? strtoll(text, &end, 10) : DEFAULT_LIMIT_MIB;
    if (text && (end == text || *end || mebibytes < 0 || mebibytes > INT32_MAX)) {
        log_message(&LOGGER, THIMBLE_LOG_WARNING,
                    "THIMBLE_CACHE_MIB is \"%s\", not a whole number; using %d", text,
                    DEFAULT_LIMIT_MIB);
        mebibytes = DEFAULT_LIMIT_MIB;
    }
    return mebibytes << 20;
}

static bool remove_oldest_if_full(DIR *folder, const char *spared, int64_t limit) {
    char oldest[ROOM_FOR_NAME] = "";
    int64_t oldest_time = INT64_MAX;
    int64_t total = 0;
    rewinddir(folder);
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        struct stat file;
        if (!has_extension(entry->d_name, ".engine") ||
            fstatat(dirfd(folder), entry->d_name, &file, 0) != 0) {
            continue;
        }
        total += file.st_size;
        if (nanoseconds(file.st_mtim) < oldest_time && strcmp(entry->d_name, spared) != 0) {
            oldest_time = nanoseconds(file.st_mtim);
            snprintf(oldest, sizeof oldest, "%s", entry->d_name);
        }
    }
    return total > limit && *oldest && unlinkat(dirfd(folder), oldest, 0) == 0;
}

void cache_keep(const Path *folder, const Path *engine) {
    utimensat(AT_FDCWD, engine->text, NULL, 0);
    DIR *listing = opendir(folder->text);
    if (listing) {
        const char *name = engine->text + strlen(folder->text) + 1;
        int64_t limit = size_limit();
        while (remove_oldest_if_full(listing, name, limit)) {
        }
        closedir(listing);
    }
}
