// The plain types of TensorRT's API, and the interfaces that a program implements.
#ifndef THIMBLE_TENSORRT_TYPES_H
#define THIMBLE_TENSORRT_TYPES_H

#include "../NvInferVersion.h"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>

// Only for these two types. The headers make no call to the CUDA runtime.
#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#else
typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;
#endif

inline int32_t getInferLibVersion() noexcept {
    return NV_TENSORRT_VERSION;
}

namespace nvinfer1 {

using AsciiChar = char;

enum class DataType : int32_t {
    kFLOAT,
    kHALF,
    kINT8,
    kINT32,
    kBOOL,
    kUINT8,
    kFP8,
    kBF16,
    kINT64,
    kINT4
};

enum class TensorFormat : int32_t {
    kLINEAR,
    kCHW2,
    kHWC8,
    kCHW4,
    kCHW16,
    kCHW32,
    kDHWC8,
    kCDHW32,
    kHWC,
    kDLA_LINEAR,
    kDLA_HWC4,
    kHWC16,
    kDHWC
};

using TensorFormats = uint32_t;

enum class TensorIOMode : int32_t {
    kNONE,
    kINPUT,
    kOUTPUT
};

enum class TensorLocation : int32_t {
    kDEVICE,
    kHOST
};

enum class OptProfileSelector : int32_t {
    kMIN,
    kOPT,
    kMAX
};

enum class ProfilingVerbosity : int32_t {
    kLAYER_NAMES_ONLY = 0,
    kNONE = 1,
    kDETAILED = 2,
    kDEFAULT = kLAYER_NAMES_ONLY,
    kVERBOSE = kDETAILED
};

enum class ExecutionContextAllocationStrategy : int32_t {
    kSTATIC,
    kON_PROFILE_CHANGE,
    kUSER_MANAGED
};

#if NV_TENSORRT_MAJOR >= 10
using DimSize = int64_t;
#else
using DimSize = int32_t;
#endif

class Dims {
  public:
    enum : int32_t {
        MAX_DIMS = 8
    };

    int32_t nbDims; // -1 stands for a failure
    DimSize d[MAX_DIMS];
};

#if NV_TENSORRT_MAJOR >= 10
using Dims64 = Dims;
#else
using Dims32 = Dims;
#endif

class Dims2 : public Dims {
  public:
    Dims2() : Dims2(0, 0) {
    }
    Dims2(DimSize d0, DimSize d1) : Dims{2, {d0, d1}} {
    }
};

class Dims3 : public Dims {
  public:
    Dims3() : Dims3(0, 0, 0) {
    }
    Dims3(DimSize d0, DimSize d1, DimSize d2) : Dims{3, {d0, d1, d2}} {
    }
};

class Dims4 : public Dims {
  public:
    Dims4() : Dims4(0, 0, 0, 0) {
    }
    Dims4(DimSize d0, DimSize d1, DimSize d2, DimSize d3) : Dims{4, {d0, d1, d2, d3}} {
    }
};

class DimsHW : public Dims2 {
  public:
    using Dims2::Dims2;

    DimSize &h() {
        return d[0];
    }
    DimSize h() const {
        return d[0];
    }
    DimSize &w() {
        return d[1];
    }
    DimSize w() const {
        return d[1];
    }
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
    virtual void log(Severity severity, const AsciiChar *message) noexcept = 0;
};

class IProfiler {
  public:
    virtual ~IProfiler() = default;
    virtual void reportLayerTime(const char *layerName, float milliseconds) noexcept = 0;
};

using AllocatorFlags = uint32_t;

// Thimble calls only `allocate` and `deallocate`. A program of 8.x may have `free` instead.
class IGpuAllocator {
  public:
    virtual ~IGpuAllocator() = default;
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

// It is asked for room for the most that the output could be, and told the shape after the run.
class IOutputAllocator {
  public:
    virtual ~IOutputAllocator() = default;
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

} // namespace nvinfer1

#endif
