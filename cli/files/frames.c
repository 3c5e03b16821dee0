#include "files/frames.h"

#include "base/shape.h"
#include "base/text.h"

#include <inttypes.h>

typedef struct FilePlane {
    int64_t rows;
    int64_t row_bytes;
    int64_t pitch;
    int64_t padded_rows;
} FilePlane;

thimble_pixel_layout layout_of_port(const thimble_port *port) {
    const char *rows = port->dim_names[1] ? port->dim_names[1] : "";
    if (starts_with(rows, THIMBLE_NV12_AXIS)) {
        return THIMBLE_PIXELS_NV12;
    }
    return starts_with(rows, THIMBLE_I420_AXIS) ? THIMBLE_PIXELS_I420 : THIMBLE_PIXELS_NHWC;
}

// Returns how many a frame has, or 0 if it does not fit in that padding.
static int find_planes(thimble_pixel_layout layout, const thimble_shape *shape,
                       const thimble_shape *padding, FilePlane planes[3]) {
    bool is_yuv = layout != THIMBLE_PIXELS_NHWC;
    int64_t rows = is_yuv ? shape->dims[1] / 3 * 2 : shape->dims[1];
    const FilePlane first = {rows, is_yuv ? shape->dims[2] : shape->dims[2] * shape->dims[3],
                             padding->dims[0], padding->rank == 2 ? padding->dims[1] : rows};
    int64_t narrowing = layout == THIMBLE_PIXELS_I420 ? 2 : 1;
    planes[0] = first;
    planes[1] = planes[2] = (FilePlane){rows / 2, first.row_bytes / narrowing,
                                        first.pitch / narrowing, first.padded_rows / 2};
    bool fits = first.pitch >= first.row_bytes && first.padded_rows >= rows &&
                first.pitch * first.padded_rows > 0 && (!is_yuv || shape->dims[1] % 3 == 0);
    return fits ? 1 + (int)narrowing * is_yuv : 0;
}

thimble_status padded_frames_read(const Source *source, const TensorRequest *request,
                                  HostTensor *tensor, thimble_error *error) {
    const thimble_port *port = request->port;
    const thimble_pixel_layout layout = layout_of_port(port);
    thimble_shape shape = request->shape ? *request->shape : port->shape;
    bool counts_frames = shape.dims[0] == THIMBLE_UNKNOWN;
    shape.dims[0] = counts_frames ? 1 : shape.dims[0];
    if (port->type != THIMBLE_UINT8 || shape.rank != (layout == THIMBLE_PIXELS_NHWC ? 4 : 3) ||
        !shape_is_known(&shape) || tensor_bytes(port->type, &shape) < 0) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "--pitch needs input \"%s\" to have an --input-format, and a height and width "
                    "from the model or from --shape",
                    port->name);
    }
    FilePlane planes[3];
    int count = find_planes(layout, &shape, request->pitch, planes);
    if (count == 0) {
        return FAIL(error, THIMBLE_ERROR_SHAPE,
                    "a frame of input \"%s\" has %" PRId64 " rows of %" PRId64
                    " bytes, which do not fit in its --pitch",
                    port->name, planes[0].rows, planes[0].row_bytes);
    }
    uint64_t frame_bytes = 0;
    for (int i = 0; i < count; i++) {
        frame_bytes += (uint64_t)(planes[i].pitch * planes[i].padded_rows);
    }
    shape.dims[0] = counts_frames ? (int64_t)(source->size / frame_bytes) : shape.dims[0];
    if (source->size % frame_bytes != 0 || source->size / frame_bytes != (uint64_t)shape.dims[0]) {
        return FAIL(error, THIMBLE_ERROR_SHAPE,
                    "%s has %" PRIu64 " bytes, but with that --pitch each frame of input \"%s\" as "
                    "%s takes %" PRIu64,
                    source->name, source->size, port->name, written_shape(&shape).text,
                    frame_bytes);
    }
    TRY(host_tensor_allocate_in(tensor, request->home, port->type, &shape, error));
    uint8_t *next = tensor->data;
    uint64_t start = 0;
    for (int64_t i = 0; i < shape.dims[0] * count; i++) {
        const FilePlane *plane = &planes[i % count];
        for (int64_t row = 0; row < plane->rows; row++, next += plane->row_bytes) {
            TRY(source_read(source, start + (uint64_t)(row * plane->pitch), next,
                            (size_t)plane->row_bytes, error));
        }
        start += (uint64_t)(plane->pitch * plane->padded_rows);
    }
    return THIMBLE_OK;
}
