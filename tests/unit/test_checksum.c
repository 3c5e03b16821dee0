#include "format/checksum.h"
#include "support_toy.h"

static void the_check_value_is_that_of_crc32c(void **state) {
    (void)state;
    assert_int_equal(checksum_extend(0, "123456789", 9), 0xe3069283);
    assert_int_equal(checksum_extend_portably(0, "123456789", 9), 0xe3069283);
    assert_int_equal(checksum_extend(0, NULL, 0), 0);
}

static void pieces_of_any_size_and_alignment_give_the_portable_result(void **state) {
    (void)state;
    static uint8_t bytes[100000];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (uint8_t)random_below(&seed, 256);
    }
    uint32_t expected = checksum_extend_portably(0, bytes, sizeof bytes);
    static const size_t cuts[] = {0, 1, 7, 8, 9, 24575, 24576, 24577, 50001, 99999};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        uint32_t first = checksum_extend(0, bytes, cuts[i]);
        assert_int_equal(checksum_extend(first, bytes + cuts[i], sizeof bytes - cuts[i]), expected);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_check_value_is_that_of_crc32c),
        cmocka_unit_test(pieces_of_any_size_and_alignment_give_the_portable_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
