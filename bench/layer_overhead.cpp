// Times the calls of a run through the C API and through TensorRT's C++ API, for layer_overhead.py.
#include <NvInferRuntime.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <functional>
#include <iterator>

namespace {

struct Printer : nvinfer1::ILogger {
    void log(Severity severity, const char *message) noexcept override {
        if (severity <= Severity::kWARNING) {
            std::fprintf(stderr, "%s\n", message);
        }
    }
};

thimble_error error;

void require(bool holds) {
    if (!holds) {
        std::fprintf(stderr, "a call failed. %s\n", error.message);
        std::exit(1);
    }
}

} // namespace

int main(int count, char **arguments) {
    require(count == 3);
    const int runs = std::atoi(arguments[2]);
    std::ifstream file(arguments[1], std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    Printer printer;
    const std::unique_ptr<nvinfer1::IRuntime> runtime(nvinfer1::createInferRuntime(printer));
    const std::unique_ptr<nvinfer1::ICudaEngine> engine(
        runtime->deserializeCudaEngine(bytes.data(), bytes.size()));
    require(engine != nullptr);
    std::unique_ptr<nvinfer1::IExecutionContext> layered(engine->createExecutionContext());

    thimble_gpu *gpu = nullptr;
    thimble_context *plain = nullptr;
    void *stream = nullptr;
    void *buffers[2];
    const size_t size = 1024;
    require(layered && !thimble_gpu_open(0, &gpu, &error) &&
            !thimble_stream_create(gpu, &stream, &error) &&
            !thimble_gpu_allocate(gpu, size, &buffers[0], &error) &&
            !thimble_gpu_allocate(gpu, size, &buffers[1], &error) &&
            !thimble_context_create(engine->getThimbleEngine(), nullptr, &plain, &error));
    const thimble_port *port = thimble_engine_get_info(engine->getThimbleEngine())->inputs;
    const thimble_tensor x = {port->type, port->shape, THIMBLE_DEVICE, buffers[0]};
    require(!thimble_context_set_input(plain, 0, &x, &error) &&
            !thimble_context_set_output(plain, 0, buffers[1], size, THIMBLE_DEVICE, &error));

    const std::function<bool()> calls[] = {
        [&] { return !thimble_context_run(plain, stream, &error); },
        [&] { return !thimble_context_run(plain, nullptr, &error); },
        [&] {
            return layered->setTensorAddress("x", buffers[0]) &&
                   layered->setTensorAddress("y", buffers[1]) &&
                   layered->enqueueV3(static_cast<cudaStream_t>(stream));
        },
        [&] { return layered->executeV2(buffers); }};
    for (const auto &call : calls) {
        std::vector<double> times;
        for (int run = 0; run < runs; run++) {
            const auto start = std::chrono::steady_clock::now();
            require(call());
            const auto time = std::chrono::steady_clock::now() - start;
            times.push_back(std::chrono::duration<double, std::micro>(time).count());
            require(!thimble_stream_synchronize(gpu, stream, &error));
        }
        std::sort(times.begin(), times.end());
        std::printf("%f\n", times[times.size() / 2]);
    }
    layered.reset();
    thimble_context_destroy(plain);
    thimble_gpu_free(gpu, buffers[0]);
    thimble_gpu_free(gpu, buffers[1]);
    thimble_stream_destroy(gpu, stream);
    thimble_gpu_close(gpu);
}
