// What differs between channels is read from small tables, so that every offset is linear in the
// channel. A convolution can then read the decoding in place.
#include "builder/ports/pixels.h"

#include "base/element.h"
#include "base/options.h"
#include "builder/ir/views.h"

#include <math.h>
#include <string.h>

enum {
    PICTURE_RANK = 4,
    COLOURS = 3,
    RED = 0,
    GREEN = 1,
    BLUE = 2
};

// ---- The engine's input ----

static bool is_channel_count(int64_t size) {
    return size >= 1 && size <= THIMBLE_MAX_CHANNELS;
}

static int find_channel_axis(Work *work, const thimble_port *port) {
    const int64_t *dims = port->shape.dims;
    if (port->shape.rank != PICTURE_RANK || !type_is_float(port->type) ||
        (!is_channel_count(dims[1]) && !is_channel_count(dims[3]))) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "input \"%s\" cannot have an input format: the model must declare it as floating "
                  "point, NxCxHxW or NxHxWxC, with 1 to %d channels",
                  port->name, THIMBLE_MAX_CHANNELS);
    }
    return is_channel_count(dims[1]) ? 1 : 3;
}

static thimble_input_format checked_format(Work *work, const thimble_input_format *given) {
    work_check(work, CHECK_OPTIONS(given, work_error(work)));
    thimble_input_format format = *given;
    bool is_valid = (unsigned)format.layout <= THIMBLE_PIXELS_I420 &&
                    (unsigned)format.color_space <= THIMBLE_COLOR_BT709_FULL;
    for (int channel = 0; channel < THIMBLE_MAX_CHANNELS; channel++) {
        is_valid &= isfinite(format.mean[channel]) && isfinite(format.scale[channel]);
        format.scale[channel] = format.scale[channel] == 0 ? 1 : format.scale[channel];
    }
    if (!is_valid) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "an input format needs a known layout and colour space, and finite numbers");
    }
    return format;
}

static thimble_port interleaved_port(const thimble_port *model, int channel_axis) {
    static const int FROM_PLANES[PICTURE_RANK] = {0, 2, 3, 1};
    thimble_port port = *model;
    port.type = THIMBLE_UINT8;
    for (int axis = 0; channel_axis == 1 && axis < PICTURE_RANK; axis++) {
        port.shape.dims[axis] = model->shape.dims[FROM_PLANES[axis]];
        port.dim_names[axis] = model->dim_names[FROM_PLANES[axis]];
    }
    return port;
}

static thimble_port yuv_port(Work *work, thimble_port port, bool is_nv12) {
    int64_t height = port.shape.dims[1];
    int64_t width = port.shape.dims[2];
    int64_t channels = port.shape.dims[3];
    if (height % 2 == 1 || width % 2 == 1 || (channels != 1 && channels != COLOURS)) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "input \"%s\" cannot be %s, which needs an even height and width, and 1 or 3 "
                  "channels",
                  port.name, is_nv12 ? "NV12" : "I420");
    }
    port.shape.rank = 3;
    port.shape.dims[3] = 0;
    port.dim_names[3] = "";
    if (height != THIMBLE_UNKNOWN) {
        port.shape.dims[1] = height / 2 * 3;
    }
    // Axes of one name are taken to be equal, and this one is no longer the height.
    const char *name = port.dim_names[1][0] ? port.dim_names[1] : port.name;
    port.dim_names[1] =
        work_format(work, "%s%s", is_nv12 ? THIMBLE_NV12_AXIS : THIMBLE_I420_AXIS, name);
    return port;
}

const PixelInput *describe_pixels(Work *work, const thimble_port *model_port,
                                  const thimble_input_format *format) {
    PixelInput *pixels = WORK_NEW(work, PixelInput, 1);
    pixels->format = checked_format(work, format);
    pixels->model_type = model_port->type;
    pixels->channel_axis = find_channel_axis(work, model_port);
    pixels->channels = (int)model_port->shape.dims[pixels->channel_axis];
    if (format->swaps_red_and_blue && pixels->channels < COLOURS) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "input \"%s\" has fewer than 3 channels, so it has no red and blue to swap",
                  model_port->name);
    }
    pixels->port = interleaved_port(model_port, pixels->channel_axis);
    if (format->layout != THIMBLE_PIXELS_NHWC) {
        pixels->port = yuv_port(work, pixels->port, format->layout == THIMBLE_PIXELS_NV12);
    }
    return pixels;
}

// ---- Decoding ----

// One element of the model's input.
typedef struct PixelPlace {
    const PixelInput *pixels;
    Tensor *bytes;
    const Expr *height;
    const Expr *item;
    const Expr *row;
    const Expr *column;
    const Expr *channel;
} PixelPlace;

static const Expr *number(const PixelPlace *place, double value) {
    return expr_number(place->bytes->graph, VALUE_FLOAT, value);
}

static const Expr *for_channel(const PixelPlace *place, const float *values) {
    Graph *graph = place->bytes->graph;
    int64_t count = place->pixels->channels;
    bool is_uniform = true;
    for (int channel = 1; channel < count; channel++) {
        is_uniform &= values[channel] == values[0];
    }
    if (is_uniform) {
        return number(place, values[0]);
    }
    size_t size = (size_t)count * sizeof *values;
    Source source =
        source_from_bytes(memcpy(work_allocate(graph->work, size, 1), values, size), size);
    Shape shape = shape_from_dims(graph, &count, 1);
    Tensor *table = graph_literal(graph, place->bytes->name, THIMBLE_FLOAT32, &shape, &source, 0);
    return expr_load(table, &place->channel);
}

// `channel` is left out for YUV.
static const Expr *byte_at(const PixelPlace *place, const Expr *row, const Expr *column,
                           const Expr *channel) {
    const Expr *indices[] = {place->item, row, column, channel};
    return expr_convert(expr_load(place->bytes, indices), VALUE_FLOAT);
}

static const Expr *interleaved_level(const PixelPlace *place) {
    Graph *graph = place->bytes->graph;
    const Expr *channel = place->channel;
    if (place->pixels->format.swaps_red_and_blue) {
        const Expr *mirrored = expr_subtract(expr_integer(graph, BLUE), channel);
        // A fourth channel stays last.
        channel = place->pixels->channels == COLOURS
                      ? mirrored
                      : expr_modulo(expr_plus(mirrored, THIMBLE_MAX_CHANNELS),
                                    expr_integer(graph, THIMBLE_MAX_CHANNELS));
    }
    return byte_at(place, place->row, place->column, channel);
}

// How much of U and of V each of the model's channels takes.
typedef struct ChromaWeights {
    float u[COLOURS];
    float v[COLOURS];
} ChromaWeights;

static bool has_full_range(thimble_color_space space) {
    return space == THIMBLE_COLOR_BT601_FULL || space == THIMBLE_COLOR_BT709_FULL;
}

static ChromaWeights chroma_weights(const thimble_input_format *format) {
    // The shares of the three colours in the luma, from ITU-R BT.601 and BT.709.
    bool is_bt709 = format->color_space == THIMBLE_COLOR_BT709 ||
                    format->color_space == THIMBLE_COLOR_BT709_FULL;
    double red = is_bt709 ? 0.2126 : 0.299;
    double blue = is_bt709 ? 0.0722 : 0.114;
    double green = 1 - red - blue;
    double gain = has_full_range(format->color_space) ? 2 : 2 * 255.0 / 224;

    ChromaWeights weights = {0};
    weights.v[format->swaps_red_and_blue ? BLUE : RED] = (float)(gain * (1 - red));
    weights.u[format->swaps_red_and_blue ? RED : BLUE] = (float)(gain * (1 - blue));
    weights.v[GREEN] = (float)(-gain * (1 - red) * red / green);
    weights.u[GREEN] = (float)(-gain * (1 - blue) * blue / green);
    return weights;
}

// A pair of U and V serves two rows of two pixels.
static const Expr *chroma(const PixelPlace *place, int within_pair, const float *weights) {
    const Expr *two = expr_integer(place->bytes->graph, 2);
    const Expr *row = expr_floor_divide(place->row, two);
    const Expr *pair = expr_floor_divide(place->column, two);
    const Expr *column = expr_plus(expr_times(pair, 2), within_pair);
    if (place->pixels->format.layout == THIMBLE_PIXELS_I420) {
        const Expr *width = place->bytes->shape.dims[2];
        row = expr_add(row, expr_times(expr_floor_divide(place->height, two), within_pair));
        const Expr *offset = expr_add(expr_multiply(row, expr_floor_divide(width, two)), pair);
        row = expr_floor_divide(offset, width);
        column = expr_modulo(offset, width);
    }
    const Expr *value = byte_at(place, expr_add(place->height, row), column, NULL);
    return expr_multiply(expr_subtract(value, number(place, 128)), for_channel(place, weights));
}

static const Expr *yuv_level(const PixelPlace *place) {
    const thimble_input_format *format = &place->pixels->format;
    const Expr *level = byte_at(place, place->row, place->column, NULL);
    if (!has_full_range(format->color_space)) {
        level = expr_multiply(expr_subtract(level, number(place, 16)), number(place, 255.0 / 219));
    }
    if (place->pixels->channels == COLOURS) {
        ChromaWeights weights = chroma_weights(format);
        level = expr_add(level, chroma(place, 0, weights.u));
        level = expr_add(level, chroma(place, 1, weights.v));
    }
    return expr_min(expr_max(level, number(place, 0)), number(place, 255));
}

static const Expr *yuv_height(Tensor *bytes) {
    Graph *graph = bytes->graph;
    const Expr *zero = expr_integer(graph, 0);
    const Expr *three = expr_integer(graph, 3);
    const Expr *rows = bytes->shape.dims[1];
    graph_require_equal(
        graph, expr_modulo(rows, three), zero,
        "NV12 and I420 have 3 rows for 2 of the picture, so the rows modulo 3 and 0");
    graph_require_equal(graph, expr_modulo(bytes->shape.dims[2], expr_integer(graph, 2)), zero,
                        "NV12 and I420 have an even width, so the columns modulo 2 and 0");
    return expr_times(expr_floor_divide(rows, three), 2);
}

Tensor *decode_pixels(const PixelInput *pixels, Tensor *bytes) {
    Graph *graph = bytes->graph;
    graph->origin = bytes->name;
    bool is_yuv = pixels->format.layout != THIMBLE_PIXELS_NHWC;
    const Expr *height = is_yuv ? yuv_height(bytes) : bytes->shape.dims[1];
    int row_axis = pixels->channel_axis == 1 ? 2 : 1;
    Shape shape = {PICTURE_RANK, {bytes->shape.dims[0]}};
    shape.dims[row_axis] = height;
    shape.dims[row_axis + 1] = bytes->shape.dims[2];
    shape.dims[pixels->channel_axis] = expr_integer(graph, pixels->channels);

    const Expr *indices[MAX_RANK];
    shape_indices(&shape, indices);
    const PixelPlace place = {.pixels = pixels,
                              .bytes = bytes,
                              .height = height,
                              .item = indices[0],
                              .row = indices[row_axis],
                              .column = indices[row_axis + 1],
                              .channel = indices[pixels->channel_axis]};
    const Expr *value = is_yuv ? yuv_level(&place) : interleaved_level(&place);
    value = expr_subtract(value, for_channel(&place, pixels->format.mean));
    value = expr_multiply(value, for_channel(&place, pixels->format.scale));

    Tensor *decoded = graph_map(graph, pixels->model_type, &shape, value);
    decoded->name = work_format(graph->work, "%s (decoded)", bytes->name);
    decoded->is_decoded_input = true;
    graph->origin = NULL;
    return decoded;
}
