// What a refittable engine keeps after its own bytes: all that is needed to build it again.
#ifndef THIMBLE_COMPAT_TENSORRT_RECIPE_H
#define THIMBLE_COMPAT_TENSORRT_RECIPE_H

#include "base/file.h"
#include "builder/ir/work.h"

#include <thimble/trt_builder.h>

typedef struct BuildRecipe {
    thimble_trt_network *network;
    thimble_trt_config config; // with no logger, device or listeners
    const char *scales;        // a calibration cache, or ""
} BuildRecipe;

// Gives the sink the engine and then the recipe.
thimble_status recipe_pour(const Source *engine, const BuildRecipe *recipe,
                           const thimble_trt_sink *sink, thimble_error *error);
// It lasts as long as `work`.
BuildRecipe recipe_read(Work *work, const Source *engine);

#endif
