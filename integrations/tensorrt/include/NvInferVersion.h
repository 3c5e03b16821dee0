// The release of TensorRT that these headers pose as, for programs that test it. Either way, the
// calls of 8.x stand beside those of 10.x.
#ifndef THIMBLE_NV_INFER_VERSION_H
#define THIMBLE_NV_INFER_VERSION_H

// 10.4, since programs work around faults of JetPack's 10.3.
// As 8, it also makes the sizes in Dims 32 bits wide. It must be the same in all of a program.
#ifndef THIMBLE_TENSORRT_MAJOR
#define THIMBLE_TENSORRT_MAJOR 10
#endif

#if THIMBLE_TENSORRT_MAJOR == 8
#define NV_TENSORRT_MAJOR 8
#define NV_TENSORRT_MINOR 6
#define NV_TENSORRT_VERSION 8600
#elif THIMBLE_TENSORRT_MAJOR == 10
#define NV_TENSORRT_MAJOR 10
#define NV_TENSORRT_MINOR 4
#define NV_TENSORRT_VERSION 100400
#else
#error "THIMBLE_TENSORRT_MAJOR must be 8 or 10"
#endif
#define NV_TENSORRT_PATCH 0
#define NV_TENSORRT_BUILD 0

#define NV_TENSORRT_SONAME_MAJOR NV_TENSORRT_MAJOR
#define NV_TENSORRT_SONAME_MINOR NV_TENSORRT_MINOR
#define NV_TENSORRT_SONAME_PATCH NV_TENSORRT_PATCH
#define NV_TENSORRT_VERSION_INT(major, minor, patch) ((major)*10000L + (minor)*100L + (patch))

#endif
