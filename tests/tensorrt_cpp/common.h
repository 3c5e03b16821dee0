// What the test programs share. Nothing here is particular to Thimble.
#ifndef THIMBLE_TESTS_TENSORRT_COMMON_H
#define THIMBLE_TESTS_TENSORRT_COMMON_H

#include <NvInfer.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#define CHECK(condition) check_that(static_cast<bool>(condition), #condition, __LINE__)
#define CHECK_CUDA(call) CHECK((call) == cudaSuccess)

inline void check_that(bool holds, const char *condition, int line) {
    if (!holds) {
        std::fprintf(stderr, "line %d: %s\n", line, condition);
        std::_Exit(1);
    }
}

class Logger : public nvinfer1::ILogger {
  public:
    void log(Severity severity, const char *message) noexcept override {
        if (severity <= Severity::kWARNING) {
            std::fprintf(stderr, "%s\n", message);
        }
        if (severity == Severity::kERROR) {
            last_error = message;
        }
    }

    std::string last_error;
};

inline std::vector<char> read_file(const char *path) {
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    CHECK(file);
    std::vector<char> bytes(static_cast<size_t>(file.tellg()));
    CHECK(file.seekg(0).read(bytes.data(), static_cast<std::streamsize>(bytes.size())));
    return bytes;
}

inline void write_file(const char *path, const std::vector<char> &bytes) {
    std::ofstream file(path, std::ios::binary);
    CHECK(file.write(bytes.data(), static_cast<std::streamsize>(bytes.size())));
}

inline size_t float_bytes(const nvinfer1::Dims &dims) {
    size_t bytes = sizeof(float);
    for (int axis = 0; axis < dims.nbDims; axis++) {
        CHECK(dims.d[axis] >= 0);
        bytes *= static_cast<size_t>(dims.d[axis]);
    }
    return bytes;
}

#endif
