#include "support_scratch.h"

#include "base/file.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static thimble_error error;

static void assert_refused(thimble_status status, const char *words) {
    assert_int_equal(status, THIMBLE_ERROR_FILE);
    assert_contains(error.message, words);
}

static void assert_reads_digits(const Source *source) {
    char buffer[8] = {0};
    assert_int_equal(source->size, 10);
    assert_int_equal(source_read(source, 7, buffer, 3, &error), THIMBLE_OK);
    assert_string_equal(buffer, "789");
    assert_int_equal(source_read(source, 10, NULL, 0, &error), THIMBLE_OK);
    assert_refused(source_read(source, 8, buffer, 3, &error), "cut short");
    assert_refused(source_read(source, UINT64_MAX, buffer, 2, &error), "cut short");

    Mapping mapping;
    assert_int_equal(source_map(source, 3, 7, &mapping, &error), THIMBLE_OK);
    assert_memory_equal(mapping.bytes, "3456789", 7);
    mapping_close(&mapping);
    assert_refused(source_map(source, 3, SIZE_MAX, &mapping, &error), "cut short");
}

static void paths_descriptors_and_bytes_read_alike(void **state) {
    (void)state;
    scratch_write("digits", "0123456789");
    Source source;
    assert_int_equal(source_open(&source, "digits", &error), THIMBLE_OK);
    assert_reads_digits(&source);
    source_close(&source);

    int descriptor = open("digits", O_RDONLY | O_CLOEXEC);
    assert_int_equal(source_open_descriptor(&source, descriptor, &error), THIMBLE_OK);
    close(descriptor);
    assert_reads_digits(&source);
    source_close(&source);

    source = source_from_bytes("0123456789", 10);
    assert_reads_digits(&source);
}

static void only_regular_files_open(void **state) {
    (void)state;
    Source source;
    assert_refused(source_open(&source, "absent", &error), "absent: No such file");
    assert_refused(source_open(&source, ".", &error), "it is a directory");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_refused(source_open(&source, "pipe", &error), "a pipe or a device");
    assert_refused(source_open_descriptor(&source, -1, &error), "Bad file descriptor");
    assert_false(source.is_file);
}

static void a_file_that_shrinks_is_noticed(void **state) {
    (void)state;
    scratch_write("digits", "0123456789");
    Source source;
    assert_int_equal(source_open(&source, "digits", &error), THIMBLE_OK);
    assert_int_equal(truncate("digits", 4), 0);
    char buffer[10];
    assert_refused(source_read(&source, 0, buffer, 10, &error), "while it was being read");
    source_close(&source);
}

static void a_mapping_starts_anywhere_and_outlives_its_source(void **state) {
    (void)state;
    const uint64_t offset = 2 * 65536 - 2;
    OutputFile file;
    assert_int_equal(output_file_open(&file, "sparse", &error), THIMBLE_OK);
    assert_int_equal(output_file_write(&file, offset, "word", 4, &error), THIMBLE_OK);
    assert_int_equal(output_file_commit(&file, true, &error), THIMBLE_OK);

    Source source;
    Mapping mapping;
    assert_int_equal(source_open(&source, "sparse", &error), THIMBLE_OK);
    assert_int_equal(source_map(&source, offset, 4, &mapping, &error), THIMBLE_OK);
    source_close(&source);
    assert_memory_equal(mapping.bytes, "word", 4);
    mapping_close(&mapping);
}

static void a_file_changes_only_when_committed(void **state) {
    (void)state;
    scratch_write("folder/file", "old");
    OutputFile file;
    assert_int_equal(output_file_open(&file, "folder/file", &error), THIMBLE_OK);
    assert_int_equal(output_file_write(&file, 0, "lost", 4, &error), THIMBLE_OK);
    assert_file_holds("folder/file", "old");
    output_file_discard(&file);
    output_file_discard(&file);
    assert_file_holds("folder/file", "old");
    assert_int_equal(count_directory_entries("folder"), 1);

    assert_int_equal(replace_file("folder/file", "new", 3, &error), THIMBLE_OK);
    assert_file_holds("folder/file", "new");
    assert_int_equal(count_directory_entries("folder"), 1);
}

static void a_failed_write_or_rename_loses_nothing(void **state) {
    (void)state;
    scratch_write("file", "old");
    struct rlimit original;
    getrlimit(RLIMIT_FSIZE, &original);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, original.rlim_max});
    thimble_status status = replace_file("file", "far too long", 12, &error);
    setrlimit(RLIMIT_FSIZE, &original);
    assert_refused(status, "File too large");
    assert_file_holds("file", "old");
    assert_int_equal(count_directory_entries("."), 1);

    OutputFile file;
    assert_int_equal(output_file_open(&file, "taken", &error), THIMBLE_OK);
    assert_int_equal(make_directories("taken", &error), THIMBLE_OK);
    assert_refused(output_file_commit(&file, false, &error), "cannot write taken");
    assert_int_equal(count_directory_entries("."), 2);
}

static void a_killed_writer_leaves_nothing(void **state) {
    (void)state;
    int probe = open(".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    if (probe < 0) {
        skip(); // this file system has no unnamed files
    }
    close(probe);

    pid_t child = fork();
    if (child == 0) {
        OutputFile file;
        if (output_file_open(&file, "file", &error) == THIMBLE_OK &&
            output_file_write(&file, 0, "lost", 4, &error) == THIMBLE_OK) {
            raise(SIGKILL);
        }
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status));
    assert_int_equal(count_directory_entries("."), 0);
}

static void writing_follows_links_and_spares_special_files(void **state) {
    (void)state;
    scratch_write("real/file", "old");
    assert_int_equal(symlink("real/file", "link"), 0);
    assert_int_equal(replace_file("link", "new", 3, &error), THIMBLE_OK);
    assert_file_holds("real/file", "new");

    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_refused(replace_file("pipe", "", 0, &error), "a pipe or a device");
    assert_refused(replace_file("real", "", 0, &error), "it is a directory");
    assert_refused(replace_file("absent/file", "", 0, &error), "absent/file: No such file");
    assert_refused(replace_file("", "", 0, &error), "the path is empty");
}

static void the_longest_name_can_be_written(void **state) {
    (void)state;
    char name[256] = {0};
    memset(name, 'n', sizeof name - 1);
    assert_int_equal(replace_file(name, "text", 4, &error), THIMBLE_OK);
    assert_file_holds(name, "text");
}

static void directories_are_made_with_their_parents(void **state) {
    (void)state;
    assert_int_equal(make_directories("a//b/c/", &error), THIMBLE_OK);
    assert_int_equal(make_directories("a/b", &error), THIMBLE_OK);
    assert_int_equal(count_directory_entries("a/b"), 1);
    scratch_write("a/file", "");
    assert_refused(make_directories("a/file/d", &error), "a/file: File exists");
}

static bool accept_version_2(void *offered, const char *path) {
    snprintf((char *)offered + strlen(offered), 16, "%s ", path);
    return strcmp(path, "./v2/lib") == 0;
}

static void paths_are_offered_last_name_first(void **state) {
    (void)state;
    scratch_write("v1/lib", "");
    scratch_write("v2/lib", "");
    scratch_write("v3/lib", "");
    char offered[64] = "";
    assert_true(find_path(".", "/v*/lib", accept_version_2, offered));
    assert_false(find_path(".", "/w*/lib", accept_version_2, offered));
    assert_string_equal(offered, "./v3/lib ./v2/lib ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(paths_descriptors_and_bytes_read_alike),
        SCRATCH_TEST(only_regular_files_open),
        SCRATCH_TEST(a_file_that_shrinks_is_noticed),
        SCRATCH_TEST(a_mapping_starts_anywhere_and_outlives_its_source),
        SCRATCH_TEST(a_file_changes_only_when_committed),
        SCRATCH_TEST(a_failed_write_or_rename_loses_nothing),
        SCRATCH_TEST(a_killed_writer_leaves_nothing),
        SCRATCH_TEST(writing_follows_links_and_spares_special_files),
        SCRATCH_TEST(the_longest_name_can_be_written),
        SCRATCH_TEST(directories_are_made_with_their_parents),
        SCRATCH_TEST(paths_are_offered_last_name_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
