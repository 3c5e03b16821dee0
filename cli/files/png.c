#include "files/decoder.h"
#include "files/tiff_tags.h"

#include <png.h>
#include <stdlib.h>

typedef struct PngReader {
    png_structp png;
    png_infop info;
    uint8_t *rows;
    int orientation;     // 0 until the whole file has been read
    bool is_turned_late; // by Exif data after the pixels, where ImageMagick writes it
    const char *path;
    thimble_error *error;
} PngReader;

static void on_error(png_structp png, png_const_charp message) {
    const PngReader *reader = png_get_error_ptr(png);
    error_set(reader->error, THIMBLE_ERROR_FILE,
              "%s is damaged or cut short (%s); copy or save it again", reader->path, message);
    png_longjmp(png, 1);
}

// Warnings are about chunks that do not change the pixels, such as colour profiles.
static void on_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

static int find_orientation(const PngReader *reader) {
    png_uint_32 size = 0;
    png_bytep exif = NULL;
    png_get_eXIf_1(reader->png, reader->info, &size, &exif);
    return exif_orientation(exif, size);
}

static thimble_status read_rows(PngReader *reader, FILE *file, Canvas *canvas) {
    png_structp png = reader->png;
    png_init_io(png, file);
    png_read_info(png, reader->info);
    png_set_expand(png);
    png_set_strip_alpha(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, reader->info);

    PictureHeader header = {
        .width = (int)png_get_image_width(png, reader->info),
        .height = (int)png_get_image_height(png, reader->info),
        .channels = png_get_channels(png, reader->info),
        .sample_bytes = png_get_bit_depth(png, reader->info) / 8,
        .orientation = reader->orientation ? reader->orientation : find_orientation(reader),
    };
    TRY(canvas_start(canvas, &header, reader->error));

    // An interlaced picture comes back to each row, so all of them have to be kept.
    size_t rows_kept = passes > 1 ? (size_t)header.height : 1;
    size_t row_bytes = png_get_rowbytes(png, reader->info);
    reader->rows = calloc(rows_kept, row_bytes);
    if (!reader->rows) {
        return FAIL(reader->error, THIMBLE_ERROR_MEMORY, "there is not enough memory to read %s",
                    reader->path);
    }
    for (int pass = 0; pass < passes; pass++) {
        for (int row = 0; row < header.height; row++) {
            uint8_t *samples = reader->rows + (size_t)row % rows_kept * row_bytes;
            png_read_row(png, samples, NULL);
            if (pass == passes - 1) {
                canvas_add_row(canvas, row, samples);
            }
        }
    }
    png_read_end(png, reader->info);
    reader->orientation = find_orientation(reader);
    reader->is_turned_late = reader->orientation != header.orientation;
    return THIMBLE_OK;
}

// libpng reports an error by jumping back here.
static thimble_status read_catching(PngReader *reader, FILE *file, Canvas *canvas) {
    if (setjmp(png_jmpbuf(reader->png))) {
        return THIMBLE_ERROR_FILE;
    }
    return read_rows(reader, file, canvas);
}

static thimble_status read_once(PngReader *reader, FILE *file, Canvas *canvas) {
    reader->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, reader, on_error, on_warning);
    reader->info = png_create_info_struct(reader->png);
    thimble_status status = reader->info ? read_catching(reader, file, canvas)
                                         : FAIL(reader->error, THIMBLE_ERROR_MEMORY,
                                                "libpng could not start to read %s", reader->path);
    png_destroy_read_struct(&reader->png, &reader->info, NULL);
    free(reader->rows);
    reader->rows = NULL;
    return status;
}

thimble_status decode_png(FILE *file, const char *path, Canvas *canvas, thimble_error *error) {
    PngReader reader = {.path = path, .error = error};
    TRY(read_once(&reader, file, canvas));
    return reader.is_turned_late && fseek(file, 0, SEEK_SET) == 0 ? read_once(&reader, file, canvas)
                                                                  : THIMBLE_OK;
}
