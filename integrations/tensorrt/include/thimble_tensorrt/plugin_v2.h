// IPluginV2, its three later kinds, and their creator: what a program implements.
#ifndef THIMBLE_TENSORRT_PLUGIN_V2_H
#define THIMBLE_TENSORRT_PLUGIN_V2_H

#include "plugin_types.h"

namespace nvinfer1 {

enum class PluginVersion : uint8_t {
    kV2,
    kV2_EXT,
    kV2_IOEXT,
    kV2_DYNAMICEXT,
    kTHIMBLE_STANDARD = 0x7F // not in TensorRT: one of NVIDIA's, which is an operator here
};

// The first three kinds take their tensors' first axis as the batch, and see only the others.
class IPluginV2 {
  public:
    virtual ~IPluginV2() = default;
    // The highest byte is the PluginVersion.
    virtual int32_t getTensorRTVersion() const noexcept {
        return version_of(PluginVersion::kV2);
    }
    virtual const AsciiChar *getPluginType() const noexcept = 0;
    virtual const AsciiChar *getPluginVersion() const noexcept = 0;
    virtual int32_t getNbOutputs() const noexcept = 0;
    virtual Dims getOutputDimensions(int32_t index, const Dims *inputs, int32_t count) noexcept = 0;
    virtual bool supportsFormat(DataType type, PluginFormat format) const noexcept = 0;
    virtual void configureWithFormat(const Dims *inputs, int32_t input_count, const Dims *outputs,
                                     int32_t output_count, DataType type, PluginFormat format,
                                     int32_t largest_batch) noexcept = 0;
    virtual int32_t initialize() noexcept = 0;
    virtual void terminate() noexcept = 0;
    virtual size_t getWorkspaceSize(int32_t largest_batch) const noexcept = 0;
    virtual int32_t enqueue(int32_t batch, const void *const *inputs, void *const *outputs,
                            void *workspace, cudaStream_t stream) noexcept = 0;
    virtual size_t getSerializationSize() const noexcept = 0;
    virtual void serialize(void *buffer) const noexcept = 0;
    virtual void destroy() noexcept = 0;
    virtual IPluginV2 *clone() const noexcept = 0;
    virtual void setPluginNamespace(const AsciiChar *space) noexcept = 0;
    virtual const AsciiChar *getPluginNamespace() const noexcept = 0;

  protected:
    static int32_t version_of(PluginVersion kind) noexcept {
        return static_cast<int32_t>(kind) << 24 | NV_TENSORRT_VERSION;
    }
};

class IPluginV2Ext : public IPluginV2 {
  public:
    int32_t getTensorRTVersion() const noexcept override {
        return version_of(PluginVersion::kV2_EXT);
    }
    virtual DataType getOutputDataType(int32_t index, const DataType *inputs,
                                       int32_t count) const noexcept = 0;
    virtual bool isOutputBroadcastAcrossBatch(int32_t /*index*/, const bool * /*inputs*/,
                                              int32_t /*count*/) const noexcept {
        return false;
    }
    virtual bool canBroadcastInputAcrossBatch(int32_t /*index*/) const noexcept {
        return false;
    }
    virtual void configurePlugin(const Dims *inputs, int32_t input_count, const Dims *outputs,
                                 int32_t output_count, const DataType *input_types,
                                 const DataType *output_types, const bool *broadcast_inputs,
                                 const bool *broadcast_outputs, PluginFormat format,
                                 int32_t largest_batch) noexcept = 0;
    // Thimble loads neither cuDNN nor cuBLAS, so their handles are null.
    virtual void attachToContext(cudnnContext * /*cudnn*/, cublasContext * /*cublas*/,
                                 IGpuAllocator * /*allocator*/) noexcept {
    }
    virtual void detachFromContext() noexcept {
    }
    IPluginV2Ext *clone() const noexcept override = 0;

    // In each kind, the calls that it replaces do nothing.
    void configureWithFormat(const Dims *, int32_t, const Dims *, int32_t, DataType, PluginFormat,
                             int32_t) noexcept override {
    }
};

// Each of the later kinds overloads a call that it replaces.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverloaded-virtual"

class IPluginV2IOExt : public IPluginV2Ext {
  public:
    int32_t getTensorRTVersion() const noexcept override {
        return version_of(PluginVersion::kV2_IOEXT);
    }
    virtual void configurePlugin(const PluginTensorDesc *inputs, int32_t input_count,
                                 const PluginTensorDesc *outputs,
                                 int32_t output_count) noexcept = 0;
    virtual bool supportsFormatCombination(int32_t position, const PluginTensorDesc *tensors,
                                           int32_t input_count,
                                           int32_t output_count) const noexcept = 0;

    void configurePlugin(const Dims *, int32_t, const Dims *, int32_t, const DataType *,
                         const DataType *, const bool *, const bool *, PluginFormat,
                         int32_t) noexcept override {
    }
    bool supportsFormat(DataType, PluginFormat) const noexcept override {
        return false;
    }
};

class IPluginV2DynamicExt : public IPluginV2Ext {
  public:
    enum : int32_t {
        kFORMAT_COMBINATION_LIMIT = 100
    };

    int32_t getTensorRTVersion() const noexcept override {
        return version_of(PluginVersion::kV2_DYNAMICEXT);
    }
    IPluginV2DynamicExt *clone() const noexcept override = 0;
    virtual DimsExprs getOutputDimensions(int32_t index, const DimsExprs *inputs, int32_t count,
                                          IExprBuilder &builder) noexcept = 0;
    virtual bool supportsFormatCombination(int32_t position, const PluginTensorDesc *tensors,
                                           int32_t input_count, int32_t output_count) noexcept = 0;
    virtual void configurePlugin(const DynamicPluginTensorDesc *inputs, int32_t input_count,
                                 const DynamicPluginTensorDesc *outputs,
                                 int32_t output_count) noexcept = 0;
    virtual size_t getWorkspaceSize(const PluginTensorDesc *inputs, int32_t input_count,
                                    const PluginTensorDesc *outputs,
                                    int32_t output_count) const noexcept = 0;
    virtual int32_t enqueue(const PluginTensorDesc *input_descriptions,
                            const PluginTensorDesc *output_descriptions, const void *const *inputs,
                            void *const *outputs, void *workspace,
                            cudaStream_t stream) noexcept = 0;

    Dims getOutputDimensions(int32_t, const Dims *, int32_t) noexcept override {
        return thimble_tensorrt::no_dims();
    }
    bool supportsFormat(DataType, PluginFormat) const noexcept override {
        return false;
    }
    void configurePlugin(const Dims *, int32_t, const Dims *, int32_t, const DataType *,
                         const DataType *, const bool *, const bool *, PluginFormat,
                         int32_t) noexcept override {
    }
    size_t getWorkspaceSize(int32_t) const noexcept override {
        return 0;
    }
    int32_t enqueue(int32_t, const void *const *, void *const *, void *,
                    cudaStream_t) noexcept override {
        return 1;
    }
};

#pragma GCC diagnostic pop

class IPluginCreator : public IPluginCreatorInterface {
  public:
    THIMBLE_INTERFACE("PLUGIN CREATOR_V1")

    virtual int32_t getTensorRTVersion() const noexcept {
        return NV_TENSORRT_VERSION;
    }
    virtual const AsciiChar *getPluginName() const noexcept = 0;
    virtual const AsciiChar *getPluginVersion() const noexcept = 0;
    virtual const PluginFieldCollection *getFieldNames() noexcept = 0;
    virtual IPluginV2 *createPlugin(const AsciiChar *layer,
                                    const PluginFieldCollection *fields) noexcept = 0;
    virtual IPluginV2 *deserializePlugin(const AsciiChar *layer, const void *bytes,
                                         size_t size) noexcept = 0;
    virtual void setPluginNamespace(const AsciiChar *space) noexcept = 0;
    virtual const AsciiChar *getPluginNamespace() const noexcept = 0;
};

} // namespace nvinfer1

#endif
