// A library with a plugin of each kind. They compute on the host, so they need no kernels, and wait
// for the stream as no CUDA graph could.
#include "common.h"

#include <NvInferPlugin.h>

using namespace nvinfer1;

namespace {

template <typename T>
std::vector<T> download(const void *device, size_t count, cudaStream_t stream) {
    std::vector<T> host(count);
    CHECK_CUDA(
        cudaMemcpyAsync(host.data(), device, count * sizeof(T), cudaMemcpyDeviceToHost, stream));
    CHECK_CUDA(cudaStreamSynchronize(stream));
    return host;
}

template <typename T> void upload(void *device, const std::vector<T> &host, cudaStream_t stream) {
    if (!host.empty()) {
        CHECK_CUDA(cudaMemcpyAsync(device, host.data(), host.size() * sizeof(T),
                                   cudaMemcpyHostToDevice, stream));
        CHECK_CUDA(cudaStreamSynchronize(stream));
    }
}

size_t volume(const Dims &dims) {
    return float_bytes(dims) / sizeof(float);
}

// ---- IPluginV2: y = x * gain + the number of runs of this instance so far * drift ----

struct Settings {
    float gain;
    float drift;
    int32_t count; // in one item of the batch, once configured
};

template <typename Base, typename Self> class Scale : public Base {
  public:
    const char *getPluginType() const noexcept override {
        return Self::name();
    }
    const char *getPluginVersion() const noexcept override {
        return Self::version();
    }
    int32_t getNbOutputs() const noexcept override {
        return 1;
    }
    int32_t initialize() noexcept override {
        return cudaMalloc(&memory_, 16); // the stand-in notices if it is never freed
    }
    void terminate() noexcept override {
        CHECK_CUDA(cudaFree(memory_));
    }
    size_t getSerializationSize() const noexcept override {
        return sizeof settings;
    }
    void serialize(void *buffer) const noexcept override {
        std::memcpy(buffer, &settings, sizeof settings);
    }
    void destroy() noexcept override {
        delete this;
    }
    Base *clone() const noexcept override {
        return new Self(*static_cast<const Self *>(this));
    }
    void setPluginNamespace(const char * /*space*/) noexcept override {
    }
    const char *getPluginNamespace() const noexcept override {
        return "";
    }
    static const char *version() {
        return "1";
    }

    Settings settings = {};

  protected:
    int32_t scale(size_t count, const void *x, void *y, void *workspace, cudaStream_t stream) {
        CHECK(memory_);
        upload(workspace, download<float>(x, count, stream), stream);
        std::vector<float> values = download<float>(workspace, count, stream);
        for (float &value : values) {
            value = value * settings.gain + runs_ * settings.drift;
        }
        runs_++;
        upload(y, values, stream);
        return settings.gain == 0 ? 7 : 0;
    }

  private:
    void *memory_ = nullptr;
    float runs_ = 0;
};

template <typename Base, typename Self> struct Batched : Scale<Base, Self> {
    Dims getOutputDimensions(int32_t, const Dims *inputs, int32_t) noexcept override {
        return inputs[0];
    }
    bool supportsFormat(DataType type, PluginFormat format) const noexcept override {
        return type == DataType::kFLOAT && format == PluginFormat::kLINEAR;
    }
    size_t getWorkspaceSize(int32_t batch) const noexcept override {
        return sizeof(float) * batch * this->settings.count;
    }
    int32_t enqueue(int32_t batch, const void *const *inputs, void *const *outputs, void *workspace,
                    cudaStream_t stream) noexcept override {
        return this->scale(batch * this->settings.count, inputs[0], outputs[0], workspace, stream);
    }
};

struct Plain : Batched<IPluginV2, Plain> {
    static const char *name() {
        return "Plain";
    }
    void configureWithFormat(const Dims *inputs, int32_t, const Dims *, int32_t, DataType,
                             PluginFormat, int32_t) noexcept override {
        settings.count = volume(inputs[0]);
    }
};

struct Extended : Batched<IPluginV2Ext, Extended> {
    static const char *name() {
        return "Extended";
    }
    DataType getOutputDataType(int32_t, const DataType *inputs, int32_t) const noexcept override {
        return inputs[0];
    }
    void configurePlugin(const Dims *inputs, int32_t, const Dims *, int32_t, const DataType *,
                         const DataType *, const bool *, const bool *, PluginFormat,
                         int32_t) noexcept override {
        settings.count = volume(inputs[0]);
    }
};

// The same name in another version, and it takes only a format that Thimble does not have.
template <TensorFormat FORMAT> struct WithFormats : Batched<IPluginV2IOExt, WithFormats<FORMAT>> {
    static const char *name() {
        return "WithFormats";
    }
    static const char *version() {
        return FORMAT == TensorFormat::kLINEAR ? "1" : "2";
    }
    DataType getOutputDataType(int32_t, const DataType *, int32_t) const noexcept override {
        return DataType::kFLOAT;
    }
    bool supportsFormatCombination(int32_t position, const PluginTensorDesc *tensors, int32_t,
                                   int32_t) const noexcept override {
        return tensors[position].type == DataType::kFLOAT && tensors[position].format == FORMAT;
    }
    void configurePlugin(const PluginTensorDesc *inputs, int32_t, const PluginTensorDesc *,
                         int32_t) noexcept override {
        this->settings.count = volume(inputs[0].dims);
    }
};

// It flattens its input too.
struct Dynamic : Scale<IPluginV2DynamicExt, Dynamic> {
    static const char *name() {
        return "Dynamic";
    }
    DimsExprs getOutputDimensions(int32_t, const DimsExprs *inputs, int32_t,
                                  IExprBuilder &builder) noexcept override {
        CHECK(inputs[0].d[1]->isConstant() && inputs[0].d[1]->getConstantValue() > 0);
        return {1,
                {builder.operation(DimensionOperation::kPROD, *inputs[0].d[0], *inputs[0].d[1])}};
    }
    DataType getOutputDataType(int32_t, const DataType *inputs, int32_t) const noexcept override {
        return inputs[0];
    }
    bool supportsFormatCombination(int32_t position, const PluginTensorDesc *tensors, int32_t,
                                   int32_t) noexcept override {
        // Only the output is refused in float16, so the choice for the input must be taken back.
        return position == 0 ||
               (tensors[1].type == DataType::kFLOAT && tensors[0].type == tensors[1].type);
    }
    void configurePlugin(const DynamicPluginTensorDesc *inputs, int32_t,
                         const DynamicPluginTensorDesc *, int32_t) noexcept override {
        settings.count = volume(inputs[0].max);
    }
    size_t getWorkspaceSize(const PluginTensorDesc *inputs, int32_t, const PluginTensorDesc *,
                            int32_t) const noexcept override {
        return float_bytes(inputs[0].dims) + (1 << 20);
    }
    int32_t enqueue(const PluginTensorDesc *, const PluginTensorDesc *written,
                    const void *const *inputs, void *const *outputs, void *workspace,
                    cudaStream_t stream) noexcept override {
        CHECK(written[0].dims.d[0] == settings.count);
        return scale(settings.count, inputs[0], outputs[0], workspace, stream);
    }
};

template <typename Plugin> class Creator : public IPluginCreator {
  public:
    const char *getPluginName() const noexcept override {
        return Plugin::name();
    }
    const char *getPluginVersion() const noexcept override {
        return Plugin::version();
    }
    const PluginFieldCollection *getFieldNames() noexcept override {
        static const PluginField fields[] = {{"settings", nullptr, PluginFieldType::kFLOAT32, 2}};
        static const PluginFieldCollection names = {1, fields};
        return &names;
    }
    IPluginV2 *createPlugin(const char *, const PluginFieldCollection *given) noexcept override {
        bool is_right = given->nbFields == 1 && given->fields[0].type == PluginFieldType::kFLOAT32;
        return is_right ? deserializePlugin("", given->fields[0].data,
                                            given->fields[0].length * sizeof(float))
                        : nullptr;
    }
    IPluginV2 *deserializePlugin(const char *, const void *bytes, size_t size) noexcept override {
        Plugin *plugin = new Plugin;
        std::memcpy(&plugin->settings, bytes, size);
        return plugin;
    }
    void setPluginNamespace(const char * /*space*/) noexcept override {
    }
    const char *getPluginNamespace() const noexcept override {
        return "";
    }
};

// ---- IPluginV3 ----

// Of x, and a shape input n. Its outputs are the places of the elements that are not zero, twice
// over as [2, count]; their count; n copies of the tactic, of x's type's size, and of a field.
struct Places : IPluginV3, IPluginV3OneCore, IPluginV3OneBuild, IPluginV3OneRuntime {
    IPluginCapability *getCapabilityInterface(PluginCapabilityType type) noexcept override {
        if (type == PluginCapabilityType::kCORE) {
            return static_cast<IPluginV3OneCore *>(this);
        }
        return type == PluginCapabilityType::kBUILD
                   ? static_cast<IPluginCapability *>(static_cast<IPluginV3OneBuild *>(this))
                   : static_cast<IPluginV3OneRuntime *>(this);
    }
    IPluginV3 *clone() noexcept override {
        return new Places(*this);
    }
    const char *getPluginName() const noexcept override {
        return "Places";
    }
    const char *getPluginVersion() const noexcept override {
        return "1";
    }
    const char *getPluginNamespace() const noexcept override {
        return "space";
    }
    int32_t getNbOutputs() const noexcept override {
        return 5;
    }
    int32_t getOutputDataTypes(DataType *outputs, int32_t count, const DataType *,
                               int32_t) const noexcept override {
        std::fill(outputs, outputs + count, DataType::kINT32);
        return 0;
    }
    int32_t getOutputShapes(const DimsExprs *inputs, int32_t input_count, const DimsExprs *values,
                            int32_t value_count, DimsExprs *outputs, int32_t,
                            IExprBuilder &builder) noexcept override {
        const IDimensionExpr &most = *inputs[0].d[0];
        outputs[0] = {2, {builder.constant(2), builder.declareSizeTensor(1, most, most)}};
        outputs[1] = {0, {}};
        std::fill(outputs + 2, outputs + 5, values[0]);
        return input_count == 1 && value_count == 1 ? 0 : 1;
    }
    bool supportsFormatCombination(int32_t position, const DynamicPluginTensorDesc *tensors,
                                   int32_t, int32_t) noexcept override {
        return position == 0 || tensors[position].desc.type == DataType::kINT32;
    }
    int32_t configurePlugin(const DynamicPluginTensorDesc *, int32_t,
                            const DynamicPluginTensorDesc *, int32_t) noexcept override {
        return 0;
    }
    int32_t getNbTactics() noexcept override {
        return 1;
    }
    int32_t getValidTactics(int32_t *tactics, int32_t) noexcept override {
        tactics[0] = 12;
        return 0;
    }
    int32_t setTactic(int32_t chosen) noexcept override {
        tactic = chosen;
        return 0;
    }
    int32_t onShapeChange(const PluginTensorDesc *inputs, int32_t input_count,
                          const PluginTensorDesc *, int32_t) noexcept override {
        length = volume(inputs[0].dims);
        return input_count == 1 ? 0 : 1;
    }
    int32_t enqueue(const PluginTensorDesc *read, const PluginTensorDesc *written,
                    const void *const *inputs, void *const *outputs, void *,
                    cudaStream_t stream) noexcept override {
        const int32_t halves = read[0].type == DataType::kHALF ? 1 : 2;
        const std::vector<uint16_t> x = download<uint16_t>(inputs[0], length * halves, stream);
        std::vector<int32_t> places;
        for (size_t i = 0; i < 2 * length; i++) {
            if (x[(i % length + 1) * halves - 1] & 0x7FFF) {
                places.push_back(i % length);
            }
        }
        upload(outputs[0], places, stream);
        upload(outputs[1], std::vector<int32_t>(1, places.size() / 2), stream);
        const int32_t facts[] = {tactic, 2 * halves, static_cast<int32_t>(number >> 32)};
        for (int i = 0; i < 3; i++) {
            upload(outputs[2 + i], std::vector<int32_t>(volume(written[2].dims), facts[i]), stream);
        }
        return 0;
    }
    IPluginV3 *attachToContext(IPluginResourceContext *context) noexcept override {
        IGpuAllocator *allocator = context->getGpuAllocator();
        void *memory = allocator->allocate(16, 16, 0);
        return memory && allocator->deallocate(memory) ? clone() : nullptr;
    }
    const PluginFieldCollection *getFieldsToSerialize() noexcept override {
        field = {"number", &number, PluginFieldType::kINT64, 1};
        fields = {1, &field};
        return &fields;
    }

    int64_t number = 0;
    int32_t tactic = 0;
    size_t length = 0;
    PluginField field;
    PluginFieldCollection fields = {};
};

struct PlacesCreator : IPluginCreatorV3One {
    const char *getPluginName() const noexcept override {
        return model.getPluginName();
    }
    const char *getPluginVersion() const noexcept override {
        return model.getPluginVersion();
    }
    const char *getPluginNamespace() const noexcept override {
        return model.getPluginNamespace();
    }
    const PluginFieldCollection *getFieldNames() noexcept override {
        return model.getFieldsToSerialize();
    }
    IPluginV3 *createPlugin(const char *, const PluginFieldCollection *given,
                            TensorRTPhase) noexcept override {
        CHECK(given->nbFields == 1 && given->fields[0].type == PluginFieldType::kINT64);
        Places *plugin = new Places;
        plugin->number = *static_cast<const int64_t *>(given->fields[0].data);
        return plugin;
    }

    Places model;
};

using PlainCreator = Creator<Plain>;
using ExtendedCreator = Creator<Extended>;
using LinearCreator = Creator<WithFormats<TensorFormat::kLINEAR>>;
using PackedCreator = Creator<WithFormats<TensorFormat::kHWC8>>;
using DynamicCreator = Creator<Dynamic>;

} // namespace

REGISTER_TENSORRT_PLUGIN(PlainCreator);
REGISTER_TENSORRT_PLUGIN(ExtendedCreator);
REGISTER_TENSORRT_PLUGIN(LinearCreator);
REGISTER_TENSORRT_PLUGIN(PackedCreator);
REGISTER_TENSORRT_PLUGIN(DynamicCreator);

// This one is registered only by whoever loads the library as one of plugins.
extern "C" IPluginCreatorInterface *const *getCreators(int32_t &count) {
    static PlacesCreator creator;
    static IPluginCreatorInterface *const all[] = {&creator};
    count = 1;
    return all;
}
