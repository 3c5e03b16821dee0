#include "support_scratch.h"

#include "base/path.h"
#include "base/system.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>

enum {
    PLAYERS = 4,
    ROUNDS = 50
};

typedef struct Game {
    Monitor monitor;
    int seats_taken;
    int turn;
} Game;

static void take_turns(void *argument) {
    Game *game = argument;
    monitor_lock(&game->monitor);
    int seat = game->seats_taken++;
    for (int round = 0; round < ROUNDS; round++) {
        while (game->turn % PLAYERS != seat) {
            monitor_wait(&game->monitor);
        }
        game->turn++;
        monitor_wake_all(&game->monitor);
    }
    monitor_unlock(&game->monitor);
}

static void threads_wait_for_each_other(void **state) {
    (void)state;
    Game game = {0};
    monitor_init(&game.monitor);
    Thread threads[PLAYERS];
    for (int i = 0; i < PLAYERS; i++) {
        assert_true(thread_start(&threads[i], take_turns, &game));
    }
    for (int i = 0; i < PLAYERS; i++) {
        thread_join(&threads[i]);
    }
    monitor_destroy(&game.monitor);
    assert_int_equal(game.turn, PLAYERS * ROUNDS);
}

static void read_mask(void *mask) {
    pthread_sigmask(SIG_BLOCK, NULL, mask);
}

static void a_thread_takes_none_of_the_programs_signals(void **state) {
    (void)state;
    sigset_t mask;
    Thread thread;
    assert_true(thread_start(&thread, read_mask, &mask));
    thread_join(&thread);
    assert_true(sigismember(&mask, SIGTERM));
    assert_false(sigismember(&mask, SIGSEGV));
    read_mask(&mask);
    assert_false(sigismember(&mask, SIGTERM));
}

static void affinity_limits_the_cores(void **state) {
    (void)state;
    cpu_set_t original;
    assert_int_equal(sched_getaffinity(0, sizeof original, &original), 0);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    int cores = usable_core_count();
    sched_setaffinity(0, sizeof original, &original);
    assert_int_equal(cores, 1);
}

static int cores_within_quota(int cores) {
    return limit_cores_by_quota(cores, "membership", "root");
}

static void the_tightest_ancestor_of_a_cgroup_counts(void **state) {
    (void)state;
    assert_int_equal(cores_within_quota(16), 16);
    scratch_write("membership", "0::/outer/inner\n");
    scratch_write("root/outer/inner/cpu.max", "max 100000\n");
    assert_int_equal(cores_within_quota(16), 16);
    scratch_write("root/outer/cpu.max", "250000 100000\n");
    scratch_write("root/cpu.max", "800000 100000\n");
    assert_int_equal(cores_within_quota(16), 3);
    assert_int_equal(cores_within_quota(2), 2);
}

static void a_version_1_container_sees_only_its_root(void **state) {
    (void)state;
    scratch_write("membership", "5:memory:/docker/id\n4:cpu,cpuacct:/docker/id\n");
    scratch_write("root/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    scratch_write("root/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(cores_within_quota(16), 16);
    scratch_write("root/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    assert_int_equal(cores_within_quota(16), 1);
}

static void host_memory_is_aligned_and_never_null(void **state) {
    (void)state;
    for (size_t alignment = 1; alignment <= 8192; alignment *= 2) {
        void *memory = host_allocate(0, alignment);
        assert_non_null(memory);
        assert_int_equal((uintptr_t)memory % alignment, 0);
        host_release(memory);
    }
}

static void libraries_open_by_name(void **state) {
    (void)state;
    assert_null(library_open("libthimble-absent.so"));
    assert_contains(library_error(), "libthimble-absent.so");

    void *library = library_open("libm.so.6");
    assert_non_null(library);
    char path[PATH_CAPACITY];
    assert_true(library_path_of(library_function(library, "cbrt"), path));
    assert_contains(path, "/libm.so.6");
    assert_true(library_function(library, "absent") == NULL);
    double (*square_root)(double) = (double (*)(double))library_function(library, "sqrt");
    assert_true(square_root(9) == 3);
    library_close(library);
}

static void temporary_files_go_to_a_disk_unless_tmpdir_says_otherwise(void **state) {
    (void)state;
    assert_false(is_writable_disk("/dev/shm"));
    assert_false(is_writable_disk("/absent"));
    Path before;
    read_variable("TMPDIR", before.text);
    setenv("TMPDIR", "/dev/shm", 1);
    assert_string_equal(temporary_directory().text, "/dev/shm");
    unsetenv("TMPDIR");
    if (is_writable_disk("/var/tmp")) {
        assert_true(is_writable_disk(temporary_directory().text));
    }
    setenv("TMPDIR", before.text, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_wait_for_each_other),
        cmocka_unit_test(a_thread_takes_none_of_the_programs_signals),
        cmocka_unit_test(affinity_limits_the_cores),
        SCRATCH_TEST(the_tightest_ancestor_of_a_cgroup_counts),
        SCRATCH_TEST(a_version_1_container_sees_only_its_root),
        cmocka_unit_test(host_memory_is_aligned_and_never_null),
        cmocka_unit_test(libraries_open_by_name),
        cmocka_unit_test(temporary_files_go_to_a_disk_unless_tmpdir_says_otherwise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
