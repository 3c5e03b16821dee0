#include "support_scratch.h"

#include "builder/ir/work.h"

#include <stdalign.h>
#include <string.h>

static int create_work(void **state) {
    *state = work_create(NULL);
    return *state ? 0 : -1;
}

static int destroy_work(void **state) {
    work_destroy(*state);
    return 0;
}

#define WORK_TEST(test) cmocka_unit_test_setup_teardown(test, create_work, destroy_work)

static void fail_plainly(void *work) {
    work_check(work, THIMBLE_OK);
    work_check(work, FAIL(work_error(work), THIMBLE_ERROR_FILE, "disk %d", 7));
}

static void fail_with_context(void *work) {
    thimble_status status = work_run(work, fail_plainly, work, work_error(work));
    work_fail(work, status, "while saving: %s", work_error(work)->message);
}

static void do_nothing(void *work) {
    (void)work;
}

static void failures_reach_the_innermost_run(void **state) {
    Work *work = *state;
    thimble_error error;
    assert_int_equal(work_run(work, fail_with_context, work, &error), THIMBLE_ERROR_FILE);
    assert_int_equal(error.status, THIMBLE_ERROR_FILE);
    assert_string_equal(error.message, "while saving: disk 7");
    assert_int_equal(work_run(work, fail_plainly, work, NULL), THIMBLE_ERROR_FILE);
    assert_int_equal(work_run(work, do_nothing, work, &error), THIMBLE_OK);
}

static void allocate_overflowing_count(void *work) {
    work_allocate(work, SIZE_MAX / 8 + 2, 8);
}

static void borrow_everything(void *work) {
    work_borrow(work, SIZE_MAX - 8);
}

static void impossible_sizes_fail_cleanly(void **state) {
    Work *work = *state;
    assert_int_equal(work_run(work, allocate_overflowing_count, work, NULL), THIMBLE_ERROR_MEMORY);
    assert_int_equal(work_run(work, borrow_everything, work, NULL), THIMBLE_ERROR_MEMORY);
}

static char released[4];

static void note_release(void *letter) {
    released[strlen(released)] = *(const char *)letter;
}

static void deferred_calls_run_last_first_with_the_arena_alive(void **state) {
    (void)state;
    Work *work = work_create(NULL);
    for (const char *letter = "abc"; *letter; letter++) {
        work_defer(work, note_release, work_format(work, "%c", *letter));
    }
    assert_string_equal(released, "");
    work_destroy(work);
    assert_string_equal(released, "cba");
}

static void allocations_are_zeroed_aligned_and_apart(void **state) {
    enum {
        COUNT = 200
    };
    uint8_t *blocks[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        blocks[i] = work_allocate(*state, i, i);
        assert_non_null(blocks[i]);
        assert_int_equal((uintptr_t)blocks[i] % alignof(max_align_t), 0);
        for (size_t byte = 0; byte < i * i; byte++) {
            assert_int_equal(blocks[i][byte], 0);
        }
        memset(blocks[i], (int)i, i * i);
    }
    for (size_t i = 1; i < COUNT; i++) {
        assert_int_equal(blocks[i][0], i);
        assert_int_equal(blocks[i][i * i - 1], i);
    }
}

static void borrowed_memory_goes_back_in_any_order(void **state) {
    char *blocks[4];
    for (int i = 0; i < 4; i++) {
        blocks[i] = memset(work_borrow(*state, 1000), 'a' + i, 1000);
    }
    work_give_back(*state, blocks[1]);
    work_give_back(*state, blocks[3]);
    work_give_back(*state, blocks[0]);
    work_give_back(*state, NULL);
    assert_int_equal(blocks[2][999], 'c');
}

static void lists_and_text_grow(void **state) {
    LIST(int) squares = {0};
    Text text = {*state};
    assert_string_equal(text_string(&text), "");
    for (int i = 0; i < 5000; i++) {
        LIST_PUSH(*state, squares, i * i);
        text_append(&text, "%04d", i);
    }
    assert_int_equal(squares.count, 5000);
    assert_int_equal(text.length, 20000);
    assert_int_equal(strlen(text_string(&text)), 20000);
    for (size_t i = 0; i < 5000; i++) {
        assert_int_equal(squares.items[i], i * i);
        assert_memory_equal(text.chars + 4 * i, work_format(*state, "%04zu", i), 4);
    }
    assert_string_equal(work_format(*state, "%s", ""), "");
}

static void tables_keep_their_own_copy_of_each_key(void **state) {
    static char values[3000];
    Table table = {*state};
    assert_null(table_find(&table, "", 0));
    for (size_t key = 0; key < sizeof values; key++) {
        table_put(&table, &key, sizeof key, &values[key]);
    }
    for (size_t key = 0; key < 2 * sizeof values; key++) {
        assert_ptr_equal(table_find(&table, &key, sizeof key),
                         key < sizeof values ? &values[key] : NULL);
    }
    assert_null(table_find(&table, "\0\0\0", 4));

    table_put(&table, NULL, 0, &values[1]);
    table_put(&table, "", 0, &values[2]);
    assert_ptr_equal(table_find(&table, NULL, 0), &values[2]);
    assert_int_equal(table.count, sizeof values + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WORK_TEST(failures_reach_the_innermost_run),
        WORK_TEST(impossible_sizes_fail_cleanly),
        cmocka_unit_test(deferred_calls_run_last_first_with_the_arena_alive),
        WORK_TEST(allocations_are_zeroed_aligned_and_apart),
        WORK_TEST(borrowed_memory_goes_back_in_any_order),
        WORK_TEST(lists_and_text_grow),
        WORK_TEST(tables_keep_their_own_copy_of_each_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
