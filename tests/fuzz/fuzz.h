// What the fuzz targets share. scripts/fuzz.sh builds and runs them.
#ifndef THIMBLE_TESTS_FUZZ_H
#define THIMBLE_TESTS_FUZZ_H

#include "base/status.h"

#include <stdio.h>
#include <stdlib.h>

// libFuzzer calls this with each input.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool holds, const char *complaint) {
    if (!holds) {
        fprintf(stderr, "finding: %s\n", complaint);
        abort();
    }
}

// Bad input may be refused, but only with a message, and never as Thimble's own fault.
static inline bool is_accepted(thimble_status status, const thimble_error *error) {
    if (status != THIMBLE_OK) {
        require(error->status == status && error->message[0], "a refusal has no message");
        require(status != THIMBLE_ERROR_INTERNAL, error->message);
    }
    return status == THIMBLE_OK;
}

#endif
