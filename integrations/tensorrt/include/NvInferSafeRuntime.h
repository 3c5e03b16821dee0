// For programs that can use the safety runtime beside the usual one. Creating it fails.
#ifndef THIMBLE_NV_INFER_SAFE_RUNTIME_H
#define THIMBLE_NV_INFER_SAFE_RUNTIME_H

#include "NvInferRuntime.h"

namespace nvinfer1 {
namespace safe {

// None of these is ever made. Programs overload on them, so they are types of their own.
class IExecutionContext : public nvinfer1::IExecutionContext {};

class ICudaEngine : public nvinfer1::ICudaEngine {
  public:
    virtual IExecutionContext *createExecutionContext() noexcept = 0;
};

class IRuntime : public nvinfer1::IRuntime {
  public:
    virtual ICudaEngine *deserializeCudaEngine(const void *bytes, size_t size) noexcept = 0;
};

inline IRuntime *createInferRuntime(ILogger &logger) noexcept {
    thimble_tensorrt::Log(logger).fail("Thimble has no safety runtime. Use the usual one");
    return nullptr;
}

} // namespace safe
} // namespace nvinfer1

#endif
