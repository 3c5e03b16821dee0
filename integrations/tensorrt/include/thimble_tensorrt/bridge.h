// Between TensorRT's types and Thimble's.
#ifndef THIMBLE_TENSORRT_BRIDGE_H
#define THIMBLE_TENSORRT_BRIDGE_H

#include "interfaces.h"

#include <thimble/text.h>
#include <thimble/trt_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace thimble_tensorrt {

// What a program owns. It frees one with `delete`, or as in 8.x with `destroy`.
class Object : public nvinfer1::INoCopy {
  public:
    ~Object() override = default;

    void destroy() noexcept {
        delete this;
    }
};

class Log {
  public:
    explicit Log(nvinfer1::ILogger &logger) : logger_(&logger) {
    }

    nvinfer1::ILogger *logger() const {
        return logger_;
    }
    nvinfer1::IErrorRecorder *recorder() const {
        return recorder_.get();
    }
    // Its copies from now on report to that too.
    void set_recorder(nvinfer1::IErrorRecorder *recorder) {
        recorder_.reset();
        if (recorder) {
            recorder->incRefCount();
            recorder_.reset(recorder, [](nvinfer1::IErrorRecorder *own) { own->decRefCount(); });
        }
    }
    thimble_logger for_library() const {
        return {write, logger_};
    }

    void no_effect(const std::string &subject, const char *reason) const {
        const thimble_logger logger = for_library();
        thimble_notice(&logger, (subject + " has no effect: " + reason).c_str());
    }
    // Returns false, for `return log.fail(...)`.
    bool fail(const std::string &message, thimble_status status = THIMBLE_ERROR_ARGUMENT) const {
        // A recorder may have room for no more, so a longer message is logged whole as well.
        const size_t most = nvinfer1::IErrorRecorder::kMAX_DESC_LENGTH;
        if (recorder_) {
            recorder_->reportError(static_cast<nvinfer1::ErrorCode>(thimble_trt_error_code(status)),
                                   message.substr(0, most).c_str());
        }
        if (!recorder_ || message.size() > most) {
            logger_->log(Severity::kERROR, message.c_str());
        }
        return false;
    }
    // Calls a function whose last parameter is a thimble_error, and logs that error.
    template <typename Function, typename... Arguments>
    bool call(Function function, Arguments... arguments) const {
        thimble_error error;
        return function(arguments..., &error) == THIMBLE_OK || fail(error.message, error.status);
    }

  private:
    using Severity = nvinfer1::ILogger::Severity;

    static Severity severity_of(thimble_log_level level) {
        if (level == THIMBLE_LOG_WARNING) {
            return Severity::kWARNING;
        }
        return level == THIMBLE_LOG_INFO ? Severity::kINFO : Severity::kVERBOSE;
    }

    static void write(void *logger, thimble_log_level level, const char *message) {
        static_cast<nvinfer1::ILogger *>(logger)->log(severity_of(level), message);
    }

    nvinfer1::ILogger *logger_;
    std::shared_ptr<nvinfer1::IErrorRecorder> recorder_;
};

// In a class that has a Log.
#define THIMBLE_ERROR_RECORDER(log)                                                                \
    void setErrorRecorder(nvinfer1::IErrorRecorder *recorder) noexcept {                           \
        (log).set_recorder(recorder);                                                              \
    }                                                                                              \
    nvinfer1::IErrorRecorder *getErrorRecorder() const noexcept {                                  \
        return (log).recorder();                                                                   \
    }

// A setting that is only remembered, in a class that has a `log_`.
#define THIMBLE_IDLE_SETTING(Type, Name, initial, reason)                                          \
  private:                                                                                         \
    Type idle##Name##_ = initial;                                                                  \
                                                                                                   \
  public:                                                                                          \
    bool set##Name(Type value) noexcept {                                                          \
        log_.no_effect("set" #Name, reason);                                                       \
        idle##Name##_ = value;                                                                     \
        return true;                                                                               \
    }                                                                                              \
    Type get##Name() const noexcept {                                                              \
        return idle##Name##_;                                                                      \
    }

inline std::string in_quotes(const char *name) {
    return std::string("\"") + (name ? name : "") + "\"";
}

inline nvinfer1::Dims no_dims() {
    return {-1, {}};
}

inline nvinfer1::Dims to_dims(const thimble_shape &shape) {
    nvinfer1::Dims dims = {shape.rank, {}};
    for (int axis = 0; axis < shape.rank; axis++) {
        dims.d[axis] = static_cast<nvinfer1::DimSize>(shape.dims[axis]);
    }
    return dims;
}

// Thimble refuses a rank that is out of range.
inline thimble_shape to_shape(const nvinfer1::Dims &dims) {
    thimble_shape shape = {dims.nbDims, {}};
    for (int axis = 0; axis < dims.nbDims && axis < THIMBLE_MAX_RANK; axis++) {
        shape.dims[axis] = dims.d[axis];
    }
    return shape;
}

// The values of shape tensors as int32, which TensorRT's calls give pointers to.
class NarrowedValues {
  public:
    const int32_t *of(const thimble_shape *values) {
        if (!values) {
            return nullptr;
        }
        const std::lock_guard<std::mutex> lock(mutex_);
        int32_t *copy = copies_[values];
        for (int i = 0; i < values->rank; i++) {
            if (copy[i] != values->dims[i]) { // another thread may be reading
                copy[i] = static_cast<int32_t>(values->dims[i]);
            }
        }
        return copy;
    }

  private:
    std::mutex mutex_;
    std::map<const thimble_shape *, int32_t[THIMBLE_MAX_RANK]> copies_;
};

using RangeMember = thimble_shape thimble_shape_range::*;

inline RangeMember member_for(nvinfer1::OptProfileSelector which) {
    using nvinfer1::OptProfileSelector;
    if (which == OptProfileSelector::kMIN) {
        return &thimble_shape_range::min;
    }
    return which == OptProfileSelector::kOPT ? &thimble_shape_range::opt
                                             : &thimble_shape_range::max;
}

inline bool is_known(const thimble_shape &shape) {
    bool known = shape.rank >= 0 && shape.rank <= THIMBLE_MAX_RANK;
    for (int axis = 0; known && axis < shape.rank; axis++) {
        known = shape.dims[axis] >= 0;
    }
    return known;
}

inline nvinfer1::DataType to_data_type(thimble_type type) {
    int data_type = thimble_trt_data_type(type);
    return static_cast<nvinfer1::DataType>(data_type < 0 ? 0 : data_type);
}

inline thimble_trt_allocator for_library(nvinfer1::IGpuAllocator *allocator) {
    using nvinfer1::IGpuAllocator;
    thimble_trt_allocator result = {};
    if (allocator) {
        result.allocate = [](void *user, size_t bytes, size_t alignment) {
            return static_cast<IGpuAllocator *>(user)->allocate(bytes, alignment, 0);
        };
        result.release = [](void *user, void *memory) {
            static_cast<IGpuAllocator *>(user)->deallocate(memory);
        };
        result.user = allocator;
    }
    return result;
}

// What the library gives to a sink. It may be a whole engine, which a small board has no room for.
struct Bytes {
    thimble_trt_sink sink() {
        return {allocate, this};
    }

    static void *allocate(void *user, size_t bytes) {
        Bytes *self = static_cast<Bytes *>(user);
        self->data.reset(new (std::nothrow) char[bytes]);
        self->size = self->data ? bytes : 0;
        return self->data.get();
    }

    std::unique_ptr<char[]> data;
    size_t size = 0;
};

} // namespace thimble_tensorrt

namespace nvinfer1 {

class IHostMemory : public thimble_tensorrt::Object {
  public:
    explicit IHostMemory(thimble_tensorrt::Bytes bytes) : bytes_(std::move(bytes)) {
    }

    void *data() const noexcept {
        return bytes_.data.get();
    }
    size_t size() const noexcept {
        return bytes_.size;
    }
    DataType type() const noexcept {
        return DataType::kINT8;
    }

  private:
    thimble_tensorrt::Bytes bytes_;
};

} // namespace nvinfer1

#endif
