// The positions of the flags that are set. It takes a few cycles for every 64 flags, and a few for
// each position, which is too little to share among threads.
#include "runtime/cpu/algorithms/algorithms.h"
#include "runtime/cpu/simd/inline.h"

#include <string.h>

// A bit for each of eight flags. Any byte but 0 is true.
static uint64_t eight_flags(const uint8_t *flags) {
    const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;
    uint64_t word = 0;
    memcpy(&word, flags, sizeof word);
    uint64_t top_bits = (((word & low_bits) + low_bits) | word) & ~low_bits;
    return top_bits * 0x0002040810204081 >> 56;
}

void run_compact(const AlgorithmRun *run) {
    const uint8_t *flags = run->inputs[0].data;
    int32_t *positions = run->outputs[0].data;
    int64_t length = run->arguments[COMPACT_LENGTH].integer;
    int64_t count = 0;
    int64_t at = 0;
    for (; at + 64 <= length; at += 64) {
        uint64_t set = 0;
        UNROLLED
        for (int bit = 0; bit < 64; bit += 8) {
            set |= eight_flags(flags + at + bit) << bit;
        }
        for (; set; set &= set - 1) {
            positions[count++] = (int32_t)at + __builtin_ctzll(set);
        }
    }
    for (; at < length; at++) {
        positions[count] = (int32_t)at;
        count += flags[at] != 0;
    }
    *(int64_t *)run->outputs[1].data = count;
}
