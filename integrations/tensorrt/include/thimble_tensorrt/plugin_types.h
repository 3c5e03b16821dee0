// What plugins and their creators are given: fields, descriptions of tensors, and sizes.
#ifndef THIMBLE_TENSORRT_PLUGIN_TYPES_H
#define THIMBLE_TENSORRT_PLUGIN_TYPES_H

#include "bridge.h"

#include <thimble/trt_plugin.h>

#include <deque>

struct cudnnContext;
struct cublasContext;

// See plugin_registry.h.
extern "C" THIMBLE_API inline void thimble_trt_register_listed(void (*list_creators)(),
                                                               void (*set_logger_finder)());

namespace nvinfer1 {

using PluginFormat = TensorFormat;

enum class PluginFieldType : int32_t {
    kFLOAT16,
    kFLOAT32,
    kFLOAT64,
    kINT8,
    kINT16,
    kINT32,
    kCHAR,
    kDIMS,
    kUNKNOWN,
    kBF16,
    kINT64,
    kFP8,
    kINT4
};

class PluginField {
  public:
    PluginField(const AsciiChar *field_name = nullptr, const void *field_data = nullptr,
                PluginFieldType field_type = PluginFieldType::kUNKNOWN,
                int32_t field_length = 0) noexcept
        : name(field_name), data(field_data), type(field_type), length(field_length) {
    }

    const AsciiChar *name;
    const void *data;
    PluginFieldType type;
    int32_t length;
};

struct PluginFieldCollection {
    int32_t nbFields;
    const PluginField *fields;
};

struct PluginTensorDesc {
    Dims dims;
    DataType type;
    TensorFormat format; // always kLINEAR
    float scale;
};

struct DynamicPluginTensorDesc {
    PluginTensorDesc desc;
    Dims min;
    Dims max;
    Dims opt;
};

enum class TensorRTPhase : int32_t {
    kBUILD,
    kRUNTIME
};

class IPluginCreatorInterface : public IVersionedInterface {
  public:
    // Not in TensorRT: it makes the compiler put that function in each library that has a creator.
    void (*thimble_hook)(void (*)(), void (*)()) = thimble_trt_register_listed;
};

// ---- Sizes ----

enum class DimensionOperation : int32_t {
    kSUM,
    kPROD,
    kMAX,
    kMIN,
    kSUB,
    kEQUAL,
    kLESS,
    kFLOOR_DIV,
    kCEIL_DIV
};

class IDimensionExpr {
  public:
    bool isConstant() const noexcept {
        return is_constant_ && !isSizeTensor();
    }
    DimSize getConstantValue() const noexcept {
        return static_cast<DimSize>(value_);
    }
    bool isSizeTensor() const noexcept {
        return size_output_ >= 0;
    }

  private:
    friend class IExprBuilder;

    thimble_size size_ = nullptr; // of a size tensor, its bound
    bool is_constant_ = false;
    int64_t value_ = 0;
    int size_output_ = -1;
};

class DimsExprs {
  public:
    int32_t nbDims;
    const IDimensionExpr *d[Dims::MAX_DIMS];
};

class IExprBuilder {
  public:
    explicit IExprBuilder(thimble_plugin_node *node) : node_(node) {
    }

    const IDimensionExpr *constant(int64_t value) noexcept {
        return wrap(node_->constant(node_, value));
    }
    const IDimensionExpr *operation(DimensionOperation operation, const IDimensionExpr &a,
                                    const IDimensionExpr &b) noexcept {
        const thimble_size_operation operations[] = {
            THIMBLE_SIZE_ADD,  THIMBLE_SIZE_MULTIPLY,    THIMBLE_SIZE_MAX,
            THIMBLE_SIZE_MIN,  THIMBLE_SIZE_SUBTRACT,    THIMBLE_SIZE_EQUAL,
            THIMBLE_SIZE_LESS, THIMBLE_SIZE_DIVIDE_DOWN, THIMBLE_SIZE_DIVIDE_UP};
        computes_with_size_tensor_ |= a.isSizeTensor() || b.isSizeTensor();
        return wrap(
            node_->compute(node_, operations[static_cast<int>(operation)], a.size_, b.size_));
    }
    const IDimensionExpr *declareSizeTensor(int32_t output, const IDimensionExpr & /*opt*/,
                                            const IDimensionExpr &bound) noexcept {
        return wrap(bound.size_, output);
    }

    // Not in TensorRT: from and to the node's ports. The second gives why it failed, or null.
    std::vector<DimsExprs> read(const thimble_plugin_port *ports, int count) {
        std::vector<DimsExprs> shapes(static_cast<size_t>(count));
        for (int i = 0; i < count; i++) {
            shapes[i].nbDims = ports[i].rank;
            for (int axis = 0; axis < ports[i].rank; axis++) {
                shapes[i].d[axis] = wrap(ports[i].dims[axis]);
            }
        }
        return shapes;
    }
    const char *write(int output, const DimsExprs &shape) {
        if (shape.nbDims < 0 || shape.nbDims > Dims::MAX_DIMS) {
            return "it gave an output no valid number of dimensions";
        }
        node_->outputs[output].rank = shape.nbDims;
        for (int axis = 0; axis < shape.nbDims; axis++) {
            const IDimensionExpr *size = shape.d[axis];
            node_->outputs[output].dims[axis] = size ? size->size_ : nullptr;
            if (size && size->isSizeTensor()) {
                node_->size_from_output(node_, output, axis, size->size_output_);
            }
        }
        return computes_with_size_tensor_ ? "a size tensor can only be a dimension by itself"
                                          : nullptr;
    }

  private:
    const IDimensionExpr *wrap(thimble_size size, int size_output = -1) {
        sizes_.emplace_back();
        IDimensionExpr &made = sizes_.back();
        made.size_ = size;
        made.is_constant_ = node_->is_fixed(node_, size, &made.value_);
        made.size_output_ = size_output;
        return &made;
    }

    thimble_plugin_node *node_;
    std::deque<IDimensionExpr> sizes_;
    bool computes_with_size_tensor_ = false;
};

} // namespace nvinfer1

namespace thimble_tensorrt {

static_assert(sizeof(nvinfer1::PluginField) == sizeof(thimble_trt_field),
              "they are laid out alike");

inline thimble_trt_fields for_library(const nvinfer1::PluginFieldCollection *fields) {
    return {fields ? fields->nbFields : 0,
            reinterpret_cast<const thimble_trt_field *>(fields ? fields->fields : nullptr)};
}

inline nvinfer1::PluginFieldCollection to_collection(thimble_trt_fields fields) {
    return {fields.count, reinterpret_cast<const nvinfer1::PluginField *>(fields.items)};
}

} // namespace thimble_tensorrt

#endif
