// Weights that are quantised in blocks, on their way into gemm.cu. They wait in registers as they
// were read, and become halves as they go to shared memory.
#ifndef THIMBLE_CODES_CUH
#define THIMBLE_CODES_CUH

#include "body.cuh"
#include "chunks.cuh"

// Eight weights, or none if `bytes` is 0.
template <int BITS, class Scale, class Zero> struct CodeChunk {
    const unsigned *words;
    const Scale *scale;
    const Zero *zero;
    Zero usual_zero;
    bool has_own_zero; // a constant
    int bytes;
};

template <int BITS, class Scale, class Zero> struct HeldCodes {
    Either<BITS == 4, unsigned, uint2> words;
    Scale scale;
    Zero zero;
};

template <int BITS, class Scale, class Zero>
DEVICE HeldCodes<BITS, Scale, Zero> words_of(CodeChunk<BITS, Scale, Zero> chunk) {
    HeldCodes<BITS, Scale, Zero> held = {};
    held.zero = chunk.usual_zero;
    if (chunk.bytes > 0) {
        held.words = *(const decltype(held.words) *)chunk.words;
        held.scale = *chunk.scale;
        if (chunk.has_own_zero) {
            held.zero = *chunk.zero;
        }
    }
    return held;
}

// They cannot be copied as they are; see gemm_fetch.cuh.
template <bool IS_REREAD, int BITS, class Scale, class Zero>
DEVICE void copy_chunk(unsigned, CodeChunk<BITS, Scale, Zero>, bool = true) {
}

DEVICE uint2 as_bytes(uint2 codes) {
    return codes;
}

DEVICE uint2 as_bytes(unsigned codes) {
    const unsigned evens = codes & 0x0f0f0f0f;
    const unsigned odds = codes >> 4 & 0x0f0f0f0f;
    return make_uint2(pick_bytes(evens, odds, 0x5140), pick_bytes(evens, odds, 0x7362));
}

// The half 0x6400 + n is 1024 + n, so taking a whole number from a code is exact.
template <int BITS, class Scale, class Zero>
DEVICE uint4 widened(HeldCodes<BITS, Scale, Zero> held) {
    constexpr unsigned ONES = 0x3c003c00;
    const float scale = read_element(&held.scale, 0, true);
    const float zero = held.zero;
    const float whole = sizeof(Zero) == 1 ? zero : 1 << (BITS - 1);
    const unsigned offsets = floats_to_halves(-1024 - whole, -1024 - whole);
    const unsigned scales = floats_to_halves(scale, scale);
    const unsigned rests =
        sizeof(Zero) == 1 ? 0 : floats_to_halves((whole - zero) * scale, (whole - zero) * scale);
    const uint2 bytes = as_bytes(held.words);
    unsigned pairs[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (OPERANDS_ARE_BFLOAT16) { // which has too few digits for that
            const float low = small_to_float(byte_in<unsigned char>(bytes, 2 * i));
            const float high = small_to_float(byte_in<unsigned char>(bytes, 2 * i + 1));
            pairs[i] = pair_of(Bfloat16(), (low - zero) * scale, (high - zero) * scale);
            continue;
        }
        const unsigned large = pick_bytes(word_in(bytes, i / 2), 0x64, i % 2 ? 0x4342 : 0x4140);
        pairs[i] = multiply_add_halves(multiply_add_halves(large, ONES, offsets), scales, rests);
    }
    return make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
}

#endif
