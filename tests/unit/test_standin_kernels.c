// Correct kernels against plain loops. On a real GPU the same tests check the stand-in's reading of
// the PTX manual. The numbers are small integers, so every result is exact.
#include "support_gpu.h"

#include "base/element.h"

#include <math.h>

static float small_integer(size_t index, size_t salt) {
    return (float)((index * index * 31 + index * salt + salt) % 23) - 11;
}

static void require_tensor_cores(void) {
    if (gpu.architecture < 80) {
        skip();
    }
}

static void parameters_of_every_kind_arrive(void **state) {
    (void)state;
    float values[150];
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        values[i] = (float)i;
    }
    CudaAddress address = gpu_upload(values, sizeof values);
    double factor = 3;
    long long count = 149;
    double addend = 0.5;
    assert_cuda(
        gpu_launch(gpu_load("scale"), 3, 64, 0, (void *[]){&address, &factor, &count, &addend}));
    gpu_download(values, address, sizeof values);
    for (int i = 0; i < count; i++) {
        assert_true(values[i] == 3 * i + 0.5);
    }
    assert_true(values[149] == 149);
}

static void scalar_functions_behave_as_on_the_gpu(void **state) {
    (void)state;
    const float inputs[] = {3, -4, NAN, 2049, 1e38F};
    const float expected[] = {-4, 3, 1,  1, 3,  -0.75F, 6.75F, 0, 2048,
                              -4, 3, -4, 6, 14, -232,   0,     3, 1};
    CudaAddress in = gpu_upload(inputs, sizeof inputs);
    CudaAddress out = gpu_upload(NULL, sizeof expected);
    assert_cuda(gpu_launch(gpu_load("scalars"), 1, 1, 0, (void *[]){&in, &out}));
    float actual[COUNT_OF(expected)];
    gpu_download(actual, out, sizeof actual);
    assert_memory_equal(actual, expected, sizeof expected);
}

static void warps_and_barriers_sum_rows(void **state) {
    (void)state;
    enum {
        ROWS = 3
    };
    static float rows[ROWS * 1024];
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        rows[i] = small_integer(i, 5);
    }
    CudaFunction kernel = gpu_load("row_sums");
    CudaAddress in = gpu_upload(rows, sizeof rows);
    CudaAddress out = gpu_upload(NULL, ROWS * sizeof(float));
    const unsigned widths[] = {32, 96, 1024};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        unsigned width = widths[i];
        assert_cuda(gpu_launch(kernel, ROWS, width, width / 8, (void *[]){&in, &out}));
        float actual[ROWS];
        gpu_download(actual, out, sizeof actual);
        float expected[ROWS] = {0};
        for (unsigned index = 0; index < ROWS * width; index++) {
            expected[index / width] += rows[index];
        }
        assert_memory_equal(actual, expected, sizeof expected);
    }
}

static void fragments_lie_where_the_manual_says(void **state) {
    (void)state;
    require_tensor_cores();
    float left[16][16];
    float right[16][8];
    float sums[16][8];
    for (size_t i = 0; i < 256; i++) {
        left[i / 16][i % 16] = small_integer(i, 3);
    }
    for (size_t i = 0; i < 128; i++) {
        right[i / 8][i % 8] = small_integer(i, 7);
        sums[i / 8][i % 8] = (float)i;
    }
    CudaAddress operands[] = {gpu_upload(left, sizeof left), gpu_upload(right, sizeof right),
                              gpu_upload(sums, sizeof sums)};
    assert_cuda(gpu_launch(gpu_load("fragments"), 1, 32, 0,
                           (void *[]){&operands[0], &operands[1], &operands[2]}));
    float actual[16][8];
    gpu_download(actual, operands[2], sizeof actual);

    for (size_t i = 0; i < 128; i++) {
        for (size_t k = 0; k < 16; k++) {
            sums[i / 8][i % 8] += left[i / 8][k] * right[k][i % 8];
        }
    }
    assert_memory_equal(actual, sums, sizeof sums);
}

static void a_pipelined_product_matches_plain_loops(void **state) {
    (void)state;
    require_tensor_cores();
    enum {
        DEPTH = 72, // not a whole number of slices
        BLOCKS = 2
    };
    uint16_t left[16 * DEPTH];
    uint16_t right[DEPTH * 16];
    for (size_t i = 0; i < COUNT_OF(left); i++) {
        left[i] = float_to_float16(small_integer(i, 3));
        right[i] = float_to_float16(small_integer(i, 7));
    }
    float actual[BLOCKS][256];
    CudaAddress operands[] = {gpu_upload(left, sizeof left), gpu_upload(right, sizeof right),
                              gpu_upload(NULL, sizeof actual)};
    long long depth = DEPTH;
    assert_cuda(gpu_launch(gpu_load("matrix_product"), BLOCKS, 32, 2048,
                           (void *[]){&operands[0], &operands[1], &operands[2], &depth}));
    gpu_download(actual, operands[2], sizeof actual);

    float expected[256] = {0};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        for (size_t k = 0; k < DEPTH; k++) {
            expected[i] += small_integer(i / 16 * DEPTH + k, 3) * small_integer(k * 16 + i % 16, 7);
        }
    }
    assert_memory_equal(actual[0], expected, sizeof expected);
    assert_memory_equal(actual[1], expected, sizeof expected);
}

static void one_kernel_calls_several_bodies(void **state) {
    (void)state;
    enum {
        ROWS = 100,
        DEPTH = 32,
        HIDDEN = 64,
        COLUMNS = 20,
        SHARED_BYTES = 32 << 10
    };
    static float x[ROWS * DEPTH];
    static float first[HIDDEN * DEPTH];
    static float second[COLUMNS * HIDDEN];
    float *operands[] = {x, first, second};
    const size_t counts[] = {COUNT_OF(x), COUNT_OF(first), COUNT_OF(second)};
    CudaAddress in[COUNT_OF(operands)];
    for (size_t k = 0; k < COUNT_OF(operands); k++) {
        for (size_t i = 0; i < counts[k]; i++) {
            operands[k][i] = small_integer(i, 3 + k);
        }
        in[k] = gpu_upload(operands[k], counts[k] * sizeof(float));
    }
    static float actual[ROWS][COLUMNS];
    CudaAddress hidden = gpu_upload(NULL, sizeof(float[ROWS][HIDDEN]));
    CudaAddress out = gpu_upload(NULL, sizeof actual);
    long long rows = ROWS;
    assert_cuda(gpu_launch(gpu_load("three_bodies"), 2, 128, SHARED_BYTES,
                           (void *[]){&in[0], &in[1], &in[2], &hidden, &out, &rows}));
    gpu_download(actual, out, sizeof actual);

    static float expected[ROWS][COLUMNS];
    for (int i = 0; i < ROWS * HIDDEN; i++) {
        float sum = 0;
        for (int k = 0; k < DEPTH; k++) {
            sum += x[i / HIDDEN * DEPTH + k] * first[i % HIDDEN * DEPTH + k];
        }
        for (int column = 0; column < COLUMNS; column++) {
            expected[i / HIDDEN][column] += fmaxf(sum, 0) * second[column * HIDDEN + i % HIDDEN];
        }
    }
    assert_memory_equal(actual, expected, sizeof expected);
}

static void a_kernel_takes_256_parameters(void **state) {
    (void)state;
    enum {
        COUNT = 255
    };
    Text declaration = {gpu.work};
    Text body = {gpu.work};
    long long values[COUNT];
    CudaAddress out = gpu_upload(NULL, sizeof values);
    void *parameters[1 + COUNT] = {&out};
    for (int i = 0; i < COUNT; i++) {
        text_append(&declaration, ", long long p%d", i);
        text_append(&body, "out[%d] = p%d;\n", i, i);
        values[i] = -(1LL << 40) * i;
        parameters[1 + i] = &values[i];
    }
    const char *source = work_format(
        gpu.work,
        "#include \"ptx.cuh\"\n"
        "extern \"C\" __global__ void __launch_bounds__(1, 1) many(long long *out%s) {%s}",
        text_string(&declaration), text_string(&body));
    assert_cuda(gpu_launch(gpu_load_source("many", source), 1, 1, 0, parameters));
    long long actual[COUNT];
    gpu_download(actual, out, sizeof actual);
    assert_memory_equal(actual, values, sizeof values);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameters_of_every_kind_arrive),
        cmocka_unit_test(scalar_functions_behave_as_on_the_gpu),
        cmocka_unit_test(warps_and_barriers_sum_rows),
        cmocka_unit_test(fragments_lie_where_the_manual_says),
        cmocka_unit_test(a_pipelined_product_matches_plain_loops),
        cmocka_unit_test(one_kernel_calls_several_bodies),
        cmocka_unit_test(a_kernel_takes_256_parameters),
    };
    return cmocka_run_group_tests(tests, gpu_open, gpu_close);
}
