// The CUDA context is the program's too, even when Thimble is the first to use it.
#include "support_toy.h"

static size_t stack_limit(void) {
    size_t limit = 0;
    enter_gpu();
    assert_cuda(gpu.cuCtxGetLimit(&limit, CUDA_LIMIT_STACK));
    leave_gpu();
    return limit;
}

// Ends the CUDA context, so that the engine starts a new one.
static thimble_engine *load_first(bool exclusive_gpu) {
    thimble_engine *engine = NULL;
    const thimble_engine_options options = {.exclusive_gpu = exclusive_gpu};
    const Toy toy = toy_example(THIMBLE_DEVICE_CUDA);
    toy_write(&toy, "toy.engine");
    assert_cuda(gpu.cuDevicePrimaryCtxRelease(0));
    assert_ok(thimble_engine_load("toy.engine", &options, &engine, NULL));
    assert_cuda(gpu.cuDevicePrimaryCtxRetain(&gpu.context, 0));
    return engine;
}

static void an_exclusive_engine_gives_the_stacks_back_and_runs(void **state) {
    (void)state;
    const Toy toy = toy_example(THIMBLE_DEVICE_CUDA);
    thimble_engine *engine = load_first(true);
    assert_true(stack_limit() < CUDA_DEFAULT_STACK_BYTES);
    thimble_context *context = create_context(engine, NULL);
    assert_toy_runs(&toy, context, 3, 50);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void it_does_so_after_an_arena_has_started_the_context(void **state) {
    (void)state;
    thimble_arena *arena = NULL;
    const Toy toy = toy_example(THIMBLE_DEVICE_CUDA);
    assert_cuda(gpu.cuDevicePrimaryCtxRelease(0));
    assert_ok(
        thimble_arena_create(&(thimble_arena_options){.location = THIMBLE_DEVICE}, &arena, NULL));
    assert_cuda(gpu.cuDevicePrimaryCtxRetain(&gpu.context, 0));
    assert_int_equal(stack_limit(), CUDA_DEFAULT_STACK_BYTES);
    thimble_engine_destroy(toy_load(&toy, &(thimble_engine_options){.exclusive_gpu = true}));
    assert_true(stack_limit() < CUDA_DEFAULT_STACK_BYTES);
    thimble_arena_destroy(arena);
}

static void it_keeps_a_limit_that_the_program_chose(void **state) {
    (void)state;
    const Toy toy = toy_example(THIMBLE_DEVICE_CUDA);
    enter_gpu();
    assert_cuda(gpu.cuCtxSetLimit(CUDA_LIMIT_STACK, 2048));
    leave_gpu();
    thimble_engine_destroy(toy_load(&toy, &(thimble_engine_options){.exclusive_gpu = true}));
    assert_int_equal(stack_limit(), 2048);
}

static void the_programs_recursive_kernel_works_beside_any_other_engine(void **state) {
    (void)state;
    thimble_engine *engine = load_first(false);
    assert_int_equal(stack_limit(), CUDA_DEFAULT_STACK_BYTES);
    enter_gpu();
    long long n = 10;
    long long results[32] = {0};
    CudaAddress address = gpu_upload(NULL, sizeof results);
    assert_cuda(gpu_launch(gpu_load("fibonacci"), 1, 32, 0, (void *[]){&address, &n}));
    gpu_download(results, address, sizeof results);
    leave_gpu();
    assert_int_equal(results[31], 55);
    thimble_engine_destroy(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_exclusive_engine_gives_the_stacks_back_and_runs),
        SCRATCH_TEST(it_does_so_after_an_arena_has_started_the_context),
        SCRATCH_TEST(it_keeps_a_limit_that_the_program_chose),
        // It keeps memory in the context, which the others end.
        SCRATCH_TEST(the_programs_recursive_kernel_works_beside_any_other_engine),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
