#include "files/decoder.h"
#include "files/tiff_tags.h"

#include <jpeglib.h>

#include <jerror.h>
#include <setjmp.h>

enum {
    EXIF_MARKER = JPEG_APP0 + 1,
    MAX_MARKER_BYTES = 0xFFFF,
    INKS = 4
};

typedef struct JpegReader {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    jmp_buf escape;
    const char *path;
    thimble_error *error;
} JpegReader;

static void on_error(j_common_ptr jpeg) {
    JpegReader *reader = jpeg->client_data;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    error_set(reader->error, THIMBLE_ERROR_FILE, "%s cannot be decoded (%s); copy or save it again",
              reader->path, message);
    longjmp(reader->escape, 1);
}

// libjpeg only warns of missing or corrupt data, and carries on with grey pixels.
static void on_message(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                    code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) {
        on_error(jpeg);
    }
}

// XMP data has this marker too.
static int find_orientation(jpeg_saved_marker_ptr marker) {
    int orientation = UPRIGHT;
    for (; marker && orientation == UPRIGHT; marker = marker->next) {
        orientation = exif_orientation(marker->data, marker->data_length);
    }
    return orientation;
}

// In place. As Adobe stores them, and so everyone, 255 is no ink.
static void inks_to_colours(uint8_t *samples, size_t width) {
    for (size_t column = 0; column < width; column++) {
        const uint8_t *inks = samples + INKS * column;
        int black = inks[INKS - 1];
        for (size_t colour = 0; colour < COLOUR_CHANNELS; colour++) {
            samples[COLOUR_CHANNELS * column + colour] =
                (uint8_t)((inks[colour] * black + UINT8_MAX / 2) / UINT8_MAX);
        }
    }
}

static thimble_status read_rows(JpegReader *reader, FILE *file, Canvas *canvas) {
    j_decompress_ptr jpeg = &reader->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg_stdio_src(jpeg, file);
    jpeg_save_markers(jpeg, EXIF_MARKER, MAX_MARKER_BYTES);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space == JCS_UNKNOWN) {
        return FAIL(reader->error, THIMBLE_ERROR_UNSUPPORTED,
                    "%s is not grey, RGB or CMYK; convert it to one of those", reader->path);
    }
    bool has_inks = jpeg->out_color_space == JCS_CMYK;
    jpeg_start_decompress(jpeg);

    PictureHeader header = {
        .width = (int)jpeg->output_width,
        .height = (int)jpeg->output_height,
        .channels = has_inks ? COLOUR_CHANNELS : jpeg->output_components,
        .sample_bytes = 1,
        .orientation = find_orientation(jpeg->marker_list),
    };
    TRY(canvas_start(canvas, &header, reader->error));

    JDIMENSION row_bytes = (JDIMENSION)(header.width * jpeg->output_components);
    JSAMPARRAY rows = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, row_bytes, 1);
    for (int row = 0; row < header.height; row++) {
        jpeg_read_scanlines(jpeg, rows, 1);
        if (has_inks) {
            inks_to_colours(rows[0], jpeg->output_width);
        }
        canvas_add_row(canvas, row, rows[0]);
    }
    jpeg_finish_decompress(jpeg);
    return THIMBLE_OK;
}

// libjpeg reports an error by jumping back here.
static thimble_status read_catching(JpegReader *reader, FILE *file, Canvas *canvas) {
    if (setjmp(reader->escape)) {
        return THIMBLE_ERROR_FILE;
    }
    return read_rows(reader, file, canvas);
}

thimble_status decode_jpeg(FILE *file, const char *path, Canvas *canvas, thimble_error *error) {
    JpegReader reader = {.path = path, .error = error};
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.jpeg.client_data = &reader;
    reader.errors.error_exit = on_error;
    reader.errors.emit_message = on_message;
    thimble_status status = read_catching(&reader, file, canvas);
    jpeg_destroy_decompress(&reader.jpeg);
    return status;
}
