// Dims2, Dims3, Dims4 and DimsHW.
#ifndef THIMBLE_NV_INFER_LEGACY_DIMS_H
#define THIMBLE_NV_INFER_LEGACY_DIMS_H

#include "thimble_tensorrt/types.h"

#endif
