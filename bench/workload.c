#include "workload.h"

#include <stdio.h>
#include <stdlib.h>

static _Noreturn void fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(EXIT_FAILURE);
}

void check(thimble_status status, const thimble_error *error) {
    if (status != THIMBLE_OK) {
        fail(error->message);
    }
}

uint32_t next_random(uint32_t *state) {
    *state = *state * 1664525 + 1013904223;
    return *state >> 8;
}

thimble_engine *load_engine(const char *path) {
    thimble_engine *engine = NULL;
    thimble_error error;
    check(thimble_engine_load(path, &(thimble_engine_options){.exclusive_gpu = true}, &engine,
                              &error),
          &error);
    return engine;
}

thimble_context *create_context(const thimble_engine *engine, int threads) {
    thimble_context *context = NULL;
    thimble_error error;
    const thimble_context_options options = {.threads = threads};
    check(thimble_context_create(engine, &options, &context, &error), &error);
    return context;
}

static size_t element_count(const thimble_shape *shape) {
    size_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        count *= (size_t)shape->dims[axis];
    }
    return count;
}

// FNV-1a.
static uint64_t extend_digest(uint64_t digest, const thimble_tensor *tensor) {
    size_t bytes = element_count(&tensor->shape) * thimble_type_size(tensor->type);
    for (size_t i = 0; i < bytes; i++) {
        digest = (digest ^ ((const uint8_t *)tensor->data)[i]) * 0x100000001b3;
    }
    return digest;
}

// Returns the digest of the outputs.
static uint64_t run(const Workload *workload, thimble_context *context, int shape) {
    const thimble_tensor input = {THIMBLE_FLOAT32, workload->shapes[shape], THIMBLE_HOST,
                                  workload->values + shape};
    thimble_error error;
    check(thimble_context_reset_states(context, &error), &error);
    check(thimble_context_set_input(context, 0, &input, &error), &error);
    for (int i = 0; i < workload->runs_in_a_row; i++) {
        check(thimble_context_run(context, NULL, &error), &error);
    }
    uint64_t digest = 0xcbf29ce484222325;
    for (int i = 0; i < workload->output_count; i++) {
        thimble_tensor output;
        check(thimble_context_get_output(context, i, &output, &error), &error);
        digest = extend_digest(digest, &output);
    }
    return digest;
}

static thimble_shape shape_within(const thimble_shape_range *range, uint32_t *random) {
    thimble_shape shape = range->min;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (range->max.dims[axis] == THIMBLE_UNKNOWN) {
            fail("the engine needs a profile");
        }
        shape.dims[axis] += next_random(random) % (range->max.dims[axis] - shape.dims[axis] + 1);
    }
    return shape;
}

Workload workload_create(const thimble_engine *engine, thimble_context *context) {
    const thimble_engine_info *info = thimble_engine_get_info(engine);
    if (info->input_count != 1) {
        fail("the engine must have one input");
    }
    const thimble_shape_range *range = &info->ranges[0];
    Workload workload = {.shapes = {range->max},
                         .output_count = info->output_count,
                         .runs_in_a_row = info->state_count > 0 ? 3 : 1};
    uint32_t random = 1;
    for (int i = 1; i < WORKLOAD_SHAPES; i++) {
        workload.shapes[i] = shape_within(range, &random);
    }
    size_t count = element_count(&range->max) + WORKLOAD_SHAPES;
    workload.values = calloc(count, sizeof(float));
    if (!workload.values) {
        fail("out of memory");
    }
    for (size_t i = 0; i < count; i++) {
        workload.values[i] = (float)next_random(&random) * 0x1p-23F - 1;
    }
    for (int i = 0; i < WORKLOAD_SHAPES; i++) {
        workload.digests[i] = run(&workload, context, i);
    }
    return workload;
}

void workload_run(const Workload *workload, thimble_context *context, int shape) {
    if (run(workload, context, shape) != workload->digests[shape]) {
        fail("the same input gave another result");
    }
}

void workload_release(Workload *workload) {
    free(workload->values);
}
