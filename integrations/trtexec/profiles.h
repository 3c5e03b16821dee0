// From the shape flags to optimization profiles, and to the shapes of a run.
#ifndef THIMBLE_TRTEXEC_PROFILES_H
#define THIMBLE_TRTEXEC_PROFILES_H

#include "settings.h"

thimble_status add_profiles(const Settings *settings, thimble_builder *builder,
                            thimble_error *error);
thimble_status add_bounds(const Settings *settings, thimble_builder *builder, thimble_error *error);

// What the shape flags give an input that holds sizes, or NULL.
const thimble_shape *run_values(const Settings *settings, const thimble_engine_info *info,
                                int input);
// Gives one shape for each input: that of --shapes, or else the OPT of --useProfile.
thimble_status choose_run_shapes(const Settings *settings, const thimble_engine_info *info,
                                 thimble_shape *shapes, thimble_error *error);

#endif
