// For a client of ONNX Runtime's C API, which prints what it sees.
#ifndef THIMBLE_TESTS_LIBONNXRUNTIME_SUPPORT_H
#define THIMBLE_TESTS_LIBONNXRUNTIME_SUPPORT_H

#include <onnxruntime_c_api.h>
#include <stdio.h>

extern const OrtApi *ort;
extern OrtEnv *env;
extern OrtAllocator *host;
extern const char *place; // of bound values: "Cpu", or "Cuda" if sessions take the CUDA provider

#define FLOAT ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT
#define INT64 ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64
#define NAMES(...) ((const char *const[]){__VA_ARGS__})
#define SHAPE(...) (const int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / 8

#define MUST(call) must(ort->call, #call)
#define CHECK(condition) check(condition, #condition)
// Prints the code, and the message to the standard error, since that is each library's own.
#define REPORT(label, call) report(label, ort->call)

void must(OrtStatus *status, const char *call);
void check(bool condition, const char *text);
void report(const char *label, OrtStatus *status);

OrtSessionOptions *new_options(void);
// Releases the options. NULL means new_options.
OrtSession *open_model(const char *path, OrtSessionOptions *given);

OrtValue *borrow(void *data, size_t bytes, ONNXTensorElementDataType type, const int64_t *dims,
                 size_t rank);
// Of `first`, `first + 1` and so on, in the allocator's memory.
OrtValue *counting(OrtAllocator *allocator, float first, const int64_t *dims, size_t rank);
void *data_of(const OrtValue *value);
const char *place_of(const OrtValue *value);
void print_value(const char *label, const OrtValue *value);
// Runs for the output "y", and prints it.
void print_run(OrtSession *session, const char *const *names, OrtValue **inputs, size_t count);

// The cases, which take a model.
void describe(const char *path);
void values(const char *path);
void runs(const char *path);
void wrong_runs(const char *path);
void sizes_from_data(const char *path);
void axes_from_input(const char *path);
void defaults(const char *path);
void namesakes(const char *path);
void binding(const char *path);
void threads(const char *path);
void cancelling(const char *path);
// These are for Thimble's library alone.
void table(const char *path);
void options(const char *path);
void providers(const char *path);
void aliasing(const char *path);

#endif
