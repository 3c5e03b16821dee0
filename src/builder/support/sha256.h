// SHA-256 (FIPS 180-4). The caches trust that equal digests mean equal content.
#ifndef THIMBLE_BUILDER_SUPPORT_SHA256_H
#define THIMBLE_BUILDER_SUPPORT_SHA256_H

#include <stddef.h>
#include <stdint.h>

typedef struct Digest {
    uint8_t bytes[32];
} Digest;

// A copy carries on from the same point.
typedef struct Sha256 {
    uint32_t state[8];
    uint8_t block[64];
    uint64_t length;
} Sha256;

Sha256 sha256_start(void);
void sha256_add(Sha256 *hash, const void *bytes, size_t size);
// With its terminating zero, so that "ab", "c" differs from "a", "bc".
void sha256_add_string(Sha256 *hash, const char *string);
Digest sha256_finish(Sha256 *hash);

typedef struct DigestText {
    char digits[2 * sizeof(Digest) + 1];
} DigestText;

DigestText digest_text(const Digest *digest);

#endif
