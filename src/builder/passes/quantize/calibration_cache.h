// TensorRT's calibration cache: a title such as "TRT-8600-EntropyCalibration2", and then a line
// "name: 3c010a14" for each tensor, with the bits of its scale as a float32.
#ifndef THIMBLE_BUILDER_PASSES_QUANTIZE_CALIBRATION_CACHE_H
#define THIMBLE_BUILDER_PASSES_QUANTIZE_CALIBRATION_CACHE_H

#include "builder/passes/quantize/quantization.h"

const Scales *calibration_cache_read(Work *work, const char *path);
// Fails if writing would destroy a file that is not such a cache.
void calibration_cache_check_path(Work *work, const char *path);
void calibration_cache_write(Work *work, const char *path, const Scales *scales,
                             thimble_calibration_method method);

#endif
