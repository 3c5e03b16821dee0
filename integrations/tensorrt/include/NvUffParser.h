// For programs that can read UFF models beside ONNX's. Reading one fails.
#ifndef THIMBLE_NV_UFF_PARSER_H
#define THIMBLE_NV_UFF_PARSER_H

#include "NvInfer.h"
#include "thimble_tensorrt/old_formats.h"

namespace nvuffparser {

enum class UffInputOrder : int32_t {
    kNCHW,
    kNHWC,
    kNC
};

class IUffParser : public thimble_tensorrt::Object {
  public:
    bool registerInput(const char * /*name*/, nvinfer1::Dims /*dims*/,
                       UffInputOrder /*order*/) noexcept {
        return true;
    }
    bool registerOutput(const char * /*name*/) noexcept {
        return true;
    }
    template <typename... Arguments> bool parse(Arguments &&...) noexcept {
        return thimble_tensorrt::refuse_format("UFF");
    }
    template <typename... Arguments> bool parseBuffer(Arguments &&...) noexcept {
        return parse();
    }
};

inline IUffParser *createUffParser() noexcept {
    return new (std::nothrow) IUffParser;
}
inline void shutdownProtobufLibrary() noexcept {
}

} // namespace nvuffparser

#endif
