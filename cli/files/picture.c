#include "files/picture.h"

#include "arguments/shapes.h"
#include "base/element.h"
#include "base/text.h"
#include "files/decoder.h"
#include "files/frames.h"
#include "files/resample.h"
#include "output/log.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <thimble/builder.h>

enum {
    MAX_SIDE = 1 << 20
};

// One axis of the stored picture, and where its resized pixels go in the tensor.
typedef struct PictureAxis {
    Resampler resampler;
    ptrdiff_t origin;
    ptrdiff_t stride;
} PictureAxis;

struct Canvas {
    const TensorRequest *request;
    const PictureOptions *options;
    HostTensor *tensor;
    PictureHeader header;
    int channels; // of the tensor
    ptrdiff_t channel_stride;
    PictureAxis across;
    PictureAxis down;
    float *resized_row;
    HostTensor sums; // float32 from 0 to 1; it becomes the tensor, if that is float32 too
};

// How each Exif orientation is stored, relative to the upright picture.
static const struct {
    bool transposed;
    bool mirrored;
    bool upside_down;
} ORIENTATIONS[] = {
    [1] = {false, false, false}, [2] = {false, true, false}, [3] = {false, true, true},
    [4] = {false, false, true},  [5] = {true, false, false}, [6] = {true, true, false},
    [7] = {true, true, true},    [8] = {true, false, true},
};

static const PictureFormat FORMATS[] = {
    {"PNG", "\x89PNG\r\n\x1A\n", 0, true},
    {"WEBP", "WEBPVP8", 8, true},
    {"JPEG", "\xFF\xD8\xFF"},
    {"BMP", "BM"},
    {"TIFF", "II*"},
    {"TIFF", "II+"},
    {"TIFF", "MM"},
    {"PBM", "P1"},
    {"PGM", "P2"},
    {"PPM", "P3"},
    {"PBM", "P4"},
    {"PGM", "P5"},
    {"PPM", "P6"},
};

const PictureFormat *find_picture_format(const FileHead *signature) {
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        if (starts_with(signature->text + FORMATS[i].offset, FORMATS[i].signature)) {
            return &FORMATS[i];
        }
    }
    return NULL;
}

static bool is_channel_count(int64_t size) {
    return size == 1 || size == COLOUR_CHANNELS;
}

bool find_picture_layout(const thimble_shape *shape, PictureLayout *layout) {
    int last = shape->rank - 1;
    if (shape->rank == 2) {
        *layout = (PictureLayout){NO_AXIS, 0, 1};
        return true;
    }
    if (shape->rank < 2) {
        return false;
    }
    bool channels_first = is_channel_count(shape->dims[last - 2]);
    if (!channels_first && is_channel_count(shape->dims[last])) {
        *layout = (PictureLayout){last, last - 2, last - 1};
        return true;
    }
    *layout = (PictureLayout){last - 2, last - 1, last};
    return channels_first || shape->dims[last - 2] == THIMBLE_UNKNOWN;
}

// Dynamic axes take the picture's own sizes.
static thimble_status choose_shape(const Canvas *canvas, int width, int height,
                                   thimble_shape *shape, PictureLayout *layout,
                                   thimble_error *error) {
    const TensorRequest *request = canvas->request;
    *shape = request->shape ? *request->shape : request->port->shape;
    if (shape->rank == THIMBLE_UNKNOWN) {
        *shape = (thimble_shape){4, {1, canvas->header.channels, height, width}};
    }
    ShapeText wanted = request->shape ? written_shape(shape) : port_shape_text(request->port);
    bool fits = find_picture_layout(shape, layout) && request->port->type != THIMBLE_BOOL;
    for (int axis = 0; fits && axis < shape->rank; axis++) {
        int64_t *size = &shape->dims[axis];
        int64_t own = 1;
        if (axis == layout->channel) {
            own = canvas->header.channels;
        } else if (axis == layout->row || axis == layout->column) {
            own = axis == layout->row ? height : width;
        } else {
            fits = *size == 1 || *size == THIMBLE_UNKNOWN;
        }
        *size = *size == THIMBLE_UNKNOWN ? own : *size;
        fits = fits && *size >= 1 && *size <= MAX_SIDE;
    }
    if (!fits) {
        return FAIL(error, THIMBLE_ERROR_SHAPE,
                    "%s is a picture, but input \"%s\" takes %s %s, which is not one picture of 1 "
                    "or 3 channels; give the input as a .npy file",
                    request->path, request->port->name, thimble_type_name(request->port->type),
                    wanted.text);
    }
    return THIMBLE_OK;
}

static ptrdiff_t stride_of(const thimble_shape *shape, int axis) {
    ptrdiff_t stride = 1;
    for (int inner = axis + 1; inner < shape->rank; inner++) {
        stride *= (ptrdiff_t)shape->dims[inner];
    }
    return stride;
}

// `zoom` is target pixels for each source pixel. What overflows is cut, and the rest is centred.
static bool place_axis(PictureAxis *axis, int source_size, double zoom, int target_size,
                       ptrdiff_t stride, bool reversed) {
    int size = (int)fmin(target_size, fmax(1, round(source_size * zoom)));
    double length = fmin(source_size, target_size / zoom);
    int margin = (target_size - size) / 2;
    axis->origin = (reversed ? margin + size - 1 : margin) * stride;
    axis->stride = reversed ? -stride : stride;
    return resampler_init(&axis->resampler, source_size, (source_size - length) / 2, length, size);
}

static bool place_picture(Canvas *canvas, int width, int height, const PictureLayout *layout) {
    const thimble_shape *shape = &canvas->sums.shape;
    int target_width = (int)shape->dims[layout->column];
    int target_height = (int)shape->dims[layout->row];
    double zoom_x = (double)target_width / width;
    double zoom_y = (double)target_height / height;
    PictureFit fit = canvas->options->fit;
    if (fit != FIT_STRETCH) {
        zoom_x = fit == FIT_CROP ? fmax(zoom_x, zoom_y) : fmin(zoom_x, zoom_y);
        zoom_y = zoom_x;
    }
    int orientation = canvas->header.orientation;
    bool transposed = ORIENTATIONS[orientation].transposed;
    return place_axis(transposed ? &canvas->down : &canvas->across, width, zoom_x, target_width,
                      stride_of(shape, layout->column), ORIENTATIONS[orientation].mirrored) &&
           place_axis(transposed ? &canvas->across : &canvas->down, height, zoom_y, target_height,
                      stride_of(shape, layout->row), ORIENTATIONS[orientation].upside_down);
}

static void canvas_release(Canvas *canvas) {
    resampler_release(&canvas->across.resampler);
    resampler_release(&canvas->down.resampler);
    free(canvas->resized_row);
    host_tensor_release(&canvas->sums);
    *canvas = (Canvas){canvas->request, canvas->options, canvas->tensor};
}

thimble_status canvas_start(Canvas *canvas, const PictureHeader *header, thimble_error *error) {
    const TensorRequest *request = canvas->request;
    canvas_release(canvas);
    canvas->header = *header;
    bool transposed = ORIENTATIONS[header->orientation].transposed;
    int width = transposed ? header->height : header->width;
    int height = transposed ? header->width : header->height;

    thimble_shape shape;
    PictureLayout layout;
    TRY(choose_shape(canvas, width, height, &shape, &layout, error));
    canvas->channels = layout.channel == NO_AXIS ? 1 : (int)shape.dims[layout.channel];
    if (canvas->options->mean.count > canvas->channels ||
        canvas->options->deviation.count > canvas->channels) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "input \"%s\" has one channel, so give --mean and --std one number each",
                    request->port->name);
    }
    // The sums become a float32 input in place.
    InputHome home = request->port->type == THIMBLE_FLOAT32 ? request->home : (InputHome){0};
    TRY(host_tensor_allocate_in(&canvas->sums, home, THIMBLE_FLOAT32, &shape, error));
    memset(canvas->sums.data, 0, canvas->sums.elements * sizeof(float));
    canvas->channel_stride = stride_of(&shape, layout.channel);

    if (place_picture(canvas, width, height, &layout)) {
        size_t row_values = (size_t)canvas->across.resampler.size * (size_t)canvas->channels;
        canvas->resized_row = calloc(row_values, sizeof(float));
    }
    if (!canvas->resized_row) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "there is not enough memory to resize %s",
                    request->path);
    }
    log_message(&LOGGER, THIMBLE_LOG_VERBOSE, "%s is %d wide and %d high, and becomes %s",
                request->path, width, height, written_shape(&shape).text);
    return THIMBLE_OK;
}

static float stored_sample(const PictureHeader *header, const uint8_t *pixel, ptrdiff_t channel) {
    if (header->sample_bytes == 1) {
        return (float)pixel[channel] / UINT8_MAX;
    }
    return (float)(pixel[2 * channel] << 8 | pixel[2 * channel + 1]) / UINT16_MAX;
}

// One of the tensor's channels, from a stored pixel.
static float channel_value(const Canvas *canvas, const uint8_t *pixel, int channel) {
    const PictureHeader *header = &canvas->header;
    if (header->channels == 1) {
        return stored_sample(header, pixel, 0);
    }
    if (canvas->channels == 1) { // the luma of ITU-R BT.601
        return 0.299F * stored_sample(header, pixel, 0) + 0.587F * stored_sample(header, pixel, 1) +
               0.114F * stored_sample(header, pixel, 2);
    }
    bool blue_first = canvas->options->blue_first;
    return stored_sample(header, pixel, blue_first ? COLOUR_CHANNELS - 1 - channel : channel);
}

static void resize_row(Canvas *canvas, const uint8_t *samples) {
    const ptrdiff_t pixel_bytes = (ptrdiff_t)canvas->header.channels * canvas->header.sample_bytes;
    float *resized = canvas->resized_row;
    for (int column = 0; column < canvas->across.resampler.size; column++) {
        const PictureTaps *taps = &canvas->across.resampler.taps[column];
        for (int channel = 0; channel < canvas->channels; channel++) {
            float sum = 0;
            for (int i = 0; i < taps->count; i++) {
                const uint8_t *pixel = samples + (taps->first + i) * pixel_bytes;
                sum += taps->weights[i] * channel_value(canvas, pixel, channel);
            }
            *resized++ = sum;
        }
    }
}

static void accumulate_row(Canvas *canvas, int target_row, float weight) {
    const PictureAxis *across = &canvas->across;
    float *sums = (float *)canvas->sums.data + canvas->down.origin + across->origin +
                  target_row * canvas->down.stride;
    const float *resized = canvas->resized_row;
    for (int column = 0; column < across->resampler.size; column++) {
        for (int channel = 0; channel < canvas->channels; channel++) {
            sums[column * across->stride + channel * canvas->channel_stride] += weight * *resized++;
        }
    }
}

void canvas_add_row(Canvas *canvas, int row, const uint8_t *samples) {
    resize_row(canvas, samples);
    for (int target = 0; target < canvas->down.resampler.size; target++) {
        const PictureTaps *taps = &canvas->down.resampler.taps[target];
        if (row >= taps->first && row < taps->first + taps->count) {
            accumulate_row(canvas, target, taps->weights[row - taps->first]);
        }
    }
}

double value_for_channel(const ChannelValues *given, size_t channel, double otherwise) {
    if (given->count == 1) {
        return given->values[0];
    }
    return channel < (size_t)given->count ? given->values[channel] : otherwise;
}

static thimble_status normalise(Canvas *canvas, thimble_error *error) {
    const PictureOptions *options = canvas->options;
    thimble_type type = canvas->request->port->type;
    const float *sums = (const float *)canvas->sums.data;
    HostTensor *tensor = canvas->tensor;
    if (type == THIMBLE_FLOAT32) {
        *tensor = canvas->sums;
        canvas->sums = (HostTensor){0};
    } else {
        TRY(host_tensor_allocate_in(tensor, canvas->request->home, type, &canvas->sums.shape,
                                    error));
    }
    double usual_white = type_is_float(type) ? 1 : UINT8_MAX;
    double white = options->white > 0 ? options->white : usual_white;
    for (size_t i = 0; i < tensor->elements; i++) {
        size_t channel = i / (size_t)canvas->channel_stride % (size_t)canvas->channels;
        double centred = sums[i] * white - value_for_channel(&options->mean, channel, 0);
        host_tensor_set(tensor, i, centred / value_for_channel(&options->deviation, channel, 1));
    }
    return THIMBLE_OK;
}

// The two common formats are decoded row by row, and by libraries that cost little to load.
static thimble_status decode(const Source *source, FILE *file, const PictureFormat *format,
                             Canvas *canvas, thimble_error *error) {
    const char *path = source->name;
    bool is_png = strcmp(format->name, "PNG") == 0;
    if (!is_png && strcmp(format->name, "JPEG") != 0) {
        return decode_with_magick(source, format, canvas, error);
    }
#ifdef HAVE_PNG
    if (is_png) {
        return decode_png(file, path, canvas, error);
    }
#endif
#ifdef HAVE_JPEG
    if (!is_png) {
        return decode_jpeg(file, path, canvas, error);
    }
#endif
    (void)file;
    return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                "%s is a %s picture, and this thimble was built without the library for those; "
                "install %s and build it again, or give the input as a .npy file",
                path, format->name, is_png ? "libpng-dev" : "libjpeg-dev");
}

thimble_status picture_read(const Source *source, const PictureFormat *format,
                            const TensorRequest *request, HostTensor *tensor,
                            thimble_error *error) {
    const thimble_pixel_layout layout = layout_of_port(request->port);
    if (layout != THIMBLE_PIXELS_NHWC) {
        bool is_nv12 = layout == THIMBLE_PIXELS_NV12;
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "%s is a picture, but input \"%s\" takes %s; give it a raw frame, as from "
                    "`ffmpeg -i PICTURE -s WIDTHxHEIGHT -pix_fmt %s -f rawvideo frame.raw`",
                    source->name, request->port->name, is_nv12 ? "NV12" : "I420",
                    is_nv12 ? "nv12" : "yuv420p");
    }
    FILE *file = os_open_stream(source->name);
    if (!file) {
        return FAIL(error, THIMBLE_ERROR_FILE, "cannot open %s: %s", source->name, strerror(errno));
    }
    const PictureOptions only_fit = {request->picture->fit};
    Canvas canvas = {.request = request, .tensor = tensor};
    canvas.options = request->engine_normalises ? &only_fit : request->picture;
    thimble_status status = decode(source, file, format, &canvas, error);
    if (status == THIMBLE_OK) {
        status = normalise(&canvas, error);
    }
    canvas_release(&canvas);
    fclose(file);
    return status;
}
