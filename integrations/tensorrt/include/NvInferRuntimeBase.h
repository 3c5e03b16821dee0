// The types that building and running share.
#ifndef THIMBLE_NV_INFER_RUNTIME_BASE_H
#define THIMBLE_NV_INFER_RUNTIME_BASE_H

#include "thimble_tensorrt/interfaces.h"

#endif
