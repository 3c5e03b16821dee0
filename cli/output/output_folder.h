// Writes a run's outputs as .npy files and pictures. None appears until all of them are complete.
#ifndef THIMBLE_CLI_OUTPUT_OUTPUT_FOLDER_H
#define THIMBLE_CLI_OUTPUT_OUTPUT_FOLDER_H

#include "arguments/options.h"

typedef struct FileStem {
    char text[200]; // a file's name has 255 bytes, and its temporary name is longer
} FileStem;

// A tensor's name as part of a file's.
FileStem file_stem(const char *name);

typedef struct Output {
    const char *name;
    thimble_tensor tensor;
    char path[PATH_CAPACITY]; // set by write_outputs
    bool is_numbered;
    OutputFile file;
    const char *picture_path; // NULL for none
    OutputFile picture;
} Output;

// Adds the file that each of these outputs is going to have.
thimble_status guard_output_folder(Guard *guard, const char *folder, const thimble_port *ports,
                                   int count, thimble_error *error);
thimble_status write_outputs(const Options *options, Output *outputs, int count,
                             thimble_error *error);

#endif
