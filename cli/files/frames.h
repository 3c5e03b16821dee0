// Raw frames as a decoder leaves them, with padded rows and planes.
#ifndef THIMBLE_CLI_FILES_FRAMES_H
#define THIMBLE_CLI_FILES_FRAMES_H

#include "files/tensor_file.h"

#include <thimble/builder.h>

// Of any input but one of YUV, it is THIMBLE_PIXELS_NHWC.
thimble_pixel_layout layout_of_port(const thimble_port *port);
// For a request that has a pitch.
thimble_status padded_frames_read(const Source *source, const TensorRequest *request,
                                  HostTensor *tensor, thimble_error *error);

#endif
