// Weights that stay in the file, and are fetched in every run.
#include "format/engine_file.h"
#include "support_ledger.h"
#include "support_toy.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    // Several pieces for each thread, turns of the GPU's window, and batches of row numbers.
    MANY_ROWS = 1501,
    FEW_ROWS = 9
};

static EngineHeader header_of_toy(void) {
    Source source;
    EngineHeader header;
    assert_ok(source_open(&source, "toy.engine", NULL));
    assert_ok(engine_header_read(&source, &header, NULL));
    source_close(&source);
    return header;
}

static void fetches_bring_every_byte_to_its_place(void **state) {
    (void)state;
    Toy toy = toy_streaming(device_under_test(), MANY_ROWS);
    thimble_engine *engine = toy_load(&toy, NULL);
    for (int threads = 1; threads <= 3; threads += 2) {
        thimble_context *context = create_context(engine, &(thimble_context_options){threads});
        for (int run = 0; run < 2; run++) {
            assert_toy_runs(&toy, context, MANY_ROWS - 1, TOY_ROW_FLOATS);
        }
        thimble_context_destroy(context);
    }
    thimble_engine_destroy(engine);
}

static void fetches_run_in_each_round_of_a_repeat(void **state) {
    (void)state;
    Toy toy = toy_streaming(device_under_test(), FEW_ROWS);
    toy.steps[0].is_banded = true;
    toy.steps[1].is_banded = true;
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, NULL);
    assert_toy_runs(&toy, context, FEW_ROWS - 1, TOY_ROW_FLOATS);

    double milliseconds[6];
    thimble_tensor output;
    assert_ok(thimble_context_time_runs(context, 2, milliseconds, NULL));
    assert_ok(thimble_context_time_steps(context, COUNT_OF(milliseconds), milliseconds, NULL));
    assert_ok(thimble_context_get_output(context, 0, &output, NULL));
    int64_t elements = (int64_t)(FEW_ROWS - 1) * TOY_ROW_FLOATS;
    assert_true(toy_is_right(&toy, toy_input(1, elements).data, output.data, elements));
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void streamed_weights_are_not_held(void **state) {
    (void)state;
    Toy toy = toy_streaming(device_under_test(), MANY_ROWS);
    Ledger ledger = {0};
    thimble_engine *engine =
        toy_load(&toy, &(thimble_engine_options){.allocator = ledger_allocator(&ledger)});
    thimble_memory memory = predict_memory(engine, (thimble_usage){0}, 2, 10);
    assert_int_equal(memory.weights, WEIGHT_ALIGNMENT + MANY_ROWS * sizeof(int64_t));

    thimble_context *context = create_context(engine, NULL);
    assert_toy_runs(&toy, context, 2, 10);
    assert_int_equal(ledger.total_peak + thimble_engine_memory_use(engine).mapped, memory.total);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
    assert_ledger_is_empty(&ledger);
    if (gpu.read_counts) {
        assert_int_equal(gpu.read_counts().pinned_bytes, 0);
    }
}

static void damage_to_streamed_weights_is_found_at_load(void **state) {
    (void)state;
    Toy toy = toy_streaming(device_under_test(), MANY_ROWS);
    toy_write(&toy, "toy.engine");
    Section section = header_of_toy().sections[SECTION_STREAM];
    int descriptor = open("toy.engine", O_WRONLY);
    assert_int_equal(pwrite(descriptor, "?", 1, (off_t)(section.offset + section.size - 1)), 1);
    close(descriptor);

    thimble_engine *engine = NULL;
    thimble_error error;
    assert_int_equal(thimble_engine_load("toy.engine", NULL, &engine, &error),
                     THIMBLE_ERROR_ENGINE);
    assert_contains(error.message, "streamed weights do not match their checksum");
}

static void a_file_cut_short_while_in_use_is_an_error(void **state) {
    (void)state;
    Toy toy = toy_streaming(device_under_test(), MANY_ROWS);
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, &(thimble_context_options){.threads = 3});
    Section section = header_of_toy().sections[SECTION_STREAM];
    assert_int_equal(truncate("toy.engine", (off_t)(section.offset + section.size / 2)), 0);

    thimble_error error;
    thimble_tensor output;
    assert_int_equal(toy_run(&toy, context, 2, 10, &error), THIMBLE_ERROR_FILE);
    assert_contains(error.message, "toy.engine was cut short");
    assert_contains(error.message, "Load it again");
    assert_int_equal(thimble_context_get_output(context, 0, &output, NULL), THIMBLE_ERROR_ARGUMENT);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void streaming_outlives_the_replacement_of_the_file(void **state) {
    (void)state;
    Toy toy = toy_streaming(device_under_test(), FEW_ROWS);
    thimble_engine *engine = toy_load(&toy, NULL);
    Toy other = toy_example(device_under_test());
    toy_write(&other, "toy.engine");
    thimble_context *context = create_context(engine, NULL);
    assert_ok(thimble_engine_release_device(engine, NULL));
    assert_toy_runs(&toy, context, 3, 40);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void a_capturing_stream_is_refused(void **state) {
    (void)state;
    Toy toy = toy_streaming(THIMBLE_DEVICE_CUDA, FEW_ROWS);
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, NULL);
    assert_toy_runs(&toy, context, 3, 40);

    CudaStream stream = NULL;
    CudaGraph graph = NULL;
    thimble_error error;
    enter_gpu();
    assert_cuda(gpu.cuStreamCreate(&stream, 0));
    assert_cuda(gpu.cuStreamBeginCapture_v2(stream, 0));
    assert_int_equal(thimble_context_run(context, stream, &error), THIMBLE_ERROR_ARGUMENT);
    assert_contains(error.message, "`no_streaming`");
    assert_cuda(gpu.cuStreamEndCapture(stream, &graph));
    assert_cuda(gpu.cuGraphDestroy(graph));
    assert_cuda(gpu.cuStreamDestroy_v2(stream));
    leave_gpu();
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

// Among the calls is the one that pins the window, which a run can do without.
static void any_driver_call_of_a_context_can_fail(void **state) {
    (void)state;
    if (!gpu.fail_call) {
        skip();
    }
    Toy toy = toy_streaming(THIMBLE_DEVICE_CUDA, FEW_ROWS);
    thimble_engine *engine = toy_load(&toy, NULL);
    StandinCounts before = gpu.read_counts();
    int survived = 0;
    for (long long call = 1;
         gpu.read_counts().injected_failures == before.injected_failures + call - 1; call++) {
        gpu.fail_call(call, false);
        thimble_context *context = NULL;
        thimble_status status = thimble_context_create(engine, NULL, &context, NULL);
        status = status == THIMBLE_OK ? toy_run(&toy, context, 3, 40, NULL) : status;
        survived += status == THIMBLE_OK;
        gpu.fail_call(0, false);
        if (context) {
            assert_toy_runs(&toy, context, 3, 40);
        }
        thimble_context_destroy(context);
        assert_int_equal(gpu.read_counts().live_objects, before.live_objects);
        assert_int_equal(gpu.read_counts().pinned_bytes, 0);
    }
    assert_int_equal(survived, 2); // without pinning, and with no failure left
    thimble_engine_destroy(engine);
}

static PlanStep *step_of(Plan *plan, int index) {
    return (PlanStep *)&plan->programs[0].steps[index];
}

static void fetch_past_the_end(Plan *plan) {
    step_of(plan, 0)->stream_offset++;
}

static void wrap_the_size_of_the_table(Plan *plan) {
    step_of(plan, 2)->row_count += UINT64_C(1) << 62;
}

static void fetch_into_the_output(Plan *plan) {
    *(uint32_t *)step_of(plan, 0)->operands = 1;
}

static void drop_the_list_of_rows(Plan *plan) {
    step_of(plan, 2)->operand_count = 1;
}

static void widen_the_rows(Plan *plan) {
    step_of(plan, 2)->row_bytes *= 2;
    step_of(plan, 2)->row_count /= 2;
}

static void a_fetch_stays_within_its_section_and_its_buffer(void **state) {
    (void)state;
    static const struct {
        void (*tamper)(Plan *plan);
        const char *message;
    } cases[] = {
        {fetch_past_the_end, "reads outside the streamed weights"},
        {wrap_the_size_of_the_table, "reads outside the streamed weights"},
        {fetch_into_the_output, "does not fill an arena buffer"},
        {drop_the_list_of_rows, "has the wrong operands"},
    };
    Toy toy = toy_streaming(THIMBLE_DEVICE_CPU, FEW_ROWS);
    thimble_error error;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        toy.tamper = cases[i].tamper;
        assert_int_equal(toy_try_write(&toy, "toy.engine", &error), THIMBLE_ERROR_INTERNAL);
        assert_contains(error.message, cases[i].message);
    }
    toy.tamper = widen_the_rows;
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, NULL);
    assert_int_equal(toy_run(&toy, context, 1, 1, &error), THIMBLE_ERROR_ENGINE);
    assert_contains(error.message, "more rows than fit");
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_DEVICES(fetches_bring_every_byte_to_its_place),
        ON_BOTH_DEVICES(fetches_run_in_each_round_of_a_repeat),
        ON_BOTH_DEVICES(streamed_weights_are_not_held),
        ON_BOTH_DEVICES(damage_to_streamed_weights_is_found_at_load),
        ON_BOTH_DEVICES(a_file_cut_short_while_in_use_is_an_error),
        ON_BOTH_DEVICES(streaming_outlives_the_replacement_of_the_file),
        SCRATCH_TEST(a_capturing_stream_is_refused),
        SCRATCH_TEST(any_driver_call_of_a_context_can_fail),
        SCRATCH_TEST(a_fetch_stays_within_its_section_and_its_buffer),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
