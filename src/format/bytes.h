// Little-endian numbers at any address, and rounding of byte counts.
#ifndef THIMBLE_FORMAT_BYTES_H
#define THIMBLE_FORMAT_BYTES_H

#include <stdint.h>

static inline uint32_t load_u32(const uint8_t *bytes) {
    uint32_t value = 0;
    for (int i = 0; i < 4; i++) {
        value |= (uint32_t)bytes[i] << (8 * i);
    }
    return value;
}

static inline uint64_t load_u64(const uint8_t *bytes) {
    return load_u32(bytes) | (uint64_t)load_u32(bytes + 4) << 32;
}

static inline void store_u32(uint8_t *bytes, uint32_t value) {
    for (int i = 0; i < 4; i++) {
        bytes[i] = (uint8_t)(value >> (8 * i));
    }
}

static inline void store_u64(uint8_t *bytes, uint64_t value) {
    store_u32(bytes, (uint32_t)value);
    store_u32(bytes + 4, (uint32_t)(value >> 32));
}

static inline uint64_t align_up(uint64_t bytes, uint64_t alignment) {
    return (bytes + alignment - 1) / alignment * alignment;
}

static inline uint64_t larger_of(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static inline uint64_t smaller_of(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

#endif
