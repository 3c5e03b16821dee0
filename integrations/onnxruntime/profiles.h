// The shapes that each group's inputs may take, from the trt_profile_* options and the model.
#ifndef THIMBLE_ONNXRUNTIME_PROFILES_H
#define THIMBLE_ONNXRUNTIME_PROFILES_H

#include "group.h"

#include <thimble/settings.h>

typedef struct Profiles {
    const thimble_settings *stated; // for the whole model

    // The model's inputs, and the values that a profile names. Others follow their axes by name.
    bool knows_model;
    size_t leader_count;
    thimble_port *leaders;
} Profiles;

// Takes the whole model. Fails if the profiles do not fit it.
thimble_status profiles_meet_model(Profiles *profiles, Pile *pile, const OfferedGraph *graph,
                                   thimble_error *error);
// Every input's rank is known.
thimble_status profiles_apply(const Profiles *profiles, NodeGroup *group, thimble_builder *builder,
                              thimble_error *error);
// The same, with the ranges of values and the bounds that are about the group's sizes.
thimble_status profiles_apply_with_bounds(const Profiles *profiles, NodeGroup *group,
                                          thimble_builder *builder, thimble_error *error);

#endif
