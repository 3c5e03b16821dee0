// Reading an ONNX model into a network.
#ifndef THIMBLE_NV_ONNX_PARSER_H
#define THIMBLE_NV_ONNX_PARSER_H

#include "NvInfer.h"

#define NV_ONNX_PARSER_MAJOR 0
#define NV_ONNX_PARSER_MINOR 1
#define NV_ONNX_PARSER_PATCH 0
#define NV_ONNX_PARSER_VERSION 100

inline int getNvOnnxParserVersion() noexcept {
    return NV_ONNX_PARSER_VERSION;
}

namespace nvonnxparser {

enum class ErrorCode : int {
    kSUCCESS,
    kINTERNAL_ERROR,
    kMEM_ALLOC_FAILED,
    kMODEL_DESERIALIZE_FAILED,
    kINVALID_VALUE,
    kINVALID_GRAPH,
    kINVALID_NODE,
    kUNSUPPORTED_GRAPH,
    kUNSUPPORTED_NODE,
    kUNSUPPORTED_NODE_ATTR,
    kUNSUPPORTED_NODE_INPUT,
    kUNSUPPORTED_NODE_DATATYPE,
    kUNSUPPORTED_NODE_DYNAMIC,
    kUNSUPPORTED_NODE_SHAPE,
    kREFIT_FAILED
};

using OnnxParserFlags = uint32_t;

enum class OnnxParserFlag : int32_t {
    kNATIVE_INSTANCENORM
};

class IParserError {
  public:
    ErrorCode code() const noexcept {
        return code_;
    }
    const char *desc() const noexcept {
        return description_.c_str();
    }
    const char *nodeName() const noexcept {
        return node_.c_str();
    }
    // Thimble knows a node by its name, and its messages name no place in its own source.
    int node() const noexcept {
        return -1;
    }
    const char *file() const noexcept {
        return "";
    }
    const char *nodeOperator() const noexcept {
        return "";
    }
    int line() const noexcept {
        return 0;
    }
    const char *func() const noexcept {
        return "";
    }

  private:
    friend class ErrorList;

    IParserError(const thimble_error &error, const char *node)
        : code_(
              static_cast<ErrorCode>(thimble_trt_parser_error_code(error.status, node != nullptr))),
          description_(error.message), node_(node ? node : "") {
    }

    ErrorCode code_;
    std::string description_;
    std::string node_;
};

// Not in TensorRT: what the two readers of models share.
class ErrorList : public thimble_tensorrt::Object {
  public:
    int getNbErrors() const noexcept {
        return static_cast<int>(errors_.size());
    }
    const IParserError *getError(int index) const noexcept {
        return index >= 0 && index < getNbErrors() ? &errors_[index] : nullptr;
    }
    void clearErrors() noexcept {
        errors_.clear();
    }

  protected:
    explicit ErrorList(nvinfer1::ILogger &logger) : log_(logger) {
    }

    bool fail(const thimble_error &error, const char *node) {
        errors_.push_back(IParserError(error, node));
        return log_.fail(error.message);
    }

    thimble_tensorrt::Log log_;

  private:
    std::vector<IParserError> errors_;
};

class IParser : public ErrorList {
  public:
    IParser(nvinfer1::INetworkDefinition &network, nvinfer1::ILogger &logger)
        : ErrorList(logger), network_(network) {
    }

    bool parseFromFile(const char *path, int /*verbosity*/) noexcept {
        return read(nullptr, 0, path ? path : "");
    }

    // With its path, a model can have its weights in other files.
    bool parse(const void *bytes, size_t size, const char *path = nullptr) noexcept {
        return read(bytes ? static_cast<const char *>(bytes) : "", bytes ? size : 0, path);
    }

    bool parseWithWeightDescriptors(const void *bytes, size_t size) noexcept {
        return parse(bytes, size);
    }

    void setFlags(OnnxParserFlags /*flags*/) noexcept {
        log_.no_effect("A parser flag", "InstanceNormalization is built in");
    }
    void setFlag(OnnxParserFlag /*flag*/) noexcept {
        setFlags(0);
    }
    void clearFlag(OnnxParserFlag /*flag*/) noexcept {
        setFlags(0);
    }
    OnnxParserFlags getFlags() const noexcept {
        return 1;
    }
    bool getFlag(OnnxParserFlag /*flag*/) const noexcept {
        return true;
    }

    // An engine never holds a library.
    const char *const *getUsedVCPluginLibraries(int64_t &count) const noexcept {
        count = 0;
        return nullptr;
    }

  private:
    bool read(const char *bytes, size_t size, const char *path) {
        thimble_error error;
        if (thimble_trt_network_parse(network_.own_.network, bytes, size, path, &error) ==
            THIMBLE_OK) {
            return true;
        }
        const char *node = network_.get("failed_node").as<const char *>();
        return fail(error, node[0] ? node : nullptr);
    }

    nvinfer1::INetworkDefinition &network_;
};

inline IParser *createParser(nvinfer1::INetworkDefinition &network,
                             nvinfer1::ILogger &logger) noexcept {
    return new (std::nothrow) IParser(network, logger);
}

// Gives a refitter all the weights of a model that has the layers of the engine's own.
class IParserRefitter : public ErrorList {
  public:
    IParserRefitter(nvinfer1::IRefitter &refitter, nvinfer1::ILogger &logger)
        : ErrorList(logger), refitter_(refitter) {
    }

    bool refitFromFile(const char *path) noexcept {
        return read(nullptr, 0, path);
    }
    bool refitFromBytes(const void *bytes, size_t size, const char *path = nullptr) noexcept {
        return read(bytes ? static_cast<const char *>(bytes) : "", bytes ? size : 0, path);
    }

  private:
    bool read(const char *bytes, size_t size, const char *path) {
        thimble_error error;
        return thimble_trt_refitter_parse(refitter_.refitter_, bytes, size, path, &error) ==
                   THIMBLE_OK ||
               fail(error, nullptr);
    }

    nvinfer1::IRefitter &refitter_;
};

inline IParserRefitter *createParserRefitter(nvinfer1::IRefitter &refitter,
                                             nvinfer1::ILogger &logger) noexcept {
    return new (std::nothrow) IParserRefitter(refitter, logger);
}

} // namespace nvonnxparser

#endif
