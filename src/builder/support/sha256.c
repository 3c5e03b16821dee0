#include "builder/support/sha256.h"

#include <stdio.h>
#include <string.h>

// The fractional parts of the cube roots of the first 64 primes.
static const uint32_t ROUND_CONSTANTS[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

Sha256 sha256_start(void) {
    // The fractional parts of the square roots of the first 8 primes.
    return (Sha256){.state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f,
                              0x9b05688c, 0x1f83d9ab, 0x5be0cd19}};
}

static uint32_t rotate(uint32_t word, int count) {
    return word >> count | word << (32 - count);
}

static void expand_block(const uint8_t block[64], uint32_t schedule[64]) {
    for (size_t i = 0; i < 16; i++) {
        const uint8_t *word = &block[4 * i];
        schedule[i] = (uint32_t)word[0] << 24 | word[1] << 16 | word[2] << 8 | word[3];
    }
    for (size_t i = 16; i < 64; i++) {
        uint32_t far = schedule[i - 15];
        uint32_t near = schedule[i - 2];
        schedule[i] = schedule[i - 16] + (rotate(far, 7) ^ rotate(far, 18) ^ far >> 3) +
                      schedule[i - 7] + (rotate(near, 17) ^ rotate(near, 19) ^ near >> 10);
    }
}

static void compress_block(Sha256 *hash) {
    uint32_t schedule[64];
    expand_block(hash->block, schedule);

    // The standard calls these words a to h.
    uint32_t words[8];
    memcpy(words, hash->state, sizeof words);
    for (int round = 0; round < 64; round++) {
        uint32_t a = words[0];
        uint32_t e = words[4];
        uint32_t choice = (e & words[5]) ^ (~e & words[6]);
        uint32_t majority = (a & words[1]) ^ (a & words[2]) ^ (words[1] & words[2]);
        uint32_t mixed = words[7] + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + choice +
                         ROUND_CONSTANTS[round] + schedule[round];
        for (int i = 7; i > 0; i--) {
            words[i] = words[i - 1];
        }
        words[4] += mixed;
        words[0] = mixed + (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + majority;
    }
    for (int i = 0; i < 8; i++) {
        hash->state[i] += words[i];
    }
}

void sha256_add(Sha256 *hash, const void *bytes, size_t size) {
    const uint8_t *next = bytes;
    while (size > 0) {
        size_t used = hash->length % sizeof hash->block;
        size_t room = sizeof hash->block - used;
        size_t taken = size < room ? size : room;
        memcpy(hash->block + used, next, taken);
        hash->length += taken;
        next += taken;
        size -= taken;
        if (taken == room) {
            compress_block(hash);
        }
    }
}

void sha256_add_string(Sha256 *hash, const char *string) {
    sha256_add(hash, string, strlen(string) + 1);
}

Digest sha256_finish(Sha256 *hash) {
    // A one bit, zeros, and the length in bits to end a block.
    uint8_t padding[72] = {0x80};
    size_t length_offset = 1 + (119 - hash->length % 64) % 64;
    for (size_t i = 0; i < 8; i++) {
        padding[length_offset + i] = (uint8_t)(hash->length * 8 >> (56 - 8 * i));
    }
    sha256_add(hash, padding, length_offset + 8);

    Digest digest;
    for (size_t i = 0; i < sizeof digest.bytes; i++) {
        digest.bytes[i] = (uint8_t)(hash->state[i / 4] >> (24 - 8 * (i % 4)));
    }
    return digest;
}

DigestText digest_text(const Digest *digest) {
    DigestText text;
    for (size_t i = 0; i < sizeof digest->bytes; i++) {
        snprintf(&text.digits[2 * i], 3, "%02x", digest->bytes[i]);
    }
    return text;
}
