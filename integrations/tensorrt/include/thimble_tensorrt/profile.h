// IOptimizationProfile: the range of each input's shapes, and of each shape tensor's values.
#ifndef THIMBLE_TENSORRT_PROFILE_H
#define THIMBLE_TENSORRT_PROFILE_H

#include "bridge.h"

#include <thimble/trt_builder.h>

#include <algorithm>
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
        place_in(ranges_, input, which) = shape;
        return true;
    }

    Dims getDimensions(const char *input, OptProfileSelector which) const noexcept {
        const thimble_shape *shape = find_in(ranges_, input, which);
        return shape ? thimble_tensorrt::to_dims(*shape) : thimble_tensorrt::no_dims();
    }

    bool setShapeValues(const char *input, OptProfileSelector which, const int32_t *values,
                        int32_t count) noexcept {
        return set_values(input, which, values, count);
    }
    bool setShapeValuesV2(const char *input, OptProfileSelector which, const int64_t *values,
                          int32_t count) noexcept {
        return set_values(input, which, values, count);
    }

    int32_t getNbShapeValues(const char *input) const noexcept {
        auto entry = values_.find(input ? input : "");
        if (entry == values_.end()) {
            return -1;
        }
        return std::max({entry->second.min.rank, entry->second.opt.rank, entry->second.max.rank});
    }
    const int32_t *getShapeValues(const char *input, OptProfileSelector which) const noexcept {
        return narrowed_.of(find_in(values_, input, which));
    }
    const int64_t *getShapeValuesV2(const char *input, OptProfileSelector which) const noexcept {
        const thimble_shape *values = find_in(values_, input, which);
        return values ? values->dims : nullptr;
    }

    THIMBLE_IDLE_SETTING(float, ExtraMemoryTarget, 1, "profiles share their weights")

    bool isValid() const noexcept {
        return !has_failed_ && are_ordered(ranges_) && are_ordered(values_);
    }

  private:
    friend class IBuilder;
    friend class IBuilderConfig;

    using Ranges = std::map<std::string, thimble_shape_range>;

    explicit IOptimizationProfile(thimble_tensorrt::Log log) : log_(std::move(log)) {
    }

    static thimble_shape &place_in(Ranges &ranges, const char *input, OptProfileSelector which) {
        const thimble_shape unset = {THIMBLE_UNKNOWN, {}};
        auto entry = ranges.emplace(input, thimble_shape_range{unset, unset, unset}).first;
        return entry->second.*thimble_tensorrt::member_for(which);
    }

    static const thimble_shape *find_in(const Ranges &ranges, const char *input,
                                        OptProfileSelector which) {
        auto entry = ranges.find(input ? input : "");
        const thimble_shape *shape =
            entry == ranges.end() ? nullptr : &(entry->second.*thimble_tensorrt::member_for(which));
        return shape && shape->rank >= 0 ? shape : nullptr;
    }

    static bool are_ordered(const Ranges &ranges) {
        bool is_valid = true;
        for (const auto &entry : ranges) {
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

    template <typename Integer>
    bool set_values(const char *input, OptProfileSelector which, const Integer *values, int count) {
        if (!input || !values || count < 1 || count > THIMBLE_MAX_RANK) {
            has_failed_ = true;
            return log_.fail("A profile needs a shape tensor's name, and from 1 to 8 values");
        }
        thimble_shape &given = place_in(values_, input, which);
        given.rank = count;
        std::copy(values, values + count, given.dims);
        return true;
    }

    // The result lasts until the next call.
    thimble_trt_profile for_library() const {
        entries_.resize(ranges_.size() + values_.size());
        size_t count = 0;
        for (const Ranges *ranges : {&ranges_, &values_}) {
            for (const auto &entry : *ranges) {
                entries_[count++] = {entry.first.c_str(), entry.second};
            }
        }
        return {static_cast<int>(ranges_.size()), entries_.data(), static_cast<int>(values_.size()),
                entries_.data() + ranges_.size()};
    }

    thimble_tensorrt::Log log_;
    Ranges ranges_;
    Ranges values_;
    mutable thimble_tensorrt::NarrowedValues narrowed_;
    mutable std::vector<thimble_profile_entry> entries_;
    bool has_failed_ = false;
};

} // namespace nvinfer1

#endif
