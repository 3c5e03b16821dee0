// IBuilderConfig, which only records what it is told.
#ifndef THIMBLE_TENSORRT_CONFIG_H
#define THIMBLE_TENSORRT_CONFIG_H

#include "algorithm_selector.h"
#include "config_types.h"
#include "listeners.h"
#include "profile.h"

namespace nvinfer1 {

// What cannot be honoured in a setter makes the build fail.
class IBuilderConfig : public thimble_tensorrt::Object {
  public:
    explicit IBuilderConfig(thimble_tensorrt::Log log) : log_(std::move(log)) {
    }

    // Not in TensorRT: a cap on all of the engine's memory, as thimble_build_options.budget.
    void setThimbleBudget(int64_t bytes) noexcept {
        budget_ = bytes;
    }
    // Nor this: the most that a size which comes from data may be, as thimble_builder_set_bound.
    void setThimbleBound(const char *size, int64_t most) noexcept {
        bounds_ += bounds_.empty() ? "" : ",";
        bounds_ += std::string(size ? size : "") + "=" + std::to_string(most);
    }

    void reset() noexcept {
        const thimble_tensorrt::Log log = log_;
        this->~IBuilderConfig();
        new (this) IBuilderConfig(log);
    }

    void setFlags(BuilderFlags flags) noexcept {
        flags_ = flags;
    }
    BuilderFlags getFlags() const noexcept {
        return flags_;
    }
    void setFlag(BuilderFlag flag) noexcept {
        flags_ |= bit_of(flag);
    }
    void clearFlag(BuilderFlag flag) noexcept {
        flags_ &= ~bit_of(flag);
    }
    bool getFlag(BuilderFlag flag) const noexcept {
        return (flags_ & bit_of(flag)) != 0;
    }

    int32_t addOptimizationProfile(const IOptimizationProfile *profile) noexcept {
        if (!profile) {
            log_.fail("The profile is null");
            return -1;
        }
        profiles_.push_back(profile);
        return getNbOptimizationProfiles() - 1;
    }
    int32_t getNbOptimizationProfiles() const noexcept {
        return static_cast<int32_t>(profiles_.size());
    }

    void setMaxWorkspaceSize(size_t bytes) noexcept {
        workspace_ = bytes;
    }
    size_t getMaxWorkspaceSize() const noexcept {
        return workspace_;
    }
    void setMemoryPoolLimit(MemoryPoolType pool, size_t bytes) noexcept {
        if (pool == MemoryPoolType::kWORKSPACE) {
            workspace_ = bytes;
        } else {
            log_.no_effect("A limit on a pool other than the workspace", "there is no other");
        }
    }
    size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept {
        return pool == MemoryPoolType::kWORKSPACE ? workspace_ : 0;
    }

    void setBuilderOptimizationLevel(int32_t level) noexcept {
        level_ = level;
    }
    int32_t getBuilderOptimizationLevel() const noexcept {
        return level_;
    }
    void setHardwareCompatibilityLevel(HardwareCompatibilityLevel level) noexcept {
        compatibility_ = level;
    }
    HardwareCompatibilityLevel getHardwareCompatibilityLevel() const noexcept {
        return compatibility_;
    }
    void setProgressMonitor(IProgressMonitor *monitor) noexcept {
        monitor_ = monitor;
    }
    IProgressMonitor *getProgressMonitor() const noexcept {
        return monitor_;
    }
    void setInt8Calibrator(IInt8Calibrator *calibrator) noexcept {
        calibrator_ = calibrator;
    }
    IInt8Calibrator *getInt8Calibrator() const noexcept {
        return calibrator_;
    }
    bool setCalibrationProfile(const IOptimizationProfile *profile) noexcept {
        calibration_profile_ = profile;
        return true;
    }
    const IOptimizationProfile *getCalibrationProfile() const noexcept {
        return calibration_profile_;
    }
    void setDefaultDeviceType(DeviceType type) noexcept {
        device_type_ = type;
    }
    DeviceType getDefaultDeviceType() const noexcept {
        return device_type_;
    }

    void setDeviceType(const ILayer *layer, DeviceType type) noexcept {
        layer_devices_[layer] = type;
    }
    DeviceType getDeviceType(const ILayer *layer) const noexcept {
        return isDeviceTypeSet(layer) ? layer_devices_.at(layer) : device_type_;
    }
    bool isDeviceTypeSet(const ILayer *layer) const noexcept {
        return layer_devices_.count(layer) > 0;
    }
    void resetDeviceType(const ILayer *layer) noexcept {
        layer_devices_.erase(layer);
    }
    bool canRunOnDLA(const ILayer * /*layer*/) const noexcept {
        return false;
    }
    void setEngineCapability(EngineCapability capability) noexcept {
        capability_ = capability;
    }
    EngineCapability getEngineCapability() const noexcept {
        return capability_;
    }

    ITimingCache *createTimingCache(const void *bytes, size_t size) const noexcept {
        std::unique_ptr<ITimingCache> cache(new (std::nothrow) ITimingCache(log_));
        return cache && cache->merge(bytes, bytes ? size : 0, cache->text_) ? cache.release()
                                                                            : nullptr;
    }
    bool setTimingCache(const ITimingCache &cache, bool /*ignoreMismatch*/) noexcept {
        timing_cache_ = &cache;
        return true;
    }
    const ITimingCache *getTimingCache() const noexcept {
        return timing_cache_;
    }

    // ---- Without meaning here ----

    THIMBLE_IDLE_SETTING(TacticSources, TacticSources, 0, steers_tactics())
    THIMBLE_IDLE_SETTING(int32_t, MaxNbTactics, -1, steers_tactics())
    THIMBLE_IDLE_SETTING(int32_t, AvgTimingIterations, 1, steers_tactics())
    THIMBLE_IDLE_SETTING(int32_t, MinTimingIterations, 1, steers_tactics())
    THIMBLE_IDLE_SETTING(int32_t, MaxAuxStreams, -1, steers_tactics())
    THIMBLE_IDLE_SETTING(TilingOptimizationLevel, TilingOptimizationLevel,
                         TilingOptimizationLevel::kNONE, steers_tactics())
    THIMBLE_IDLE_SETTING(int64_t, L2LimitForTiling, -1, steers_tactics())
    THIMBLE_IDLE_SETTING(cudaStream_t, ProfileStream, nullptr, steers_tactics())
    THIMBLE_IDLE_SETTING(ProfilingVerbosity, ProfilingVerbosity, ProfilingVerbosity::kDETAILED,
                         "an engine always has the names of its layers")
    THIMBLE_IDLE_SETTING(QuantizationFlags, QuantizationFlags, 0,
                         "calibration always sees the tensors that are stored")
    THIMBLE_IDLE_SETTING(RuntimePlatform, RuntimePlatform, RuntimePlatform::kSAME_AS_BUILD,
                         "an engine runs on any system")
    THIMBLE_IDLE_SETTING(int32_t, DLACore, -1, "no layer runs on a DLA")

    void setPreviewFeature(PreviewFeature /*feature*/, bool /*enable*/) noexcept {
        log_.no_effect("setPreviewFeature", steers_tactics());
    }
    bool getPreviewFeature(PreviewFeature /*feature*/) const noexcept {
        return false;
    }
    void setQuantizationFlag(QuantizationFlag flag) noexcept {
        setQuantizationFlags(getQuantizationFlags() | bit_of(flag));
    }
    void clearQuantizationFlag(QuantizationFlag flag) noexcept {
        setQuantizationFlags(getQuantizationFlags() & ~bit_of(flag));
    }
    bool getQuantizationFlag(QuantizationFlag flag) const noexcept {
        return (getQuantizationFlags() & bit_of(flag)) != 0;
    }

    // ---- Refused by a build ----

    void setAlgorithmSelector(IAlgorithmSelector *selector) noexcept {
        selector_ = selector;
    }
    IAlgorithmSelector *getAlgorithmSelector() const noexcept {
        return selector_;
    }
    void setPluginsToSerialize(const char *const * /*paths*/, int32_t count) noexcept {
        serializes_plugins_ = count > 0;
    }

  private:
    friend class IBuilder;

    template <typename Flag> static uint32_t bit_of(Flag flag) {
        return 1U << static_cast<uint32_t>(flag);
    }

    static const char *steers_tactics() {
        return "it steers TensorRT's choice of kernels, and Thimble makes its own";
    }

    // What a thimble_trt_config points to.
    struct Parts {
        std::vector<thimble_trt_profile> profiles;
        thimble_trt_profile calibration_profile;
        thimble_trt_calibrator calibrator;
        thimble_trt_monitor monitor;
    };

    bool describe(thimble_trt_config &config, Parts &parts) const {
        config.flags = flags_;
        config.workspace = workspace_;
        config.budget = budget_;
        config.bounds = bounds_.c_str();
        config.optimization_level = level_;
        config.hardware_compatibility_level = static_cast<int>(compatibility_);
        config.default_device_type = static_cast<int>(device_type_);
        for (const auto &entry : layer_devices_) {
            config.default_device_type |= static_cast<int>(entry.second);
        }
        config.has_algorithm_selector = selector_ != nullptr;
        config.engine_capability = static_cast<int>(capability_);
        if (serializes_plugins_) {
            return log_.fail(
                "An engine never holds a library. Leave out setPluginsToSerialize, and "
                "load the library before the engine");
        }
        for (const IOptimizationProfile *profile : profiles_) {
            if (!profile->isValid()) {
                return log_.fail("A profile is not valid: each of its inputs needs kMIN <= kOPT <= "
                                 "kMAX, all with one rank");
            }
            parts.profiles.push_back(profile->for_library());
        }
        config.profile_count = getNbOptimizationProfiles();
        config.profiles = parts.profiles.data();
        if (calibration_profile_) {
            parts.calibration_profile = calibration_profile_->for_library();
            config.calibration_profile = &parts.calibration_profile;
        }
        if (calibrator_) {
            parts.calibrator = thimble_tensorrt::for_library(*calibrator_);
            config.calibrator = &parts.calibrator;
        }
        if (monitor_) {
            parts.monitor = thimble_tensorrt::for_library(*monitor_);
            config.monitor = &parts.monitor;
        }
        if (timing_cache_) {
            config.timings = timing_cache_->text_.data.get();
            config.timings_size = timing_cache_->text_.size;
            config.new_timings = timing_cache_->text_.sink();
        }
        return true;
    }

    thimble_tensorrt::Log log_;
    BuilderFlags flags_ = 0;
    std::vector<const IOptimizationProfile *> profiles_;
    size_t workspace_ = SIZE_MAX;
    std::string bounds_;
    int64_t budget_ = 0;
    int32_t level_ = 3;
    HardwareCompatibilityLevel compatibility_ = HardwareCompatibilityLevel::kNONE;
    DeviceType device_type_ = DeviceType::kGPU;
    std::map<const ILayer *, DeviceType> layer_devices_;
    IAlgorithmSelector *selector_ = nullptr;
    bool serializes_plugins_ = false;
    EngineCapability capability_ = EngineCapability::kSTANDARD;
    IProgressMonitor *monitor_ = nullptr;
    IInt8Calibrator *calibrator_ = nullptr;
    const IOptimizationProfile *calibration_profile_ = nullptr;
    const ITimingCache *timing_cache_ = nullptr;
};

} // namespace nvinfer1

#endif
