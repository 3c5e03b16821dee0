// The room that a Fourier transform takes, which builder and kernels agree on.
#ifndef THIMBLE_FORMAT_FOURIER_H
#define THIMBLE_FORMAT_FOURIER_H

#include <stdint.h>

enum {
    MOST_FOURIER_PADDING = 3, // a padded length is at most this many times the length
    // On the CPU each thread has room for a transform up to this long. Longer ones share a few
    // rooms.
    LONGEST_FOURIER_OF_A_THREAD = 16384,
    LONG_FOURIER_ROOMS = 4
};

// The length itself, which is at least 1, if it has no prime factor above 7. Otherwise that of the
// convolution which Bluestein's algorithm makes of it. kernels/fourier.cu has the same.
static inline int64_t fourier_padded_length(int64_t length) {
    int64_t rest = length;
    for (int factor = 2; factor <= 7; factor++) {
        while (rest % factor == 0) {
            rest /= factor;
        }
    }
    int64_t power = 4;
    while (power < length) {
        power *= 2;
    }
    return rest == 1 ? length : 3 * power >= 4 * length ? power / 2 * 3 : power * 2;
}

#endif
