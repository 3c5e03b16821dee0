// For programs that can read Caffe's models beside ONNX's. Reading one fails.
#ifndef THIMBLE_NV_CAFFE_PARSER_H
#define THIMBLE_NV_CAFFE_PARSER_H

#include "NvInfer.h"
#include "thimble_tensorrt/old_formats.h"

namespace nvcaffeparser1 {

class IBlobNameToTensor {
  public:
    nvinfer1::ITensor *find(const char * /*name*/) const noexcept {
        return nullptr;
    }
};

class IBinaryProtoBlob : public thimble_tensorrt::Object {
  public:
    const void *getData() noexcept {
        return nullptr;
    }
    nvinfer1::Dims4 getDimensions() noexcept {
        return {};
    }
};

class ICaffeParser : public thimble_tensorrt::Object {
  public:
    template <typename... Arguments> const IBlobNameToTensor *parse(Arguments &&...) noexcept {
        thimble_tensorrt::refuse_format("Caffe");
        return nullptr;
    }
    template <typename... Arguments>
    const IBlobNameToTensor *parseBuffers(Arguments &&...) noexcept {
        return parse();
    }
    IBinaryProtoBlob *parseBinaryProto(const char * /*path*/) noexcept {
        parse();
        return nullptr;
    }
};

inline ICaffeParser *createCaffeParser() noexcept {
    return new (std::nothrow) ICaffeParser;
}
inline void shutdownProtobufLibrary() noexcept {
}

} // namespace nvcaffeparser1

#endif
