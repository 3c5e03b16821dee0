// Fourier transforms by Stockham's passes of radix 7, 5, 3, 4 and 2, and of any other length by
// Bluestein's convolution. It computes in doubles, so a large bin leaves no noise in the small
// ones.
#include "format/fourier.h"
#include "runtime/cpu/algorithms/algorithms.h"
#include "runtime/cpu/simd/inline.h"

#include <math.h>

enum {
    LARGEST_RADIX = 7,
    TASK_ELEMENTS = 8192,
    CYCLES_PER_ELEMENT = 16
};

// The real part and the imaginary one.
typedef double Complex __attribute__((vector_size(16)));

INLINE Complex conjugate(Complex x) {
    return x * (Complex){1, -1};
}

INLINE Complex times_minus_i(Complex x) {
    return conjugate((Complex){x[1], x[0]});
}

INLINE Complex multiply(Complex x, Complex factor) {
    return x * factor[0] + (Complex){x[1], x[0]} * (Complex){-factor[1], factor[1]};
}

// That many steps clockwise around the unit circle.
static Complex root(int64_t steps, int64_t period) {
    double angle = -6.283185307179586477 * (double)steps / (double)period;
    return (Complex){cos(angle), sin(angle)};
}

// Most are products of two that were computed, which is far quicker and nearly as exact.
static void fill_roots(Complex *roots, int64_t size) {
    int64_t run = (int64_t)sqrt((double)size);
    for (int64_t start = 0; start < size; start += run) {
        roots[start] = root(start, size);
        for (int64_t i = 1; i < smaller(run, size - start); i++) {
            roots[start + i] = start ? multiply(roots[start], roots[i]) : root(i, size);
        }
    }
}

// ---- Lengths with small factors ----

// `circle` has the radix's own roots.
INLINE void butterfly(int radix, const Complex *circle, const Complex *x, Complex *y) {
    if (radix == 2) {
        y[0] = x[0] + x[1];
        y[1] = x[0] - x[1];
        return;
    }
    if (radix == 4) {
        Complex turned = times_minus_i(x[1] - x[3]);
        y[0] = (x[0] + x[2]) + (x[1] + x[3]);
        y[1] = (x[0] - x[2]) + turned;
        y[2] = (x[0] + x[2]) - (x[1] + x[3]);
        y[3] = (x[0] - x[2]) - turned;
        return;
    }
    y[0] = x[0];
    UNROLLED
    for (int k = 1; k <= radix / 2; k++) {
        Complex even = x[0] + (x[1] + x[radix - 1]) * circle[k][0];
        Complex odd = (x[1] - x[radix - 1]) * circle[k][1];
        UNROLLED
        for (int j = 2; j <= radix / 2; j++) {
            even += (x[j] + x[radix - j]) * circle[j * k % radix][0];
            odd += (x[j] - x[radix - j]) * circle[j * k % radix][1];
        }
        y[0] += x[k] + x[radix - k];
        y[k] = even - times_minus_i(odd);
        y[radix - k] = even + times_minus_i(odd);
    }
}

// A line between two passes.
typedef struct Line {
    const Complex *roots;
    int64_t size;
    Complex *values;
    Complex *spare;
} Line;

INLINE void make_pass(const Line *line, int radix, int64_t stride) {
    const Complex *restrict from = line->values;
    Complex *restrict to = line->spare;
    int64_t span = line->size / radix;
    Complex circle[LARGEST_RADIX];
    UNROLLED
    for (int k = 0; k < radix; k++) {
        circle[k] = line->roots[k * span];
    }
    for (int64_t base = 0; base < span; base += stride) {
        Complex twiddles[LARGEST_RADIX];
        UNROLLED
        for (int k = 1; k < radix; k++) {
            twiddles[k] = line->roots[k * base];
        }
        for (int64_t i = 0; i < stride; i++) {
            Complex x[LARGEST_RADIX];
            Complex y[LARGEST_RADIX];
            UNROLLED
            for (int j = 0; j < radix; j++) {
                x[j] = from[base + i + j * span];
            }
            butterfly(radix, circle, x, y);
            UNROLLED
            for (int k = 0; k < radix; k++) {
                to[radix * base + k * stride + i] = k && base ? multiply(y[k], twiddles[k]) : y[k];
            }
        }
    }
}

INLINE void make_passes(Line *line, int radix, int64_t *stride) {
    for (; line->size / *stride % radix == 0; *stride *= radix) {
        make_pass(line, radix, *stride);
        *line = (Line){line->roots, line->size, line->spare, line->values};
    }
}

// Odd radices come first, which keeps the middle bin of a real signal exactly real.
static void transform(Line *line) {
    int64_t stride = 1;
    make_passes(line, 7, &stride);
    make_passes(line, 5, &stride);
    make_passes(line, 3, &stride);
    make_passes(line, 4, &stride);
    make_passes(line, 2, &stride);
}

// ---- Any length ----

typedef struct FourierJob {
    const AlgorithmRun *run;
    int64_t lines;
    int64_t lines_per_task;
    int64_t length;
    int64_t size; // padded
    Complex *roots;
    Complex *chirp; // these two only if it is padded
    Complex *filter;
    Complex *rooms; // one for each task; or NULL, and each thread uses its own
} FourierJob;

static Line line_in_room(const FourierJob *job, int64_t task, int thread) {
    Complex *room =
        job->rooms ? job->rooms + 2 * task * job->size : scratch_of_thread(job->run, thread);
    return (Line){job->roots, job->size, room, room + job->size};
}

static void make_filter(const FourierJob *job) {
    Line line = line_in_room(job, 0, 0);
    for (int64_t i = 0; i < job->length; i++) {
        job->chirp[i] = root(i * i % (2 * job->length), 2 * job->length);
    }
    for (int64_t i = 0; i < job->size; i++) {
        int64_t distance = smaller(i, job->size - i);
        line.values[i] = distance < job->length ? conjugate(job->chirp[distance]) : (Complex){0};
    }
    transform(&line);
    for (int64_t i = 0; i < job->size; i++) {
        job->filter[i] = line.values[i] / (double)job->size;
    }
}

// The second transform goes back, since it is between two conjugations.
static void convolve_with_chirp(const FourierJob *job, Line *line) {
    for (int64_t i = 0; i < job->size; i++) {
        line->values[i] = i < job->length ? multiply(line->values[i], job->chirp[i]) : (Complex){0};
    }
    transform(line);
    for (int64_t i = 0; i < job->size; i++) {
        line->values[i] = conjugate(multiply(line->values[i], job->filter[i]));
    }
    transform(line);
    for (int64_t i = 0; i < job->length; i++) {
        line->values[i] = multiply(conjugate(line->values[i]), job->chirp[i]);
    }
}

// ---- Reading and writing. An inverse is a transform between two conjugations. ----

INLINE double real_at(const void *elements, int64_t at, bool is_double) {
    return is_double ? ((const double *)elements)[at] : ((const float *)elements)[at];
}

INLINE void read_line(const FourierJob *job, int64_t number, Complex *values, bool is_double) {
    const Value *arguments = job->run->arguments;
    const void *signal = job->run->inputs[0].data;
    const void *window = job->run->inputs[1].data;
    int64_t length = job->length;
    int64_t inner = arguments[FOURIER_INNER].integer;
    int64_t frames = arguments[FOURIER_FRAMES].integer;
    int64_t samples = arguments[FOURIER_SAMPLES].integer;
    int64_t parts = arguments[FOURIER_INPUT_PARTS].integer;
    int64_t first = number / inner % frames * arguments[FOURIER_HOP].integer;
    int64_t given = arguments[FOURIER_OUTPUT_PARTS].integer == 1 ? length / 2 + 1 : length;
    int64_t stored = smaller(given, larger(samples - first, 0));
    int64_t at = ((number / inner / frames * samples + first) * inner + number % inner) * parts;
    double sign = arguments[FOURIER_IS_INVERSE].integer ? -1 : 1;
    for (int64_t i = 0; i < stored; i++, at += inner * parts) {
        Complex x = {real_at(signal, at, is_double),
                     parts == 2 ? sign * real_at(signal, at + 1, is_double) : 0};
        values[i] = window ? x * real_at(window, i, is_double) : x;
    }
    for (int64_t i = stored; i < length; i++) {
        values[i] = i < given ? (Complex){0} : conjugate(values[length - i]);
    }
}

INLINE void write_line(const FourierJob *job, int64_t number, const Complex *values,
                       bool is_double) {
    const Value *arguments = job->run->arguments;
    void *result = job->run->outputs[0].data;
    int64_t inner = arguments[FOURIER_INNER].integer;
    int64_t bins = arguments[FOURIER_BINS].integer;
    int64_t parts = arguments[FOURIER_OUTPUT_PARTS].integer;
    int64_t at = (number / inner * bins * inner + number % inner) * parts;
    Complex scale = {1, 1};
    scale = arguments[FOURIER_IS_INVERSE].integer ? conjugate(scale) / (double)job->length : scale;
    for (int64_t i = 0; i < bins; i++, at += inner * parts) {
        Complex y = values[i] * scale;
        // Where there is one part, the real one overwrites the other.
        if (is_double) {
            ((double *)result)[at + parts - 1] = y[1];
            ((double *)result)[at] = y[0];
        } else {
            ((float *)result)[at + parts - 1] = (float)y[1];
            ((float *)result)[at] = (float)y[0];
        }
    }
}

INLINE void transform_line(const FourierJob *job, int64_t number, Line line, bool is_double) {
    read_line(job, number, line.values, is_double);
    if (job->size == job->length) {
        transform(&line);
    } else {
        convolve_with_chirp(job, &line);
    }
    write_line(job, number, line.values, is_double);
}

static void fourier_tasks(const void *argument, Tasks *tasks) {
    const FourierJob *job = argument;
    int64_t task = 0;
    while (tasks_next(tasks, &task)) {
        Line line = line_in_room(job, task, tasks->thread);
        int64_t end = smaller((task + 1) * job->lines_per_task, job->lines);
        for (int64_t number = task * job->lines_per_task; number < end; number++) {
            if (job->run->outputs[0].type == THIMBLE_FLOAT64) {
                transform_line(job, number, line, true);
            } else {
                transform_line(job, number, line, false);
            }
        }
    }
}

void run_fourier(const AlgorithmRun *run) {
    const Value *arguments = run->arguments;
    FourierJob job = {run,
                      arguments[FOURIER_OUTER].integer * arguments[FOURIER_FRAMES].integer *
                          arguments[FOURIER_INNER].integer,
                      .length = arguments[FOURIER_LENGTH].integer,
                      .roots = (Complex *)run->scratch};
    if (job.lines <= 0 || job.length <= 0) {
        return;
    }
    job.size = fourier_padded_length(job.length);
    job.lines_per_task = divide_up(TASK_ELEMENTS, job.size);
    Complex *next = job.roots + job.size;
    if (job.size != job.length) {
        job.filter = next;
        job.chirp = job.filter + job.size;
        next = job.chirp + job.length;
    }
    if (job.length > LONGEST_FOURIER_OF_A_THREAD) {
        job.rooms = next;
        job.lines_per_task = divide_up(job.lines, LONG_FOURIER_ROOMS);
    }
    fill_roots(job.roots, job.size);
    if (job.filter) {
        make_filter(&job);
    }
    double cycles = (double)job.lines * (double)job.size * CYCLES_PER_ELEMENT;
    pool_run(run->pool, pool_threads_for(run->pool, cycles),
             divide_up(job.lines, job.lines_per_task), fourier_tasks, &job);
}
