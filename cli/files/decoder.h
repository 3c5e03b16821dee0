// What passes between a picture's decoder and picture.c. Rows are resized as they arrive, so that
// a large picture is never in memory whole.
#ifndef THIMBLE_CLI_FILES_DECODER_H
#define THIMBLE_CLI_FILES_DECODER_H

#include "files/picture.h"

#include <stdio.h>

typedef struct PictureHeader {
    int width;
    int height;
    int channels;     // 1 for grey, or 3 for red, green, blue
    int sample_bytes; // 1, or 2 with the high byte first
    int orientation;  // as Exif numbers them; 1 is upright
} PictureHeader;

typedef struct Canvas Canvas;

// A second call starts the picture afresh.
thimble_status canvas_start(Canvas *canvas, const PictureHeader *header, thimble_error *error);
void canvas_add_row(Canvas *canvas, int row, const uint8_t *samples);

// Each calls canvas_start, then canvas_add_row for every row.
thimble_status decode_png(FILE *file, const char *path, Canvas *canvas, thimble_error *error);
thimble_status decode_jpeg(FILE *file, const char *path, Canvas *canvas, thimble_error *error);
// BMP, Netpbm, TIFF or WebP.
thimble_status decode_with_magick(const Source *source, const PictureFormat *format, Canvas *canvas,
                                  thimble_error *error);

#endif
