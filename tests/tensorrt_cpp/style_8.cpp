// A program as they were written for TensorRT 8: bindings, enqueueV2 and destroy.
// Usage: style_8 MODEL.onnx INPUT.bin OUTPUT.bin
#include "common.h"

#include <NvInferPlugin.h>
#include <NvOnnxParser.h>
#include <cuda_runtime_api.h>

using namespace nvinfer1;

static IHostMemory *build(const char *model, Logger &logger) {
    IBuilder *builder = createInferBuilder(logger);
    builder->setMaxBatchSize(1);
    uint32_t flags = 1U << static_cast<uint32_t>(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH);
    INetworkDefinition *network = builder->createNetworkV2(flags);
    nvonnxparser::IParser *parser = nvonnxparser::createParser(*network, logger);
    CHECK(parser->parseFromFile(model, static_cast<int>(ILogger::Severity::kWARNING)));

    IBuilderConfig *config = builder->createBuilderConfig();
    config->setMaxWorkspaceSize(1 << 28);
    if (builder->platformHasFastFp16()) {
        config->setFlag(BuilderFlag::kFP16);
    }
    ITensor *input = network->getInput(0);
    Dims dims = input->getDimensions();
    if (dims.d[0] == -1) {
        IOptimizationProfile *profile = builder->createOptimizationProfile();
        dims.d[0] = 1;
        profile->setDimensions(input->getName(), OptProfileSelector::kMIN, dims);
        profile->setDimensions(input->getName(), OptProfileSelector::kOPT, dims);
        dims.d[0] = 8;
        profile->setDimensions(input->getName(), OptProfileSelector::kMAX, dims);
        config->addOptimizationProfile(profile);
    }
    ICudaEngine *engine = builder->buildEngineWithConfig(*network, *config);
    CHECK(engine);
    IHostMemory *plan = engine->serialize();
    engine->destroy();
    parser->destroy();
    config->destroy();
    network->destroy();
    builder->destroy();
    return plan;
}

int main(int count, char **arguments) {
    CHECK(count == 4);
    Logger logger;
    initLibNvInferPlugins(&logger, "");
    IHostMemory *plan = build(arguments[1], logger);
    IRuntime *runtime = createInferRuntime(logger);
    ICudaEngine *engine = runtime->deserializeCudaEngine(plan->data(), plan->size(), nullptr);
    CHECK(engine);
    plan->destroy();
    IExecutionContext *context = engine->createExecutionContext();
    CHECK(context && engine->getNbBindings() == 2);
    CHECK(engine->bindingIsInput(0) && engine->getBindingDataType(0) == DataType::kFLOAT);
    int output_index = engine->getBindingIndex(engine->getBindingName(1));

    std::vector<char> input = read_file(arguments[2]);
    Dims dims = engine->getBindingDimensions(0);
    dims.d[0] = 1;
    int32_t &batch = dims.d[0];
    batch = static_cast<int32_t>(input.size() / float_bytes(dims));
    CHECK(context->setBindingDimensions(0, dims) && context->allInputDimensionsSpecified());
    std::vector<char> output(float_bytes(context->getBindingDimensions(output_index)));

    void *buffers[2];
    cudaStream_t stream;
    cudaEvent_t consumed;
    CHECK_CUDA(cudaMalloc(&buffers[0], input.size()));
    CHECK_CUDA(cudaMalloc(&buffers[1], output.size()));
    CHECK_CUDA(cudaStreamCreate(&stream));
    CHECK_CUDA(cudaEventCreate(&consumed));
    for (int frame = 0; frame < 3; frame++) {
        CHECK_CUDA(cudaMemcpyAsync(buffers[0], input.data(), input.size(), cudaMemcpyHostToDevice,
                                   stream));
        CHECK(context->enqueueV2(buffers, stream, &consumed));
        CHECK_CUDA(cudaMemcpyAsync(output.data(), buffers[1], output.size(), cudaMemcpyDeviceToHost,
                                   stream));
        CHECK_CUDA(cudaEventSynchronize(consumed));
        CHECK_CUDA(cudaStreamSynchronize(stream));
    }
    write_file(arguments[3], output);

    // Many programs have this order, which TensorRT frowns on.
    runtime->destroy();
    engine->destroy();
    context->destroy();
    CHECK_CUDA(cudaEventDestroy(consumed));
    CHECK_CUDA(cudaStreamDestroy(stream));
    CHECK_CUDA(cudaFree(buffers[0]));
    CHECK_CUDA(cudaFree(buffers[1]));
}
