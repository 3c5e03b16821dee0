// Runs. Unless a case says otherwise, its model has y = x + b and z = -x, for an x of n x 2.
#include "support.h"

#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#define INPUTS(...) ((const OrtValue *const[]){__VA_ARGS__})

// The session may not keep the bytes.
static OrtSession *open_bytes(const char *path) {
    static char bytes[4096];
    FILE *file = fopen(path, "rb");
    CHECK(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    OrtSessionOptions *given = new_options();
    OrtSession *session = NULL;
    MUST(CreateSessionFromArray(env, bytes, size, given, &session));
    ort->ReleaseSessionOptions(given);
    memset(bytes, 0xFF, sizeof bytes);
    return session;
}

void runs(const char *path) {
    OrtSession *session = open_bytes(path);
    OrtValue *b = counting(host, 10, SHAPE(2));
    OrtValue *kept[3][2] = {0};
    for (int64_t run = 0; run < 3; run++) {
        OrtValue *x = counting(host, 1, SHAPE((run + 2) % 3, 2));
        MUST(Run(session, NULL, NAMES("b", "x"), INPUTS(b, x), 2, NAMES("z", "y"), 2, kept[run]));
        ort->ReleaseValue(x);
    }
    float room[4] = {0};
    OrtValue *x = counting(host, 5, SHAPE(2, 2));
    OrtValue *y = borrow(room, sizeof room, FLOAT, SHAPE(2, 2));
    MUST(Run(session, NULL, NAMES("x", "b"), INPUTS(x, b), 2, NAMES("y"), 1, &y));
    printf("in my buffer: %g %g\n", room[0], room[3]);
    ort->ReleaseSession(session);
    for (int i = 0; i < 6; i++) {
        print_value(i % 2 ? "y" : "z", kept[i / 2][i % 2]);
        ort->ReleaseValue(kept[i / 2][i % 2]);
    }
    ort->ReleaseValue(x);
    ort->ReleaseValue(y);
    ort->ReleaseValue(b);
}

static void report_failure(const char *label, OrtStatus *status) {
    CHECK(status);
    fprintf(stderr, "%s: %s\n", label, ort->GetErrorMessage(status));
    ort->ReleaseStatus(status);
}

void wrong_runs(const char *path) {
    OrtSession *session = NULL;
    OrtSessionOptions *given = new_options();
    REPORT("no file", CreateSession(env, "absent.onnx", given, &session));
    REPORT("no model", CreateSessionFromArray(env, "not a model", 11, given, &session));
    session = open_model(path, given);
    int64_t numbers[2] = {0};
    OrtValue *in[] = {counting(host, 1, SHAPE(1, 2)), counting(host, 10, SHAPE(2)),
                      counting(host, 1, SHAPE(1, 3)), borrow(numbers, 16, INT64, SHAPE(2))};
    const char *const *names = NAMES("x", "b");
    const OrtValue *const *good = INPUTS(in[0], in[1]);
    OrtValue *y = NULL;
    print_run(session, names, in, 2);
    REPORT("input's name", Run(session, NULL, NAMES("x", "c"), good, 2, NAMES("y"), 1, &y));
    REPORT("output's name", Run(session, NULL, names, good, 2, NAMES("w"), 1, &y));
    REPORT("no output", Run(session, NULL, names, good, 2, NAMES("y"), 0, &y));
    REPORT("shape", Run(session, NULL, names, INPUTS(in[2], in[1]), 2, NAMES("y"), 1, &y));
    REPORT("rank", Run(session, NULL, names, INPUTS(in[1], in[1]), 2, NAMES("y"), 1, &y));
    REPORT("type", Run(session, NULL, names, INPUTS(in[0], in[3]), 2, NAMES("y"), 1, &y));
    report_failure("left out", ort->Run(session, NULL, names, good, 1, NAMES("y"), 1, &y));
    report_failure("output's shape",
                   ort->Run(session, NULL, names, good, 2, NAMES("y"), 1, &in[2]));
    CHECK(!y);
    print_run(session, names, in, 2);
    for (int i = 0; i < 4; i++) {
        ort->ReleaseValue(in[i]);
    }
    ort->ReleaseSession(session);
}

// The model takes x of 2 x 3 and k of 1.
static void run_for_each_k(const char *path, const int64_t *ks, size_t count) {
    OrtSession *session = open_bytes(path);
    int64_t k = 0;
    OrtValue *inputs[] = {counting(host, -2, SHAPE(2, 3)), borrow(&k, 8, INT64, SHAPE(1))};
    for (size_t i = 0; i < count; i++) {
        k = ks[i];
        print_run(session, NAMES("x", "k"), inputs, 2);
    }
    ort->ReleaseValue(inputs[0]);
    ort->ReleaseValue(inputs[1]);
    ort->ReleaseSession(session);
}

void sizes_from_data(const char *path) {
    run_for_each_k(path, SHAPE(2, 1, 3));
}

void axes_from_input(const char *path) {
    run_for_each_k(path, SHAPE(0, 1, 1, 0));
}

// b has an initializer.
void defaults(const char *path) {
    OrtSession *session = open_model(path, NULL);
    OrtValue *inputs[] = {counting(host, 1, SHAPE(1, 2)), counting(host, 10, SHAPE(2))};
    for (size_t run = 0; run < 3; run++) {
        print_run(session, NAMES("x", "b"), inputs, 1 + run % 2);
    }
    ort->ReleaseValue(inputs[0]);
    ort->ReleaseValue(inputs[1]);
    ort->ReleaseSession(session);
}

// All three axes of x and b have one name. The model sums x's rows, and appends b.
void namesakes(const char *path) {
    static const int64_t SIZES[][3] = {{2, 2, 2}, {2, 3, 2}, {2, 2, 2}, {1, 3, 4}};
    for (size_t is_file = 0; is_file < 2; is_file++) {
        OrtSession *session = is_file ? open_model(path, NULL) : open_bytes(path);
        for (size_t run = 0; run < 3 + is_file; run++) {
            OrtValue *inputs[] = {counting(host, 1, SIZES[run], 2),
                                  counting(host, 10, &SIZES[run][2], 1)};
            print_run(session, NAMES("x", "b"), inputs, 2);
            ort->ReleaseValue(inputs[0]);
            ort->ReleaseValue(inputs[1]);
        }
        ort->ReleaseSession(session);
    }
}

// ---- Several threads ----

static void *run_many(void *session) {
    OrtValue *b = counting(host, 10, SHAPE(2));
    for (int64_t run = 1; run <= 20; run++) {
        float first = (float)((uintptr_t)&b / 64 % 1000); // each thread has its own
        OrtValue *x = counting(host, first, SHAPE(run, 2));
        OrtValue *y = NULL;
        MUST(Run(session, NULL, NAMES("x", "b"), INPUTS(x, b), 2, NAMES("y"), 1, &y));
        for (int i = 0; i < 2 * run; i++) {
            CHECK(((float *)data_of(y))[i] == first + (float)(i + 10 + i % 2));
        }
        ort->ReleaseValue(x);
        ort->ReleaseValue(y);
    }
    ort->ReleaseValue(b);
    return NULL;
}

static void hear_of_run(void *done, OrtValue **outputs, size_t count, OrtStatus *status) {
    report("called back", status);
    if (count > 0) {
        print_value("y", outputs[0]);
    }
    sem_post(done);
}

void threads(const char *path) {
    OrtSession *session = open_model(path, NULL);
    pthread_t others[4];
    for (int i = 0; i < 4; i++) {
        CHECK(pthread_create(&others[i], NULL, run_many, session) == 0);
    }
    for (int i = 0; i < 4; i++) {
        pthread_join(others[i], NULL);
    }
    sem_t done;
    sem_init(&done, 0, 0);
    OrtValue *inputs[] = {counting(host, 1, SHAPE(1, 2)), counting(host, 10, SHAPE(2))};
    const char *const *names = NAMES("x", "b");
    const char *const *outputs = NAMES("y", "absent");
    for (int i = 0; i < 2; i++) {
        OrtValue *y = NULL;
        MUST(RunAsync(session, NULL, names, (const OrtValue *const *)inputs, 2, &outputs[i], 1, &y,
                      hear_of_run, &done));
        sem_wait(&done);
        ort->ReleaseValue(y);
    }
    ort->ReleaseSession(session);
    ort->ReleaseValue(inputs[0]);
    ort->ReleaseValue(inputs[1]);
}

static void *terminate_soon(void *run_options) {
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    MUST(RunOptionsSetTerminate(run_options));
    return NULL;
}

// The model loops k times.
void cancelling(const char *path) {
    OrtSession *session = open_model(path, NULL);
    OrtRunOptions *run = NULL;
    MUST(CreateRunOptions(&run));
    int64_t rounds = 2000000000;
    OrtValue *x = counting(host, 1, SHAPE(2));
    OrtValue *k = borrow(&rounds, sizeof rounds, INT64, SHAPE(1)); // passes for a scalar
    OrtValue *y = NULL;
    pthread_t other;
    CHECK(pthread_create(&other, NULL, terminate_soon, run) == 0);
    REPORT("during", Run(session, run, NAMES("x", "k"), INPUTS(x, k), 2, NAMES("y"), 1, &y));
    pthread_join(other, NULL);
    rounds = 3;
    REPORT("before", Run(session, run, NAMES("x", "k"), INPUTS(x, k), 2, NAMES("y"), 1, &y));
    MUST(RunOptionsUnsetTerminate(run));
    MUST(Run(session, run, NAMES("x", "k"), INPUTS(x, k), 2, NAMES("y"), 1, &y));
    print_value("y", y);
    ort->ReleaseValue(x);
    ort->ReleaseValue(k);
    ort->ReleaseValue(y);
    ort->ReleaseRunOptions(run);
    ort->ReleaseSession(session);
}
