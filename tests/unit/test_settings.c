// Options by name, values as text, notices, and loading through the cache.
#include "base/file.h"
#include "base/values.h"
#include "support_onnx.h"
#include "support_scratch.h"

#include <stdlib.h>
#include <string.h>
#include <thimble/settings.h>

static thimble_error error;

static void assert_ok(thimble_status status) {
    if (status != THIMBLE_OK) {
        fail_msg("%s", error.message);
    }
}

// ---- Text ----

static void named_shapes_are_read_in_each_spelling(void **state) {
    (void)state;
    static const struct {
        char list[48];
        char separator;
        bool is_range;
        const char *names[2];
        int ranks[2];
        int64_t last_size; // of the last maximum
    } CASES[] = {
        {"x=1x3,y=7", '=', false, {"x", "y"}, {2, 1}, 7},
        {"x=1,3,4,y=2,7", '=', false, {"x", "y"}, {3, 2}, 7},
        {"a,b=scalar,c,d=7", '=', false, {"a,b", "c,d"}, {0, 1}, 7},
        {"a\\=b=1X2,in:0=7", '=', false, {"a=b", "in:0"}, {2, 1}, 7},
        {"'a=1,b'=1x2,''=7", '=', false, {"a=1,b", ""}, {2, 1}, 7},
        {"x=1,2:3,4:5,6,0=1:2:7", '=', true, {"x", "0"}, {2, 1}, 7},
        {"in:0:1x3, 12:0:7", ':', false, {"in:0", "12:0"}, {2, 1}, 7},
        {"'in:0':1x3,5:7", ':', false, {"in:0", "5"}, {2, 1}, 7},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        char text[sizeof CASES[i].list];
        char *list = memcpy(text, CASES[i].list, sizeof text);
        thimble_shape_range range;
        for (int k = 0; k < 2; k++) {
            const char *name = NULL;
            assert_ok(thimble_named_shape_from_text(&list, CASES[i].separator, CASES[i].is_range,
                                                    &name, &range, &error));
            assert_string_equal(name, CASES[i].names[k]);
            assert_int_equal(range.max.rank, CASES[i].ranks[k]);
        }
        assert_null(list);
        assert_int_equal(range.max.dims[range.max.rank - 1], CASES[i].last_size);
    }
}

static void sizes_are_written_in_their_largest_unit(void **state) {
    (void)state;
    static const struct {
        int64_t bytes;
        const char *nearest;
        const char *rounded_up;
    } CASES[] = {
        {1023, "1023 B", "1023B"},
        {1025, "1.0 KiB", "2KiB"},
        {(3 << 19) + 1, "1.5 MiB", "1.6MiB"},
        {(int64_t)3 << 30, "3.0 GiB", "3072.0MiB"},
        {THIMBLE_UNKNOWN, "no bound", "no bound"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        char text[THIMBLE_SIZE_TEXT_CAPACITY];
        assert_string_equal(thimble_size_to_text(CASES[i].bytes, text), CASES[i].nearest);
        const SizeText budget = size_text_rounded_up(CASES[i].bytes);
        assert_string_equal(budget.text, CASES[i].rounded_up);
    }
}

static void count_message(void *count, thimble_log_level level, const char *message) {
    (void)message;
    *(int *)count += level == THIMBLE_LOG_WARNING;
}

static void a_notice_is_given_once_to_whoever_listens_first(void **state) {
    (void)state;
    int first = 0;
    int second = 0;
    thimble_notice(&(thimble_logger){0}, "one");
    thimble_notice(&(thimble_logger){count_message, &first}, "one");
    thimble_notice(&(thimble_logger){count_message, &second}, "one");
    thimble_notice(&(thimble_logger){count_message, &first}, "two");
    assert_int_equal(first, 2);
    assert_int_equal(second, 0);
}

// ---- Settings ----

static void settings_become_build_options_and_can_be_copied(void **state) {
    (void)state;
    static const char *const GIVEN[][2] = {
        {"arch", "sm_87,sm_90"}, {"arch", "sm_75"},    {"precision", "int8"},
        {"precision", "fp16"},   {"budget", "1.5MiB"}, {"scratch_limit", "18446744073709551615"},
        {"keep_fp32", "a,b"},    {"cache", "False"},   {"cache_directory", "folder"},
    };
    thimble_settings *settings = NULL;
    thimble_settings *copy = NULL;
    assert_ok(thimble_settings_create(&settings, &error));
    assert_ok(thimble_settings_create(&copy, &error));
    for (size_t i = 0; i < COUNT_OF(GIVEN); i++) {
        assert_ok(thimble_settings_set(settings, GIVEN[i][0], GIVEN[i][1], &error));
    }
    const char *name = NULL;
    const char *text = NULL;
    for (int i = 0; thimble_settings_get(settings, i, &name, &text); i++) {
        assert_ok(thimble_settings_set(copy, name, text, &error));
    }
    thimble_settings_destroy(settings);

    const thimble_build_options options = thimble_settings_build_options(copy);
    assert_int_equal(options.device, THIMBLE_DEVICE_CUDA);
    assert_int_equal(options.architecture_count, 3);
    assert_int_equal(options.architectures[2], 75);
    assert_int_equal(options.precision, THIMBLE_PRECISION_FP16);
    assert_int_equal(options.budget, 3 << 19);
    assert_int_equal(options.scratch_limit, 0);
    assert_string_equal(options.keep_fp32[0], "a,b");
    assert_null(options.cache_directory);
    thimble_settings_destroy(copy);
}

static void a_wrong_setting_is_named_and_changes_nothing(void **state) {
    (void)state;
    static const char *const WRONG[][3] = {
        {"precison", "fp16", "Did you mean \"precision\"?"},
        {"arch", "sm_87,nothing", "`arch=sm_87,nothing`: \"nothing\" is no GPU's name"},
        {"budget", "0", "or min"},
        {"cache", "perhaps", "True, False"},
        {"device", "cuda:-1", "cuda:N"},
        {"io_types", "x=half", "float16"},
        {"profiles", "x=1:2:3,y=1:2", "MIN:OPT:MAX"},
        {"shapes", "x=1,x=2", "given twice"},
        {"shapes", "x=1:2:3", "up to 8 sizes"},
    };
    thimble_settings *settings = NULL;
    assert_ok(thimble_settings_create(&settings, &error));
    assert_ok(thimble_settings_set(settings, "cache_directory", "folder", &error));
    for (size_t i = 0; i < COUNT_OF(WRONG); i++) {
        assert_int_equal(thimble_settings_set(settings, WRONG[i][0], WRONG[i][1], &error),
                         THIMBLE_ERROR_ARGUMENT);
        assert_contains(error.message, WRONG[i][2]);
    }
    int count = 0;
    const thimble_build_options options = thimble_settings_build_options(settings);
    assert_int_equal(options.architecture_count, 0);
    assert_string_equal(options.cache_directory, "folder");
    assert_null(thimble_settings_profile(settings, 0, &count));
    thimble_settings_destroy(settings);
}

// ---- The cache ----

static bool empties_cache;

// As another process may, at any of the moments when the builder is heard from.
static void evict(void *user, thimble_log_level level, const char *message) {
    (void)user, (void)level, (void)message;
    DirectoryListing entries = {0};
    listing_read(&entries, "cache/engines", NULL);
    for (int i = 0; empties_cache && i < entries.count; i++) {
        if (entries.names[i][0] != '.') {
            os_remove(path_format("cache/engines/%s", entries.names[i]).text);
        }
    }
    listing_release(&entries);
}

static const thimble_build_options CACHED = {THIMBLE_DEVICE_CPU, .cache_directory = "cache"};

static thimble_builder *weighted_builder(Proto *model) {
    static const float WEIGHTS[4] = {1.25F, 2.25F, 3.25F, 4.25F};
    graph_add_input(model, "x", THIMBLE_FLOAT32, "4");
    graph_add_input(model, "w", THIMBLE_FLOAT32, "4");
    graph_add_node(model, "product", "Mul", "x w", "y", NULL);
    graph_add_output(model, "y");
    thimble_builder_destroy(builder_of_graph(model));
    thimble_builder *builder = NULL;
    const thimble_builder_options options = {{evict}};
    assert_ok(
        thimble_builder_create_from_bytes(model->bytes, model->size, &options, &builder, &error));
    const thimble_tensor weights = {THIMBLE_FLOAT32, {1, {4}}, THIMBLE_HOST, WEIGHTS};
    assert_ok(thimble_builder_pin(builder, "w", &weights, &error));
    return builder;
}

static uint8_t *bytes_of(const thimble_cached_engine *file) {
    uint8_t *bytes = malloc((size_t)file->size);
    assert_ok(thimble_cached_engine_read(file, bytes, &error));
    return bytes;
}

static void damaged_weights_are_built_again_by_each_call(void **state) {
    (void)state;
    Proto model = {0};
    empties_cache = false;
    thimble_builder *builder = weighted_builder(&model);
    thimble_cached_engine first;
    assert_ok(thimble_builder_open_cached(builder, &CACHED, &first, &error));
    size_t size = (size_t)first.size;
    uint8_t *whole = bytes_of(&first);
    uint8_t *damaged = bytes_of(&first);
    *(uint8_t *)memmem(damaged, size, (float[]){1.25F, 2.25F}, 2 * sizeof(float)) ^= 1;

    for (int call = 0; call < 3; call++) {
        assert_ok(replace_file(first.path, damaged, size, &error));
        thimble_engine *engine = NULL;
        thimble_cached_engine file = {0};
        assert_ok(call == 0   ? thimble_builder_load(builder, &CACHED, NULL, &engine, &error)
                  : call == 1 ? thimble_builder_open_cached(builder, &CACHED, &file, &error)
                              : thimble_builder_build_cached(builder, &CACHED, &file, &error));
        assert_false(file.was_cached);
        thimble_engine_destroy(engine);
        thimble_cached_engine_release(&file, false);

        assert_ok(thimble_builder_open_cached(builder, &CACHED, &file, &error));
        assert_true(file.was_cached);
        uint8_t *found = bytes_of(&file);
        assert_memory_equal(found, whole, size);
        free(found);
        thimble_cached_engine_release(&file, false);
    }
    free(whole);
    free(damaged);
    thimble_cached_engine_release(&first, false);
    thimble_builder_destroy(builder);
}

static void an_entry_that_is_evicted_after_its_lookup_still_serves(void **state) {
    (void)state;
    Proto model = {0};
    thimble_builder *builder = weighted_builder(&model);
    int descriptors = count_directory_entries("/proc/self/fd");
    for (int round = 0; round < 4; round++) {
        empties_cache = round % 2;
        thimble_engine *engine = NULL;
        thimble_cached_engine file = {0};
        if (round < 2) {
            const thimble_engine_options loading = {.logger = {evict}};
            assert_ok(thimble_builder_load(builder, &CACHED, &loading, &engine, &error));
        } else {
            assert_ok(thimble_builder_open_cached(builder, &CACHED, &file, &error));
            assert_ok(thimble_engine_load_descriptor(file.descriptor, NULL, &engine, &error));
        }
        assert_int_equal(count_directory_entries("cache/engines"), !empties_cache);
        thimble_engine_destroy(engine);
        thimble_cached_engine_release(&file, false);
    }
    assert_int_equal(count_directory_entries("/proc/self/fd"), descriptors);
    thimble_builder_destroy(builder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(named_shapes_are_read_in_each_spelling),
        cmocka_unit_test(sizes_are_written_in_their_largest_unit),
        cmocka_unit_test(a_notice_is_given_once_to_whoever_listens_first),
        cmocka_unit_test(settings_become_build_options_and_can_be_copied),
        cmocka_unit_test(a_wrong_setting_is_named_and_changes_nothing),
        SCRATCH_TEST(damaged_weights_are_built_again_by_each_call),
        SCRATCH_TEST(an_entry_that_is_evicted_after_its_lookup_still_serves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
