// INetworkDefinition: here, one ONNX model and what the program has said about its ports.
#ifndef THIMBLE_TENSORRT_NETWORK_H
#define THIMBLE_TENSORRT_NETWORK_H

#include "bridge.h"

#include <thimble/graph.h>
#include <thimble/trt_builder.h>

#include <cstdio>

namespace nvonnxparser {
class IParser;
}

namespace thimble_tensorrt {

struct Destroy {
    void operator()(thimble_builder *builder) const {
        thimble_builder_destroy(builder);
    }
    void operator()(thimble_graph *graph) const {
        thimble_graph_destroy(graph);
    }
};

using Builder = std::unique_ptr<thimble_builder, Destroy>;
using Graph = std::unique_ptr<thimble_graph, Destroy>;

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
        // A model need not declare an output's type.
        return problem_.empty() ? !type_ || log.call(thimble_trt_check_type, getName(), type_)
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

    // From the bytes if there are any, and else from the path.
    bool read(const char *bytes, size_t size, const char *path, std::string &failed_node,
              thimble_error &error) {
        if (graph_) {
            error.status = THIMBLE_ERROR_ARGUMENT;
            std::snprintf(error.message, sizeof error.message, "The network has a model already");
            return false;
        }
        thimble_builder_options options = {};
        options.logger = log_.for_library();
        thimble_graph *graph = nullptr;
        if (bytes) {
            bytes_.assign(bytes, bytes + size);
            thimble_graph_read_bytes(bytes_.data(), size, path, &options, &graph, &error);
        } else {
            thimble_graph_read(path, &options, &graph, &error);
        }
        thimble_tensorrt::Graph owned(graph);
        thimble_builder *builder = nullptr;
        if (!graph || thimble_builder_create_from_graph(graph, &builder, &error) != THIMBLE_OK) {
            return false;
        }
        const thimble_tensorrt::Builder checker(builder);
        const thimble_port *ports = nullptr;
        int count = 0;
        thimble_status status = thimble_builder_check(builder, &ports, &count, &error);
        if (status == THIMBLE_ERROR_NEEDS_SHAPE) {
            ports = thimble_graph_outputs(graph, &count); // the program may still fix the shapes
        } else if (status != THIMBLE_OK) {
            const char *node = thimble_builder_failed_node(builder);
            failed_node = node ? node : "";
            return false;
        }
        for (int i = 0; i < count; i++) {
            outputs_.push_back(ITensor(ports[i], false));
        }
        ports = thimble_builder_inputs(builder, &count);
        for (int i = 0; i < count; i++) {
            inputs_.push_back(ITensor(ports[i], true));
        }
        graph_ = std::move(owned);
        return true;
    }

    // What a thimble_trt_network points to.
    struct Parts {
        thimble_tensorrt::Builder builder;
        std::vector<thimble_trt_tensor> tensors;
    };

    // A Thimble builder keeps the choices that it is given, so each build takes a fresh one.
    bool describe(thimble_trt_network &network, Parts &parts) {
        if (!graph_) {
            return true; // the library says what is wrong
        }
        if (!log_.call(thimble_builder_create_from_graph, graph_.get(), &network.builder)) {
            return false;
        }
        parts.builder.reset(network.builder);
        for (const std::vector<ITensor> *tensors : {&inputs_, &outputs_}) {
            for (const ITensor &tensor : *tensors) {
                if (!tensor.describe(parts.tensors, log_)) {
                    return false;
                }
            }
        }
        network.input_count = getNbInputs();
        network.inputs = parts.tensors.data();
        network.output_count = getNbOutputs();
        network.outputs = network.inputs + network.input_count;
        return true;
    }

    thimble_tensorrt::Log log_;
    NetworkDefinitionCreationFlags flags_;
    std::string name_;
    std::vector<char> bytes_;
    thimble_tensorrt::Graph graph_;
    mutable std::vector<ITensor> inputs_; // TensorRT hands them out from a const network
    mutable std::vector<ITensor> outputs_;
};

#undef THIMBLE_LAYER_CALL

} // namespace nvinfer1

#endif
