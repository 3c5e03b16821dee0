// The stand-in must notice wrong programs, or the tests that run on it would prove little.
#include "support_gpu.h"

#include "kernels/mistakes.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FLOATS = 64 * 4,
    SHARED_BYTES = 1040
};

static CudaFunction kernel;
static CudaAddress in;
static CudaAddress out;

static int set_up(void **state) {
    setenv("THIMBLE_STANDIN_ARCH", "87", 1);
    gpu_open(state);
    const char *source = work_format(gpu.work, "%s%s", read_test_kernel(gpu.work, "mistakes.h"),
                                     read_test_kernel(gpu.work, "mistakes.cu"));
    kernel = gpu_load_source("mistakes", source);
    float values[FLOATS];
    for (int i = 0; i < FLOATS; i++) {
        values[i] = (float)i;
    }
    in = gpu_upload(values, sizeof values);
    out = gpu_upload(NULL, sizeof values);
    return 0;
}

static void launch(long long mistake) {
    assert_cuda(gpu_launch(kernel, 1, 64, SHARED_BYTES, (void *[]){&in, &out, &mistake}));
    assert_cuda(gpu.cuStreamSynchronize(NULL));
}

// The other outputs must be right.
static int count_nans(Mistake mistake) {
    launch(mistake);
    float values[FLOATS];
    gpu_download(values, out, sizeof values);
    int nans = 0;
    for (int i = 0; i < FLOATS; i++) {
        int reversed = (63 - i / 4) * 4 + i % 4;
        assert_true(isnan(values[i]) || values[i] == (float)reversed);
        nans += isnan(values[i]) ? 1 : 0;
    }
    return nans;
}

// Runs `action` in a child process, which must die saying `words`.
static void assert_dies(void (*action)(long long), long long argument, const char *words) {
    FILE *log = tmpfile();
    assert_non_null(log);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGSEGV, SIG_DFL); // cmocka's handler would carry on with the next test
        dup2(fileno(log), STDERR_FILENO);
        action(argument);
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    char said[4096] = {0};
    rewind(log);
    said[fread(said, 1, sizeof said - 1, log)] = '\0';
    fclose(log);
    assert_int_not_equal(status, 0);
    assert_contains(said, words);
}

static void races_in_shared_memory_leave_nan(void **state) {
    (void)state;
    assert_int_equal(count_nans(NO_MISTAKE), 0);
    assert_int_equal(count_nans(NO_BARRIER), FLOATS / 2);
    assert_int_equal(count_nans(NO_WAIT), FLOATS);
    assert_int_equal(count_nans(NO_COMMIT), FLOATS);
    assert_int_equal(count_nans(WAIT_TOO_SHORT), FLOATS);
    assert_int_equal(count_nans(STAGE_REUSED_EARLY), FLOATS / 2);
}

static void misaligned_accesses_abort(void **state) {
    (void)state;
    assert_dies(launch, MISALIGNED_LOAD, "is not a multiple of 16");
    assert_dies(launch, MISALIGNED_STORE, "is not a multiple of 8");
    assert_dies(launch, MISALIGNED_COPY, "kernel mistakes, block 0, thread 0: cp.async from");
    assert_dies(launch, MISALIGNED_MATRIX, "of shared memory is misaligned");
}

static void accesses_out_of_bounds_abort(void **state) {
    (void)state;
    assert_dies(launch, COPY_PAST_SHARED, "thread 63: cp.async at offset 1040 is outside");
#ifdef __SANITIZE_ADDRESS__
    assert_dies(launch, STORE_PAST_SHARED, "WRITE of size 16");
#else
    assert_dies(launch, STORE_PAST_SHARED, "wrote outside its 1040 bytes");
#endif
    assert_dies(launch, LOAD_PAST_GLOBAL, ""); // a segmentation fault
}

static void an_incomplete_warp_aborts(void **state) {
    (void)state;
    assert_dies(launch, PARTIAL_WARP, "only 31 lanes of warp 1");
    assert_dies(launch, DIVERGED_WARP, "different instructions");
}

static void recurse(long long stack_limit) {
    long long n = 10;
    assert_cuda(gpu.cuCtxSetLimit(CUDA_LIMIT_STACK, (size_t)stack_limit));
    assert_cuda(gpu_launch(gpu_load("fibonacci"), 1, 32, 0, (void *[]){&out, &n}));
    assert_cuda(gpu.cuStreamSynchronize(NULL));
}

static void recursion_past_the_stack_limit_aborts(void **state) {
    (void)state;
    assert_dies(recurse, 0, "recursion overflows the stack limit of 0 bytes");
}

static void launch_on_host_memory(long long mistake) {
    static _Alignas(16) float host[FLOATS];
    out = (uintptr_t)host;
    launch(mistake);
}

static void read_on_the_host(long long address) {
    fprintf(stderr, "%d", *(const volatile char *)(uintptr_t)address);
}

static void host_and_device_memory_are_apart(void **state) {
    (void)state;
    assert_dies(launch_on_host_memory, NO_MISTAKE, "parameter 1 of kernel mistakes");
    assert_dies(read_on_the_host, (long long)in, ""); // a segmentation fault
}

static void release_context(long long device) {
    gpu.cuDevicePrimaryCtxRelease((CudaDevice)device);
}

static void a_leak_aborts(void **state) {
    (void)state;
    assert_dies(release_context, 0, "2048 bytes of device memory are still allocated");
}

int main(void) {
    if (is_real_gpu()) {
        return SKIP_PROGRAM;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(races_in_shared_memory_leave_nan),
        cmocka_unit_test(misaligned_accesses_abort),
        cmocka_unit_test(accesses_out_of_bounds_abort),
        cmocka_unit_test(an_incomplete_warp_aborts),
        cmocka_unit_test(recursion_past_the_stack_limit_aborts),
        cmocka_unit_test(host_and_device_memory_are_apart),
        cmocka_unit_test(a_leak_aborts),
    };
    return cmocka_run_group_tests(tests, set_up, gpu_close);
}
