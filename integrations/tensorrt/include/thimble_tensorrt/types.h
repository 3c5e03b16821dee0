// The plain types of TensorRT's API.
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
inline int32_t getInferLibMajorVersion() noexcept {
    return NV_TENSORRT_MAJOR;
}
inline int32_t getInferLibMinorVersion() noexcept {
    return NV_TENSORRT_MINOR;
}
inline int32_t getInferLibPatchVersion() noexcept {
    return NV_TENSORRT_PATCH;
}
inline int32_t getInferLibBuildVersion() noexcept {
    return NV_TENSORRT_BUILD;
}

// Programs mark their own declarations with these.
#define TENSORRTAPI
#define TRT_DEPRECATED
#define TRT_DEPRECATED_ENUM
#define TRT_DEPRECATED_API
#define TRTNOEXCEPT

namespace nvinfer1 {

using char_t = char;
using AsciiChar = char;

class ILayer;
class INetworkDefinition;
class ITensor;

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
    kINT4,
    kFP4,
    kE8M0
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

enum class LayerInformationFormat : int32_t {
    kONELINE,
    kJSON
};

enum class EngineCapability : int32_t {
    kSTANDARD,
    kSAFETY,
    kDLA_STANDALONE,
    kDEFAULT = kSTANDARD,
    kSAFE_GPU = kSAFETY,
    kSAFE_DLA = kDLA_STANDALONE
};

enum class HardwareCompatibilityLevel : int32_t {
    kNONE,
    kAMPERE_PLUS,
    kSAME_COMPUTE_CAPABILITY
};

using TempfileControlFlags = uint32_t;

enum class TempfileControlFlag : int32_t {
    kALLOW_IN_MEMORY_FILES,
    kALLOW_TEMPORARY_FILES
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

// The memory stays the program's, and must last until the engine is built.
class Weights {
  public:
    DataType type;
    const void *values;
    int64_t count;
};

// The number of an enumeration's values.
template <typename Enumeration> constexpr int32_t EnumMax() noexcept;

#define THIMBLE_ENUM_MAX(Enumeration, last)                                                        \
    template <> constexpr int32_t EnumMax<Enumeration>() noexcept {                                \
        return static_cast<int32_t>(Enumeration::last) + 1;                                        \
    }

THIMBLE_ENUM_MAX(DataType, kE8M0)
THIMBLE_ENUM_MAX(TensorFormat, kDHWC)
THIMBLE_ENUM_MAX(TensorIOMode, kOUTPUT)
THIMBLE_ENUM_MAX(OptProfileSelector, kMAX)

} // namespace nvinfer1

#endif
