#include "base/element.h"

#include "base/status.h"

#include <math.h>
#include <string.h>

typedef struct TypeTraits {
    const char *name;
    size_t size;
    bool is_float;
} TypeTraits;

static const TypeTraits TYPES[] = {
    [THIMBLE_FLOAT32] = {"float32", 4, true},   [THIMBLE_UINT8] = {"uint8", 1, false},
    [THIMBLE_INT8] = {"int8", 1, false},        [THIMBLE_UINT16] = {"uint16", 2, false},
    [THIMBLE_INT16] = {"int16", 2, false},      [THIMBLE_INT32] = {"int32", 4, false},
    [THIMBLE_INT64] = {"int64", 8, false},      [THIMBLE_BOOL] = {"bool", 1, false},
    [THIMBLE_FLOAT16] = {"float16", 2, true},   [THIMBLE_FLOAT64] = {"float64", 8, true},
    [THIMBLE_UINT32] = {"uint32", 4, false},    [THIMBLE_UINT64] = {"uint64", 8, false},
    [THIMBLE_BFLOAT16] = {"bfloat16", 2, true},
};

size_t type_size(thimble_type type) {
    return (size_t)type < COUNT_OF(TYPES) ? TYPES[type].size : 0;
}

const char *type_name(thimble_type type) {
    return type_size(type) ? TYPES[type].name : "unknown";
}

bool type_is_float(thimble_type type) {
    return type_size(type) && TYPES[type].is_float;
}

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

enum {
    FLOAT_INFINITY = 0x7f800000,
    DROPPED_BITS = 13,                       // float32 has this many more mantissa bits
    EXPONENT_SHIFT = (127 - 15) << 23,       // the difference between the exponent biases
    SMALLEST_NORMAL_HALF = (127 - 14) << 23, // as float32 bits
    ROUNDS_TO_INFINITY = 0x477ff000,         // 65520
};

float float16_to_float(uint16_t bits) {
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16;
    uint32_t magnitude = bits & 0x7fff;
    if (magnitude >= 0x7c00) {
        return float_of(sign | FLOAT_INFINITY | magnitude << DROPPED_BITS);
    }
    if (magnitude < 0x0400) {
        return float_of(sign | bits_of((float)magnitude * 0x1p-24F));
    }
    return float_of(sign | ((magnitude << DROPPED_BITS) + EXPONENT_SHIFT));
}

static uint32_t shift_to_nearest_even(uint32_t bits, int shift) {
    uint32_t is_odd = (bits >> shift) & 1;
    return (bits + (1U << (shift - 1)) - 1 + is_odd) >> shift;
}

uint16_t float_to_float16(float value) {
    uint32_t sign = (bits_of(value) >> 16) & 0x8000;
    uint32_t magnitude = bits_of(value) & 0x7fffffff;
    if (magnitude >= ROUNDS_TO_INFINITY) {
        return (uint16_t)(sign | (isnan(value) ? 0x7e00 : 0x7c00));
    }
    if (magnitude < SMALLEST_NORMAL_HALF) {
        // Floats next to 0.5 are 2^-24 apart, as subnormal halves are, so the addition rounds.
        return (uint16_t)(sign | (bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F)));
    }
    return (uint16_t)(sign | shift_to_nearest_even(magnitude - EXPONENT_SHIFT, DROPPED_BITS));
}

float bfloat16_to_float(uint16_t bits) {
    return float_of((uint32_t)bits << 16);
}

uint16_t float_to_bfloat16(float value) {
    return isnan(value) ? 0x7fc0 : (uint16_t)shift_to_nearest_even(bits_of(value), 16);
}
