// Adds the plugins of plugins.cpp, and a standard one, to a network as layers.
#include "common.h"

#include <NvInferPlugin.h>

using namespace nvinfer1;

namespace {

struct Recorder : IErrorRecorder {
    int32_t getNbErrors() const noexcept override {
        return static_cast<int32_t>(codes.size());
    }
    ErrorCode getErrorCode(int32_t index) const noexcept override {
        return codes[index];
    }
    ErrorDesc getErrorDesc(int32_t) const noexcept override {
        return last.c_str();
    }
    bool hasOverflowed() const noexcept override {
        return false;
    }
    void clear() noexcept override {
        codes.clear();
    }
    bool reportError(ErrorCode code, ErrorDesc description) noexcept override {
        codes.push_back(code);
        last = description;
        return true;
    }
    RefCount incRefCount() noexcept override {
        return ++references;
    }
    RefCount decRefCount() noexcept override {
        return --references;
    }

    std::vector<ErrorCode> codes;
    std::string last;
    RefCount references = 0;
};

ILayer *add_v2(INetworkDefinition &network, const char *name, std::vector<ITensor *> inputs,
               std::vector<PluginField> fields) {
    IPluginCreator *creator = getPluginRegistry()->getPluginCreator(name, "1");
    CHECK(creator);
    const PluginFieldCollection given = {static_cast<int32_t>(fields.size()), fields.data()};
    IPluginV2 *plugin = creator->createPlugin("layer", &given);
    ILayer *layer =
        network.addPluginV2(inputs.data(), static_cast<int32_t>(inputs.size()), *plugin);
    plugin->destroy();
    CHECK(layer && layer->getType() == LayerType::kPLUGIN_V2);
    return layer;
}

ITensor *mark(INetworkDefinition &network, ITensor *tensor, const char *name) {
    tensor->setName(name);
    network.markOutput(*tensor);
    return tensor;
}

IHostMemory *build(Logger &logger, float gain) {
    const std::unique_ptr<IBuilder> builder(createInferBuilder(logger));
    const std::unique_ptr<IBuilderConfig> config(builder->createBuilderConfig());
    const std::unique_ptr<INetworkDefinition> network(builder->createNetworkV2(1));
    ITensor *x = network->addInput("x", DataType::kFLOAT, Dims3(1, 2, 4));
    const float settings[] = {gain, 1};
    const PluginField field = {"settings", settings, PluginFieldType::kFLOAT32, 2};
    ITensor *scaled = add_v2(*network, "Extended", {x}, {field})->getOutput(0);
    CHECK(mark(*network, scaled, "scaled")->getDimensions().d[2] == 4);

    const float scores[] = {0.5F, 0.75F};
    ILayer *constant = network->addConstant(Dims3(1, 2, 1), {DataType::kFLOAT, scores, 2});
    const int32_t most = 1;
    const bool activates = false;
    ILayer *nms = add_v2(*network, "EfficientNMS_TRT", {x, constant->getOutput(0)},
                         {{"max_output_boxes", &most, PluginFieldType::kINT32},
                          {"score_activation", &activates, PluginFieldType::kINT32, 1}});
    mark(*network, nms->getOutput(1), "best");

    auto *creator =
        static_cast<IPluginCreatorV3One *>(getPluginRegistry()->getCreator("Places", "1", "space"));
    CHECK(creator && !getPluginRegistry()->getPluginCreator("Places", "1", "space"));
    const std::unique_ptr<IPluginV3> places(
        creator->createPlugin("", creator->getFieldNames(), TensorRTPhase::kBUILD));
    IShuffleLayer *flat = network->addShuffle(*x);
    flat->setReshapeDimensions({1, {8}});
    ITensor *inputs[] = {flat->getOutput(0), network->addShape(*x)->getOutput(0)};
    ILayer *found = network->addPluginV3(inputs, 1, inputs + 1, 1, *places);
    CHECK(found && found->getOutput(2)->getDimensions().d[2] == 4);
    mark(*network, found->getOutput(1), "count");
    return builder->buildSerializedNetwork(*network, *config);
}

struct Run {
    explicit Run(ICudaEngine &engine) : context(engine.createExecutionContext()) {
        CHECK(context);
        const float x[] = {0, 0, 1, 1, 2, 2, 3, 4};
        for (void *&buffer : buffers) {
            CHECK_CUDA(cudaMalloc(&buffer, sizeof x));
        }
        CHECK_CUDA(cudaMemcpyAsync(buffers[0], x, sizeof x, cudaMemcpyHostToDevice, nullptr));
    }
    ~Run() {
        for (void *buffer : buffers) {
            CHECK_CUDA(cudaFree(buffer));
        }
    }

    template <typename T> T read(int tensor, int index) {
        T values[8];
        CHECK_CUDA(cudaMemcpyAsync(values, buffers[tensor], sizeof values, cudaMemcpyDeviceToHost,
                                   nullptr));
        CHECK_CUDA(cudaStreamSynchronize(nullptr));
        return values[index];
    }

    std::unique_ptr<IExecutionContext> context;
    void *buffers[4];
};

void check_engine(IRuntime &runtime, const IHostMemory &plan, float gain) {
    const std::unique_ptr<ICudaEngine> engine(
        runtime.deserializeCudaEngine(plan.data(), plan.size()));
    CHECK(engine);
    // A program's creators may be gone by the time it makes its contexts.
    IPluginRegistry &registry = *getPluginRegistry();
    IPluginCreatorInterface &older = *registry.getCreator("Extended", "1");
    IPluginCreatorInterface &newer = *registry.getCreator("Places", "1", "space");
    CHECK(registry.deregisterCreator(older) && registry.deregisterCreator(newer));
    Run first(*engine);
    Run second(*engine);
    CHECK(registry.registerCreator(older, "") && registry.registerCreator(newer, "space"));
    for (int round = 0; round < 3; round++) {
        CHECK(first.context->executeV2(first.buffers));
        CHECK(first.read<float>(1, 7) == 4 * gain + static_cast<float>(round));
    }
    CHECK(second.context->executeV2(second.buffers) && second.read<float>(1, 7) == 4 * gain);
    CHECK(second.read<float>(2, 3) == 4 && second.read<int32_t>(3, 0) == 6);
    const std::unique_ptr<IEngineInspector> inspector(engine->createEngineInspector());
    CHECK(
        std::strstr(inspector->getEngineInformation(LayerInformationFormat::kJSON), "Extended/1"));
}

} // namespace

int main(int, char **arguments) {
    Logger logger;
    Recorder recorder;
    CHECK(initLibNvInferPlugins(&logger, "") && getPluginRegistry()->loadLibrary(arguments[1]));
    std::unique_ptr<IRuntime> runtime(createInferRuntime(logger));
    runtime->setErrorRecorder(&recorder);
    std::unique_ptr<IHostMemory> plan;
    // The two networks differ only inside a plugin, where the cache cannot see.
    for (float gain : {2.0F, 3.0F}) {
        plan.reset(build(logger, gain));
        CHECK(plan);
        check_engine(*runtime, *plan, gain);
    }
    CHECK(
        getPluginRegistry()->deregisterCreator(*getPluginRegistry()->getCreator("Extended", "1")));
    CHECK(!runtime->deserializeCudaEngine(plan->data(), plan->size()));
    CHECK(recorder.codes == std::vector<ErrorCode>{ErrorCode::kINVALID_CONFIG});
    CHECK(recorder.last.find("needs the plugin Extended/1") != std::string::npos);
    runtime.reset();
    CHECK(recorder.references == 0);
}
