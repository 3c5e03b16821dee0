// Warnings that are given once in a process.
#include "base/status.h"

#include <stdatomic.h>
#include <thimble/text.h>

// Hashes, in order of arrival, with 0 for a free place. Once it is full, new notices repeat.
static _Atomic uint64_t given[256];

// FNV-1a, and never 0.
static uint64_t hash_of(const char *text) {
    uint64_t hash = 0xcbf29ce484222325;
    for (; *text; text++) {
        hash = (hash ^ (uint8_t)*text) * 0x100000001b3;
    }
    return hash | 1;
}

void thimble_notice(const thimble_logger *logger, const char *message) {
    if (!logger || !logger->write || !message) {
        return;
    }
    uint64_t hash = hash_of(message);
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&given[i], &found, hash)) {
            break;
        }
        if (found == hash) {
            return;
        }
    }
    logger->write(logger->user, THIMBLE_LOG_WARNING, message);
}
