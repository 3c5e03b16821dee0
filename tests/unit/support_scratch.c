#include "support_scratch.h"

#include "base/file.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char original_directory[PATH_CAPACITY];
static char scratch_directory[PATH_CAPACITY];

int scratch_enter(void **state) {
    (void)state;
    const char *parent = getenv("TMPDIR");
    snprintf(scratch_directory, PATH_CAPACITY, "%s/thimble-test-XXXXXX", parent ? parent : "/tmp");
    if (!getcwd(original_directory, PATH_CAPACITY) || !mkdtemp(scratch_directory)) {
        return -1;
    }
    return chdir(scratch_directory);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info;
    (void)kind;
    (void)place;
    return remove(path);
}

int scratch_leave(void **state) {
    (void)state;
    if (chdir(original_directory) != 0) {
        return -1;
    }
    return nftw(scratch_directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void scratch_write(const char *path, const char *text) {
    const char *slash = strrchr(path, '/');
    if (slash) {
        char parent[PATH_CAPACITY];
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        assert_int_equal(make_directories(parent, NULL), THIMBLE_OK);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

void assert_file_holds(const char *path, const char *text) {
    char content[4096] = {0};
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    size_t size = fread(content, 1, sizeof content - 1, file);
    fclose(file);
    assert_string_equal(content, text);
    assert_int_equal(size, strlen(text));
}

int count_directory_entries(const char *path) {
    DIR *directory = opendir(path);
    if (!directory) {
        return 0;
    }
    int count = 0;
    while (readdir(directory)) {
        count++;
    }
    closedir(directory);
    return count - 2; // "." and ".."
}

void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part)) {
        fail_msg("\"%s\" is not in \"%s\"", part, text);
    }
}
