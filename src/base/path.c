#include "base/path.h"

#include "base/system.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
static const char SEPARATORS[] = "/\\:";
#else
static const char SEPARATORS[] = "/";
#endif

Path path_format(const char *format, ...) {
    Path path;
    va_list list;
    va_start(list, format);
    int length = vsnprintf(path.text, sizeof path.text, format, list);
    va_end(list);
    if (length < 0 || length >= PATH_CAPACITY) {
        path.text[0] = '\0';
    }
    return path;
}

const char *path_base_name(const char *path) {
    const char *name = path + strlen(path);
    while (name > path && !strchr(SEPARATORS, name[-1])) {
        name--;
    }
    return name;
}

bool path_exists(const char *path) {
    FileFacts facts;
    return os_describe_path(path, &facts);
}

bool path_is_directory(const char *path) {
    FileFacts facts;
    return os_describe_path(path, &facts) && facts.kind == FILE_DIRECTORY;
}

thimble_status path_resolve(const char *path, char resolved[PATH_CAPACITY], thimble_error *error) {
    if (!os_resolve(path, resolved)) {
        return FAIL(error, THIMBLE_ERROR_FILE, "cannot open %s: %s", path, strerror(errno));
    }
    return THIMBLE_OK;
}

// ---- Making directories ----

thimble_status make_directories(const char *path, thimble_error *error) {
    if (path_is_directory(path) || os_make_directory(path, false)) {
        return THIMBLE_OK;
    }
    int reason = errno;
    int parent_length = (int)(path_base_name(path) - path) - 1;
    if ((reason == ENOENT || reason == ENOTDIR) && parent_length > 0) {
        TRY(make_directories(path_format("%.*s", parent_length, path).text, error));
        reason = os_make_directory(path, false) ? 0 : errno;
    }
    // Another process may have made it meanwhile.
    if (!path_is_directory(path)) {
        return FAIL(error, THIMBLE_ERROR_FILE, "cannot create the directory %s: %s", path,
                    strerror(reason));
    }
    return THIMBLE_OK;
}

bool default_cache_directory(char path[PATH_CAPACITY]) {
    static const struct {
        const char *variable;
        const char *below;
    } ROOTS[] = {
        {"THIMBLE_CACHE", ""},
        {"XDG_CACHE_HOME", "/thimble"},
        {"LOCALAPPDATA", "/thimble"},
        {"HOME", "/.cache/thimble"},
    };
    for (size_t i = 0; i < COUNT_OF(ROOTS); i++) {
        if (read_variable(ROOTS[i].variable, path)) {
            memcpy(path, path_format("%s%s", path, ROOTS[i].below).text, PATH_CAPACITY);
            break;
        }
    }
    return path[0] != '\0';
}

Path temporary_directory(void) {
    static const char *const USUAL[] = {"/tmp", "/var/tmp"};
    Path directory;
    if (read_variable("TMPDIR", directory.text)) {
        return directory;
    }
#ifdef _WIN32
    if (read_variable("TEMP", directory.text)) {
        return directory;
    }
#endif
    for (size_t i = 0; i < COUNT_OF(USUAL); i++) {
        if (is_writable_disk(USUAL[i])) {
            return path_format("%s", USUAL[i]);
        }
    }
    bool has_cache = default_cache_directory(directory.text) &&
                     make_directories(directory.text, NULL) == THIMBLE_OK;
    return has_cache && is_writable_disk(directory.text) ? directory : (Path){"/tmp"};
}

thimble_status make_temporary_directory(Path *directory, thimble_error *error) {
    Path parent = temporary_directory();
    uint64_t number = (uint64_t)(1e6 * monotonic_milliseconds());
    do {
        *directory =
            path_format("%s/thimble-%" PRId64 "-%" PRIx64, parent.text, process_number(), number++);
        if (os_make_directory(directory->text, true)) {
            return THIMBLE_OK;
        }
    } while (errno == EEXIST);
    return FAIL(error, THIMBLE_ERROR_FILE,
                "cannot write to %s: %s; set TMPDIR to a folder that you can write to", parent.text,
                strerror(errno));
}

// ---- Reading directories ----

typedef struct Lister {
    DirectoryListing *listing;
    int capacity;
    bool is_out_of_memory;
} Lister;

static void add_name(void *user, const char *name) {
    Lister *lister = user;
    DirectoryListing *listing = lister->listing;
    if (listing->count == lister->capacity) {
        int capacity = 2 * lister->capacity + 16;
        char **names = (char **)realloc((void *)listing->names, (size_t)capacity * sizeof *names);
        listing->names = names ? names : listing->names;
        lister->capacity = names ? capacity : lister->capacity;
    }
    char *copy = listing->count < lister->capacity ? strdup(name) : NULL;
    if (copy) {
        listing->names[listing->count++] = copy;
    }
    lister->is_out_of_memory |= !copy;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

thimble_status listing_read(DirectoryListing *listing, const char *directory,
                            thimble_error *error) {
    *listing = (DirectoryListing){0};
    Lister lister = {listing};
    if (!os_list(directory, add_name, &lister)) {
        return FAIL(error, THIMBLE_ERROR_FILE, "cannot read the directory %s: %s", directory,
                    strerror(errno));
    }
    if (lister.is_out_of_memory) {
        listing_release(listing);
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    if (listing->count > 0) {
        qsort((void *)listing->names, (size_t)listing->count, sizeof *listing->names,
              compare_names);
    }
    return THIMBLE_OK;
}

void listing_release(DirectoryListing *listing) {
    for (int i = 0; i < listing->count; i++) {
        free(listing->names[i]);
    }
    free((void *)listing->names);
    *listing = (DirectoryListing){0};
}

bool find_path(const char *root, const char *pattern,
               bool (*accept)(void *argument, const char *path), void *argument) {
    const char *star = strchr(pattern, '*');
    if (!star) {
        Path path = path_format("%s%s", root, pattern);
        return path_exists(path.text) && accept(argument, path.text);
    }
    const char *part = star;
    while (part[-1] != '/') {
        part--;
    }
    const char *rest = part + strcspn(part, "/");
    Path directory = path_format("%s%.*s", root, (int)(part - pattern), pattern);
    Path wanted = path_format("%.*s", (int)(rest - part), part);
    DirectoryListing listing;
    listing_read(&listing, directory.text, NULL);
    bool is_found = false;
    for (int i = listing.count - 1; i >= 0 && !is_found; i--) {
        is_found = matches_pattern(listing.names[i], wanted.text) &&
                   find_path(path_format("%s%s", directory.text, listing.names[i]).text, rest,
                             accept, argument);
    }
    listing_release(&listing);
    return is_found;
}
