// From a network and its profiles to the builder's choices.
#ifndef THIMBLE_COMPAT_TENSORRT_NETWORK_H
#define THIMBLE_COMPAT_TENSORRT_NETWORK_H

#include <thimble/trt_builder.h>

thimble_status trt_make_choices(const thimble_trt_network *network,
                                const thimble_trt_config *config, thimble_error *error);
// NULL if there is no profile, or if it lacks the input.
const thimble_shape_range *trt_find_range(const thimble_trt_profile *profile, const char *input);

#endif
