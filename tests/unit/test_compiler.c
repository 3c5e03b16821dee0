// The kernel compiler and its cache, over whichever NVRTC the run has, and then over a real one.
#include "support_gpu.h"

#include "base/file.h"
#include "builder/targets/cuda/compiler/nvrtc_search.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static Work *work;
static Text logged;
static Text warned;
static thimble_error error;
static const char *given_nvrtc;

static void collect_log(void *user, thimble_log_level level, const char *message) {
    (void)user;
    text_append(level == THIMBLE_LOG_WARNING ? &warned : &logged, "%s\n", message);
}

typedef struct Request {
    int architecture;
    const char *cache;
    CompileJob *jobs;
    int job_count;
} Request;

static void run_request(void *argument) {
    const Request *request = argument;
    int version = cuda_compile(work, (GpuChoice){request->architecture}, request->cache,
                               request->jobs, request->job_count);
    assert_in_range(version, 11020, 99990);
}

static thimble_status compile(int architecture, const char *cache, CompileJob *jobs, int count) {
    logged = (Text){work};
    warned = (Text){work};
    return work_run(work, run_request, &(Request){architecture, cache, jobs, count}, &error);
}

static CompileJob compile_one(int architecture, const char *cache, CompileJob job) {
    if (compile(architecture, cache, &job, 1) != THIMBLE_OK) {
        fail_msg("%s", error.message);
    }
    return job;
}

static CompileJob job_with_body(const char *name, const char *body) {
    const char *source = work_format(
        work,
        "#include \"ptx.cuh\"\n"
        "extern \"C\" __global__ void __launch_bounds__(32, 1) entry(float *x) { %s }\n",
        body);
    return (CompileJob){name, source};
}

static bool have_same_code(const CompileJob *a, const CompileJob *b) {
    return a->cubin_size == b->cubin_size && memcmp(a->cubin, b->cubin, a->cubin_size) == 0 &&
           strcmp(a->ptx, b->ptx) == 0;
}

static bool copy_found_path(void *found, const char *path) {
    snprintf(found, PATH_CAPACITY, "%s", path);
    return true;
}

// ---- With any NVRTC ----

static void code_depends_on_the_source_alone(void **state) {
    (void)state;
    CompileJob jobs[] = {job_with_body("a", "*x = 1;"), job_with_body("b", "*x = erff(*x);"),
                         job_with_body("c", "*x = 1;"), job_with_body("d", "*x = 3;")};
    assert_int_equal(compile(86, NULL, jobs, 4), THIMBLE_OK);
    assert_contains(text_string(&logged), "compiling 3 kernels for sm_86");
    assert_string_equal(text_string(&warned), "");
    assert_true(have_same_code(&jobs[0], &jobs[2]));
    assert_false(have_same_code(&jobs[0], &jobs[3]));
    assert_int_equal(jobs[1].ptx_size, strlen(jobs[1].ptx) + 1);

    CompileJob again = compile_one(86, NULL, job_with_body("other", "*x = erff(*x);"));
    assert_true(have_same_code(&again, &jobs[1]));
    assert_int_equal(compile(86, NULL, NULL, 0), THIMBLE_OK);
    assert_int_equal(count_directory_entries("."), 0);
}

static void the_cache_is_keyed_by_source_and_architecture(void **state) {
    (void)state;
    CompileJob first = compile_one(87, "new/cache", job_with_body("a", "*x = 1;"));
    assert_contains(text_string(&logged), "registers, compiled");
    CompileJob second = compile_one(87, "new/cache", job_with_body("b", "*x = 1;"));
    assert_contains(text_string(&logged), "from the cache");
    assert_true(have_same_code(&first, &second));

    compile_one(90, "new/cache", job_with_body("a", "*x = 1;"));
    compile_one(87, "new/cache", job_with_body("a", "*x = 2;"));
    assert_int_equal(count_directory_entries("new/cache"), 3);
}

static void assert_entry_is_rebuilt(const CompileJob *original) {
    CompileJob job = compile_one(87, "cache", *original);
    assert_contains(text_string(&logged), "registers, compiled");
    assert_true(have_same_code(&job, original));
    compile_one(87, "cache", *original);
    assert_contains(text_string(&logged), "from the cache");
}

static void a_damaged_entry_is_replaced(void **state) {
    (void)state;
    CompileJob original = compile_one(87, "cache", job_with_body("a", "*x = 1;"));
    char entry[PATH_CAPACITY];
    assert_true(find_path(".", "/cache/*", copy_found_path, entry));

    const long offsets[] = {39, 48, 500}; // in a size, in the register count and in the code
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        FILE *file = fopen(entry, "r+");
        fseek(file, offsets[i], SEEK_SET);
        int byte = fgetc(file);
        fseek(file, offsets[i], SEEK_SET);
        fputc(byte ^ 0x80, file);
        fclose(file);
        assert_entry_is_rebuilt(&original);
    }
    assert_int_equal(truncate(entry, 10), 0);
    assert_entry_is_rebuilt(&original);

    compile_one(87, "elsewhere", job_with_body("b", "*x = 2;"));
    char stranger[PATH_CAPACITY];
    assert_true(find_path(".", "/elsewhere/*", copy_found_path, stranger));
    assert_int_equal(rename(stranger, entry), 0);
    assert_entry_is_rebuilt(&original);
}

static void a_cache_that_cannot_be_written_only_warns(void **state) {
    (void)state;
    scratch_write("file", "");
    compile_one(87, "file/cache", job_with_body("a", "*x = 1;"));
    assert_contains(text_string(&warned), "not cached: cannot create the directory file");
}

static void the_first_bad_source_is_reported_and_can_be_kept(void **state) {
    (void)state;
    CompileJob jobs[] = {job_with_body("good", "*x = 1;"),
                         job_with_body("layer/1", "*x = first_unknown;"),
                         job_with_body("layer/2", "*x = second_unknown;")};
    setenv("THIMBLE_KEEP_KERNELS", "kept", 1);
    thimble_status status = compile(87, "cache", jobs, 3);
    unsetenv("THIMBLE_KEEP_KERNELS");
    assert_int_equal(status, THIMBLE_ERROR_COMPILER);
    assert_contains(error.message, "kernel layer/1 for sm_87");
    assert_contains(error.message, "first_unknown");
    assert_int_equal(count_directory_entries("cache"), 1);

    char kept[PATH_CAPACITY];
    assert_int_equal(count_directory_entries("kept"), 3);
    assert_true(find_path(".", "/kept/layer_1-*.cu", copy_found_path, kept));
    assert_file_holds(kept, jobs[1].source);
}

static volatile sig_atomic_t disturbances;

static void count_signal(int number) {
    (void)number;
    disturbances++;
}

static void count_fork(void) {
    disturbances++;
}

static void a_crash_leaves_the_program_as_it_was(void **state) {
    (void)state;
    if (is_real_gpu()) {
        skip();
    }
    CompileJob jobs[] = {job_with_body("a", "*x = 1;"), job_with_body("b", "*x = 2;")};
    jobs[0].layer = "stem";
    pthread_atfork(count_fork, NULL, NULL);
    void (*on_fault)(int) = signal(SIGSEGV, count_signal);
    void (*on_pipe)(int) = signal(SIGPIPE, count_signal);
    setenv("THIMBLE_STANDIN_NVRTC_CRASH", "0", 1);
    assert_int_equal(compile(87, "cache", jobs, 2), THIMBLE_ERROR_COMPILER);
    assert_contains(error.message, "crashed on kernel a of layer \"stem\" for sm_87");

    signal(SIGCHLD, SIG_IGN); // as a daemon does
    assert_int_equal(compile(87, "cache", jobs, 2), THIMBLE_ERROR_COMPILER);
    assert_contains(error.message, "crashed on kernel a");
    signal(SIGCHLD, SIG_DFL);

    unsetenv("THIMBLE_STANDIN_NVRTC_CRASH");
    assert_int_equal(compile(87, "cache", jobs, 2), THIMBLE_OK);
    assert_true(signal(SIGSEGV, on_fault) == count_signal);
    assert_true(signal(SIGPIPE, on_pipe) == count_signal);
    assert_int_equal(disturbances, 0);
    assert_true(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

static void assert_no_compiler(int architecture, const char *words) {
    assert_int_equal(cuda_compiler_check((GpuChoice){architecture}, &error),
                     THIMBLE_ERROR_COMPILER);
    assert_contains(error.message, words);
}

static void a_missing_compiler_is_explained(void **state) {
    (void)state;
    assert_no_compiler(99, "check that sm_99 exists");
    assert_no_compiler(99, " sm_86 sm_87");
    setenv("THIMBLE_NVRTC", "./absent.so", 1);
    assert_no_compiler(53, "`pip install nvidia-cuda-nvrtc-cu12`");
    assert_no_compiler(110, "`pip install nvidia-cuda-nvrtc`");
    assert_no_compiler(87, "./absent.so: cannot open shared object file");
    setenv("THIMBLE_NVRTC", "libm.so.6", 1);
    assert_no_compiler(87, "is not NVRTC 10.2 or later");
}

static void thimble_nvrtc_may_name_a_directory(void **state) {
    (void)state;
    Nvrtc nvrtc;
    assert_int_equal(nvrtc_find(&nvrtc, (GpuChoice){87}, &error), THIMBLE_OK);
    assert_int_equal(make_directories("odd [name]", &error), THIMBLE_OK);
    assert_int_equal(symlink(nvrtc.path.text, "odd [name]/libnvrtc.so.12"), 0);
    setenv("THIMBLE_NVRTC", "odd [name]", 1);
    assert_int_equal(cuda_compiler_check((GpuChoice){87}, &error), THIMBLE_OK);
}

// ---- With a real NVRTC ----

static void require_real_nvrtc(int architecture) {
    unsetenv("THIMBLE_NVRTC");
    if (cuda_compiler_check((GpuChoice){architecture}, &error) != THIMBLE_OK) {
        print_message("%s\n", error.message);
        skip();
    }
}

static void real_code_is_the_same_every_time(void **state) {
    require_real_nvrtc(87);
    code_depends_on_the_source_alone(state);
}

static void the_stand_in_kernels_are_real_cuda(void **state) {
    (void)state;
    require_real_nvrtc(87);
    const char *files[] = {"fragments.cu", "matrix_product.cu", "row_sums.cu",
                           "scalars.cu",   "scale.cu",          "three_bodies.cu"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        CompileJob job = {files[i], read_test_kernel(work, files[i])};
        job = compile_one(87, NULL, job);
        assert_memory_equal(job.cubin, "\177ELF", 4);
        assert_contains(job.ptx, ".target sm_87");
        assert_in_range(job.registers, 4, 255);
        assert_int_equal(job.stack_bytes, 0);
    }
}

static void the_search_finds_a_compiler_for_an_old_jetson(void **state) {
    (void)state;
    require_real_nvrtc(53);
    assert_contains(compile_one(53, NULL, job_with_body("a", "*x = 1;")).ptx, ".target sm_53");
}

static void a_stack_frame_is_a_warning_even_from_the_cache(void **state) {
    (void)state;
    require_real_nvrtc(87);
    CompileJob job = job_with_body("histogram", "float bins[500] = {};"
                                                "for (int i = 0; i < x[0]; i++) bins[(int)x[i]]++;"
                                                "x[0] = bins[threadIdx.x];");
    for (int pass = 0; pass < 2; pass++) {
        assert_int_equal(compile_one(87, "cache", job).stack_bytes, 2000);
        assert_contains(text_string(&warned), "kernel histogram uses 2000 bytes of stack");
    }
    assert_contains(text_string(&logged), "from the cache");
}

static int leave(void **state) {
    setenv("THIMBLE_NVRTC", given_nvrtc, 1);
    return scratch_leave(state);
}

#define COMPILER_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_enter, leave)

int main(void) {
    work = work_create(&(thimble_logger){collect_log});
    const char *given = getenv("THIMBLE_NVRTC");
    given_nvrtc = work_format(work, "%s", given ? given : "");
    const struct CMUnitTest tests[] = {
        COMPILER_TEST(code_depends_on_the_source_alone),
        COMPILER_TEST(the_cache_is_keyed_by_source_and_architecture),
        COMPILER_TEST(a_damaged_entry_is_replaced),
        COMPILER_TEST(a_cache_that_cannot_be_written_only_warns),
        COMPILER_TEST(the_first_bad_source_is_reported_and_can_be_kept),
        COMPILER_TEST(a_crash_leaves_the_program_as_it_was),
        COMPILER_TEST(a_missing_compiler_is_explained),
        COMPILER_TEST(thimble_nvrtc_may_name_a_directory),
        COMPILER_TEST(real_code_is_the_same_every_time),
        COMPILER_TEST(the_stand_in_kernels_are_real_cuda),
        COMPILER_TEST(the_search_finds_a_compiler_for_an_old_jetson),
        COMPILER_TEST(a_stack_frame_is_a_warning_even_from_the_cache),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    work_destroy(work);
    return failures;
}
