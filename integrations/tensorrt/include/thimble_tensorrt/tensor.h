// ITensor and ILayer. What cannot be honoured in a setter is logged, and makes the build fail.
#ifndef THIMBLE_TENSORRT_TENSOR_H
#define THIMBLE_TENSORRT_TENSOR_H

#include "layer_enums.h"
#include "part.h"

namespace nvinfer1 {

class ITensor : public thimble_tensorrt::Part {
  public:
    THIMBLE_PROPERTY(Dims, Dimensions, "shape")
    THIMBLE_PROPERTY(DataType, Type, "data_type")
    THIMBLE_PROPERTY(TensorFormats, AllowedFormats, "formats")
    THIMBLE_PROPERTY(TensorLocation, Location, "location")

    bool isNetworkInput() const noexcept {
        return get("is_input").as<bool>();
    }
    bool isNetworkOutput() const noexcept {
        return get("is_output").as<bool>();
    }
    bool isShapeTensor() const noexcept {
        return get("is_shape").as<bool>();
    }
    bool isExecutionTensor() const noexcept {
        return true;
    }
    bool getBroadcastAcrossBatch() const noexcept {
        return false;
    }

    void setDimensionName(int32_t axis, const char *name) noexcept {
        set("dimension_name", name, axis);
    }
    const char *getDimensionName(int32_t axis) const noexcept {
        const char *name = get("dimension_name", axis).as<const char *>();
        return name[0] ? name : nullptr;
    }

    bool setDynamicRange(float min, float max) noexcept {
        const float ends[] = {min, max};
        return set("dynamic_range", {ends, 2});
    }
    void resetDynamicRange() noexcept {
        set("dynamic_range", {nullptr, 0});
    }
    bool dynamicRangeIsSet() const noexcept {
        return get("dynamic_range").count() > 0;
    }
    float getDynamicRangeMin() const noexcept {
        return static_cast<float>(get("dynamic_range").real(0));
    }
    float getDynamicRangeMax() const noexcept {
        return static_cast<float>(get("dynamic_range").real(1));
    }
};

class ILayer : public thimble_tensorrt::Part {
  public:
    THIMBLE_PROPERTY(const char *, Metadata, "metadata")

    LayerType getType() const noexcept {
        return get("type").as<LayerType>();
    }
    int32_t getNbInputs() const noexcept {
        return get("inputs").count();
    }
    int32_t getNbOutputs() const noexcept {
        return get("outputs").count();
    }
    ITensor *getInput(int32_t index) const noexcept {
        return listed<ITensor>("inputs", index);
    }
    ITensor *getOutput(int32_t index) const noexcept {
        return listed<ITensor>("outputs", index);
    }
    void setInput(int32_t index, ITensor &tensor) noexcept {
        set("input", id_of(&tensor), index);
    }

    void setPrecision(DataType type) noexcept {
        set("precision", type);
    }
    void resetPrecision() noexcept {
        set("precision", -1);
    }
    bool precisionIsSet() const noexcept {
        return get("precision").integer() >= 0;
    }
    DataType getPrecision() const noexcept {
        return precisionIsSet() ? get("precision").as<DataType>() : DataType::kFLOAT;
    }

    void setOutputType(int32_t index, DataType type) noexcept {
        set("output_type", type, index);
    }
    void resetOutputType(int32_t index) noexcept {
        set("output_type", -1, index);
    }
    bool outputTypeIsSet(int32_t index) const noexcept {
        return get("output_type", index).integer() >= 0;
    }
    DataType getOutputType(int32_t index) const noexcept {
        const ITensor *output = getOutput(index);
        return output && !outputTypeIsSet(index) ? output->getType()
                                                 : get("output_type", index).as<DataType>();
    }
};

} // namespace nvinfer1

#endif
