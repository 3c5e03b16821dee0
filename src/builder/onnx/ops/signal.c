// Windows and Fourier transforms.
#include "builder/ir/algorithms/fourier.h"
#include "builder/ir/views.h"
#include "builder/onnx/formula.h"

#include <float.h>
#include <math.h>

static const Expr *as_double(const Expr *x) {
    return expr_convert(x, VALUE_DOUBLE);
}

// 2 pi * position / period
static const Expr *angle_of(const Expr *position, const Expr *period) {
    return expr_divide(scaled(as_double(position), 2 * PI), as_double(period));
}

// ---- Windows ----

static void cosine_window(Call *call, double constant, double first, double second) {
    const Expr *size = checked_dim(call, known_value(call, 0));
    const Expr *period = flag_attribute(call, "periodic", true) ? size : expr_plus(size, -1);
    const Expr *angle = angle_of(expr_index(0, size), period);
    const Expr *value = shifted(scaled(expr_unary(OP_COS, angle), -first), constant);
    if (second != 0) {
        value = expr_add(value, scaled(expr_unary(OP_COS, scaled(angle, 2)), second));
    }
    thimble_type type = type_attribute(call, "output_datatype", THIMBLE_FLOAT32);
    set_output(call, 0, graph_map(call->graph, type, &SHAPE(size), value));
}

static void lower_hann_window(Call *call) {
    cosine_window(call, 0.5, 0.5, 0);
}

static void lower_exact_hamming_window(Call *call) {
    cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
}

static void lower_hamming_window(Call *call) {
    cosine_window(call, real_attribute(call, "alpha", 0.54), real_attribute(call, "beta", 0.46), 0);
}

static void lower_blackman_window(Call *call) {
    cosine_window(call, 0.42, 0.5, 0.08);
}

// But for a factor.
static const Expr *in_mels(const Expr *hertz) {
    const Expr *wide = as_double(hertz);
    return expr_unary(OP_LOG1P, expr_divide(wide, number_like(wide, 700)));
}

// The bin of a triangle's corner. Corners are evenly spaced in mels.
static const Expr *mel_corner(const Call *call, const Expr *corner, const Expr *bands) {
    const Expr *low = in_mels(known_value(call, 3));
    const Expr *high = in_mels(known_value(call, 4));
    const Expr *share = expr_divide(as_double(corner), as_double(expr_plus(bands, 2)));
    const Expr *mels = expr_add(expr_multiply(share, expr_subtract(high, low)), low);
    const Expr *bins_per_hertz =
        expr_divide(shifted(as_double(known_value(call, 1)), 1), as_double(known_value(call, 2)));
    const Expr *hertz = scaled(expr_unary(OP_EXPM1, mels), 700);
    return expr_unary(OP_FLOOR, expr_multiply(hertz, bins_per_hertz));
}

static void lower_mel_weight_matrix(Call *call) {
    const Expr *bands = checked_dim(call, known_value(call, 0));
    const Expr *length = checked_dim(call, known_value(call, 1));
    Shape shape = SHAPE(expr_plus(quotient_by(length, 2), 1), bands);
    Point point = point_in(&shape);
    const Expr *bin = as_double(point.at[0]);
    const Expr *peak = mel_corner(call, expr_plus(point.at[1], 1), bands);
    const Expr *foot = expr_select(expr_less(bin, peak), mel_corner(call, point.at[1], bands),
                                   mel_corner(call, expr_plus(point.at[1], 2), bands));
    const Expr *slope = expr_divide(expr_subtract(bin, foot), expr_subtract(peak, foot));
    const Expr *weight = expr_select(expr_equal(bin, peak), number_like(bin, 1),
                                     expr_max(slope, number_like(bin, 0)));
    weight = expr_select(expr_or(expr_not(expr_equal(peak, foot)), expr_equal(bin, peak)), weight,
                         number_like(bin, 0));
    thimble_type type = type_attribute(call, "output_datatype", THIMBLE_FLOAT32);
    set_output(call, 0, graph_map(call->graph, type, &shape, weight));
}

// ---- Transforms ----

static bool is_complex(const Call *call, const Tensor *x) {
    int64_t parts = fixed_size(call, x->shape.dims[x->shape.rank - 1], "the last dimension");
    if (parts != 1 && parts != 2) {
        call_fail(call, "the last dimension is %" PRId64 ", but must be 1 (real) or 2 (complex)",
                  parts);
    }
    return parts == 2;
}

static Tensor *fourier_transform(const Call *call, const Fourier *transform) {
    if (is_complex(call, transform->signal) && transform->is_one_sided && !transform->is_inverse) {
        call_fail(call, "a complex signal has no one-sided spectrum");
    }
    return graph_fourier(transform);
}

static const Expr *positive_size(const Call *call, const Expr *size, const char *subject) {
    size = checked_dim(call, size);
    graph_require_at_most(call->graph, number_like(size, 1), size, subject);
    return size;
}

static void lower_dft(Call *call) {
    Tensor *x = ranked_input(call, 0, 2, MAX_RANK);
    int64_t axis = call->opset >= 20 ? -2 : integer_attribute(call, "axis", 1);
    Fourier transform = {
        .signal = x,
        .axis =
            checked_axis(call, call_input(call, 2) ? known_integer(call, 2) : axis, x->shape.rank),
        .is_inverse = flag_attribute(call, "inverse", false),
        .is_one_sided = flag_attribute(call, "onesided", false),
    };
    if (transform.axis == x->shape.rank - 1) {
        call_fail(call, "the last axis holds the parts of a complex number, not a signal");
    }
    const Expr *length = x->shape.dims[transform.axis];
    if (call_input(call, 1)) {
        length = known_value(call, 1);
    } else if (transform.is_inverse && transform.is_one_sided) {
        length = expr_times(expr_plus(length, -1), 2);
    }
    transform.length =
        positive_size(call, length, "one sample, compared with the transform's length,");
    set_output(call, 0, fourier_transform(call, &transform));
}

// PyTorch exports an angle as atan(imaginary / real), turned by pi. For a bin of exactly 0, as in
// silence, that is NaN; and for a negative real one, as the first and middle may be, it is -pi.
// Other transforms hide this by their rounding errors, and tiny parts give PyTorch's own 0 and pi
// here.
static Tensor *with_defined_phases(Tensor *spectrum, const Expr *length) {
    Point point = point_in(&spectrum->shape);
    const Expr *twice = expr_times(point.at[2], 2);
    const Expr *is_real = expr_or(expr_not(twice), expr_equal(twice, length));
    const Expr *value = load_in_place(spectrum);
    const Expr *real =
        expr_select(expr_equal(value, number_like(value, 0)), number_like(value, 0x1p-100), value);
    const Expr *imaginary = expr_select(is_real, number_like(value, FLT_MIN), value);
    return map_like(spectrum, expr_select(point.at[3], imaginary, real));
}

static void lower_stft(Call *call) {
    Tensor *signal = ranked_input(call, 0, 2, 3);
    const Expr *const *dims = signal->shape.dims;
    if (signal->shape.rank == 2) { // PyTorch exports a real signal so, and ONNX Runtime takes it
        signal = view_reshape(signal, &SHAPE(dims[0], dims[1], expr_integer(call->graph, 1)));
    }
    const Expr *hop =
        positive_size(call, known_value(call, 1), "one sample, compared with frame_step,");
    Tensor *window = ranked_input(call, 2, 1, 1);
    const Expr *length = window ? window->shape.dims[0] : dims[1];
    if (call_input(call, 3) && window) {
        graph_require_equal(call->graph, length, known_value(call, 3),
                            "the window's length and frame_length");
    } else if (call_input(call, 3)) {
        length = graph_read_size(known_value(call, 3), dims[1]);
    }
    length = positive_size(call, length, "one sample, compared with frame_length,");
    graph_require_at_most(call->graph, length, dims[1], "the length of a frame");

    Fourier transform = {
        .signal = signal,
        .axis = 1,
        .window = window,
        .frames = expr_plus(expr_floor_divide(expr_subtract(dims[1], length), hop), 1),
        .hop = hop,
        .length = length,
        .is_one_sided = flag_attribute(call, "onesided", true),
    };
    Tensor *spectrum = fourier_transform(call, &transform);
    bool takes_phases = !is_complex(call, signal) && model_has_operator(call, "Atan");
    set_output(call, 0, takes_phases ? with_defined_phases(spectrum, length) : spectrum);
}

#define WINDOW_ATTRIBUTES "output_datatype periodic"

static const Operator ROWS[] = {
    {"BlackmanWindow", 17, lower_blackman_window, "integer", WINDOW_ATTRIBUTES},
    {"DFT", 17, lower_dft, "float integer?", "axis inverse onesided"},
    {"DFT", 20, lower_dft, "float integer? integer?", "inverse onesided"},
    {"HammingWindow", 17, lower_exact_hamming_window, "integer", WINDOW_ATTRIBUTES},
    {"HammingWindow", 29, lower_hamming_window, "integer", "alpha beta " WINDOW_ATTRIBUTES},
    {"HannWindow", 17, lower_hann_window, "integer", WINDOW_ATTRIBUTES},
    {"MelWeightMatrix", 17, lower_mel_weight_matrix, "integer integer integer float float",
     "output_datatype"},
    {"STFT", 17, lower_stft, "Float integer Float? integer?", "onesided"},
};

const OperatorFamily SIGNAL_OPERATORS = {"Signals", ROWS, COUNT_OF(ROWS)};
