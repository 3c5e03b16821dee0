// From --layerPrecisions and --layerOutputTypes to the nodes that an FP16 build keeps in FP32.
#ifndef THIMBLE_TRTEXEC_LAYER_TYPES_H
#define THIMBLE_TRTEXEC_LAYER_TYPES_H

#include "settings.h"

// For thimble_build_options.keep_fp32. A zeroed one is empty.
typedef struct Fp32Patterns {
    char **items;
    int count;
} Fp32Patterns;

// Release the patterns even after a failure.
thimble_status fp32_patterns_collect(Fp32Patterns *patterns, const Settings *settings,
                                     thimble_error *error);
void fp32_patterns_release(Fp32Patterns *patterns);

#endif
