// I/O binding, with values in the session's own memory.
#include "support.h"

typedef struct BoundSession {
    OrtSession *session;
    OrtMemoryInfo *memory;
    OrtAllocator *allocator;
    OrtIoBinding *io;
} BoundSession;

static BoundSession open_bound(const char *path) {
    BoundSession bound = {open_model(path, NULL)};
    MUST(CreateMemoryInfo(place, OrtArenaAllocator, 0, OrtMemTypeDefault, &bound.memory));
    MUST(CreateAllocator(bound.session, bound.memory, &bound.allocator));
    MUST(CreateIoBinding(bound.session, &bound.io));
    return bound;
}

static void close_bound(const BoundSession *bound) {
    ort->ReleaseIoBinding(bound->io);
    ort->ReleaseAllocator(bound->allocator);
    ort->ReleaseMemoryInfo(bound->memory);
    ort->ReleaseSession(bound->session);
}

static void print_output_names(const OrtIoBinding *io) {
    char *letters = NULL;
    size_t *lengths = NULL;
    size_t count = 0;
    MUST(GetBoundOutputNames(io, host, &letters, &lengths, &count));
    for (size_t i = 0, start = 0; i < count; start += lengths[i++]) {
        printf("bound %.*s\n", (int)lengths[i], letters + start);
    }
    MUST(AllocatorFree(host, letters));
    MUST(AllocatorFree(host, lengths));
}

// The model appends x to a cache, `past`, and gives that as `present` and its sum as y.
void binding(const char *path) {
    BoundSession bound = open_bound(path);
    OrtValue *past = counting(bound.allocator, 0, SHAPE(0, 2));
    float sum = 0;
    OrtValue *y = borrow(&sum, sizeof sum, FLOAT, NULL, 0);
    MUST(BindOutput(bound.io, "y", y));
    ort->ReleaseValue(y);
    for (int step = 0; step < 4; step++) {
        OrtValue *x = counting(step % 2 ? host : bound.allocator, (float)step, SHAPE(1, 2));
        MUST(BindInput(bound.io, "x", x));
        MUST(BindInput(bound.io, "past", past));
        ort->ReleaseValue(x);
        ort->ReleaseValue(past);
        MUST(BindOutputToDevice(bound.io, "present", bound.memory));
        MUST(SynchronizeBoundInputs(bound.io));
        MUST(RunWithBinding(bound.session, NULL, bound.io));
        MUST(SynchronizeBoundOutputs(bound.io));
        OrtValue **outputs = NULL;
        size_t count = 0;
        MUST(GetBoundOutputValues(bound.io, host, &outputs, &count));
        CHECK(count == 2 && data_of(outputs[0]) == &sum);
        CHECK(strcmp(place_of(outputs[1]), place) == 0);
        printf("sum %g\n", sum);
        past = outputs[1];
        ort->ReleaseValue(outputs[0]);
        MUST(AllocatorFree(host, outputs));
    }
    print_output_names(bound.io);
    ort->ClearBoundOutputs(bound.io);
    print_output_names(bound.io);

    OrtValue *present = counting(bound.allocator, 0, SHAPE(4, 2));
    MUST(BindOutput(bound.io, "present", present));
    MUST(RunWithBinding(bound.session, NULL, bound.io));
    print_value("present", present);
    ort->ReleaseValue(present);
    close_bound(&bound);
    print_value("after the session", past);
    ort->ReleaseValue(past);
}

// One buffer is both x and y, at an address that no engine takes. The model reverses x.
void aliasing(const char *path) {
    BoundSession bound = open_bound(path);
    OrtValue *whole = counting(bound.allocator, 0, SHAPE(9));
    for (size_t start = 0; start < 2; start++) {
        OrtValue *part = NULL;
        MUST(CreateTensorWithDataAsOrtValue(bound.memory, (float *)data_of(whole) + start, 32,
                                            SHAPE(8), FLOAT, &part));
        MUST(BindInput(bound.io, "x", part));
        MUST(BindOutput(bound.io, "y", part));
        ort->ReleaseValue(part);
        MUST(RunWithBinding(bound.session, NULL, bound.io));
        print_value("whole", whole);
    }
    ort->ReleaseValue(whole);

    // What the binding made is written again while it fits, and is then replaced.
    MUST(BindOutputToDevice(bound.io, "y", bound.memory));
    for (int64_t run = 0; run < 3; run++) {
        OrtValue *x = counting(host, (float)run, SHAPE(2 + run / 2));
        MUST(BindInput(bound.io, "x", x));
        ort->ReleaseValue(x);
        MUST(RunWithBinding(bound.session, NULL, bound.io));
        OrtValue **outputs = NULL;
        size_t count = 0;
        MUST(GetBoundOutputValues(bound.io, host, &outputs, &count));
        print_value("y", outputs[0]);
        ort->ReleaseValue(outputs[0]);
        MUST(AllocatorFree(host, outputs));
    }
    close_bound(&bound);
}
