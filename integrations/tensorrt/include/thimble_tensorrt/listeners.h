// A program's calibrator and progress monitor, as the library calls them.
#ifndef THIMBLE_TENSORRT_LISTENERS_H
#define THIMBLE_TENSORRT_LISTENERS_H

#include "config_types.h"

namespace thimble_tensorrt {

inline thimble_trt_calibrator for_library(nvinfer1::IInt8Calibrator &calibrator) {
    using Calibrator = nvinfer1::IInt8Calibrator;
    return {static_cast<int>(calibrator.getAlgorithm()),
            [](void *user, int count, const char **names, const size_t *, void **addresses) {
                return static_cast<Calibrator *>(user)->getBatch(addresses, names, count);
            },
            [](void *user, const void **bytes) -> size_t {
                size_t size = 0;
                *bytes = static_cast<Calibrator *>(user)->readCalibrationCache(size);
                return size;
            },
            [](void *user, const void *bytes, size_t size) {
                static_cast<Calibrator *>(user)->writeCalibrationCache(bytes, size);
            },
            &calibrator,
            calibrator.getBatchSize()};
}

inline thimble_trt_monitor for_library(nvinfer1::IProgressMonitor &monitor) {
    using Monitor = nvinfer1::IProgressMonitor;
    return {[](void *user, const char *phase, int step_count) {
                static_cast<Monitor *>(user)->phaseStart(phase, nullptr, step_count);
            },
            [](void *user, const char *phase, int step) {
                return static_cast<Monitor *>(user)->stepComplete(phase, step);
            },
            [](void *user, const char *phase) { static_cast<Monitor *>(user)->phaseFinish(phase); },
            &monitor};
}

} // namespace thimble_tensorrt

#endif
