#include "type_info.h"

#include "api.h"

#include <stdlib.h>
#include <string.h>

struct OrtTensorTypeAndShapeInfo {
    ONNXTensorElementDataType type;
    bool has_shape;
    size_t rank;
    int64_t *dims; // `few_dims` if that is long enough, since programs ask after every run
    int64_t few_dims[THIMBLE_MAX_RANK];
    size_t name_count;
    char **names;
};

// It is its own OrtOptionalTypeInfo.
struct OrtTypeInfo {
    OrtTensorTypeAndShapeInfo tensor;
    ONNXType kind;
};

// ---- Tensors ----

static void clear_names(OrtTensorTypeAndShapeInfo *info) {
    while (info->name_count > 0) {
        free(info->names[--info->name_count]);
    }
    free(info->names);
    info->names = NULL;
}

static void clear_dims(OrtTensorTypeAndShapeInfo *info) {
    if (info->dims != info->few_dims) {
        free(info->dims);
    }
    info->dims = info->few_dims;
    info->rank = 0;
}

static OrtStatus *SetDimensions(OrtTensorTypeAndShapeInfo *info, const int64_t *dims, size_t rank) {
    clear_dims(info);
    if (rank > THIMBLE_MAX_RANK) {
        ALLOCATE(info->dims, rank);
    }
    for (; info->rank < rank; info->rank++) {
        info->dims[info->rank] = dims[info->rank];
    }
    info->has_shape = true;
    return NULL;
}

static OrtStatus *SetSymbolicDimensions(OrtTensorTypeAndShapeInfo *info, const char *names[],
                                        size_t count) {
    clear_names(info);
    ALLOCATE(info->names, count);
    for (; info->name_count < count; info->name_count++) {
        PASS_ON(set_text(&info->names[info->name_count], names[info->name_count]));
    }
    return NULL;
}

static OrtStatus *SetTensorElementType(OrtTensorTypeAndShapeInfo *info,
                                       ONNXTensorElementDataType type) {
    info->type = type;
    return NULL;
}

static OrtStatus *GetTensorElementType(const OrtTensorTypeAndShapeInfo *info,
                                       ONNXTensorElementDataType *type) {
    *type = info->type;
    return NULL;
}

static bool TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo *info) {
    return info->has_shape;
}

static OrtStatus *GetDimensionsCount(const OrtTensorTypeAndShapeInfo *info, size_t *rank) {
    *rank = info->rank;
    return NULL;
}

static OrtStatus *GetDimensions(const OrtTensorTypeAndShapeInfo *info, int64_t *dims, size_t room) {
    for (size_t axis = 0; axis < info->rank && axis < room; axis++) {
        dims[axis] = info->dims[axis];
    }
    return NULL;
}

static OrtStatus *GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo *info, const char *names[],
                                        size_t room) {
    for (size_t axis = 0; axis < info->rank && axis < room; axis++) {
        names[axis] = axis < info->name_count && info->names[axis] ? info->names[axis] : "";
    }
    return NULL;
}

// -1 if an axis is dynamic.
static OrtStatus *GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo *info, size_t *count) {
    *count = 1;
    for (size_t axis = 0; axis < info->rank; axis++) {
        if (info->dims[axis] < 0) {
            *count = SIZE_MAX;
            return NULL;
        }
        if (__builtin_mul_overflow(*count, info->dims[axis], count)) {
            return REFUSE("the shape has too many elements to count");
        }
    }
    return NULL;
}

// ---- Making and releasing. A tensor's description is the first member of a type's ----

static void ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo *info) {
    if (info) {
        clear_dims(info);
        clear_names(info);
        free(info);
    }
}

static void ReleaseTypeInfo(OrtTypeInfo *info) {
    ReleaseTensorTypeAndShapeInfo((OrtTensorTypeAndShapeInfo *)info);
}

static OrtStatus *create(ONNXType kind, const OrtTensorTypeAndShapeInfo *source,
                         OrtTypeInfo **result) {
    OrtTypeInfo *info = malloc(sizeof *info);
    if (!info) {
        return out_of_memory();
    }
    *info = (OrtTypeInfo){{source->type}, kind};
    OrtStatus *status = SetDimensions(&info->tensor, source->dims, source->rank);
    if (!status && source->names) {
        status =
            SetSymbolicDimensions(&info->tensor, (const char **)source->names, source->name_count);
    }
    info->tensor.has_shape = source->has_shape;
    if (status) {
        ReleaseTypeInfo(info);
    }
    *result = status ? NULL : info;
    return status;
}

OrtStatus *type_info_of(thimble_type type, const int64_t *dims, size_t rank, OrtTypeInfo **info) {
    const OrtTensorTypeAndShapeInfo source = {(ONNXTensorElementDataType)type, true, rank,
                                              (int64_t *)dims};
    return create(ONNX_TYPE_TENSOR, &source, info);
}

OrtStatus *shape_info_of(thimble_type type, const int64_t *dims, size_t rank,
                         OrtTensorTypeAndShapeInfo **info) {
    OrtTypeInfo *whole = NULL;
    PASS_ON(type_info_of(type, dims, rank, &whole));
    *info = &whole->tensor;
    return NULL;
}

OrtStatus *type_info_of_port(const thimble_port *port, bool is_optional, OrtTypeInfo **info) {
    size_t rank = port->shape.rank > 0 ? (size_t)port->shape.rank : 0;
    const OrtTensorTypeAndShapeInfo source = {(ONNXTensorElementDataType)port->type,
                                              port->shape.rank != THIMBLE_UNKNOWN,
                                              rank,
                                              (int64_t *)port->shape.dims,
                                              .name_count = rank,
                                              .names = (char **)port->dim_names};
    ONNXType kind = is_optional ? ONNX_TYPE_OPTIONAL : ONNX_TYPE_TENSOR;
    return create(port->type ? kind : ONNX_TYPE_UNKNOWN, &source, info);
}

static OrtStatus *CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo **info) {
    PASS_ON(shape_info_of((thimble_type)ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, NULL, 0, info));
    (*info)->has_shape = false;
    return NULL;
}

// ---- Types ----

static OrtStatus *GetOnnxTypeFromTypeInfo(const OrtTypeInfo *info, ONNXType *kind) {
    *kind = info->kind;
    return NULL;
}

static OrtStatus *GetDenotationFromTypeInfo(const OrtTypeInfo *info, const char **denotation,
                                            size_t *length) {
    (void)info;
    *denotation = "";
    *length = 0;
    return NULL;
}

static OrtStatus *CastTypeInfoToTensorInfo(const OrtTypeInfo *info,
                                           const OrtTensorTypeAndShapeInfo **tensor) {
    *tensor = info->kind == ONNX_TYPE_TENSOR ? &info->tensor : NULL;
    return NULL;
}

static OrtStatus *CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo *info,
                                                 const OrtOptionalTypeInfo **optional) {
    *optional = info->kind == ONNX_TYPE_OPTIONAL ? (const OrtOptionalTypeInfo *)info : NULL;
    return NULL;
}

static OrtStatus *GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo *optional,
                                               OrtTypeInfo **contained) {
    return create(ONNX_TYPE_TENSOR, &((const OrtTypeInfo *)optional)->tensor, contained);
}

static OrtStatus *CastTypeInfoToMapTypeInfo(const OrtTypeInfo *info, const OrtMapTypeInfo **map) {
    (void)info;
    *map = NULL;
    return NULL;
}

static OrtStatus *CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo *info,
                                                 const OrtSequenceTypeInfo **sequence) {
    (void)info;
    *sequence = NULL;
    return NULL;
}

void give_type_info_calls(OrtApi *api) {
    GIVE(CreateTensorTypeAndShapeInfo);
    GIVE(SetTensorElementType);
    GIVE(SetDimensions);
    GIVE(SetSymbolicDimensions);
    GIVE(GetTensorElementType);
    GIVE(TensorTypeAndShape_HasShape);
    GIVE(GetDimensionsCount);
    GIVE(GetDimensions);
    GIVE(GetSymbolicDimensions);
    GIVE(GetTensorShapeElementCount);
    GIVE(ReleaseTensorTypeAndShapeInfo);
    GIVE(ReleaseTypeInfo);
    GIVE(GetOnnxTypeFromTypeInfo);
    GIVE(GetDenotationFromTypeInfo);
    GIVE(CastTypeInfoToTensorInfo);
    GIVE(CastTypeInfoToOptionalTypeInfo);
    GIVE(GetOptionalContainedTypeInfo);
    GIVE(CastTypeInfoToMapTypeInfo);
    GIVE(CastTypeInfoToSequenceTypeInfo);
}
