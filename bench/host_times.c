// Times what the host does for an engine of one input, and prints a line of JSON.
//
//     host_times ENGINE [AXIS SIZE]
//
// It loads the engine and gives a first result, with the CUDA context already there. Given an axis,
// it then switches that between its opt size and SIZE, which is smaller, before every run.
#include <thimble/runtime.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    SAMPLES = 21,
    LOADS = 5
};

static thimble_error error;

static void check(thimble_status status) {
    if (status != THIMBLE_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *times, size_t count) {
    qsort(times, count, sizeof *times, compare_times);
    return times[count / 2];
}

static void run(thimble_context *context, const thimble_tensor *input) {
    check(thimble_context_set_input(context, 0, input, &error));
    check(thimble_context_run(context, NULL, &error));
}

static double time_first_result(const char *path, const thimble_tensor *input) {
    double times[LOADS];
    for (int i = 0; i < LOADS; i++) {
        thimble_engine *engine = NULL;
        thimble_context *context = NULL;
        double start = now_ms();
        check(thimble_engine_load(path, NULL, &engine, &error));
        check(thimble_context_create(engine, NULL, &context, &error));
        run(context, input);
        times[i] = now_ms() - start;
        thimble_context_destroy(context);
        thimble_engine_destroy(engine);
    }
    return median(times, LOADS);
}

// A run of `timed`, each time after a run of `before`.
static double time_run_after(thimble_context *context, const thimble_tensor *before,
                             const thimble_tensor *timed) {
    double times[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        run(context, before);
        double start = now_ms();
        run(context, timed);
        times[i] = now_ms() - start;
    }
    return median(times, SAMPLES);
}

static void print_changes(const thimble_engine *engine, const thimble_tensor *input,
                          const thimble_tensor *other) {
    thimble_context *context = NULL;
    check(thimble_context_create(engine, NULL, &context, &error));
    printf(", \"steady_ms\": %g", time_run_after(context, input, input));
    printf(", \"changed_ms\": %g", time_run_after(context, other, input));
    const thimble_usage usage = {.input_shapes = &input->shape,
                                 .input_owner = THIMBLE_INPUT_OWNER_CALLER};
    check(thimble_context_reserve(context, &usage, &error));
    printf(", \"changed_reserved_ms\": %g", time_run_after(context, other, input));
    thimble_context_destroy(context);
}

// Zeros, which are valid as indices too.
static thimble_tensor input_at_opt_shape(const thimble_engine *engine) {
    const thimble_engine_info *info = thimble_engine_get_info(engine);
    thimble_tensor input = {info->inputs[0].type, info->ranges[0].opt, THIMBLE_HOST, NULL};
    size_t bytes = thimble_type_size(input.type);
    for (int axis = 0; axis < input.shape.rank; axis++) {
        bytes *= (size_t)input.shape.dims[axis];
    }
    input.data = calloc(bytes + 1, 1);
    return input;
}

int main(int count, char **arguments) {
    long axis = count == 4 ? strtol(arguments[2], NULL, 10) : 0;
    if ((count != 2 && count != 4) || axis < 0 || axis >= THIMBLE_MAX_RANK) {
        fprintf(stderr, "usage: host_times ENGINE [AXIS SIZE]\n");
        return 2;
    }
    thimble_engine *engine = NULL; // keeps the CUDA context alive
    check(thimble_engine_load(arguments[1], &(thimble_engine_options){.exclusive_gpu = true},
                              &engine, &error));
    thimble_tensor input = input_at_opt_shape(engine);
    printf("{\"first_result_ms\": %g", time_first_result(arguments[1], &input));
    if (count == 4) {
        thimble_tensor other = input;
        other.shape.dims[axis] = strtol(arguments[3], NULL, 10);
        print_changes(engine, &input, &other);
    }
    printf("}\n");
    free((void *)input.data);
    thimble_engine_destroy(engine);
    return EXIT_SUCCESS;
}
