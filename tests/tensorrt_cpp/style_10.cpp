// A program as they are written for TensorRT 10: named tensors, enqueueV3 and a CUDA graph.
// Usage: style_10 MODEL.onnx INPUT.bin OUTPUT.bin
#include <cuda_runtime_api.h>

#include "common.h"

#include <NvOnnxParser.h>

#include <memory>

using namespace nvinfer1;

static std::unique_ptr<IHostMemory> build(const char *path, Logger &logger) {
    std::unique_ptr<IBuilder> builder(createInferBuilder(logger));
    std::unique_ptr<INetworkDefinition> network(builder->createNetworkV2(0));
    std::unique_ptr<nvonnxparser::IParser> parser(nvonnxparser::createParser(*network, logger));
    {
        std::vector<char> model = read_file(path);
        CHECK(parser->parse(model.data(), model.size()));
    }
    std::unique_ptr<IBuilderConfig> config(builder->createBuilderConfig());
    config->setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, 1U << 28);
    config->setFlag(BuilderFlag::kFP16);
    const char *name = network->getInput(0)->getName();
    Dims dims = network->getInput(0)->getDimensions();
    if (dims.d[0] == -1) {
        IOptimizationProfile *profile = builder->createOptimizationProfile();
        dims.d[0] = 1;
        profile->setDimensions(name, OptProfileSelector::kMIN, dims);
        profile->setDimensions(name, OptProfileSelector::kOPT, dims);
        dims.d[0] = 8;
        profile->setDimensions(name, OptProfileSelector::kMAX, dims);
        config->addOptimizationProfile(profile);
    }
    return std::unique_ptr<IHostMemory>(builder->buildSerializedNetwork(*network, *config));
}

static cudaGraphExec_t capture(IExecutionContext &context, cudaStream_t stream) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(context.enqueueV3(stream));
    CHECK_CUDA(cudaStreamSynchronize(stream));
    CHECK_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(context.enqueueV3(stream));
    CHECK_CUDA(cudaStreamEndCapture(stream, &graph));
    CHECK_CUDA(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK_CUDA(cudaGraphDestroy(graph));
    return executable;
}

int main(int count, char **arguments) {
    CHECK(count == 4);
    Logger logger;
    std::unique_ptr<IHostMemory> plan = build(arguments[1], logger);
    CHECK(plan);
    std::unique_ptr<IRuntime> runtime(createInferRuntime(logger));
    std::unique_ptr<ICudaEngine> engine(runtime->deserializeCudaEngine(plan->data(), plan->size()));
    CHECK(engine && engine->getNbIOTensors() == 2);
    plan.reset();
    std::unique_ptr<IExecutionContext> context(engine->createExecutionContext());
    const char *input_name = engine->getIOTensorName(0);
    const char *output_name = engine->getIOTensorName(1);
    CHECK(context && engine->getTensorIOMode(output_name) == TensorIOMode::kOUTPUT);

    std::vector<char> input = read_file(arguments[2]);
    Dims dims = engine->getProfileShape(input_name, 0, OptProfileSelector::kMIN);
    dims.d[0] *= static_cast<int64_t>(input.size() / float_bytes(dims));
    CHECK(context->setInputShape(input_name, dims));
    std::vector<char> output(float_bytes(context->getTensorShape(output_name)));

    void *device_input;
    void *device_output;
    cudaStream_t stream;
    CHECK_CUDA(cudaMalloc(&device_input, input.size()));
    CHECK_CUDA(cudaMalloc(&device_output, output.size()));
    CHECK_CUDA(cudaStreamCreate(&stream));
    CHECK(context->setInputTensorAddress(input_name, device_input));
    CHECK(context->setTensorAddress(output_name, device_output));

    // The input arrives only after the capture, so the result is the graph's.
    cudaGraphExec_t graph = capture(*context, stream);
    CHECK_CUDA(
        cudaMemcpyAsync(device_input, input.data(), input.size(), cudaMemcpyHostToDevice, stream));
    CHECK_CUDA(cudaGraphLaunch(graph, stream));
    CHECK_CUDA(cudaMemcpyAsync(output.data(), device_output, output.size(), cudaMemcpyDeviceToHost,
                               stream));
    CHECK_CUDA(cudaStreamSynchronize(stream));
    write_file(arguments[3], output);

    CHECK_CUDA(cudaGraphExecDestroy(graph));
    CHECK_CUDA(cudaStreamDestroy(stream));
    CHECK_CUDA(cudaFree(device_input));
    CHECK_CUDA(cudaFree(device_output));
}
