// IOptimizationProfile: the range of each input's shapes.
#ifndef THIMBLE_TENSORRT_PROFILE_H
#define THIMBLE_TENSORRT_PROFILE_H

#include "bridge.h"

#include <thimble/trt_builder.h>

#include <map>

namespace nvinfer1 {

// It belongs to the builder that made it.
class IOptimizationProfile {
  public:
    bool setDimensions(const char *input, OptProfileSelector which, const Dims &dims) noexcept {
        thimble_shape shape = thimble_tensorrt::to_shape(dims);
        if (!input || !thimble_tensorrt::is_known(shape)) {
            has_failed_ = true;
            return log_.fail("A profile needs an input's name, and sizes that are not negative");
        }
        const thimble_shape unset = {THIMBLE_UNKNOWN, {}};
        auto entry = ranges_.emplace(input, thimble_shape_range{unset, unset, unset}).first;
        entry->second.*thimble_tensorrt::member_for(which) = shape;
        return true;
    }

    Dims getDimensions(const char *input, OptProfileSelector which) const noexcept {
        using namespace thimble_tensorrt;
        auto entry = ranges_.find(input ? input : "");
        return entry == ranges_.end() ? no_dims() : to_dims(entry->second.*member_for(which));
    }

    bool setShapeValues(const char *input, OptProfileSelector /*which*/, const int32_t * /*values*/,
                        int32_t /*count*/) noexcept {
        has_failed_ = true;
        return log_.fail("The values of " + thimble_tensorrt::in_quotes(input) +
                         " cannot decide shapes at run time. Pin them in `thimble build`");
    }

    bool isValid() const noexcept {
        bool is_valid = !has_failed_;
        for (const auto &entry : ranges_) {
            const thimble_shape_range &range = entry.second;
            is_valid = is_valid && range.opt.rank >= 0 && range.min.rank == range.opt.rank &&
                       range.max.rank == range.opt.rank;
            for (int axis = 0; is_valid && axis < range.opt.rank; axis++) {
                is_valid = range.min.dims[axis] <= range.opt.dims[axis] &&
                           range.opt.dims[axis] <= range.max.dims[axis];
            }
        }
        return is_valid;
    }

  private:
    friend class IBuilder;
    friend class IBuilderConfig;

    explicit IOptimizationProfile(thimble_tensorrt::Log log) : log_(log) {
    }

    // The result lasts until the next call.
    thimble_trt_profile for_library() const {
        entries_.resize(ranges_.size());
        size_t count = 0;
        for (const auto &entry : ranges_) {
            entries_[count++] = {entry.first.c_str(), entry.second};
        }
        return {static_cast<int>(count), entries_.data()};
    }

    thimble_tensorrt::Log log_;
    std::map<std::string, thimble_shape_range> ranges_;
    mutable std::vector<thimble_profile_entry> entries_;
    bool has_failed_ = false;
};

} // namespace nvinfer1

#endif
