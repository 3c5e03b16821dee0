// IPluginV3, its capabilities and its creator: what a program implements.
#ifndef THIMBLE_TENSORRT_PLUGIN_V3_H
#define THIMBLE_TENSORRT_PLUGIN_V3_H

#include "plugin_types.h"

namespace nvinfer1 {

enum class PluginCapabilityType : int32_t {
    kCORE,
    kBUILD,
    kRUNTIME
};

class IPluginCapability : public IVersionedInterface {};

class IPluginV3 : public IVersionedInterface {
  public:
    THIMBLE_INTERFACE("PLUGIN")

    virtual IPluginCapability *getCapabilityInterface(PluginCapabilityType type) noexcept = 0;
    virtual IPluginV3 *clone() noexcept = 0;
};

class IPluginV3OneCore : public IPluginCapability {
  public:
    THIMBLE_INTERFACE("PLUGIN_V3ONE_CORE")

    virtual const AsciiChar *getPluginName() const noexcept = 0;
    virtual const AsciiChar *getPluginVersion() const noexcept = 0;
    virtual const AsciiChar *getPluginNamespace() const noexcept = 0;
};

class IPluginV3OneBuild : public IPluginCapability {
  public:
    enum : int32_t {
        kDEFAULT_FORMAT_COMBINATION_LIMIT = 100
    };

    THIMBLE_INTERFACE("PLUGIN_V3ONE_BUILD")

    virtual int32_t getNbOutputs() const noexcept = 0;
    virtual int32_t getOutputDataTypes(DataType *outputs, int32_t output_count,
                                       const DataType *inputs,
                                       int32_t input_count) const noexcept = 0;
    virtual int32_t getOutputShapes(const DimsExprs *inputs, int32_t input_count,
                                    const DimsExprs *shape_inputs, int32_t shape_input_count,
                                    DimsExprs *outputs, int32_t output_count,
                                    IExprBuilder &builder) noexcept = 0;
    virtual bool supportsFormatCombination(int32_t position, const DynamicPluginTensorDesc *tensors,
                                           int32_t input_count, int32_t output_count) noexcept = 0;
    virtual int32_t configurePlugin(const DynamicPluginTensorDesc *inputs, int32_t input_count,
                                    const DynamicPluginTensorDesc *outputs,
                                    int32_t output_count) noexcept = 0;
    virtual size_t getWorkspaceSize(const DynamicPluginTensorDesc * /*inputs*/,
                                    int32_t /*input_count*/,
                                    const DynamicPluginTensorDesc * /*outputs*/,
                                    int32_t /*output_count*/) const noexcept {
        return 0;
    }
    // The first is taken, and none is timed.
    virtual int32_t getNbTactics() noexcept {
        return 0;
    }
    virtual int32_t getValidTactics(int32_t * /*tactics*/, int32_t /*count*/) noexcept {
        return 0;
    }
    virtual const char *getTimingCacheID() noexcept {
        return nullptr;
    }
    virtual int32_t getFormatCombinationLimit() noexcept {
        return kDEFAULT_FORMAT_COMBINATION_LIMIT;
    }
    virtual const char *getMetadataString() noexcept {
        return nullptr;
    }
};

class IPluginV3OneBuildV2 : public IPluginV3OneBuild {
  public:
    InterfaceInfo getInterfaceInfo() const noexcept override {
        return {"PLUGIN_V3ONE_BUILD", 2, 0};
    }
    // Any other answer is refused.
    virtual int32_t getAliasedInput(int32_t /*output*/) noexcept {
        return -1;
    }
};

class IPluginResourceContext {
  public:
    virtual ~IPluginResourceContext() = default;
    virtual IGpuAllocator *getGpuAllocator() const noexcept = 0;
    virtual IErrorRecorder *getErrorRecorder() const noexcept = 0;
};

class IPluginV3OneRuntime : public IPluginCapability {
  public:
    THIMBLE_INTERFACE("PLUGIN_V3ONE_RUNTIME")

    virtual int32_t setTactic(int32_t /*tactic*/) noexcept {
        return 0;
    }
    virtual int32_t onShapeChange(const PluginTensorDesc *inputs, int32_t input_count,
                                  const PluginTensorDesc *outputs,
                                  int32_t output_count) noexcept = 0;
    virtual int32_t enqueue(const PluginTensorDesc *input_descriptions,
                            const PluginTensorDesc *output_descriptions, const void *const *inputs,
                            void *const *outputs, void *workspace,
                            cudaStream_t stream) noexcept = 0;
    virtual IPluginV3 *attachToContext(IPluginResourceContext *context) noexcept = 0;
    virtual const PluginFieldCollection *getFieldsToSerialize() noexcept = 0;
};

class IPluginCreatorV3One : public IPluginCreatorInterface {
  public:
    THIMBLE_INTERFACE("PLUGIN CREATOR_V3ONE")

    virtual const AsciiChar *getPluginName() const noexcept = 0;
    virtual const AsciiChar *getPluginVersion() const noexcept = 0;
    virtual const AsciiChar *getPluginNamespace() const noexcept = 0;
    virtual const PluginFieldCollection *getFieldNames() noexcept = 0;
    virtual IPluginV3 *createPlugin(const AsciiChar *layer, const PluginFieldCollection *fields,
                                    TensorRTPhase phase) noexcept = 0;
};

} // namespace nvinfer1

#endif
