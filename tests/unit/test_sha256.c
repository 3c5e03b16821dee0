#include "support_scratch.h"

#include "base/status.h"
#include "builder/support/sha256.h"

// The digests are from Python's hashlib. From 56 bytes on, the padding needs another block.
static void digests_match_however_the_input_is_split(void **state) {
    (void)state;
    static const struct {
        size_t size;
        const char *digits;
    } CASES[] = {
        {0, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
        {55, "463eb28e72f82e0a96c0a4cc53690c571281131f672aa229e0d45ae59b598b59"},
        {56, "da2ae4d6b36748f2a318f23e7ab1dfdf45acdc9d049bd80e59de82a60895f562"},
        {64, "fdeab9acf3710362bd2658cdc9a29e8f9c757fcf9811603a8c447cd1d9151108"},
        {1000, "4e4c294b331f7a2099a379bec34b9f9fc03dc46ab465d998f4d683da53487e6d"},
    };
    uint8_t bytes[1000];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (uint8_t)(i % 251);
    }
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        for (size_t split = 0; split <= CASES[i].size; split++) {
            Sha256 hash = sha256_start();
            sha256_add(&hash, bytes, split);
            sha256_add(&hash, bytes + split, CASES[i].size - split);
            Digest digest = sha256_finish(&hash);
            DigestText text = digest_text(&digest);
            assert_string_equal(text.digits, CASES[i].digits);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(digests_match_however_the_input_is_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
