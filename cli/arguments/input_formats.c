#include "arguments/input_formats.h"

#include "arguments/shapes.h"

#include <string.h>

static const struct {
    const char *name;
    thimble_pixel_layout layout;
    thimble_color_space color_space;
} FORMATS[] = {
    {"nhwc", THIMBLE_PIXELS_NHWC},
    {"nv12", THIMBLE_PIXELS_NV12, THIMBLE_COLOR_BT601},
    {"nv12-full", THIMBLE_PIXELS_NV12, THIMBLE_COLOR_BT601_FULL},
    {"nv12-bt709", THIMBLE_PIXELS_NV12, THIMBLE_COLOR_BT709},
    {"nv12-bt709-full", THIMBLE_PIXELS_NV12, THIMBLE_COLOR_BT709_FULL},
    {"i420", THIMBLE_PIXELS_I420, THIMBLE_COLOR_BT601},
    {"i420-full", THIMBLE_PIXELS_I420, THIMBLE_COLOR_BT601_FULL},
    {"i420-bt709", THIMBLE_PIXELS_I420, THIMBLE_COLOR_BT709},
    {"i420-bt709-full", THIMBLE_PIXELS_I420, THIMBLE_COLOR_BT709_FULL},
};

thimble_status input_format_parse(const char *name, thimble_input_format *format,
                                  thimble_error *error) {
    error_set(error, THIMBLE_ERROR_ARGUMENT, "write NAME=FORMAT, with one of");
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        if (strcmp(name, FORMATS[i].name) == 0) {
            *format = (thimble_input_format){FORMATS[i].layout, FORMATS[i].color_space};
            return THIMBLE_OK;
        }
        error_append(error, "%s %s", i ? "," : "", FORMATS[i].name);
    }
    return THIMBLE_ERROR_ARGUMENT;
}

// (level / 255 * white - mean) / std, as (level - mean') * scale.
static thimble_input_format with_picture_options(thimble_input_format format,
                                                 const PictureOptions *picture) {
    double per_level = (picture->white > 0 ? picture->white : 1) / UINT8_MAX;
    for (size_t channel = 0; channel < THIMBLE_MAX_CHANNELS; channel++) {
        format.mean[channel] = (float)(value_for_channel(&picture->mean, channel, 0) / per_level);
        format.scale[channel] =
            (float)(per_level / value_for_channel(&picture->deviation, channel, 1));
    }
    format.swaps_red_and_blue = picture->blue_first;
    return format;
}

// The builder takes the same axis for the channels.
static int64_t channels_of(const thimble_shape *shape) {
    bool is_planar = shape->dims[1] >= 1 && shape->dims[1] <= THIMBLE_MAX_CHANNELS;
    return shape->dims[is_planar ? 1 : 3];
}

thimble_status apply_input_formats(const Options *options, thimble_builder *builder,
                                   thimble_error *error) {
    const PictureOptions *picture = &options->picture;
    int count = 0;
    const thimble_port *ports = thimble_builder_all_inputs(builder, &count);
    for (int i = 0; i < options->input_formats.count; i++) {
        const InputArgument *given = &options->input_formats.items[i];
        int index = 0;
        TRY(find_port(ports, count, given->name, &index, error));
        bool has_colours = channels_of(&ports[index].shape) == COLOUR_CHANNELS;
        const thimble_input_format format = with_picture_options(given->format, picture);
        TRY(thimble_builder_set_input_format(builder, given->name, &format, error));
        if (!has_colours && (picture->mean.count > 1 || picture->deviation.count > 1)) {
            return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                        "input \"%s\" does not have 3 channels, so give --mean and --std one "
                        "number each",
                        given->name);
        }
    }
    return THIMBLE_OK;
}
