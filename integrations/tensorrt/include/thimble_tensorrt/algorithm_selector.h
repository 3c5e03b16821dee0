// For programs that can choose among TensorRT's tactics. A build with a selector fails.
#ifndef THIMBLE_TENSORRT_ALGORITHM_SELECTOR_H
#define THIMBLE_TENSORRT_ALGORITHM_SELECTOR_H

#include "interfaces.h"

namespace nvinfer1 {

class IAlgorithmIOInfo : public INoCopy {
  public:
    virtual TensorFormat getTensorFormat() const noexcept = 0;
    virtual DataType getDataType() const noexcept = 0;
    virtual Dims getStrides() const noexcept = 0;
    virtual int64_t getVectorizedDim() const noexcept = 0;
    virtual int64_t getComponentsPerElement() const noexcept = 0;
};

class IAlgorithmVariant : public INoCopy {
  public:
    virtual int64_t getImplementation() const noexcept = 0;
    virtual int64_t getTactic() const noexcept = 0;
};

class IAlgorithmContext : public INoCopy {
  public:
    virtual const char *getName() const noexcept = 0;
    virtual Dims getDimensions(int32_t index, OptProfileSelector which) const noexcept = 0;
    virtual int32_t getNbInputs() const noexcept = 0;
    virtual int32_t getNbOutputs() const noexcept = 0;
};

class IAlgorithm : public INoCopy {
  public:
    virtual const IAlgorithmIOInfo &getAlgorithmIOInfo(int32_t index) const noexcept = 0;
    virtual const IAlgorithmIOInfo *getAlgorithmIOInfoByIndex(int32_t index) const noexcept = 0;
    virtual const IAlgorithmVariant &getAlgorithmVariant() const noexcept = 0;
    virtual float getTimingMSec() const noexcept = 0;
    virtual size_t getWorkspaceSize() const noexcept = 0;
};

class IAlgorithmSelector : public IVersionedInterface {
  public:
    THIMBLE_INTERFACE("IAlgorithmSelector")

    virtual int32_t selectAlgorithms(const IAlgorithmContext &context,
                                     const IAlgorithm *const *choices, int32_t count,
                                     int32_t *selection) noexcept = 0;
    virtual void reportAlgorithms(const IAlgorithmContext *const *contexts,
                                  const IAlgorithm *const *choices, int32_t count) noexcept = 0;
};

} // namespace nvinfer1

#endif
