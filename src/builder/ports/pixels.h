// Inputs that arrive as a camera's bytes, and are decoded by the engine's first kernel.
#ifndef THIMBLE_BUILDER_PORTS_PIXELS_H
#define THIMBLE_BUILDER_PORTS_PIXELS_H

#include "builder/ir/graph.h"

#include <thimble/builder.h>

typedef struct PixelInput {
    thimble_input_format format; // with no scale of 0
    thimble_type model_type;
    int channel_axis; // in the model: 1 or 3
    int channels;
    thimble_port port; // as the engine has it
} PixelInput;

// Fails `work` if the format is not valid, or the model's input is no picture.
const PixelInput *describe_pixels(Work *work, const thimble_port *model_port,
                                  const thimble_input_format *format);
// The tensor that the model expects, as a map of `bytes`.
Tensor *decode_pixels(const PixelInput *pixels, Tensor *bytes);

#endif
