// Each list ends with a row that has no label.
#ifndef THIMBLE_COMPAT_TENSORRT_NETWORK_LAYERS_FAMILIES_H
#define THIMBLE_COMPAT_TENSORRT_NETWORK_LAYERS_FAMILIES_H

#include "compat/tensorrt/network/layer_call.h"

extern const LayerKind WINDOW_LAYERS[];
extern const LayerKind ARITHMETIC_LAYERS[];
extern const LayerKind REDUCING_LAYERS[];
extern const LayerKind MOVING_LAYERS[];
extern const LayerKind SOURCE_LAYERS[];
extern const LayerKind CONTROL_LAYERS[];
extern const LayerKind RECURRENT_LAYERS[];

#endif
