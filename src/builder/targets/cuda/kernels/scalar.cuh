// What generated code calls: element types, reads and writes, and the operations that C lacks.
#ifndef THIMBLE_SCALAR_CUH
#define THIMBLE_SCALAR_CUH

#include "angles.cuh"
#include "ptx.cuh"

// ---- Elements ----

struct Half {
    unsigned short bits;
};

struct Bfloat16 {
    unsigned short bits;
};

// What tensor cores multiply.
#if OPERANDS_ARE_BFLOAT16
typedef Bfloat16 ShortFloat;
#else
typedef Half ShortFloat;
#endif

struct Boolean {
    unsigned char byte;
};

DEVICE float infinity() {
    return __int_as_float(0x7f800000);
}

DEVICE float not_a_number() {
    return __int_as_float(0x7fc00000);
}

// An element, or 0 without touching memory where it is not valid.
template <class Element, class Offset>
DEVICE Element read_element(const Element *tensor, Offset offset, bool is_valid) {
    return is_valid ? tensor[offset] : (Element)0;
}

template <class Offset>
DEVICE float read_element(const Half *tensor, Offset offset, bool is_valid) {
    return half_to_float(is_valid ? tensor[offset].bits : 0);
}

template <class Offset>
DEVICE float read_element(const Bfloat16 *tensor, Offset offset, bool is_valid) {
    return __uint_as_float(is_valid ? (unsigned)tensor[offset].bits << 16 : 0);
}

template <class Offset>
DEVICE int read_element(const Boolean *tensor, Offset offset, bool is_valid) {
    return is_valid && tensor[offset].byte != 0;
}

template <class Vector, class Element, class Offset>
DEVICE Vector read_vector(const Element *tensor, Offset offset, bool is_valid) {
    Vector vector = {};
    if (is_valid) {
        vector = *(const Vector *)(tensor + offset);
    }
    return vector;
}

DEVICE unsigned word_in(unsigned vector, int) {
    return vector;
}

DEVICE unsigned word_in(uint2 vector, int index) {
    return index == 0 ? vector.x : vector.y;
}

DEVICE unsigned word_in(uint4 vector, int index) {
    return index < 2 ? (index == 0 ? vector.x : vector.y) : (index == 2 ? vector.z : vector.w);
}

template <class Vector> DEVICE float float_in(Vector vector, int lane) {
    return __uint_as_float(word_in(vector, lane));
}

template <class Vector> DEVICE float half_in(Vector vector, int lane) {
    return half_to_float((unsigned short)(word_in(vector, lane / 2) >> (lane % 2 * 16)));
}

template <class Vector> DEVICE float bfloat_in(Vector vector, int lane) {
    const unsigned word = word_in(vector, lane / 2);
    return __uint_as_float(lane % 2 ? word & 0xffff0000 : word << 16);
}

template <class Vector> DEVICE float short_float_in(Vector vector, int lane) {
    return OPERANDS_ARE_BFLOAT16 ? bfloat_in(vector, lane) : half_in(vector, lane);
}

template <class Byte, class Vector> DEVICE int byte_in(Vector vector, int lane) {
    return (Byte)(word_in(vector, lane / 4) >> (lane % 4 * 8));
}

// For an integer below 2^22. Most GPUs convert at an eighth of the rate at which they add.
DEVICE float small_to_float(int value) {
    return __int_as_float(0x4b400000 + value) - 12582912.0F;
}

// round(steps) + ZERO, not yet held within a byte's range. NaN gives 0, as on the CPU.
template <int ZERO> DEVICE int quantize(float steps) {
    constexpr float ROUNDER = 12582912.0F; // floats near it are whole numbers
    return round_to_int(ZERO == 0 ? steps : __fadd_rn(steps, ROUNDER) - (ROUNDER - ZERO));
}

// These hold each integer within the byte's range.
template <class Byte> DEVICE void write_bytes_at(Byte *place, int a, int b, int c, int d) {
    *(unsigned *)place = pack_bytes<((Byte)-1 < 0)>(a, b, c, d);
}

template <class Byte>
DEVICE void write_bytes_at(Byte *place, int a, int b, int c, int d, int e, int f, int g, int h) {
    constexpr bool IS_SIGNED = (Byte)-1 < 0;
    *(uint2 *)place =
        make_uint2(pack_bytes<IS_SIGNED>(a, b, c, d), pack_bytes<IS_SIGNED>(e, f, g, h));
}

template <class Element, class Value> DEVICE void write_at(Element *place, Value value) {
    *place = (Element)value;
}

template <class Value> DEVICE void write_at(Boolean *place, Value value) {
    place->byte = value != 0;
}

DEVICE float round_to_float16(float value) {
    return half_to_float(float_to_half(value));
}

DEVICE float round_to_bfloat16(float value) {
    const unsigned bits = __float_as_uint(value);
    return value != value ? not_a_number()
                          : __uint_as_float((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
}

DEVICE void write_at(Bfloat16 *place, float value) {
    place->bits = __float_as_uint(round_to_bfloat16(value)) >> 16;
}

DEVICE void write_at(Half *place, float value) {
    place->bits = float_to_half(value);
}

// Two elements in one word, `low` at the lower address.
DEVICE unsigned pair_of(Half, float low, float high) {
    return floats_to_halves(low, high);
}

DEVICE unsigned pair_of(Bfloat16, float low, float high) {
#if __CUDA_ARCH__ >= 800
    return convert_to_bfloats(low, high);
#else
    return __float_as_uint(round_to_bfloat16(low)) >> 16 | __float_as_uint(round_to_bfloat16(high));
#endif
}

template <class Short> DEVICE void write_at(Short *place, float a, float b) {
    *(unsigned *)place = pair_of(Short(), a, b);
}

template <class Short> DEVICE void write_at(Short *place, float a, float b, float c, float d) {
    *(uint2 *)place = make_uint2(pair_of(Short(), a, b), pair_of(Short(), c, d));
}

template <class Short>
DEVICE void write_at(Short *place, float a, float b, float c, float d, float e, float f, float g,
                     float h) {
    *(uint4 *)place = make_uint4(pair_of(Short(), a, b), pair_of(Short(), c, d),
                                 pair_of(Short(), e, f), pair_of(Short(), g, h));
}

DEVICE void write_at(float *place, float a, float b) {
    *(float2 *)place = make_float2(a, b);
}

DEVICE void write_at(float *place, float a, float b, float c, float d) {
    *(float4 *)place = make_float4(a, b, c, d);
}

// ---- Checks. A slot is in the host's memory, and is touched only when its check fails. ----

DEVICE void report_to(long long *slot, long long value) {
    if (value != 0) {
        *slot = value;
    }
}

// Times 0, an infinity is NaN, which fmaxf passes over.
DEVICE float finite_magnitude(float value) {
    return fabsf(fmaf(value, 0, value));
}

template <class... Rest> DEVICE float finite_magnitude(float first, float second, Rest... rest) {
    return fmaxf(finite_magnitude(first), finite_magnitude(second, rest...));
}

template <class... Values> DEVICE void check_halves(long long *slot, Values... values) {
    const float first_to_round_to_infinity = 65520;
    report_to(slot, finite_magnitude(values...) >= first_to_round_to_infinity);
}

// ---- Operands and results of products ----

// Up to 16 consecutive bytes of a product's operand; the rest of the 16 count as 0.
struct Chunk {
    const void *address;
    int bytes;
    bool may_be_cut; // a constant: `bytes` can be other than 0 and 16
};

// Eight weights of one byte, which become halves on their way to a product; or none.
struct NarrowChunk {
    const void *address;
    int bytes;
};

DEVICE uint4 words_of(float a, float b, float c, float d) {
    return make_uint4(__float_as_uint(a), __float_as_uint(b), __float_as_uint(c),
                      __float_as_uint(d));
}

// A row of a product's result. A convolution in patches counts the pixels along a row separately.
struct Spot {
    int batch;
    int row;
    int pixel;
};

// ---- Integers, as format/operation.h defines them ----

template <class Integer> DEVICE Integer smaller(Integer a, Integer b) {
    return a < b ? a : b;
}

template <class Integer> DEVICE Integer larger(Integer a, Integer b) {
    return a > b ? a : b;
}

DEVICE long long wrapping_add(long long a, long long b) {
    return (long long)((unsigned long long)a + (unsigned long long)b);
}

DEVICE long long wrapping_multiply(long long a, long long b) {
    return (long long)((unsigned long long)a * (unsigned long long)b);
}

template <class Integer> DEVICE Integer floor_divide(Integer a, Integer b) {
    if (b == 0 || b == -1) {
        return (Integer)wrapping_multiply(a, b);
    }
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

template <class Integer> DEVICE Integer modulo(Integer a, Integer b) {
    if (b == 0 || b == -1) {
        return 0;
    }
    const Integer remainder = a % b;
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

// a / d for 0 <= a < 2^31, where the host has worked out reciprocal = 2^62 / d + 1.
DEVICE int divide_by_reciprocal(int a, long long reciprocal) {
    const unsigned long long low = (unsigned long long)(unsigned)a * (unsigned)reciprocal;
    const unsigned long long high = (unsigned long long)(unsigned)a * (unsigned)(reciprocal >> 32);
    return (int)((high + (low >> 32)) >> 30);
}

DEVICE long long integer_pow(long long base, long long exponent) {
    if (exponent < 0 && base != 1 && base != -1) {
        return 0;
    }
    long long result = 1;
    for (unsigned long long bits = exponent; bits; bits >>= 1) {
        result = bits & 1 ? wrapping_multiply(result, base) : result;
        base = wrapping_multiply(base, base);
    }
    return result;
}

DEVICE long long integer_shift_left(unsigned long long a, unsigned long long count) {
    return count < 64 ? (long long)(a << count) : 0;
}

DEVICE long long integer_shift_right(unsigned long long a, unsigned long long count) {
    return count < 64 ? (long long)(a >> count) : 0;
}

template <class Real> DEVICE long long to_integer(Real value) {
    const long long most = 0x7fffffffffffffffLL;
    if (value > -(Real)most && value < (Real)most) {
        return (long long)value;
    }
    return value != value ? 0 : value > 0 ? most : -most - 1;
}

// ---- Floats ----

DEVICE double min_or_nan(double a, double b) {
    return a < b || a != a ? a : b;
}

DEVICE double max_or_nan(double a, double b) {
    return a > b || a != a ? a : b;
}

DEVICE long long min_or_nan(long long a, long long b) {
    return smaller(a, b);
}

DEVICE long long max_or_nan(long long a, long long b) {
    return larger(a, b);
}

DEVICE double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

DEVICE float sigmoidf(float x) {
    return 1 / (1 + expf(-x));
}

// Within 2e-6, in half of erff's instructions. The polynomial is the logarithm of erfc.
DEVICE float quick_erf(float x) {
    const float a = fabsf(x);
    const float tail = fmaf(fmaf(-2.86573090e-3F, a, 2.94258726e-2F), a, -0.148620429F);
    const float exponent = fmaf(fmaf(tail, a, -0.918460982F), a, -1.62790415F) * a;
    const float far = copysignf(1 - quick_power_of_two(exponent), x); // or it would be a branch
    return a < 1.0F / 256 ? 1.12837917F * x : far;
}

DEVICE float quick_sigmoid(float x) {
    return quick_reciprocal(1 + quick_power_of_two(x * -1.44269504F));
}

#endif
