// Turns a picture into an input: sized, laid out and normalised as the model wants it.
#ifndef THIMBLE_CLI_FILES_PICTURE_H
#define THIMBLE_CLI_FILES_PICTURE_H

#include "files/tensor_file.h"

enum {
    COLOUR_CHANNELS = 3,
    NO_AXIS = -1
};

// Which axes of a tensor hold what. Any other axis is a batch of one.
typedef struct PictureLayout {
    int channel;
    int row;
    int column;
} PictureLayout;

bool find_picture_layout(const thimble_shape *shape, PictureLayout *layout);

typedef enum PictureFit {
    FIT_STRETCH,
    FIT_CROP, // keep the proportions and the centre
    FIT_PAD   // keep the proportions and everything, centred on black
} PictureFit;

// None, one for all channels, or one for each.
typedef struct ChannelValues {
    int count;
    double values[COLOUR_CHANNELS];
} ChannelValues;

double value_for_channel(const ChannelValues *given, size_t channel, double otherwise);

typedef struct ValueRange {
    double black;
    double white;
} ValueRange;

// A zeroed struct means the defaults.
struct PictureOptions {
    PictureFit fit;
    double white;
    ChannelValues mean;
    ChannelValues deviation;
    bool blue_first;
    ValueRange output_range;
    bool stretches_output; // from its least value to its largest
};

typedef struct PictureFormat {
    const char *name; // as GraphicsMagick knows it too
    const char *signature;
    size_t offset;
    bool is_certain; // or else the signature is so short that other data may begin with it
} PictureFormat;

// NULL if a file that starts so is no picture.
const PictureFormat *find_picture_format(const FileHead *signature);

thimble_status picture_read(const Source *source, const PictureFormat *format,
                            const TensorRequest *request, HostTensor *tensor, thimble_error *error);

#endif
