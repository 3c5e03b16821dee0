// The less usual calls, and the refusals. Usage: behaviours NAME MODEL_OR_ENGINE
// Unless a case says otherwise, the model takes x of n by 4, and gives the softmax of each row.
#include "common.h"

#include <NvOnnxParser.h>

#include <cmath>
#include <map>

using namespace nvinfer1;

template <typename Type> std::unique_ptr<Type> own(Type *object) {
    CHECK(object);
    return std::unique_ptr<Type>(object);
}

class DeviceFloats {
  public:
    explicit DeviceFloats(const std::vector<float> &values)
        : bytes_(values.size() * sizeof(float)) {
        CHECK_CUDA(cudaMalloc(&address, bytes_));
        CHECK_CUDA(
            cudaMemcpyAsync(address, values.data(), bytes_, cudaMemcpyHostToDevice, nullptr));
        CHECK_CUDA(cudaStreamSynchronize(nullptr));
    }
    ~DeviceFloats() {
        cudaFree(address);
    }

    std::vector<float> read() const {
        std::vector<float> values(bytes_ / sizeof(float));
        CHECK_CUDA(
            cudaMemcpyAsync(values.data(), address, bytes_, cudaMemcpyDeviceToHost, nullptr));
        CHECK_CUDA(cudaStreamSynchronize(nullptr));
        return values;
    }

    void *address = nullptr;

  private:
    size_t bytes_;
};

struct Case {
    explicit Case(const char *file) : path(file) {
    }

    void parse() {
        CHECK(parser->parseFromFile(path, 0));
    }

    void add_profile(int least, int most) {
        IOptimizationProfile *profile = builder->createOptimizationProfile();
        profile->setDimensions("x", OptProfileSelector::kMIN, Dims2(least, 4));
        profile->setDimensions("x", OptProfileSelector::kOPT, Dims2(least, 4));
        profile->setDimensions("x", OptProfileSelector::kMAX, Dims2(most, 4));
        config->addOptimizationProfile(profile);
    }

    ICudaEngine *build() {
        return builder->buildEngineWithConfig(*network, *config);
    }

    std::unique_ptr<ICudaEngine> usual_engine() {
        parse();
        add_profile(1, 4);
        return own(build());
    }

    bool refused(bool has_succeeded, const char *saying) {
        std::string message = std::move(logger.last_error);
        logger.last_error.clear();
        return !has_succeeded && message.find(saying) != std::string::npos;
    }

    const char *path;
    Logger logger;
    std::unique_ptr<IBuilder> builder = own(createInferBuilder(logger));
    std::unique_ptr<INetworkDefinition> network = own(builder->createNetworkV2(0));
    std::unique_ptr<nvonnxparser::IParser> parser =
        own(nvonnxparser::createParser(*network, logger));
    std::unique_ptr<IBuilderConfig> config = own(builder->createBuilderConfig());
};

static void check_quarters(const std::vector<float> &values) {
    for (float value : values) {
        CHECK(std::fabs(value - 0.25F) < 1e-6F);
    }
}

// On the default stream. Returns false if it is refused.
static bool run_rows(IExecutionContext &context, int rows) {
    DeviceFloats x(std::vector<float>(size_t{4} * rows, 3));
    DeviceFloats y(std::vector<float>(size_t{4} * rows, 0));
    context.setTensorAddress("x", x.address);
    context.setTensorAddress("y", y.address);
    if (!context.setInputShape("x", Dims2(rows, 4)) || !context.enqueueV3(nullptr)) {
        return false;
    }
    check_quarters(y.read());
    return true;
}

static void profiles(Case &test) {
    test.parse();
    test.add_profile(1, 2);
    test.add_profile(3, 6);
    auto engine = own(test.build());
    auto context = own(engine->createExecutionContext());
    CHECK(context->getTensorShape("y").d[0] == -1 && context->inferShapes(0, nullptr) == 1);
    CHECK(run_rows(*context, 2));
    CHECK(test.refused(run_rows(*context, 5), "profile 0 allows 1x4 to 2x4"));
    CHECK(context->setOptimizationProfileAsync(1, nullptr) && run_rows(*context, 5));
    CHECK(context->getTensorShape("y").d[0] == 5 && context->getTensorStrides("y").d[0] == 4);
    CHECK(test.refused(context->setOptimizationProfile(2), "no profile 2"));

    CHECK(engine->getNbBindings() == 4 && engine->getBindingIndex("y [profile 1]") == 3);
    CHECK(engine->getProfileDimensions(2, 1, OptProfileSelector::kMAX).d[0] == 6);
    DeviceFloats x(std::vector<float>(12, 1));
    DeviceFloats y(std::vector<float>(12, 0));
    void *bindings[] = {nullptr, nullptr, x.address, y.address};
    CHECK(context->setBindingDimensions(2, Dims2(3, 4)) && context->executeV2(bindings));
    check_quarters(y.read());

    // A second build from one network starts afresh.
    test.config = own(test.builder->createBuilderConfig());
    test.network->getInput(0)->setDimensions(Dims2(7, 4));
    engine = own(test.build());
    CHECK(engine->getNbOptimizationProfiles() == 1 && engine->getTensorShape("y").d[0] == 7);
}

struct CountingAllocator : IGpuAllocator {
    void *allocate(uint64_t size, uint64_t /*alignment*/, AllocatorFlags) noexcept override {
        void *memory = nullptr;
        CHECK_CUDA(cudaMalloc(&memory, size));
        calls++;
        live++;
        return memory;
    }
    bool deallocate(void *memory) noexcept override {
        live--;
        return cudaFree(memory) == cudaSuccess;
    }

    int calls = 0;
    int live = 0;
};

static void memory(Case &test) {
    CountingAllocator allocator;
    test.builder->setGpuAllocator(&allocator);
    {
        auto engine = test.usual_engine();
        auto context = own(engine->createExecutionContext());
        int calls = allocator.calls;
        CHECK(calls > 0 && run_rows(*context, 1) && run_rows(*context, 4));

        CHECK(engine->getDeviceMemorySize() > 0);
        DeviceFloats arena(std::vector<float>(engine->getDeviceMemorySize() / sizeof(float)));
        auto lodger = own(engine->createExecutionContextWithoutDeviceMemory());
        CHECK(test.refused(run_rows(*lodger, 4), "setDeviceMemory"));
        lodger->setDeviceMemory(arena.address);
        CHECK(run_rows(*lodger, 4) && allocator.calls == calls);
    }
    CHECK(allocator.live == 0);
}

struct Listener : IProfiler, IProgressMonitor {
    void reportLayerTime(const char *name, float milliseconds) noexcept override {
        CHECK(*name && milliseconds >= 0);
        layers++;
    }
    void phaseStart(const char * /*phase*/, const char * /*parent*/, int32_t) noexcept override {
        open_phases++;
    }
    bool stepComplete(const char * /*phase*/, int32_t /*step*/) noexcept override {
        CHECK(open_phases == 1);
        return false;
    }
    void phaseFinish(const char * /*phase*/) noexcept override {
        open_phases--;
    }

    int layers = 0;
    int open_phases = 0;
};

static void listeners(Case &test) {
    Listener listener;
    auto context = own(test.usual_engine()->createExecutionContext());
    context->setProfiler(&listener);
    CHECK(run_rows(*context, 4));

    int steps = 0;
    thimble_prediction_details details = {};
    details.visit_step = [](void *count, const thimble_step_info *) {
        ++*static_cast<int *>(count);
    };
    details.user = &steps;
    thimble_memory memory;
    const thimble_engine *engine = context->getEngine().getThimbleEngine();
    CHECK(thimble_engine_predict(engine, nullptr, &memory, &details, nullptr) == THIMBLE_OK);
    CHECK(steps > 0 && listener.layers == steps);

    test.config->setProgressMonitor(&listener);
    test.config->setFlag(BuilderFlag::kDISABLE_COMPILATION_CACHE);
    CHECK(test.refused(test.build(), "cancelled") && listener.open_phases == 0);
}

struct GrowingOutput : IOutputAllocator {
    void *reallocateOutput(const char * /*name*/, void * /*current*/, uint64_t size,
                           uint64_t /*alignment*/) noexcept override {
        buffer = own(new (std::nothrow) DeviceFloats(std::vector<float>(size / sizeof(float))));
        return buffer ? buffer->address : nullptr;
    }
    void notifyShape(const char * /*name*/, const Dims &dims) noexcept override {
        shape = dims;
    }

    std::unique_ptr<DeviceFloats> buffer;
    Dims shape = {};
};

// The model gives the int64 indices of those of its 4 inputs that are not zero.
static void data_dependence(Case &test) {
    test.parse();
    CHECK(test.network->getOutput(0)->getType() == DataType::kINT64);
    auto context = own(own(test.build())->createExecutionContext());
    DeviceFloats x({0, 5, 0, 5});
    GrowingOutput y;
    CHECK(context->getMaxOutputSize("y") == 4 * sizeof(int64_t));
    CHECK(context->setTensorAddress("x", x.address) && context->setOutputAllocator("y", &y));
    CHECK(context->enqueueV3(nullptr) && y.shape.d[1] == 2);
    int64_t indices[2];
    std::memcpy(indices, y.buffer->read().data(), sizeof indices);
    CHECK(indices[0] == 1 && indices[1] == 3 && context->getTensorShape("y").d[1] == 2);

    void *bindings[] = {x.address, y.buffer->address};
    CHECK(test.refused(context->enqueueV2(bindings, nullptr, nullptr), "takes to be int32"));
}

// The model repeats the 4 floats of x as many `times` as that int64 says.
static void shape_tensors(Case &test) {
    test.parse();
    DeviceFloats x({1, 2, 3, 4});
    const int64_t times = 3;
    CHECK(test.network->getInput(1)->isShapeTensor());

    auto unbounded = own(own(test.build())->createExecutionContext());
    DeviceFloats times_on_device({0, 0});
    CHECK_CUDA(cudaMemcpyAsync(times_on_device.address, &times, sizeof times,
                               cudaMemcpyHostToDevice, nullptr));
    GrowingOutput grown;
    unbounded->setTensorAddress("x", x.address);
    unbounded->setTensorAddress("times", times_on_device.address);
    CHECK(unbounded->getTensorShape("y").d[0] == -1);
    CHECK(test.refused(unbounded->enqueueV3(nullptr), "needs an output allocator"));
    CHECK(unbounded->setOutputAllocator("y", &grown) && unbounded->enqueueV3(nullptr));
    CHECK(grown.shape.d[0] == 12 && grown.buffer->read()[10] == 3);

    test.config->setThimbleBudget(1 << 20);
    CHECK(test.refused(test.build(), "needs a bound"));
    test.config->setThimbleBound("times", 5);
    own(test.build());

    const int32_t ends[] = {1, 2, 5};
    IOptimizationProfile *profile = test.builder->createOptimizationProfile();
    for (int which = 0; which < 3; which++) {
        CHECK(profile->setShapeValues("times", OptProfileSelector(which), &ends[which], 1));
    }
    CHECK(profile->getNbShapeValues("times") == 1 && profile->isValid());
    test.config->addOptimizationProfile(profile);
    auto engine = own(test.build());
    CHECK(engine->isShapeInferenceIO("times") && !engine->isShapeInferenceIO("x"));
    CHECK(engine->getTensorLocation("times") == TensorLocation::kHOST);
    CHECK(*engine->getProfileTensorValues("times", 0, OptProfileSelector::kMAX) == 5);
    auto context = own(engine->createExecutionContext());
    const char *missing = nullptr;
    CHECK(context->inferShapes(1, &missing) == 1 && std::string(missing) == "times");
    CHECK(context->setInputTensorAddress("times", &times) && context->allInputShapesSpecified());
    CHECK(context->getTensorShape("y").d[0] == 12);

    DeviceFloats y(std::vector<float>(8));
    void *bindings[] = {x.address, nullptr, y.address};
    CHECK(context->setInputShapeBinding(1, &ends[1]) && context->getBindingDimensions(2).d[0] == 8);
    CHECK(context->enqueueV2(bindings, nullptr, nullptr));
    CHECK(y.read() == std::vector<float>({1, 2, 3, 4, 1, 2, 3, 4}));
}

static void refusals(Case &test) {
    CHECK(test.refused(test.build(), "network is empty"));
    CHECK(test.refused(test.parser->parseFromFile("missing.onnx", 0), "missing.onnx"));
    test.parse();
    CHECK(test.refused(test.build(), "optimization profile"));
    test.add_profile(1, 4);
    test.config->setFlag(BuilderFlag::kFP8);
    CHECK(test.refused(test.build(), "FP8 is not supported"));
    test.config->clearFlag(BuilderFlag::kFP8);
    test.config->setDefaultDeviceType(DeviceType::kDLA);
    CHECK(test.refused(test.build(), "DLA"));
    test.config->setDefaultDeviceType(DeviceType::kGPU);
    test.config->setThimbleBudget(1);
    CHECK(test.refused(test.build(), "budget"));
    test.config->setThimbleBudget(0);

    auto context = own(own(test.build())->createExecutionContext());
    CHECK(test.refused(context->setInputShape("z", Dims2(1, 4)), "\"x\", \"y\""));
    CHECK(test.refused(context->setInputShape("x", Dims2(1, 5)), "\"x\""));
    CHECK(test.refused(context->enqueueV3(nullptr), "has not been set"));
    CHECK(context->setInputShape("x", Dims2(1, 4)));
    CHECK(test.refused(context->enqueueV3(nullptr), "no address"));
    CHECK(run_rows(*context, 1));

    test.network->getInput(0)->setType(DataType::kINT32);
    CHECK(test.refused(test.build(), "cannot be taken as int32"));
    test.network->getInput(0)->setType(DataType::kFP8);
    CHECK(test.refused(test.build(), "cannot be FP8"));
    const char foreign[256] = "ftrt";
    auto runtime = own(createInferRuntime(test.logger));
    CHECK(test.refused(runtime->deserializeCudaEngine(foreign, sizeof foreign), "TensorRT engine"));
}

// The model has a node "odd" with an axis that is out of range.
static void parser_errors(Case &test) {
    CHECK(!test.parser->parseFromFile(test.path, 0) && test.parser->getNbErrors() == 1);
    const nvonnxparser::IParserError *error = test.parser->getError(0);
    CHECK(std::strstr(error->desc(), "axis 4") && std::strcmp(error->nodeName(), "odd") == 0);
    CHECK(error->code() == nvonnxparser::ErrorCode::kINVALID_NODE);
}

// The model gathers from a table of 3 by 3, and the last axis of x decides the rank of y.
static void fixed_shapes(Case &test) {
    CHECK(!test.parser->parse(nullptr, 0));
    std::vector<char> bytes = read_file(test.path);
    CHECK(test.parser->parse(bytes.data(), bytes.size(), "renamed.onnx"));
    bytes.assign(bytes.size(), 0);
    CHECK(test.network->getOutput(0)->getDimensions().nbDims == -1);
    test.network->getInput(0)->setDimensions(Dims2(5, 2));
    Dims y = own(test.build())->getTensorShape("y");
    CHECK(y.nbDims == 1 && y.d[0] == 5);
}

// The file is an engine for the CPU.
static void cpu_engine(Case &test) {
    auto runtime = own(createInferRuntime(test.logger));
    std::vector<char> bytes = read_file(test.path);
    auto engine = own(runtime->deserializeCudaEngine(bytes.data(), bytes.size()));
    auto copy = own(engine->serialize());
    CHECK(copy->size() == bytes.size() && !std::memcmp(copy->data(), bytes.data(), bytes.size()));
    bytes.assign(bytes.size(), 0);

    auto context = own(engine->createExecutionContext());
    CHECK(test.refused(run_rows(*context, 2), "is on a GPU"));
    std::vector<float> x(8, 3);
    std::vector<float> y(8, 0);
    void *bindings[] = {x.data(), y.data()};
    CHECK(engine->getTensorLocation("x") == TensorLocation::kHOST && context->executeV2(bindings));
    check_quarters(y);
}

// Only the second row of its second batch has a share above a quarter, which is a half.
class Calibrator : public IInt8MinMaxCalibrator {
  public:
    int32_t getBatchSize() const noexcept override {
        return 1;
    }
    bool getBatch(void *bindings[], const char *names[], int32_t count) noexcept override {
        CHECK(count == 1 && std::string(names[0]) == "x");
        bindings[0] = calls == 1 ? uneven_.address : even_.address;
        return ++calls <= 3;
    }
    const void *readCalibrationCache(size_t &size) noexcept override {
        size = cache.size();
        return cache.data();
    }
    void writeCalibrationCache(const void *bytes, size_t size) noexcept override {
        cache.assign(static_cast<const char *>(bytes), size);
    }

    int calls = 0;
    std::string cache;

  private:
    DeviceFloats even_{std::vector<float>(8, 0)};
    DeviceFloats uneven_{{0, 0, 0, 0, 7, 7, -200, -200}};
};

static void int8(Case &test) {
    Calibrator calibrator;
    test.parse();
    test.add_profile(2, 4);
    test.config->setFlag(BuilderFlag::kINT8);
    test.config->setInt8Calibrator(&calibrator);
    auto calibrated = own(test.builder->buildSerializedNetwork(*test.network, *test.config));
    CHECK(calibrator.cache == "TRT-8600-MinMaxCalibration\nh: 3b810204\n"); // 0.5 / 127

    auto from_cache = own(test.builder->buildSerializedNetwork(*test.network, *test.config));
    CHECK(calibrator.calls == 4 && from_cache->size() == calibrated->size());
    CHECK(!std::memcmp(from_cache->data(), calibrated->data(), calibrated->size()));

    const std::string scales = calibrator.cache;
    calibrator.cache.clear();
    CHECK(test.refused(test.build(), "neither a cache nor a batch"));

    // The batches of a half input are still floats.
    calibrator.calls = 0;
    test.network->getInput(0)->setType(DataType::kHALF);
    test.network->getOutput(0)->setType(DataType::kHALF);
    auto halves = own(test.build());
    CHECK(calibrator.cache == scales);
    CHECK(halves->getTensorDataType("x") == DataType::kHALF);
    CHECK(halves->getTensorDataType("y") == DataType::kHALF);
}

static std::string text_of(IHostMemory *memory) {
    auto owned = own(memory);
    return std::string(static_cast<const char *>(owned->data()), owned->size());
}

// The model multiplies matrices of fixed shapes, so there are kernels to choose between.
static void timing_cache(Case &test) {
    test.parse();
    test.config->setBuilderOptimizationLevel(4);
    auto cache = own(test.config->createTimingCache(nullptr, 0));
    const std::string empty = text_of(cache->serialize());
    CHECK(test.config->setTimingCache(*cache, false));
    const std::string tuned =
        text_of(test.builder->buildSerializedNetwork(*test.network, *test.config));
    const std::string timings = text_of(cache->serialize());
    CHECK(timings.size() > empty.size());

    // It is read at any level, so a line that is damaged shows.
    test.config->setBuilderOptimizationLevel(3);
    CHECK(text_of(test.builder->buildSerializedNetwork(*test.network, *test.config)) == tuned);
    const std::string damaged = timings + "?\n";
    CHECK(cache->combine(*own(test.config->createTimingCache(damaged.data(), damaged.size())),
                         false));
    CHECK(test.refused(test.build(), "damaged"));
    test.config->setFlag(BuilderFlag::kDISABLE_TIMING_CACHE);
    own(test.build());
    CHECK(cache->reset() && text_of(cache->serialize()) == empty);
}

// Writes the engine to "plan", after asking for what has no effect.
static void serialized(Case &test) {
    test.parse();
    test.add_profile(1, 4);
    test.config->setFlag(BuilderFlag::kSPARSE_WEIGHTS);
    test.config->setFlag(BuilderFlag::kWEIGHT_STREAMING);
    test.config->setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, 0);
    own(test.build());
    const std::string plan =
        text_of(test.builder->buildSerializedNetwork(*test.network, *test.config));
    write_file("plan", std::vector<char>(plan.begin(), plan.end()));
}

// The model looks up the one int32 of x in a table of 4 floats.
static void failed_runs(Case &test) {
    test.parse();
    auto context = own(own(test.build())->createExecutionContext());
    DeviceFloats zero({0});
    DeviceFloats large({1});
    DeviceFloats y({0});
    void *bad[] = {large.address, y.address};
    void *good[] = {zero.address, y.address};
    CHECK(test.refused(context->executeV2(bad), "out of range"));
    CHECK(context->enqueueV2(bad, nullptr, nullptr));
    CHECK(test.refused(context->waitForThimble(), "out of range") && context->waitForThimble());
    CHECK(context->enqueueV2(bad, nullptr, nullptr));
    y.read();
    CHECK(test.refused(context->enqueueV2(good, nullptr, nullptr), "earlier run"));
    CHECK(context->executeV2(good));
    check_quarters(y.read());
}

int main(int count, char **arguments) {
    const std::map<std::string, void (*)(Case &)> cases = {
        {"profiles", profiles},           {"memory", memory},
        {"listeners", listeners},         {"data_dependence", data_dependence},
        {"refusals", refusals},           {"parser_errors", parser_errors},
        {"cpu_engine", cpu_engine},       {"int8", int8},
        {"fixed_shapes", fixed_shapes},   {"timing_cache", timing_cache},
        {"serialized", serialized},       {"failed_runs", failed_runs},
        {"shape_tensors", shape_tensors},
    };
    CHECK(count == 3 && cases.count(arguments[1]));
    // As in most programs, CUDA has started before an allocator is called.
    CHECK_CUDA(cudaStreamSynchronize(nullptr));
    Case test(arguments[2]);
    cases.find(arguments[1])->second(test);
}
