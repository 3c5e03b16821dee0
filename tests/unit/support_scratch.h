// cmocka with the headers that it needs, and a directory for each test to write in.
#ifndef THIMBLE_TESTS_SUPPORT_SCRATCH_H
#define THIMBLE_TESTS_SUPPORT_SCRATCH_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

// Runs a test in a new, empty working directory, which is removed afterwards.
#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

int scratch_enter(void **state);
int scratch_leave(void **state);

// Creates missing parent directories too.
void scratch_write(const char *path, const char *text);
void assert_file_holds(const char *path, const char *text);
int count_directory_entries(const char *path);

void assert_contains(const char *text, const char *part);

#endif
