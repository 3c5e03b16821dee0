// What the kernels for attention share. Each keeps a row's greatest score so far, and rescales the
// row's sums when that grows.
//
// Args has:
//   int keys()
//   HAS_KEY_RANGE, int first_key(int batch, int row), and likewise end_key: others have no weight
//   float score(int batch, int row, int key, float sum)
//   HAS_SINK, float sink(int batch, int row)    one more score, which has no value
//   bool is_dropped(float total)   tells from the total of a row's weights that all count as 0
#ifndef THIMBLE_SOFTMAX_CUH
#define THIMBLE_SOFTMAX_CUH

#include "team.cuh"

// While every score so far is minus infinity, each weighs 0 and not NaN.
DEVICE float weight_of(float score, float greatest) {
    constexpr float LOG2_E = 1.44269504F;
    return quick_power_of_two(LOG2_E * (score - (greatest == -infinity() ? 0 : greatest)));
}

struct KeySpan {
    int first;
    int end;
};

template <class Args> DEVICE KeySpan keys_of_row(const Args &args, int batch, int row) {
    return KeySpan{args.first_key(batch, row), args.end_key(batch, row)};
}

DEVICE KeySpan covering(KeySpan a, KeySpan b) {
    return KeySpan{smaller(a.first, b.first), larger(a.end, b.end)};
}

DEVICE bool is_within(int key, KeySpan span) {
    return key >= span.first && key < span.end;
}

#endif
