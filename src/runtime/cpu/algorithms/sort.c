#include "runtime/cpu/algorithms/sort.h"

#include "runtime/cpu/simd/inline.h"

#include <assert.h>

static_assert(2 * sizeof(SortItem) == CPU_SORT_BYTES, "an item and its spare");

// Every processor has vectors of this width, and the filter soon waits for memory.
typedef float FourFloats __attribute__((vector_size(16)));
typedef int64_t TwoMasks __attribute__((vector_size(16)));

INLINE bool are_sixteen_below(const float *x, float sign, float bound) {
    TwoMasks are_below = {-1, -1};
    UNROLLED
    for (int i = 0; i < 16; i += 4) {
        FourFloats four;
        memcpy(&four, x + i, sizeof four);
        are_below &= (TwoMasks)(four * sign < bound);
    }
    return (are_below[0] & are_below[1]) == -1;
}

int filter_floats(const float *x, int count, float sign, float bound, int *positions) {
    int found = 0;
    int at = 0;
    for (; at + 16 <= count; at += 16) {
        if (!are_sixteen_below(x + at, sign, bound)) {
            UNROLLED
            for (int i = 0; i < 16; i++) {
                positions[found] = at + i;
                found += !(x[at + i] * sign < bound);
            }
        }
    }
    for (; at < count; at++) {
        positions[found] = at;
        found += !(x[at] * sign < bound);
    }
    return found;
}

int first_not_below(const float *x, int count, float sign, float bound) {
    int at = 0;
    while (at + 16 < count && are_sixteen_below(x + at, sign, bound)) {
        at += 16;
    }
    while (at + 1 < count && x[at] * sign < bound) {
        at++;
    }
    return at;
}

static void insertion_sort(SortItem *items, int64_t count, int64_t wanted) {
    for (int64_t i = 1; i < count; i++) {
        const SortItem item = items[i];
        int64_t place = smaller(i, wanted);
        for (; place > 0 && item.key < items[place - 1].key; place--) {
            items[place] = items[place - 1];
        }
        items[place] = item;
    }
}

// From the lowest digit up, over only the bits that the range of the keys needs.
static void radix_sort(SortItem *items, SortItem *spare, int64_t count) {
    enum {
        NARROW_DIGIT = 8,
        WIDE_DIGIT = 11
    };
    uint64_t least = UINT64_MAX;
    uint64_t greatest = 0;
    for (int64_t i = 0; i < count; i++) {
        least = items[i].key < least ? items[i].key : least;
        greatest = items[i].key > greatest ? items[i].key : greatest;
    }
    if (least == greatest) {
        return;
    }
    int bits = 64 - __builtin_clzll(greatest - least);
    int step = (int)even_part(bits, count < 1 << WIDE_DIGIT ? NARROW_DIGIT : WIDE_DIGIT, 1);
    uint32_t mask = (1U << step) - 1;
    SortItem *from = items;
    for (int shift = 0; shift < bits; shift += step) {
        uint32_t places[1 << WIDE_DIGIT];
        memset(places, 0, sizeof *places << step);
        for (int64_t i = 0; i < count; i++) {
            places[(from[i].key - least) >> shift & mask]++;
        }
        for (uint32_t digit = 0, before = 0; digit <= mask; digit++) {
            uint32_t own = places[digit];
            places[digit] = before;
            before += own;
        }
        SortItem *to = from == items ? spare : items;
        for (int64_t i = 0; i < count; i++) {
            to[places[(from[i].key - least) >> shift & mask]++] = from[i];
        }
        from = to;
    }
    if (from != items) {
        memcpy(items, from, (size_t)count * sizeof *items);
    }
}

void sort_items(SortItem *items, SortItem *spare, int64_t count, int64_t wanted) {
    if (count <= 32 || wanted <= 12) {
        insertion_sort(items, count, wanted);
    } else {
        radix_sort(items, spare, count);
    }
}
