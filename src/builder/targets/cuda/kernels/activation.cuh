// A function that a convolution applies to its input on the way in, such as a normalisation. Its
// coefficients may differ by image and channel. Padding stays as it is.
//
// Args has IS_ACTIVATED, and if that is set:
//   COEFFICIENTS   for a chunk
//   void read_coefficients(int row, int chunk, float *coefficients)
//       `row` and `chunk` are as the kernel counts them for the input's chunks.
//   uint4 activate(uint4 words, const float *coefficients, bool is_input)
//       Only an input's result can overflow.
#ifndef THIMBLE_ACTIVATION_CUH
#define THIMBLE_ACTIVATION_CUH

#include "body.cuh"

// Times 0, an infinity is NaN. This takes a quarter of the instructions that the floats would.
DEVICE bool are_finite_halves(uint4 words) {
    const unsigned low = multiply_add_halves(words.y, 0, multiply_add_halves(words.x, 0, 0));
    return multiply_add_halves(words.w, 0, multiply_add_halves(words.z, 0, low)) == 0;
}

template <class Args, bool = (Args::IS_ACTIVATED != 0)> struct Activation {
    METHOD void prepare(const Args &, int, int) {
    }
    METHOD uint4 of(const Args &, uint4 words, bool) const {
        return words;
    }
};

template <class Args> struct Activation<Args, true> {
    float coefficients[Args::COEFFICIENTS > 0 ? Args::COEFFICIENTS : 1];

    METHOD void prepare(const Args &args, int row, int chunk) {
        args.read_coefficients(row, chunk, coefficients);
    }
    METHOD uint4 of(const Args &args, uint4 words, bool is_input) const {
        return args.activate(words, coefficients, is_input);
    }
};

#endif
