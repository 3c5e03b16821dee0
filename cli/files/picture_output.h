// Turns an output that holds one picture into a PNG file.
#ifndef THIMBLE_CLI_FILES_PICTURE_OUTPUT_H
#define THIMBLE_CLI_FILES_PICTURE_OUTPUT_H

#include "files/picture.h"

// Creates `file`, for the caller to commit or discard. `name` is the output's, for messages.
thimble_status picture_write(OutputFile *file, const char *path, const char *name,
                             const thimble_tensor *tensor, const PictureOptions *options,
                             thimble_error *error);

#endif
