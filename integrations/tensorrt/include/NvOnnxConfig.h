// An interface that samples implement. Nothing takes one.
#ifndef THIMBLE_NV_ONNX_CONFIG_H
#define THIMBLE_NV_ONNX_CONFIG_H

#include "NvInfer.h"

namespace nvonnxparser {

class IOnnxConfig {
  public:
    using Verbosity = int32_t;

    virtual ~IOnnxConfig() = default;
    virtual void setModelDtype(nvinfer1::DataType type) noexcept = 0;
    virtual nvinfer1::DataType getModelDtype() const noexcept = 0;
    virtual void setModelFileName(const char *path) noexcept = 0;
    virtual const char *getModelFileName() const noexcept = 0;
    virtual void setVerbosityLevel(Verbosity verbosity) noexcept = 0;
    virtual Verbosity getVerbosityLevel() const noexcept = 0;
    virtual void addVerbosity() noexcept = 0;
    virtual void reduceVerbosity() noexcept = 0;
    virtual void setTextFileName(const char *path) noexcept = 0;
    virtual const char *getTextFileName() const noexcept = 0;
    virtual void setFullTextFileName(const char *path) noexcept = 0;
    virtual const char *getFullTextFileName() const noexcept = 0;
    virtual void setPrintLayerInfo(bool prints) noexcept = 0;
    virtual bool getPrintLayerInfo() const noexcept = 0;
#if NV_TENSORRT_MAJOR < 10
    virtual void destroy() noexcept = 0;
#endif
};

} // namespace nvonnxparser

#endif
