// INetworkDefinition: here, one ONNX model and what the program has said about its ports.
#ifndef THIMBLE_TENSORRT_NETWORK_H
#define THIMBLE_TENSORRT_NETWORK_H

#include "bridge.h"

#include <thimble/trt_builder.h>

#include <cstdio>

namespace nvonnxparser {
class IParser;
}

namespace thimble_tensorrt {

struct DestroyBuilder {
    void operator()(thimble_builder *builder) const {
        thimble_builder_destroy(builder);
    }
};

using Builder = std::unique_ptr<thimble_builder, DestroyBuilder>;

// A file, or else bytes.
struct Model {
    std::string path;
    std::vector<char> bytes;

    // Null on failure.
    Builder open(const Log &log, thimble_error &error) const {
        thimble_builder_options options = {};
        options.logger = log.for_library();
        thimble_builder *builder = nullptr;
        if (bytes.empty()) {
            thimble_builder_create(path.c_str(), &options, &builder, &error);
        } else {
            thimble_builder_create_from_bytes(bytes.data(), bytes.size(), &options, &builder,
                                              &error);
        }
        return Builder(builder);
    }
};

// A dynamic first axis becomes 1, and any other `size`. It fails for an input of unknown rank.
inline bool fix_dynamic_axes(thimble_builder *builder, int64_t size) {
    int count = 0;
    const thimble_port *ports = thimble_builder_inputs(builder, &count);
    for (int i = 0; i < count; i++) {
        thimble_shape shape = ports[i].shape;
        for (int axis = 0; axis < shape.rank; axis++) {
            if (shape.dims[axis] == THIMBLE_UNKNOWN) {
                shape.dims[axis] = axis == 0 ? 1 : size;
            }
        }
        if (thimble_builder_set_shape(builder, ports[i].name, &shape, nullptr) != THIMBLE_OK) {
            return false;
        }
    }
    return true;
}

// Stops the compiler at a call that has no counterpart, with a better message than "no member".
template <typename... Arguments> struct NoLayers {
    static_assert(sizeof...(Arguments) < 0,
                  "Thimble builds only from ONNX: a network cannot be built, read or changed "
                  "layer by layer. Export the model to ONNX, and use nvonnxparser");
};

} // namespace thimble_tensorrt

namespace nvinfer1 {

using NetworkDefinitionCreationFlags = uint32_t;

enum class NetworkDefinitionCreationFlag : int32_t {
    kEXPLICIT_BATCH = 0,
    kSTRONGLY_TYPED = 1,
    kEXPLICIT_PRECISION = 2 // 1 in 8.x, where it has no effect
};

// What cannot be honoured in a setter makes the build fail.
class ITensor {
  public:
    const char *getName() const noexcept {
        return name_.c_str();
    }
    Dims getDimensions() const noexcept {
        return dims_;
    }
    DataType getType() const noexcept {
        return thimble_tensorrt::to_data_type(type_);
    }
    bool isNetworkInput() const noexcept {
        return is_input_;
    }
    bool isNetworkOutput() const noexcept {
        return !is_input_;
    }
    bool isShapeTensor() const noexcept {
        return false;
    }
    bool isExecutionTensor() const noexcept {
        return true;
    }

    void setDimensions(const Dims &dims) noexcept {
        refuse_unless(is_input_, "is an output, so its dimensions follow from the inputs");
        dims_ = dims;
    }
    void setName(const char *name) noexcept {
        refuse_unless(name && name_ == name, "cannot be renamed; rename it in the model");
    }
    void setType(DataType type) noexcept {
        thimble_type chosen = thimble_trt_element_type(static_cast<int>(type));
        refuse_unless(chosen, "cannot be FP8 or INT4");
        type_ = chosen ? chosen : type_;
    }
    void setAllowedFormats(TensorFormats formats) noexcept {
        refuse_unless(formats & 1U, "is row-major, so its formats must include kLINEAR");
    }

  private:
    friend class INetworkDefinition;

    ITensor(const thimble_port &port, bool is_input)
        : name_(port.name), dims_(thimble_tensorrt::to_dims(port.shape)), type_(port.type),
          type_in_model_(port.type), is_input_(is_input) {
    }

    // Reports what a setter could not honour.
    bool describe(std::vector<thimble_trt_tensor> &tensors,
                  const thimble_tensorrt::Log &log) const {
        thimble_type changed = type_ == type_in_model_ ? thimble_type{} : type_;
        tensors.push_back({getName(), changed, thimble_tensorrt::to_shape(dims_)});
        return problem_.empty() ? log.call(thimble_trt_check_type, getName(), type_)
                                : log.fail(problem_);
    }

    void refuse_unless(bool is_possible, const char *reason) {
        if (!is_possible) {
            problem_ = thimble_tensorrt::in_quotes(getName()) + " " + reason;
        }
    }

    std::string name_;
    Dims dims_;
    thimble_type type_;
    thimble_type type_in_model_;
    bool is_input_;
    std::string problem_;
};

#define THIMBLE_LAYER_CALL(name)                                                                   \
    template <typename... Arguments>                                                               \
    thimble_tensorrt::NoLayers<Arguments...> name(Arguments &&...) const {                         \
        return {};                                                                                 \
    }

class INetworkDefinition : public thimble_tensorrt::Object {
  public:
    INetworkDefinition(thimble_tensorrt::Log log, NetworkDefinitionCreationFlags flags)
        : log_(log), flags_(flags) {
    }

    bool getFlag(NetworkDefinitionCreationFlag flag) const noexcept {
        return (flags_ >> static_cast<uint32_t>(flag) & 1U) != 0;
    }
    int32_t getNbInputs() const noexcept {
        return static_cast<int32_t>(inputs_.size());
    }
    int32_t getNbOutputs() const noexcept {
        return static_cast<int32_t>(outputs_.size());
    }
    ITensor *getInput(int32_t index) const noexcept {
        return index >= 0 && index < getNbInputs() ? &inputs_[index] : nullptr;
    }
    ITensor *getOutput(int32_t index) const noexcept {
        return index >= 0 && index < getNbOutputs() ? &outputs_[index] : nullptr;
    }
    bool hasImplicitBatchDimension() const noexcept {
        return false;
    }
    void setName(const char *name) noexcept {
        name_ = name ? name : "";
    }
    const char *getName() const noexcept {
        return name_.c_str();
    }

    // Any other call for layers follows one of these.
    THIMBLE_LAYER_CALL(addInput)
    THIMBLE_LAYER_CALL(addConstant)
    THIMBLE_LAYER_CALL(addSoftMax)
    THIMBLE_LAYER_CALL(addShuffle)
    THIMBLE_LAYER_CALL(addPluginV2)
    THIMBLE_LAYER_CALL(getNbLayers)
    THIMBLE_LAYER_CALL(getLayer)
    THIMBLE_LAYER_CALL(markOutput)
    THIMBLE_LAYER_CALL(unmarkOutput)

  private:
    friend class IBuilder;
    friend class nvonnxparser::IParser;

    bool read(thimble_tensorrt::Model model, std::string &failed_node, thimble_error &error) {
        if (!outputs_.empty()) {
            error.status = THIMBLE_ERROR_ARGUMENT;
            std::snprintf(error.message, sizeof error.message, "The network has a model already");
            return false;
        }
        model_ = std::move(model);
        thimble_tensorrt::Builder builder = model_.open(log_, error);
        if (!builder) {
            return false;
        }
        thimble_status status = read_outputs(builder.get(), error);
        // The program or a profile may still fix the shapes.
        if (status == THIMBLE_ERROR_NEEDS_SHAPE && read_outputs_at_trial_shapes()) {
            status = THIMBLE_OK;
        }
        if (status != THIMBLE_OK) {
            const char *node = thimble_builder_failed_node(builder.get());
            failed_node = node ? node : "";
            return false;
        }
        int count = 0;
        const thimble_port *ports = thimble_builder_inputs(builder.get(), &count);
        for (int i = 0; i < count; i++) {
            inputs_.push_back(ITensor(ports[i], true));
        }
        unused_builder_ = std::move(builder);
        return true;
    }

    thimble_status read_outputs(thimble_builder *builder, thimble_error &error) {
        const thimble_port *ports = nullptr;
        int count = 0;
        thimble_status status = thimble_builder_check(builder, &ports, &count, &error);
        for (int i = 0; status == THIMBLE_OK && i < count; i++) {
            outputs_.push_back(ITensor(ports[i], false));
        }
        return status;
    }

    // It finds their names and types, and leaves their dimensions unknown.
    bool read_outputs_at_trial_shapes() {
        const int64_t size_of_a_picture = 256;
        for (int64_t size : {int64_t{1}, size_of_a_picture}) {
            thimble_error ignored;
            thimble_tensorrt::Builder builder = model_.open(log_, ignored);
            if (builder && thimble_tensorrt::fix_dynamic_axes(builder.get(), size) &&
                read_outputs(builder.get(), ignored) == THIMBLE_OK) {
                break;
            }
        }
        for (ITensor &output : outputs_) {
            output.dims_ = thimble_tensorrt::no_dims();
        }
        return !outputs_.empty();
    }

    // What a thimble_trt_network points to.
    struct Parts {
        thimble_tensorrt::Builder builder;
        std::vector<thimble_trt_tensor> tensors;
    };

    // A Thimble builder keeps the choices that it is given, so each build takes a fresh one.
    bool describe(thimble_trt_network &network, Parts &parts) {
        if (outputs_.empty()) {
            return true; // the library says what is wrong
        }
        thimble_error error;
        parts.builder = unused_builder_ ? std::move(unused_builder_) : model_.open(log_, error);
        if (!parts.builder) {
            return log_.fail(error.message);
        }
        for (const std::vector<ITensor> *tensors : {&inputs_, &outputs_}) {
            for (const ITensor &tensor : *tensors) {
                if (!tensor.describe(parts.tensors, log_)) {
                    return false;
                }
            }
        }
        network.builder = parts.builder.get();
        network.input_count = getNbInputs();
        network.inputs = parts.tensors.data();
        network.output_count = getNbOutputs();
        network.outputs = network.inputs + network.input_count;
        return true;
    }

    thimble_tensorrt::Log log_;
    NetworkDefinitionCreationFlags flags_;
    std::string name_;
    thimble_tensorrt::Model model_;
    thimble_tensorrt::Builder unused_builder_;
    mutable std::vector<ITensor> inputs_; // TensorRT hands them out from a const network
    mutable std::vector<ITensor> outputs_;
};

#undef THIMBLE_LAYER_CALL

} // namespace nvinfer1

#endif
