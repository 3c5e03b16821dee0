// From a configuration's profiles to the builder's.
#ifndef THIMBLE_COMPAT_TENSORRT_PROFILES_H
#define THIMBLE_COMPAT_TENSORRT_PROFILES_H

#include "compat/tensorrt/network/model.h"

#include <thimble/trt_builder.h>

thimble_status trt_add_profiles(const NetworkModel *model, const thimble_trt_config *config,
                                thimble_error *error);
// NULL if there is no profile, or if it lacks the input.
const thimble_shape_range *trt_find_range(const thimble_trt_profile *profile, const char *input);
// The declared shape, with this size for an implicit batch.
thimble_shape trt_shape_at_batch(const thimble_port *input, int64_t batch);

#endif
