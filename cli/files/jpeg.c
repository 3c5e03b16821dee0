#include "files/decoder.h"

#include <jpeglib.h>

#include <jerror.h>
#include <setjmp.h>
#include <string.h>

enum {
    EXIF_MARKER = JPEG_APP0 + 1,
    MAX_MARKER_BYTES = 0xFFFF,
    TIFF_HEADER_BYTES = 8,
    TIFF_ENTRY_BYTES = 12,
    TIFF_ENTRY_VALUE = 8,
    ORIENTATION_TAG = 0x112,
    UPRIGHT = 1,
    LAST_ORIENTATION = 8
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

static uint32_t tiff_number(const uint8_t *tiff, size_t offset, size_t bytes) {
    bool big_endian = tiff[0] == 'M';
    uint32_t number = 0;
    for (size_t i = 0; i < bytes; i++) {
        number = number << 8 | tiff[offset + (big_endian ? i : bytes - 1 - i)];
    }
    return number;
}

// Exif data is a TIFF file, whose first directory has the orientation.
static int tiff_orientation(const uint8_t *tiff, size_t size) {
    size_t directory = tiff_number(tiff, 4, 4);
    if (directory > size - 2) {
        return UPRIGHT;
    }
    size_t entry = directory + 2;
    for (uint32_t left = tiff_number(tiff, directory, 2);
         left > 0 && entry + TIFF_ENTRY_BYTES <= size; left--, entry += TIFF_ENTRY_BYTES) {
        uint32_t value = tiff_number(tiff, entry + TIFF_ENTRY_VALUE, 2);
        if (tiff_number(tiff, entry, 2) == ORIENTATION_TAG && value >= UPRIGHT &&
            value <= LAST_ORIENTATION) {
            return (int)value;
        }
    }
    return UPRIGHT;
}

// Cameras store a picture as the sensor saw it, and note which way up they were held.
static int find_orientation(jpeg_saved_marker_ptr marker) {
    static const char SIGNATURE[] = "Exif\0";
    for (; marker; marker = marker->next) {
        if (marker->data_length >= sizeof SIGNATURE + TIFF_HEADER_BYTES &&
            memcmp(marker->data, SIGNATURE, sizeof SIGNATURE) == 0) {
            return tiff_orientation(marker->data + sizeof SIGNATURE,
                                    marker->data_length - sizeof SIGNATURE);
        }
    }
    return UPRIGHT;
}

static thimble_status read_rows(JpegReader *reader, FILE *file, Canvas *canvas) {
    j_decompress_ptr jpeg = &reader->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg_stdio_src(jpeg, file);
    jpeg_save_markers(jpeg, EXIF_MARKER, MAX_MARKER_BYTES);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space != JCS_GRAYSCALE && jpeg->out_color_space != JCS_RGB) {
        return FAIL(reader->error, THIMBLE_ERROR_UNSUPPORTED,
                    "%s is in CMYK or another print colour space; convert it to RGB", reader->path);
    }
    jpeg_start_decompress(jpeg);

    PictureHeader header = {
        .width = (int)jpeg->output_width,
        .height = (int)jpeg->output_height,
        .channels = jpeg->output_components,
        .sample_bytes = 1,
        .orientation = find_orientation(jpeg->marker_list),
    };
    TRY(canvas_start(canvas, &header, reader->error));

    JDIMENSION row_bytes = (JDIMENSION)(header.width * header.channels);
    JSAMPARRAY rows = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, row_bytes, 1);
    for (int row = 0; row < header.height; row++) {
        jpeg_read_scanlines(jpeg, rows, 1);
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
