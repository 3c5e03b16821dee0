// The folder of --calibrate. A sample is a file if the model has one input, an .npz archive, or a
// folder with a file for each input. Whatever else is there is skipped.
#ifndef THIMBLE_CLI_INFERENCE_SAMPLES_H
#define THIMBLE_CLI_INFERENCE_SAMPLES_H

#include "arguments/options.h"
#include "base/guard.h"

// A zeroed SampleFolder is closed.
typedef struct SampleFolder {
    const Options *options;
    const thimble_port *ports;
    int port_count;
    int pinned_count; // samples have no files for those
    DirectoryListing entries;
    HostTensor *tensors; // by input: the last that was read
    thimble_samples samples;
} SampleFolder;

// `folder` must then stay where it is. Close it even after a failure.
thimble_status sample_folder_open(SampleFolder *folder, const Options *options,
                                  const thimble_builder *builder, const Guard *guard,
                                  thimble_error *error);
void sample_folder_close(SampleFolder *folder);

#endif
