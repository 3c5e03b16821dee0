// What the parsers for Caffe and UFF have in common: they compile, and read nothing.
#ifndef THIMBLE_TENSORRT_OLD_FORMATS_H
#define THIMBLE_TENSORRT_OLD_FORMATS_H

#include "bridge.h"

namespace thimble_tensorrt {

// Such a parser is given no logger.
inline bool refuse_format(const char *format) {
    std::fprintf(stderr, "Thimble cannot read %s files. Convert the model to ONNX\n", format);
    return false;
}

} // namespace thimble_tensorrt

#endif
