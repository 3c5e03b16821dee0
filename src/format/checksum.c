#include "format/checksum.h"

#include <stdbool.h>
#include <string.h>

// Polynomials are bit-reversed: the top bit is the constant term.
static const uint32_t CASTAGNOLI = 0x82f63b78;

static uint32_t times_x(uint32_t polynomial) {
    return (polynomial >> 1) ^ (polynomial & 1 ? CASTAGNOLI : 0);
}

uint32_t checksum_extend_portably(uint32_t checksum, const void *bytes, size_t size) {
    // Filling the table costs as much as a few hundred bytes, and spares the library shared state.
    uint32_t table[256];
    for (uint32_t byte = 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++) {
            table[byte] = times_x(table[byte]);
        }
    }
    const uint8_t *data = bytes;
    uint32_t state = ~checksum;
    for (size_t i = 0; i < size; i++) {
        state = (state >> 8) ^ table[(state ^ data[i]) & 0xff];
    }
    return ~state;
}

#if defined(__x86_64__)

#include <nmmintrin.h>
#define WITH_CRC_INSTRUCTION __attribute__((target("sse4.2")))

static bool has_crc_instruction(void) {
    return __builtin_cpu_supports("sse4.2");
}

WITH_CRC_INSTRUCTION static inline uint32_t add_word(uint32_t state, uint64_t word) {
    return (uint32_t)_mm_crc32_u64(state, word);
}

WITH_CRC_INSTRUCTION static inline uint32_t add_byte(uint32_t state, uint8_t byte) {
    return _mm_crc32_u8(state, byte);
}

#elif defined(__aarch64__) && defined(__linux__)

#include <asm/hwcap.h> // which sys/auxv.h leaves out before glibc 2.24
#include <sys/auxv.h>
// Inline assembly, because GCC 7 and Clang disagree on how to enable the intrinsics.
#define WITH_CRC_INSTRUCTION

static bool has_crc_instruction(void) {
    return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0;
}

static inline uint32_t add_word(uint32_t state, uint64_t word) {
    __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(state) : "r"(word));
    return state;
}

static inline uint32_t add_byte(uint32_t state, uint8_t byte) {
    __asm__(".arch_extension crc\n\tcrc32cb %w0, %w0, %w1" : "+r"(state) : "r"(byte));
    return state;
}

#endif

#ifdef WITH_CRC_INSTRUCTION

enum {
    // Below this, joining three lanes costs more than they save.
    MIN_LANE_BYTES = 8192
};

static uint32_t multiply(uint32_t a, uint32_t b) {
    uint32_t product = 0;
    for (uint32_t term = 0x80000000U; term != 0; term >>= 1) {
        product ^= a & term ? b : 0;
        b = times_x(b);
    }
    return product;
}

// What a state is multiplied by when `count` zero bytes follow.
static uint32_t shift_by_bytes(size_t count) {
    uint32_t result = 0x80000000U;
    for (uint32_t power = 0x80000000U >> 8; count != 0; count >>= 1) {
        if (count & 1) {
            result = multiply(result, power);
        }
        power = multiply(power, power);
    }
    return result;
}

static inline uint64_t word_at(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

WITH_CRC_INSTRUCTION static uint32_t extend_by_instruction(uint32_t checksum, const uint8_t *bytes,
                                                           size_t size) {
    uint32_t state = ~checksum;
    size_t done = 0;

    // The instruction takes three cycles but can start on each, so three lanes run side by side.
    size_t lane = size / 24 * 8;
    if (lane >= MIN_LANE_BYTES) {
        uint32_t second = 0;
        uint32_t third = 0;
        for (size_t i = 0; i < lane; i += 8) {
            state = add_word(state, word_at(bytes + i));
            second = add_word(second, word_at(bytes + lane + i));
            third = add_word(third, word_at(bytes + 2 * lane + i));
        }
        uint32_t shift = shift_by_bytes(lane);
        state = multiply(multiply(state, shift) ^ second, shift) ^ third;
        done = 3 * lane;
    }
    for (; size - done >= 8; done += 8) {
        state = add_word(state, word_at(bytes + done));
    }
    for (; done < size; done++) {
        state = add_byte(state, bytes[done]);
    }
    return ~state;
}

#endif

uint32_t checksum_extend(uint32_t checksum, const void *bytes, size_t size) {
#ifdef WITH_CRC_INSTRUCTION
    if (has_crc_instruction()) {
        return extend_by_instruction(checksum, bytes, size);
    }
#endif
    return checksum_extend_portably(checksum, bytes, size);
}
