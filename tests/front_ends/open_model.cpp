// Builds and loads a model through TensorRT's C++ API, once for each request.
// See test_front_ends.py.
// Usage: open_model MODEL.onnx REQUEST...
#include "../tensorrt_cpp/common.h"

#include <NvOnnxParser.h>

#include <memory>

using namespace nvinfer1;

static const char TIMINGS[] = "timings/thimble.timing";

static void open_model(const char *path, const std::string &request) {
    Logger logger;
    std::unique_ptr<IBuilder> builder(createInferBuilder(logger));
    std::unique_ptr<INetworkDefinition> network(builder->createNetworkV2(0));
    std::unique_ptr<nvonnxparser::IParser> parser(nvonnxparser::createParser(*network, logger));
    std::unique_ptr<IBuilderConfig> config(builder->createBuilderConfig());
    std::unique_ptr<ITimingCache> timings;
    CHECK(parser->parseFromFile(path, 0));
    if (request == "bf16") {
        config->setFlag(BuilderFlag::kBF16);
    } else if (request == "no_cache") {
        config->setFlag(BuilderFlag::kDISABLE_COMPILATION_CACHE);
    } else if (request == "no_workspace_limit" || request == "tiny_workspace") {
        config->setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, request == "tiny_workspace" ? 1 : 0);
    } else if (request == "timing_cache") {
        std::vector<char> text = std::ifstream(TIMINGS) ? read_file(TIMINGS) : std::vector<char>();
        timings.reset(config->createTimingCache(text.data(), text.size()));
        config->setBuilderOptimizationLevel(4);
        CHECK(timings && config->setTimingCache(*timings, false));
    }
    std::unique_ptr<IHostMemory> plan(builder->buildSerializedNetwork(*network, *config));
    CHECK(plan);
    std::unique_ptr<IRuntime> runtime(createInferRuntime(logger));
    CHECK(std::unique_ptr<ICudaEngine>(runtime->deserializeCudaEngine(plan->data(), plan->size())));
    if (timings) {
        std::unique_ptr<IHostMemory> text(timings->serialize());
        const char *first = static_cast<const char *>(text->data());
        write_file(TIMINGS, std::vector<char>(first, first + text->size()));
    }
}

int main(int count, char **arguments) {
    for (int i = 2; i < count; i++) {
        open_model(arguments[1], arguments[i]);
    }
}
