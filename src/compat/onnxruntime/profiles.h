// The profiles in trt_profile_min_shapes, _opt_shapes and _max_shapes.
#ifndef THIMBLE_COMPAT_ONNXRUNTIME_PROFILES_H
#define THIMBLE_COMPAT_ONNXRUNTIME_PROFILES_H

#include <thimble/settings.h>

// Each list is like "x:1x3,y:1", or empty. A name that comes again is in the next profile.
thimble_status add_listed_profiles(const char *const lists[3], thimble_settings *settings,
                                   thimble_error *error);

#endif
