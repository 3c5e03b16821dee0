// The checker of engines for the safety runtime. Creating it fails.
#ifndef THIMBLE_NV_INFER_CONSISTENCY_H
#define THIMBLE_NV_INFER_CONSISTENCY_H

#include "NvInferSafeRuntime.h"

namespace nvinfer1 {
namespace consistency {

class IConsistencyChecker {
  public:
    virtual ~IConsistencyChecker() = default;
    virtual bool validate() const noexcept = 0;
};

inline IConsistencyChecker *createConsistencyChecker(ILogger &logger, const void * /*bytes*/,
                                                     size_t /*size*/) noexcept {
    safe::createInferRuntime(logger);
    return nullptr;
}

} // namespace consistency
} // namespace nvinfer1

#endif
