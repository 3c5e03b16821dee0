// What the cost models know of a GPU's memory.
#include "builder/targets/cuda/device.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static const MemorySystem REPORTED = {700, 5 << 20};

static MemorySystem memory_of(int architecture, int multiprocessors, MemorySystem reported) {
    return device_traits((GpuChoice){architecture, multiprocessors, .memory = reported}).memory;
}

static void assert_same(MemorySystem a, MemorySystem b) {
    assert_true(a.bytes_per_clock == b.bytes_per_clock && a.cache_bytes == b.cache_bytes);
}

static void a_board_is_the_same_by_name_and_in_place(void **state) {
    (void)state;
    assert_same(memory_of(87, 8, REPORTED), memory_of(87, 8, (MemorySystem){0}));
}

static void another_gpu_has_what_it_reports(void **state) {
    (void)state;
    assert_same(memory_of(86, 82, REPORTED), REPORTED);
}

static void a_part_of_a_board_has_its_share(void **state) {
    (void)state;
    MemorySystem whole = memory_of(90, 132, (MemorySystem){0});
    assert_same(memory_of(90, 33, (MemorySystem){0}),
                (MemorySystem){whole.bytes_per_clock / 4, whole.cache_bytes / 4});
}

static void bytes_are_quicker_to_move_if_they_stay_in_the_cache(void **state) {
    (void)state;
    const double bytes = 8 << 20;
    DeviceTraits small = device_traits((GpuChoice){87});
    DeviceTraits large = device_traits((GpuChoice){90});
    assert_true(moving_clocks(&small, bytes, bytes) > bytes / small.memory.bytes_per_clock);
    assert_true(moving_clocks(&large, bytes, bytes) < bytes / large.memory.bytes_per_clock);
    assert_true(moving_clocks(&large, bytes, 100 * bytes) > bytes / large.memory.bytes_per_clock);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_board_is_the_same_by_name_and_in_place),
        cmocka_unit_test(another_gpu_has_what_it_reports),
        cmocka_unit_test(a_part_of_a_board_has_its_share),
        cmocka_unit_test(bytes_are_quicker_to_move_if_they_stay_in_the_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
