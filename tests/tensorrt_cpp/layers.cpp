// A program for TensorRT 8 that makes networks layer by layer, on a machine with no GPU.
// Usage: layers MODEL.onnx, which multiplies x of 2 by 4 with the weights w, and takes the sigmoid.
#include "common.h"

#include <NvInferConsistency.h>
#include <NvOnnxParser.h>

#include <cmath>
#include <memory>
#include <sstream>

using namespace nvinfer1;

template <typename Object> static std::unique_ptr<Object> own(Object *object) {
    CHECK(object);
    return std::unique_ptr<Object>(object);
}

static Weights weights_of(const std::vector<float> &values) {
    return {DataType::kFLOAT, values.data(), static_cast<int64_t>(values.size())};
}

static bool is_near(const std::vector<float> &actual, const std::vector<float> &expected) {
    bool holds = actual.size() == expected.size();
    for (size_t i = 0; holds && i < actual.size(); i++) {
        holds = std::fabs(actual[i] - expected[i]) < 1e-5F;
    }
    return holds;
}

// As in 7.x, from which many programs have their loggers.
struct OldLogger : ILogger {
    void log(Severity /*severity*/, const char * /*message*/) override {
    }
};

static void implicit_batch(IBuilder &builder, Logger &logger) {
    auto network = own(builder.createNetworkV2(0));
    CHECK(network->hasImplicitBatchDimension());
    const std::vector<float> ones(4, 1);
    const std::vector<float> shift = {-10};
    const std::vector<float> scale = {2};
    const std::vector<float> dense = {1, -1};
    const Weights none = {DataType::kFLOAT, nullptr, 0};
    ITensor *x = network->addInput("x", DataType::kFLOAT, Dims3{1, 2, 2});
    IConvolutionLayer *sum = network->addConvolution(*x, 1, DimsHW{2, 2}, weights_of(ones), none);
    CHECK(sum->getOutput(0)->getDimensions().d[2] == 1);
    sum->setPostPadding(DimsHW{0, 1});
    CHECK(sum->getOutput(0)->getDimensions().d[2] == 2 && sum->getStride().h() == 1);
    IScaleLayer *norm = network->addScale(*sum->getOutput(0), ScaleMode::kCHANNEL,
                                          weights_of(shift), weights_of(scale), none);
    IActivationLayer *leaky =
        network->addActivation(*norm->getOutput(0), ActivationType::kLEAKY_RELU);
    leaky->setAlpha(0.5F);
    IShuffleLayer *turned = network->addShuffle(*leaky->getOutput(0));
    turned->setFirstTranspose(Permutation{{2, 0, 1}});
    ITensor *parts[] = {
        turned->getOutput(0),
        network->addFullyConnected(*turned->getOutput(0), 1, weights_of(dense), none)
            ->getOutput(0)};
    ITensor *y = network->addConcatenation(parts, 2)->getOutput(0);
    y->setName("y");
    network->markOutput(*y);
    CHECK(network->getNbLayers() == 6 && dynamic_cast<IScaleLayer *>(network->getLayer(1)) == norm);
    CHECK(std::string(norm->getOutput(0)->getName()) == "(Unnamed Layer* 1) [Scale]_output");
    CHECK(network->setWeightsName(weights_of(dense), "dense"));
    CHECK(!network->addConvolutionNd(*x, 1, Dims{0, {}}, none, none) && !network->getLayer(99));
    static_cast<IConvolutionLayer *>(network->getLayer(6))->setKernelSizeNd(Dims2{1, 1});

    builder.setMaxBatchSize(2);
    auto config = own(builder.createBuilderConfig());
    config->setFlag(BuilderFlag::kREFIT);
    auto engine = own(builder.buildEngineWithConfig(*network, *config));
    const Dims dims = engine->getBindingDimensions(1);
    CHECK(engine->getMaxBatchSize() == 2 && dims.nbDims == 3 && dims.d[0] == 3);
    auto context = own(engine->createExecutionContext());
    std::vector<float> input = {1, 2, 3, 4, 0, 1, 0, 1};
    std::vector<float> output(6);
    void *bindings[] = {input.data(), output.data()};
    CHECK(context->execute(2, bindings) && is_near(output, {10, 2, 8, -3, -3, 0}));
    CHECK(!context->execute(3, bindings));

    auto refitter = own(createInferRefitter(*engine, logger));
    const char *name = nullptr;
    CHECK(refitter->getAll(0, nullptr, nullptr) == 4 && refitter->getAllWeights(1, &name) == 1);
    CHECK(refitter->setNamedWeights(name, weights_of({1, 1})) && refitter->refitCudaEngine());
    CHECK(context->execute(2, bindings) && is_near(output, {10, 2, 12, -3, -3, -6}));
}

struct PlanReader : IStreamReaderV2 {
    explicit PlanReader(const IHostMemory &plan)
        : bytes(std::string(static_cast<const char *>(plan.data()), plan.size())) {
    }
    int64_t read(void *destination, int64_t count, cudaStream_t) noexcept override {
        return bytes.read(static_cast<char *>(destination), count).gcount();
    }
    bool seek(int64_t, SeekPosition) noexcept override {
        return false;
    }

    std::istringstream bytes;
};

static void parsed_and_extended(IBuilder &builder, Logger &logger, const char *model) {
    auto network = own(builder.createNetworkV2(1));
    auto parser = own(nvonnxparser::createParser(*network, logger));
    CHECK(parser->parseFromFile(model, 0));
    ILayer *last = network->getLayer(network->getNbLayers() - 1);
    CHECK(last->getType() == LayerType::kACTIVATION && last->getOutput(0) == network->getOutput(0));
    CHECK(static_cast<IActivationLayer *>(last)->getActivationType() == ActivationType::kSIGMOID);
    CHECK(!last->precisionIsSet() && last->getInput(0)->setDynamicRange(-1, 2));
    last->setPrecision(DataType::kHALF);
    CHECK(last->getPrecision() == DataType::kHALF && last->getInput(0)->getDynamicRangeMax() == 2);

    // A loop adds up the rows, as many as the shape says.
    ITensor *rows = network->getOutput(0);
    network->unmarkOutput(*rows);
    const int32_t first = 0;
    const std::vector<float> zeros(4);
    ITensor *place = network->addConstant(Dims{0, {}}, {DataType::kINT32, &first, 1})->getOutput(0);
    ITensor *shape = network->addShape(*rows)->getOutput(0);
    CHECK(shape->getType() == DataType::kINT32);
    ILoop *loop = network->addLoop();
    loop->addTripLimit(*network->addGather(*shape, *place, 0)->getOutput(0), TripLimit::kCOUNT);
    IRecurrenceLayer *total =
        loop->addRecurrence(*network->addConstant(Dims{1, {4}}, weights_of(zeros))->getOutput(0));
    total->setInput(1, *network
                            ->addElementWise(*total->getOutput(0),
                                             *loop->addIterator(*rows)->getOutput(0),
                                             ElementWiseOperation::kSUM)
                            ->getOutput(0));
    network->markOutput(
        *loop->addLoopOutput(*total->getOutput(0), LoopOutput::kLAST_VALUE)->getOutput(0));
    CHECK(total->getLoop() == loop);

    auto config = own(builder.createBuilderConfig());
    CHECK(!createInferRefitter(*own(builder.buildEngineWithConfig(*network, *config)), logger));
    config->setFlag(BuilderFlag::kREFIT);
    auto plan = own(builder.buildSerializedNetwork(*network, *config));
    auto engine =
        own(own(createInferRuntime(logger))->deserializeCudaEngine(plan->data(), plan->size()));
    auto refitter = own(createInferRefitter(*engine, logger));
    CHECK(refitter->getWeightsPrototype("w").count == 16);
    CHECK(refitter->setNamedWeights("w", weights_of(std::vector<float>(16))) &&
          refitter->refitCudaEngine());
    std::vector<float> input(8, 3);
    std::vector<float> output(4);
    void *bindings[] = {input.data(), output.data()};
    CHECK(own(engine->createExecutionContext())->executeV2(bindings) &&
          is_near(output, {1, 1, 1, 1}));

    // The model's own weights come back from its file.
    auto reader = own(nvonnxparser::createParserRefitter(*refitter, logger));
    CHECK(!reader->refitFromBytes("", 0) && reader->getNbErrors() == 1);
    CHECK(reader->refitFromFile(model) && refitter->refitCudaEngine());
    std::vector<float> refitted(4);
    bindings[1] = refitted.data();
    CHECK(own(engine->createExecutionContext())->executeV2(bindings));
    PlanReader pieces(*plan);
    engine = own(own(createInferRuntime(logger))->deserializeCudaEngine(pieces));
    bindings[1] = output.data();
    CHECK(own(engine->createExecutionContext())->executeV2(bindings));
    CHECK(is_near(output, refitted) && !is_near(output, {1, 1, 1, 1}));
}

struct Selector : IAlgorithmSelector {
    int32_t selectAlgorithms(const IAlgorithmContext &, const IAlgorithm *const *, int32_t,
                             int32_t *) noexcept override {
        return 0;
    }
    void reportAlgorithms(const IAlgorithmContext *const *, const IAlgorithm *const *,
                          int32_t) noexcept override {
    }
};

static void what_cannot_be_honoured(IBuilder &builder, Logger &logger) {
    auto network = own(builder.createNetworkV2(1));
    ILayer *layer = network->addIdentity(*network->addInput("x", DataType::kFLOAT, Dims2{1, 1}));
    network->markOutput(*layer->getOutput(0));
    auto config = own(builder.createBuilderConfig());
    const auto is_refused = [&](const char *reason) {
        return !builder.isNetworkSupported(*network, *config) &&
               !builder.buildSerializedNetwork(*network, *config) &&
               logger.last_error.find(reason) != std::string::npos;
    };
    config->setDeviceType(layer, DeviceType::kDLA);
    CHECK(is_refused("the DLA"));
    config->resetDeviceType(layer);
    config->setAvgTimingIterations(8);
    CHECK(config->getAvgTimingIterations() == 8 && builder.isNetworkSupported(*network, *config));
    Selector selector;
    config->setAlgorithmSelector(&selector);
    CHECK(is_refused("algorithm selector"));
    config->reset();
    CHECK(config->getAvgTimingIterations() == 1 && builder.isNetworkSupported(*network, *config));
    CHECK(!safe::createInferRuntime(logger) &&
          logger.last_error.find("safety") != std::string::npos);
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    Logger logger;
    auto builder = own(createInferBuilder(logger));
    implicit_batch(*builder, logger);
    parsed_and_extended(*builder, logger, arguments[1]);
    what_cannot_be_honoured(*builder, logger);
}
