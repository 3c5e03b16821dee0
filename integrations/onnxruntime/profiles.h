// The shapes that each group's inputs may take, from the trt_profile_* options and the model.
#ifndef THIMBLE_ONNXRUNTIME_PROFILES_H
#define THIMBLE_ONNXRUNTIME_PROFILES_H

#include "group.h"

#include <thimble/builder.h>

typedef struct StatedRange {
    thimble_profile_entry entry;
    int profile; // how often the name has come before
} StatedRange;

typedef struct Profiles {
    int count;
    size_t range_count;
    StatedRange *ranges;

    // The model's inputs, and the values that a profile names. Others follow their axes by name.
    bool knows_model;
    size_t leader_count;
    thimble_port *leaders;
} Profiles;

// Takes the three options, each like "x:1x3,y:1" or NULL, and cuts them up.
thimble_status profiles_parse(Profiles *profiles, Pile *pile, char *min, char *opt, char *max,
                              thimble_error *error);
// Takes the whole model. Fails if the profiles do not fit it.
thimble_status profiles_meet_model(Profiles *profiles, Pile *pile, const Graph *graph,
                                   thimble_error *error);
// Every input's rank is known.
thimble_status profiles_apply(const Profiles *profiles, Group *group, thimble_builder *builder,
                              thimble_error *error);

#endif
