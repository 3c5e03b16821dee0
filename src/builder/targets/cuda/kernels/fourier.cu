// Fourier transforms by Stockham's passes of radix 7, 5, 3, 4 and 2, and of any other length by
// Bluestein's convolution. A block takes a few lines at a time, in shared memory if they fit.
//
// A long line is taken as a matrix of `height` rows, so that many blocks share it: one launch
// transforms the columns, and the next the rows. With a height of 1, the row is the line.
//
// Args has:
//   THREADS; static constexpr FourierStage stage(); the type Real
//   INPUT_PARTS, OUTPUT_PARTS and IS_INVERSE; int lines(), frames(), inner(), length(), samples(),
//   hop() and bins(), as in format/algorithm.h
//   MAY_PAD, unless the length is known to have only small factors
//   int height(); int batch(), the lines that a block takes at a time; int blocks()
//   CAPACITY, the numbers that half of the shared memory holds; MAY_SPILL if they may be too few
//   const Real *signal(), *window(); Real *result(); each of these is null unless it is needed:
//   Real *matrices(); Real *filter(); Real *spill(), with two rooms for each block
#ifndef THIMBLE_FOURIER_CU
#define THIMBLE_FOURIER_CU

#include "body.cuh"

enum FourierStage {
    FILTER,
    COLUMNS,
    ROWS
};

template <class Real> struct __align__(2 * sizeof(Real)) Complex {
    Real real;
    Real imaginary;

    METHOD Complex operator+(Complex b) const {
        return {real + b.real, imaginary + b.imaginary};
    }
    METHOD Complex operator-(Complex b) const {
        return {real - b.real, imaginary - b.imaginary};
    }
    METHOD Complex operator*(Real b) const {
        return {real * b, imaginary * b};
    }
    METHOD Complex operator*(Complex b) const {
        return {real * b.real - imaginary * b.imaginary, real * b.imaginary + imaginary * b.real};
    }
    METHOD Complex conjugate() const {
        return {real, -imaginary};
    }
    METHOD Complex times_minus_i() const {
        return {imaginary, -real};
    }
};

DEVICE Complex<float> half_turns(float count) {
    Complex<float> point = {};
    sincospif(count, &point.imaginary, &point.real);
    return point;
}

DEVICE Complex<double> half_turns(double count) {
    Complex<double> point = {};
    sincospi(count, &point.imaginary, &point.real);
    return point;
}

// As in format/fourier.h.
DEVICE int padded_length(int length) {
    int rest = length;
#pragma unroll
    for (int factor = 2; factor <= 7; factor++) {
        while (rest % factor == 0) {
            rest /= factor;
        }
    }
    int power = 4;
    while (power < length) {
        power *= 2;
    }
    return rest == 1 ? length : power / 4 * 3 >= length ? power / 2 * 3 : power * 2;
}

template <class Args> struct FourierBody {
    typedef typename Args::Real Real;
    typedef Complex<Real> Number;

    // That many steps clockwise around the unit circle.
    DEVICE Number root(int steps, int period) {
        return half_turns((Real)-2 * (Real)steps / (Real)period);
    }

    DEVICE Number chirp(int at, int length) {
        return root((int)((unsigned long long)at * at % (2U * length)), 2 * length);
    }

    // ---- Lengths with small factors ----

    // The cosine and the sine of so many steps of a circle of 3, 5 or 7.
    DEVICE Number corner(int radix, int steps) {
        constexpr double COSINES[] = {-0.5,
                                      0.30901699437494742,
                                      -0.80901699437494742,
                                      0.62348980185873353,
                                      -0.22252093395631440,
                                      -0.90096886790241913};
        constexpr double SINES[] = {0.86602540378443865, 0.95105651629515357, 0.58778525229247313,
                                    0.78183148246802981, 0.97492791218182361, 0.43388373911755812};
        const bool is_below = 2 * steps > radix;
        const int at = radix * radix / 16 + (is_below ? radix - steps : steps) - 1;
        return {(Real)COSINES[at], (Real)(is_below ? -SINES[at] : SINES[at])};
    }

    DEVICE void butterfly(const Number (&x)[2], Number *y) {
        y[0] = x[0] + x[1];
        y[1] = x[0] - x[1];
    }

    DEVICE void butterfly(const Number (&x)[4], Number *y) {
        const Number turned = (x[1] - x[3]).times_minus_i();
        y[0] = (x[0] + x[2]) + (x[1] + x[3]);
        y[1] = (x[0] - x[2]) + turned;
        y[2] = (x[0] + x[2]) - (x[1] + x[3]);
        y[3] = (x[0] - x[2]) - turned;
    }

    template <int RADIX> DEVICE void butterfly(const Number (&x)[RADIX], Number *y) {
        y[0] = x[0];
#pragma unroll
        for (int k = 1; k <= RADIX / 2; k++) {
            Number even = x[0];
            Number odd = {};
#pragma unroll
            for (int j = 1; j <= RADIX / 2; j++) {
                const Number point = corner(RADIX, j * k % RADIX);
                even = even + (x[j] + x[RADIX - j]) * point.real;
                odd = odd + (x[j] - x[RADIX - j]) * point.imaginary;
            }
            y[0] = y[0] + (x[k] + x[RADIX - k]);
            y[k] = even + odd.times_minus_i();
            y[RADIX - k] = even - odd.times_minus_i();
        }
    }

    // A block's lines between two passes.
    struct Lines {
        int count;
        int size;
        Number *values;
        Number *spare;
    };

    template <int RADIX> DEVICE void make_passes(Lines &lines, unsigned &stride) {
        const unsigned span = lines.size / RADIX;
        for (; lines.size / stride % RADIX == 0; stride *= RADIX) {
            for (unsigned item = threadIdx.x; item < lines.count * span; item += Args::THREADS) {
                const unsigned start = item / span * lines.size;
                const unsigned at = item % span;
                const unsigned base = at - at % stride;
                Number x[RADIX];
                Number y[RADIX];
#pragma unroll
                for (int j = 0; j < RADIX; j++) {
                    x[j] = lines.values[start + at + j * span];
                }
                butterfly(x, y);
                const Number step = root(base, lines.size);
                Number twiddle = step;
                Number *to = lines.spare + start + at + (RADIX - 1) * base;
                *to = y[0];
#pragma unroll
                for (int k = 1; k < RADIX; k++) {
                    to[k * stride] = y[k] * twiddle;
                    twiddle = twiddle * step;
                }
            }
            block_barrier();
            lines = {lines.count, lines.size, lines.spare, lines.values};
        }
    }

    // Odd radices come first, which keeps the middle bin of a real signal exactly real.
    DEVICE void transform(Lines &lines) {
        unsigned stride = 1;
        block_barrier();
        make_passes<7>(lines, stride);
        make_passes<5>(lines, stride);
        make_passes<3>(lines, stride);
        make_passes<4>(lines, stride);
        make_passes<2>(lines, stride);
    }

    // ---- Reading and writing. An inverse is a transform between two conjugations. ----

    DEVICE Number read_signal(const Args &args, unsigned line, int time) {
        const bool is_mirrored = Args::OUTPUT_PARTS == 1 && 2 * time > args.length();
        const unsigned frame = line / args.inner();
        const int sample =
            frame % args.frames() * args.hop() + (is_mirrored ? args.length() - time : time);
        if (sample >= args.samples()) {
            return {};
        }
        const unsigned row = frame / args.frames() * args.samples() + sample;
        const Real *at =
            args.signal() + (row * args.inner() + line % args.inner()) * Args::INPUT_PARTS;
        Number x = {at[0], Args::INPUT_PARTS == 2 ? at[1] : 0};
        x = args.window() ? x * args.window()[time] : x;
        return is_mirrored == (Args::IS_INVERSE != 0) ? x : x.conjugate();
    }

    DEVICE void write_result(const Args &args, unsigned line, int bin, Number y) {
        if (bin < args.bins()) {
            const unsigned row = line / args.inner() * args.bins() + bin;
            Real *at =
                args.result() + (row * args.inner() + line % args.inner()) * Args::OUTPUT_PARTS;
            y = Args::IS_INVERSE ? y.conjugate() * (1 / (Real)args.length()) : y;
            at[Args::OUTPUT_PARTS - 1] = y.imaginary;
            at[0] = y.real;
        }
    }

    DEVICE int width(const Args &args) {
        return args.length() / args.height();
    }

    DEVICE Number load(const Args &args, unsigned line, int at) {
        if (Args::stage() == COLUMNS) {
            return read_signal(args, line / width(args), at * width(args) + line % width(args));
        }
        return args.height() > 1 ? ((const Number *)args.matrices())[line * width(args) + at]
                                 : read_signal(args, line, at);
    }

    DEVICE void store(const Args &args, unsigned line, int at, Number y) {
        if (Args::stage() == COLUMNS) {
            const int column = line % width(args);
            const unsigned row = line / width(args) * args.height() + at;
            ((Number *)args.matrices())[row * width(args) + column] =
                y * root(at * column, args.length());
        } else {
            write_result(args, line / args.height(), at * args.height() + line % args.height(), y);
        }
    }

    // ---- Any length ----

    DEVICE void make_filter(const Args &args, Lines lines, int length) {
        for (int i = threadIdx.x; i < lines.size; i += Args::THREADS) {
            const int distance = smaller(i, lines.size - i);
            lines.values[i] = distance < length ? chirp(distance, length).conjugate() : Number{};
        }
        transform(lines);
        for (int i = threadIdx.x; i < lines.size; i += Args::THREADS) {
            ((Number *)args.filter())[i] = lines.values[i] * (1 / (Real)lines.size);
        }
    }

    // A convolution's second transform goes back, since it is between two conjugations.
    DEVICE void transform_lines(const Args &args, Lines lines, int first, int length) {
        const unsigned size = lines.size;
        const bool convolves = lines.size != length;
        for (unsigned i = threadIdx.x; i < lines.count * size; i += Args::THREADS) {
            const int at = i % size;
            const Number x = at < length ? load(args, first + i / size, at) : Number{};
            lines.values[i] = convolves ? x * chirp(at, length) : x;
        }
        transform(lines);
        if (convolves) {
            for (unsigned i = threadIdx.x; i < lines.count * size; i += Args::THREADS) {
                lines.values[i] =
                    (lines.values[i] * ((const Number *)args.filter())[i % size]).conjugate();
            }
            transform(lines);
        }
        for (unsigned i = threadIdx.x; i < lines.count * size; i += Args::THREADS) {
            const int at = i % size;
            const Number y = lines.values[i];
            if (at < length) {
                store(args, first + i / size, at,
                      convolves ? y.conjugate() * chirp(at, length) : y);
            }
        }
        block_barrier();
    }

    DEVICE void run(const Args &args, unsigned block, char *shared) {
        const int length = Args::stage() == COLUMNS ? args.height() : width(args);
        if (length < 1) {
            return;
        }
        const int size = Args::MAY_PAD ? padded_length(length) : length;
        const int room = args.batch() * size;
        Number *values = Args::MAY_SPILL && room > Args::CAPACITY
                             ? (Number *)args.spill() + (size_t)block * 2 * room
                             : (Number *)shared;
        if (Args::stage() == FILTER) {
            if (size != length) {
                make_filter(args, {1, size, values, values + room}, length);
            }
            return;
        }
        const int total = args.lines() * (args.length() / length);
        for (int first = block * args.batch(); first < total;
             first += args.blocks() * args.batch()) {
            const int count = smaller(args.batch(), total - first);
            transform_lines(args, {count, size, values, values + room}, first, length);
        }
    }
};

template <class Args> DEVICE void run_fourier(const Args &args, unsigned block, char *shared) {
    FourierBody<Args>::run(args, block, shared);
}

#endif
