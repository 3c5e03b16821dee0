#include "builder/ir/algorithms/fourier.h"

#include "builder/ir/algorithms/algorithm.h"
#include "format/fourier.h"

#include <math.h>

typedef struct Complex {
    double real;
    double imaginary;
} Complex;

static int64_t least_factor(int64_t length) {
    for (int64_t factor = 2; factor * factor <= length; factor++) {
        if (length % factor == 0) {
            return factor;
        }
    }
    return length;
}

static double fourier_steps(const Value *arguments) {
    double terms = 1;
    for (int64_t rest = arguments[FOURIER_LENGTH].integer; rest > 1; rest /= least_factor(rest)) {
        terms += (double)least_factor(rest);
    }
    for (int i = FOURIER_OUTER; i <= FOURIER_LENGTH; i++) {
        terms *= (double)arguments[i].integer;
    }
    return terms;
}

// Cooley and Tukey's recursion, in which a prime length is the sum that defines the transform.
static void transform(const Complex *x, int64_t stride, int64_t length, double turn, Complex *y,
                      Complex *spare) {
    if (length == 1) {
        *y = *x;
        return;
    }
    int64_t factor = least_factor(length);
    int64_t part = length / factor;
    for (int64_t j = 0; j < factor; j++) {
        transform(x + j * stride, stride * factor, part, turn, spare + j * part, y);
    }
    for (int64_t k = 0; k < length; k++) {
        y[k] = (Complex){0};
        for (int64_t j = 0; j < factor; j++) {
            double angle = turn * (double)(j * k % length) / (double)length;
            Complex term = spare[j * part + k % part];
            y[k].real += term.real * cos(angle) - term.imaginary * sin(angle);
            y[k].imaginary += term.real * sin(angle) + term.imaginary * cos(angle);
        }
    }
}

static Complex read_sample(const HostElements *inputs, const Value *arguments, int64_t line,
                           int64_t time) {
    int64_t inner = arguments[FOURIER_INNER].integer;
    int64_t frames = arguments[FOURIER_FRAMES].integer;
    int64_t length = arguments[FOURIER_LENGTH].integer;
    int64_t samples = arguments[FOURIER_SAMPLES].integer;
    int64_t parts = arguments[FOURIER_INPUT_PARTS].integer;
    bool is_mirrored = arguments[FOURIER_OUTPUT_PARTS].integer == 1 && 2 * time > length;
    int64_t sample = line / inner % frames * arguments[FOURIER_HOP].integer +
                     (is_mirrored ? length - time : time);
    if (sample >= samples) {
        return (Complex){0};
    }
    int64_t at = ((line / inner / frames * samples + sample) * inner + line % inner) * parts;
    double weight = inputs[1].data ? value_load(inputs[1].type, inputs[1].data, time).real : 1;
    double imaginary = parts == 2 ? value_load(inputs->type, inputs->data, at + 1).real : 0;
    return (Complex){weight * value_load(inputs->type, inputs->data, at).real,
                     weight * (is_mirrored ? -imaginary : imaginary)};
}

static void interpret_fourier(Work *work, const HostElements *inputs, const HostElements *result,
                              const Value *arguments) {
    int64_t inner = arguments[FOURIER_INNER].integer;
    int64_t length = arguments[FOURIER_LENGTH].integer;
    int64_t bins = arguments[FOURIER_BINS].integer;
    int64_t parts = arguments[FOURIER_OUTPUT_PARTS].integer;
    int64_t lines = arguments[FOURIER_OUTER].integer * arguments[FOURIER_FRAMES].integer * inner;
    bool is_inverse = arguments[FOURIER_IS_INVERSE].integer != 0;
    double divisor = is_inverse ? (double)length : 1;
    Complex *x = work_borrow(work, 3 * (size_t)length * sizeof *x);
    Complex *y = x + length;
    for (int64_t line = 0; line < lines; line++) {
        for (int64_t time = 0; time < length; time++) {
            x[time] = read_sample(inputs, arguments, line, time);
        }
        transform(x, 1, length, (is_inverse ? 2 : -2) * acos(-1), y, y + length);
        for (int64_t i = 0; i < bins * parts; i++) {
            int64_t at = (line / inner * bins + i / parts) * inner + line % inner;
            double value = i % parts ? y[i / parts].imaginary : y[i / parts].real;
            value_store(result->type, result->data, at * parts + i % parts,
                        (Value){.real = value / divisor});
        }
    }
    work_give_back(work, x);
}

static const Algorithm FOURIER = {ALGORITHM_FOURIER, "fft", interpret_fourier, fourier_steps};

Tensor *graph_fourier(const Fourier *transform) {
    Tensor *x = transform->signal;
    Graph *graph = x->graph;
    const Expr *const *dims = x->shape.dims;
    int axis = transform->axis;
    int last = x->shape.rank - 1;
    const Expr *length = transform->length;
    const Expr *half = expr_plus(expr_floor_divide(length, expr_integer(graph, 2)), 1);
    const Expr *bins = transform->is_one_sided && !transform->is_inverse ? half : length;
    const Expr *parts =
        expr_integer(graph, transform->is_one_sided && transform->is_inverse ? 1 : 2);
    Shape shape = {0};
    for (int k = 0; k < last; k++) {
        if (k == axis && transform->frames) {
            shape.dims[shape.rank++] = transform->frames;
        }
        shape.dims[shape.rank++] = k == axis ? bins : dims[k];
    }
    shape.dims[shape.rank++] = parts;

    thimble_type type = arithmetic_type(x->type);
    const Expr *one = expr_integer(graph, 1);
    AlgorithmCall call = {
        &FOURIER,
        2,
        {tensor_as(x, type), transform->window ? tensor_as(transform->window, type) : NULL},
        1,
        {graph_tensor(graph, type, &shape)},
        FOURIER_ARGUMENTS,
        {[FOURIER_OUTER] = expr_product(graph, dims, axis),
         [FOURIER_FRAMES] = transform->frames ? transform->frames : one,
         [FOURIER_INNER] = expr_product(graph, dims + axis + 1, last - axis - 1),
         [FOURIER_LENGTH] = length,
         [FOURIER_SAMPLES] = dims[axis],
         [FOURIER_HOP] = transform->frames ? transform->hop : one,
         [FOURIER_BINS] = bins,
         [FOURIER_INPUT_PARTS] = dims[last],
         [FOURIER_OUTPUT_PARTS] = parts,
         [FOURIER_IS_INVERSE] = expr_integer(graph, transform->is_inverse)}};
    graph_algorithm(&call);
    return tensor_as(call.outputs[0], x->type);
}

const Expr *fourier_room(const Expr *length) {
    return expr_is_constant(length)
               ? expr_integer(length->graph, fourier_padded_length(length->max))
               : expr_times(expr_over_all_rounds(length), MOST_FOURIER_PADDING);
}
