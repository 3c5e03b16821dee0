// Reading a configuration's flags.
#ifndef THIMBLE_COMPAT_TENSORRT_CONFIG_H
#define THIMBLE_COMPAT_TENSORRT_CONFIG_H

#include <thimble/trt_builder.h>

static inline bool trt_has_flag(const thimble_trt_config *config, thimble_trt_flag flag) {
    return (config->flags >> flag & 1) != 0;
}

#endif
