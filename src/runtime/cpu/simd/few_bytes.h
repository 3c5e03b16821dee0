// Moving up to eight bytes through an integer, for instruction sets that cannot mask bytes.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_FEW_BYTES_H
#define THIMBLE_RUNTIME_CPU_SIMD_FEW_BYTES_H

#include "runtime/cpu/simd/inline.h"

#include <stdint.h>
#include <string.h>

// In both, `most` is a constant, and that many bytes take one instruction.
INLINE uint64_t load_few_bytes(const uint8_t *from, int count, int most) {
    uint64_t bytes = 0;
    if (count == most) {
        memcpy(&bytes, from, (size_t)most);
        return bytes;
    }
    for (int i = count - 1; i >= 0; i--) {
        bytes = bytes << 8 | from[i];
    }
    return bytes;
}

INLINE void store_few_bytes(uint8_t *to, uint64_t bytes, int count, int most) {
    if (count == most) {
        memcpy(to, &bytes, (size_t)most);
        return;
    }
    for (int i = 0; i < count; i++) {
        to[i] = (uint8_t)bytes;
        bytes >>= 8;
    }
}

#endif
