// What tensors, layers and the network have in common: properties, which the library keeps.
#ifndef THIMBLE_TENSORRT_PART_H
#define THIMBLE_TENSORRT_PART_H

#include "bridge.h"

#include <thimble/trt_network.h>

#include <algorithm>
#include <type_traits>

namespace nvinfer1 {

struct Permutation {
    int32_t order[Dims::MAX_DIMS];
};

} // namespace nvinfer1

namespace thimble_tensorrt {

class Part;

// A network in the library, and an object for each of its parts that the program has seen.
struct Parts {
    explicit Parts(Log network_log) : log(std::move(network_log)) {
    }

    // Null for 0.
    inline Part *find(int64_t id);

    Log log;
    thimble_trt_network *network = nullptr;
    std::vector<std::unique_ptr<Part>> objects;
};

// A property's value on its way to the library.
class PropertyValue {
  public:
    template <typename Integer,
              typename = typename std::enable_if<std::is_integral<Integer>::value ||
                                                 std::is_enum<Integer>::value>::type>
    PropertyValue(Integer value) : integers_{static_cast<int64_t>(value)} {
    }
    PropertyValue(double value) : type_(THIMBLE_FLOAT64), reals_{value} {
    }
    PropertyValue(const float *values, int32_t count)
        : type_(THIMBLE_FLOAT64), count_(values ? count : 0) {
        for (int i = 0; i < count_ && i < THIMBLE_MAX_RANK; i++) {
            reals_[i] = values[i];
        }
    }
    PropertyValue(const nvinfer1::Dims &dims) : count_(dims.nbDims) {
        for (int i = 0; i < count_ && i < THIMBLE_MAX_RANK; i++) {
            integers_[i] = dims.d[i];
        }
    }
    PropertyValue(const nvinfer1::Permutation &permutation) : count_(THIMBLE_MAX_RANK) {
        std::copy(permutation.order, permutation.order + count_, integers_);
    }
    PropertyValue(const char *text)
        : type_(THIMBLE_UINT8), count_(text ? static_cast<int64_t>(std::strlen(text)) : 0),
          borrowed_(text) {
    }
    PropertyValue(const nvinfer1::Weights &weights)
        : type_(thimble_trt_element_type(static_cast<int>(weights.type))), count_(weights.count),
          borrowed_(weights.values), are_weights_(true) {
        type_ = !type_ && count_ == 0 ? THIMBLE_FLOAT32 : type_;
    }

    thimble_trt_array array() const {
        const void *own = type_ == THIMBLE_INT64 ? static_cast<const void *>(integers_) : reals_;
        return {type_, count_, are_weights_ || type_ == THIMBLE_UINT8 ? borrowed_ : own};
    }

  private:
    thimble_type type_ = THIMBLE_INT64;
    int64_t count_ = 1;
    int64_t integers_[THIMBLE_MAX_RANK] = {};
    double reals_[THIMBLE_MAX_RANK] = {};
    const void *borrowed_ = nullptr;
    bool are_weights_ = false;
};

// And on its way back. After a failure, which has been logged, it has no type.
struct Answer {
    int64_t integer(int64_t index = 0) const {
        bool exists = array.type == THIMBLE_INT64 && index >= 0 && index < array.count;
        return exists ? static_cast<const int64_t *>(array.data)[index] : 0;
    }
    double real(int64_t index = 0) const {
        return index < array.count ? static_cast<const double *>(array.data)[index] : 0;
    }
    int32_t count() const {
        return static_cast<int32_t>(array.count);
    }
    template <typename Value> Value as() const {
        return static_cast<Value>(integer());
    }

    thimble_trt_array array;
};

template <> inline double Answer::as<double>() const {
    return real();
}
template <> inline float Answer::as<float>() const {
    return static_cast<float>(real());
}
template <> inline const char *Answer::as<const char *>() const {
    return array.data ? static_cast<const char *>(array.data) : "";
}
template <> inline nvinfer1::Weights Answer::as<nvinfer1::Weights>() const {
    return {to_data_type(array.type), array.data, array.count};
}
template <> inline nvinfer1::Dims Answer::as<nvinfer1::Dims>() const {
    nvinfer1::Dims dims = {array.type ? count() : -1, {}};
    for (int axis = 0; axis < dims.nbDims; axis++) {
        dims.d[axis] = static_cast<nvinfer1::DimSize>(integer(axis));
    }
    return dims;
}
template <> inline nvinfer1::DimsHW Answer::as<nvinfer1::DimsHW>() const {
    return {static_cast<nvinfer1::DimSize>(integer(0)), static_cast<nvinfer1::DimSize>(integer(1))};
}
template <> inline nvinfer1::Permutation Answer::as<nvinfer1::Permutation>() const {
    nvinfer1::Permutation permutation = {};
    for (int axis = 0; axis < THIMBLE_MAX_RANK; axis++) {
        permutation.order[axis] = static_cast<int32_t>(integer(axis));
    }
    return permutation;
}

#define THIMBLE_PROPERTY(Type, Name, property)                                                     \
    void set##Name(Type value) noexcept {                                                          \
        set(property, value);                                                                      \
    }                                                                                              \
    Type get##Name() const noexcept {                                                              \
        return get(property).as<Type>();                                                           \
    }

class Part {
  public:
    Part() = default;
    Part(const Part &) = delete;
    Part &operator=(const Part &) = delete;
    virtual ~Part() = default;

    THIMBLE_PROPERTY(const char *, Name, "name")

  protected:
    struct Setting {
        const char *property;
        PropertyValue value;
    };

    Answer get(const char *property, int index = 0) const {
        Answer answer = {};
        parts_->log.call(thimble_trt_network_get, parts_->network, id_, property, index,
                         &answer.array);
        return answer;
    }
    bool set(const char *property, const PropertyValue &value, int index = 0) {
        const thimble_trt_array array = value.array();
        return parts_->log.call(thimble_trt_network_set, parts_->network, id_, property, index,
                                &array);
    }
    // One of a list of parts; null if there is none.
    template <typename Class> Class *listed(const char *property, int index) const {
        return static_cast<Class *>(parts_->find(get(property).integer(index)));
    }
    // The library refuses -1.
    int id_of(const Part *other) const {
        return other && other->parts_ == parts_ ? other->id_ : -1;
    }
    std::vector<int> ids_of(const std::vector<const Part *> &others) const {
        std::vector<int> ids;
        ids.reserve(others.size());
        for (const Part *other : others) {
            ids.push_back(id_of(other));
        }
        return ids;
    }
    static bool set_in(Part &other, const char *property, const PropertyValue &value) {
        return other.set(property, value);
    }

    // Adds a layer, which this part owns if it is a loop or a conditional.
    template <typename Class>
    Class *add(thimble_trt_layer_type type, const std::vector<const Part *> &inputs,
               std::initializer_list<Setting> settings = {}) {
        const std::vector<int> ids = ids_of(inputs);
        int id = 0;
        parts_->log.call(thimble_trt_network_add, parts_->network, type, id_, ids.data(),
                         static_cast<int>(ids.size()), &id);
        Part *layer = parts_->find(id);
        for (const Setting &setting : settings) {
            layer = layer && layer->set(setting.property, setting.value) ? layer : nullptr;
        }
        return static_cast<Class *>(layer);
    }

    Parts *parts_ = nullptr;
    int id_ = 0;

  private:
    friend struct Parts;
};

} // namespace thimble_tensorrt

#endif
