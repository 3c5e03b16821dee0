// The type and shape of a value, or of a model's input or output.
#ifndef THIMBLE_LIBONNXRUNTIME_TYPE_INFO_H
#define THIMBLE_LIBONNXRUNTIME_TYPE_INFO_H

#include "status.h"

// Each makes a result that the caller releases.
OrtStatus *shape_info_of(thimble_type type, const int64_t *dims, size_t rank,
                         OrtTensorTypeAndShapeInfo **info);
OrtStatus *type_info_of(thimble_type type, const int64_t *dims, size_t rank, OrtTypeInfo **info);
OrtStatus *type_info_of_port(const thimble_port *port, bool is_optional, OrtTypeInfo **info);

#endif
