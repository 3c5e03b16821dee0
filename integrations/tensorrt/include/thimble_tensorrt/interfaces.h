// The interfaces that a program implements, for building and running alike.
#ifndef THIMBLE_TENSORRT_INTERFACES_H
#define THIMBLE_TENSORRT_INTERFACES_H

#include "types.h"

namespace nvinfer1 {

using InterfaceKind = const char *;

class InterfaceInfo {
  public:
    InterfaceKind kind;
    int32_t major;
    int32_t minor;
};

enum class APILanguage : int32_t {
    kCPP,
    kPYTHON
};

class IVersionedInterface {
  public:
    virtual ~IVersionedInterface() = default;
    virtual InterfaceInfo getInterfaceInfo() const noexcept = 0;
    virtual APILanguage getAPILanguage() const noexcept {
        return APILanguage::kCPP;
    }
};

#define THIMBLE_INTERFACE(kind)                                                                    \
    InterfaceInfo getInterfaceInfo() const noexcept override {                                     \
        return {kind, 1, 0};                                                                       \
    }

class INoCopy {
  public:
    INoCopy(const INoCopy &) = delete;
    INoCopy &operator=(const INoCopy &) = delete;

  protected:
    INoCopy() = default;
    virtual ~INoCopy() = default;
};

// It outlives all that is made with it. A build may call it from several threads.
class ILogger {
  public:
    enum class Severity : int32_t {
        kINTERNAL_ERROR,
        kERROR,
        kWARNING,
        kINFO,
        kVERBOSE
    };

    virtual ~ILogger() = default;
    // It must not throw, but the loggers that programs took from 7.x do not say so.
    virtual void log(Severity severity, const AsciiChar *message) = 0;
};

class IProfiler {
  public:
    virtual ~IProfiler() = default;
    virtual void reportLayerTime(const char *layerName, float milliseconds) = 0;
};

using AllocatorFlags = uint32_t;

enum class AllocatorFlag : int32_t {
    kRESIZABLE
};

// Thimble calls only `allocate` and `deallocate`. A program of 8.x may have `free` instead.
class IGpuAllocator : public IVersionedInterface {
  public:
    THIMBLE_INTERFACE("IGpuAllocator")

    virtual void *allocate(uint64_t size, uint64_t alignment, AllocatorFlags flags) noexcept = 0;
#if NV_TENSORRT_MAJOR >= 10
    virtual bool deallocate(void *memory) noexcept = 0;
    virtual void free(void *memory) noexcept {
        deallocate(memory);
    }
#else
    virtual void free(void *memory) noexcept = 0;
    virtual bool deallocate(void *memory) noexcept {
        this->free(memory);
        return true;
    }
#endif
    virtual void *reallocate(void * /*memory*/, uint64_t /*alignment*/,
                             uint64_t /*size*/) noexcept {
        return nullptr;
    }
    virtual void *allocateAsync(uint64_t size, uint64_t alignment, AllocatorFlags flags,
                                cudaStream_t /*stream*/) noexcept {
        return allocate(size, alignment, flags);
    }
    virtual bool deallocateAsync(void *memory, cudaStream_t /*stream*/) noexcept {
        return deallocate(memory);
    }
};

class IGpuAsyncAllocator : public IGpuAllocator {
  public:
    void *allocateAsync(uint64_t size, uint64_t alignment, AllocatorFlags flags,
                        cudaStream_t stream) noexcept override = 0;
    bool deallocateAsync(void *memory, cudaStream_t stream) noexcept override = 0;
    void *allocate(uint64_t size, uint64_t alignment, AllocatorFlags flags) noexcept override {
        return allocateAsync(size, alignment, flags, nullptr);
    }
    bool deallocate(void *memory) noexcept override {
        return deallocateAsync(memory, nullptr);
    }
};

// It is asked for room for the most that the output could be, and told the shape after the run.
class IOutputAllocator : public IVersionedInterface {
  public:
    THIMBLE_INTERFACE("IOutputAllocator")

    virtual void *reallocateOutput(const char * /*name*/, void * /*current*/, uint64_t /*size*/,
                                   uint64_t /*alignment*/) noexcept {
        return nullptr;
    }
    virtual void *reallocateOutputAsync(const char *name, void *current, uint64_t size,
                                        uint64_t alignment, cudaStream_t /*stream*/) {
        return reallocateOutput(name, current, size, alignment);
    }
    virtual void notifyShape(const char *name, const Dims &dims) noexcept = 0;
};

class IStreamReader : public IVersionedInterface {
  public:
    THIMBLE_INTERFACE("IStreamReader")

    // Returns how many bytes it gave: 0 at the end, or less if it failed.
    virtual int64_t read(void *destination, int64_t bytes) = 0;
};

enum class SeekPosition : int32_t {
    kSET,
    kCUR,
    kEND
};

// It is read once, in order, into the host's memory.
class IStreamReaderV2 : public IVersionedInterface {
  public:
    THIMBLE_INTERFACE("IStreamReaderV2")

    virtual int64_t read(void *destination, int64_t bytes, cudaStream_t stream) noexcept = 0;
    virtual bool seek(int64_t offset, SeekPosition from) noexcept = 0;
};

// An engine has no debug tensors, so this is never called.
class IDebugListener : public IVersionedInterface {
  public:
    THIMBLE_INTERFACE("IDebugListener")

    virtual bool processDebugTensor(const void *address, TensorLocation location, DataType type,
                                    const Dims &shape, const char *name, cudaStream_t stream) = 0;
};

enum class ErrorCode : int32_t {
    kSUCCESS,
    kUNSPECIFIED_ERROR,
    kINTERNAL_ERROR,
    kINVALID_ARGUMENT,
    kINVALID_CONFIG,
    kFAILED_ALLOCATION,
    kFAILED_INITIALIZATION,
    kFAILED_EXECUTION,
    kFAILED_COMPUTATION,
    kINVALID_STATE,
    kUNSUPPORTED_STATE
};

// It gets an object's errors in place of the logger, and those of what the object then makes.
class IErrorRecorder : public IVersionedInterface {
  public:
    using ErrorDesc = const char *;
    using RefCount = int32_t;

    enum : size_t {
        kMAX_DESC_LENGTH = 127
    };

    THIMBLE_INTERFACE("IErrorRecorder")

    virtual int32_t getNbErrors() const noexcept = 0;
    virtual ErrorCode getErrorCode(int32_t index) const noexcept = 0;
    virtual ErrorDesc getErrorDesc(int32_t index) const noexcept = 0;
    virtual bool hasOverflowed() const noexcept = 0;
    virtual void clear() noexcept = 0;
    virtual bool reportError(ErrorCode code, ErrorDesc description) noexcept = 0;
    virtual RefCount incRefCount() noexcept = 0;
    virtual RefCount decRefCount() noexcept = 0;
};

THIMBLE_ENUM_MAX(ILogger::Severity, kVERBOSE)
THIMBLE_ENUM_MAX(ErrorCode, kUNSUPPORTED_STATE)

} // namespace nvinfer1

#endif
