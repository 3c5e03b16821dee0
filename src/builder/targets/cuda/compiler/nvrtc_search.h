// Finds the NVRTC for a GPU and its driver.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_COMPILER_NVRTC_SEARCH_H
#define THIMBLE_BUILDER_TARGETS_CUDA_COMPILER_NVRTC_SEARCH_H

#include "builder/targets/cuda/compiler/nvrtc.h"
#include "builder/targets/cuda/device.h"

// Opens an NVRTC that knows the GPU and whose code its driver loads, or says what to install.
// THIMBLE_NVRTC, a library or its directory, replaces the search. What is found stays loaded.
thimble_status nvrtc_find(Nvrtc *nvrtc, GpuChoice gpu, thimble_error *error);

// Leaves the folder of the file that holds this code, with a final slash. For an installed
// libonnxruntime, which has a folder of its own, that is the one above, with the other libraries.
void cut_to_library_folder(Path *file);

#endif
