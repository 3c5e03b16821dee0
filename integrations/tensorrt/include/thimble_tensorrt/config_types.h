// The enumerations and interfaces that a builder's configuration takes.
#ifndef THIMBLE_TENSORRT_CONFIG_TYPES_H
#define THIMBLE_TENSORRT_CONFIG_TYPES_H

#include "bridge.h"

#include <thimble/trt_builder.h>

namespace nvinfer1 {

using BuilderFlags = uint32_t;

// The flags of 8.x and 10.x together, in the order of thimble_trt_flag.
enum class BuilderFlag : int32_t {
    kFP16,
    kINT8,
    kDEBUG,
    kGPU_FALLBACK,
    kREFIT,
    kDISABLE_TIMING_CACHE,
    kTF32,
    kSPARSE_WEIGHTS,
    kSAFETY_SCOPE,
    kOBEY_PRECISION_CONSTRAINTS,
    kPREFER_PRECISION_CONSTRAINTS,
    kDIRECT_IO,
    kREJECT_EMPTY_ALGORITHMS,
    kVERSION_COMPATIBLE,
    kEXCLUDE_LEAN_RUNTIME,
    kFP8,
    kERROR_ON_TIMING_CACHE_MISS,
    kBF16,
    kDISABLE_COMPILATION_CACHE,
    kSTRIP_PLAN,
    kREFIT_IDENTICAL,
    kWEIGHT_STREAMING,
    kINT4,
    kREFIT_INDIVIDUAL,
    kWEIGHTLESS = kSTRIP_PLAN,
    kSTRICT_TYPES = THIMBLE_TRT_STRICT_TYPES,
    kENABLE_TACTIC_HEURISTIC
};

enum class MemoryPoolType : int32_t {
    kWORKSPACE,
    kDLA_MANAGED_SRAM,
    kDLA_LOCAL_DRAM,
    kDLA_GLOBAL_DRAM,
    kTACTIC_DRAM,
    kTACTIC_SHARED_MEMORY
};

enum class DeviceType : int32_t {
    kGPU,
    kDLA
};

enum class RuntimePlatform : int32_t {
    kSAME_AS_BUILD,
    kWINDOWS_AMD64
};

enum class TilingOptimizationLevel : int32_t {
    kNONE,
    kFAST,
    kMODERATE,
    kFULL
};

using QuantizationFlags = uint32_t;

enum class QuantizationFlag : int32_t {
    kCALIBRATE_BEFORE_FUSION
};

using TacticSources = uint32_t;

enum class TacticSource : int32_t {
    kCUBLAS,
    kCUBLAS_LT,
    kCUDNN,
    kEDGE_MASK_CONVOLUTIONS,
    kJIT_CONVOLUTIONS
};

enum class PreviewFeature : int32_t {
    kFASTER_DYNAMIC_SHAPES_0805,
    kDISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805,
    kPROFILE_SHARING_0806,
    kALIASED_PLUGIN_IO_10_03
};

class ITimingCache : public thimble_tensorrt::Object {
  public:
    IHostMemory *serialize() const noexcept {
        thimble_tensorrt::Bytes copy;
        return merge(nullptr, 0, copy) ? new (std::nothrow) IHostMemory(std::move(copy)) : nullptr;
    }
    bool combine(const ITimingCache &other, bool /*ignoreMismatch*/) noexcept {
        return merge(other.text_.data.get(), other.text_.size, text_);
    }
    bool reset() noexcept {
        text_.size = 0;
        return merge(nullptr, 0, text_);
    }

  private:
    friend class IBuilderConfig;

    explicit ITimingCache(thimble_tensorrt::Log log) : log_(std::move(log)) {
    }

    bool merge(const void *bytes, size_t size, thimble_tensorrt::Bytes &result) const {
        const thimble_logger logger = log_.for_library();
        const thimble_trt_sink sink = result.sink();
        return log_.call(thimble_trt_merge_timings, text_.data.get(), text_.size, bytes, size,
                         &logger, &sink);
    }

    thimble_tensorrt::Log log_;
    mutable thimble_tensorrt::Bytes text_; // a build adds to a cache that it is given as const
};

// Each of Thimble's stages is a phase without a parent.
class IProgressMonitor : public IVersionedInterface {
  public:
    THIMBLE_INTERFACE("IProgressMonitor")

    virtual void phaseStart(const char *phase, const char *parent, int32_t steps) noexcept = 0;
    // Returning false ends the build.
    virtual bool stepComplete(const char *phase, int32_t step) noexcept = 0;
    virtual void phaseFinish(const char *phase) noexcept = 0;
};

enum class CalibrationAlgoType : int32_t {
    kLEGACY_CALIBRATION,
    kENTROPY_CALIBRATION,
    kENTROPY_CALIBRATION_2,
    kMINMAX_CALIBRATION
};

// As with ILogger, an override need not say that it does not throw.
class IInt8Calibrator : public IVersionedInterface {
  public:
    THIMBLE_INTERFACE("IInt8Calibrator")

    virtual int32_t getBatchSize() const = 0;
    virtual bool getBatch(void *bindings[], const char *names[], int32_t count) = 0;
    virtual const void *readCalibrationCache(size_t &size) = 0;
    virtual void writeCalibrationCache(const void *bytes, size_t size) = 0;
    virtual CalibrationAlgoType getAlgorithm() = 0;
};

class IInt8EntropyCalibrator : public IInt8Calibrator {
  public:
    CalibrationAlgoType getAlgorithm() noexcept override {
        return CalibrationAlgoType::kENTROPY_CALIBRATION;
    }
};

class IInt8EntropyCalibrator2 : public IInt8Calibrator {
  public:
    CalibrationAlgoType getAlgorithm() noexcept override {
        return CalibrationAlgoType::kENTROPY_CALIBRATION_2;
    }
};

// Thimble clips at a percentile of its own, and calls none of these four.
class IInt8LegacyCalibrator : public IInt8Calibrator {
  public:
    CalibrationAlgoType getAlgorithm() noexcept override {
        return CalibrationAlgoType::kLEGACY_CALIBRATION;
    }
    virtual double getQuantile() const noexcept = 0;
    virtual double getRegressionCutoff() const noexcept = 0;
    virtual const void *readHistogramCache(size_t &size) noexcept = 0;
    virtual void writeHistogramCache(const void *bytes, size_t size) noexcept = 0;
};

class IInt8MinMaxCalibrator : public IInt8Calibrator {
  public:
    CalibrationAlgoType getAlgorithm() noexcept override {
        return CalibrationAlgoType::kMINMAX_CALIBRATION;
    }
};

} // namespace nvinfer1

#endif
