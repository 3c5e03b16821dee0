// The rarer picture formats, through GraphicsMagick. It is opened only for such a picture, since it
// would add several MiB to every run's memory. Its handles are opaque, so no header is needed.
#include "base/system.h"
#include "files/decoder.h"
#include "files/tiff_tags.h"
#include "machine/host.h"

#include <stdlib.h>
#include <string.h>

#define MAGICK_LIBRARY "libGraphicsMagickWand-Q16.so.2"

typedef struct Wand Wand;

// The calls that return unsigned give 0 on failure.
#define MAGICK_CALLS(X)                                                                            \
    X(void, InitializeMagick, (const char *))                                                      \
    X(unsigned, MagickSetResourceLimit, (int, unsigned long))                                      \
    X(Wand *, NewMagickWand, (void))                                                               \
    X(void, DestroyMagickWand, (Wand *))                                                           \
    X(unsigned, MagickRelinquishMemory, (void *))                                                  \
    X(char *, MagickGetException, (const Wand *, int *))                                           \
    X(unsigned, MagickSetFilename, (Wand *, const char *))                                         \
    X(unsigned, MagickReadImageBlob, (Wand *, const uint8_t *, size_t))                            \
    X(unsigned, MagickSetImageIndex, (Wand *, long))                                               \
    X(unsigned long, MagickGetImageWidth, (Wand *))                                                \
    X(unsigned long, MagickGetImageHeight, (Wand *))                                               \
    X(uint8_t *, MagickGetImageProfile, (Wand *, const char *, unsigned long *))                   \
    X(unsigned, MagickSetImageColorspace, (Wand *, int))                                           \
    X(unsigned, MagickGetImagePixels,                                                              \
      (Wand *, long, long, unsigned long, unsigned long, const char *, int, void *))

// NOLINTNEXTLINE(bugprone-macro-parentheses): these are types
#define AS_FIELD(Result, name, parameters) Result(*name) parameters;

static struct {
    MAGICK_CALLS(AS_FIELD)
    bool is_open;
} magick;

// Of GraphicsMagick's enumerations.
enum {
    THREADS_RESOURCE = 6,
    RGB_COLOURSPACE = 1,
    SHORT_PIXEL = 1
};

// Of TIFF.
enum {
    BITS_TAG = 258,
    PHOTOMETRIC_TAG = 262,
    SAMPLE_FORMAT_TAG = 339,
    PHOTOMETRIC_RGB = 2,   // those before it are grey
    PHOTOMETRIC_YCBCR = 6, // those after it are Lab, or a sensor's
    UNSIGNED_SAMPLES = 1
};

static void initialise(void) {
    magick.InitializeMagick(NULL);
    // OpenMP's threads would not survive the fork that starts a builder.
    magick.MagickSetResourceLimit(THREADS_RESOURCE, 1);
}

static bool open_magick(void) {
    void *library = magick.is_open ? NULL : library_open(MAGICK_LIBRARY);
    if (library) {
        magick.is_open = true;
#define FIND(Result, name, parameters)                                                             \
    magick.name = (__typeof__(magick.name))library_function(library, #name);                       \
    magick.is_open &= magick.name != NULL;
        MAGICK_CALLS(FIND)
        if (magick.is_open) {
            call_keeping_signals(initialise);
        }
    }
    return magick.is_open;
}

static thimble_status fail_to_decode(const Wand *wand, const char *path, thimble_error *error) {
    int severity = 0;
    char *reason = magick.MagickGetException(wand, &severity);
    // What follows in brackets is its own name for the data.
    error_set(error, THIMBLE_ERROR_FILE, "%s cannot be decoded (%.*s); copy or save it again", path,
              (int)strcspn(reason, "(") - (strchr(reason, '(') > reason), reason);
    magick.MagickRelinquishMemory(reason);
    return THIMBLE_ERROR_FILE;
}

static int find_orientation(Wand *wand, const Source *file, const PictureFormat *format) {
    if (strcmp(format->name, "TIFF") == 0) {
        return exif_orientation(file->bytes, (size_t)file->size);
    }
    unsigned long size = 0;
    uint8_t *exif = magick.MagickGetImageProfile(wand, "EXIF", &size);
    if (!exif) {
        return UPRIGHT;
    }
    int orientation = exif_orientation(exif, size);
    magick.MagickRelinquishMemory(exif);
    return orientation;
}

// GraphicsMagick would judge by the pixels, so that a black frame had another shape than the rest.
static bool is_grey(const Source *file, const PictureFormat *format) {
    if (strcmp(format->name, "TIFF") == 0) {
        return tiff_tag(file->bytes, (size_t)file->size, PHOTOMETRIC_TAG, 0) < PHOTOMETRIC_RGB;
    }
    return strcmp(format->name, "PBM") == 0 || strcmp(format->name, "PGM") == 0;
}

static thimble_status copy_rows(Wand *wand, const Source *file, const PictureFormat *format,
                                Canvas *canvas, thimble_error *error) {
    const char *path = file->name;
    const PictureHeader header = {
        .width = (int)magick.MagickGetImageWidth(wand),
        .height = (int)magick.MagickGetImageHeight(wand),
        .channels = is_grey(file, format) ? 1 : COLOUR_CHANNELS,
        .sample_bytes = sizeof(uint16_t),
        .orientation = find_orientation(wand, file, format),
    };
    TRY(canvas_start(canvas, &header, error));
    size_t count = (size_t)header.width * (size_t)header.channels;
    uint16_t *samples = calloc(count, sizeof *samples);
    if (!samples) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "there is not enough memory to read %s", path);
    }
    int row = 0;
    while (row < header.height &&
           magick.MagickGetImagePixels(wand, 0, row, (unsigned long)header.width, 1,
                                       header.channels == 1 ? "R" : "RGB", SHORT_PIXEL, samples)) {
        for (size_t i = 0; i < count; i++) {
            samples[i] = __builtin_bswap16(samples[i]);
        }
        canvas_add_row(canvas, row++, (const uint8_t *)samples);
    }
    free(samples);
    return row == header.height ? THIMBLE_OK : fail_to_decode(wand, path, error);
}

static thimble_status read_picture(Wand *wand, const Source *file, const PictureFormat *format,
                                   Canvas *canvas, thimble_error *error) {
    size_t size = (size_t)file->size;
    bool is_tiff = strcmp(format->name, "TIFF") == 0;
    // GraphicsMagick would clip or scale them.
    if (is_tiff &&
        (tiff_tag(file->bytes, size, BITS_TAG, 1) > 16 ||
         tiff_tag(file->bytes, size, SAMPLE_FORMAT_TAG, UNSIGNED_SAMPLES) != UNSIGNED_SAMPLES)) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                    "%s holds floats, signed numbers or more than 16 bits, which have no black and "
                    "white; save its values as a .npy file",
                    file->name);
    }
    if (is_tiff && tiff_tag(file->bytes, size, PHOTOMETRIC_TAG, 0) > PHOTOMETRIC_YCBCR) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                    "%s is not grey, RGB or CMYK; convert it to one of those", file->name);
    }
    // Naming the format keeps all its other decoders out of reach. [0] is the first page.
    magick.MagickSetFilename(wand, path_format("%s:picture[0]", format->name).text);
    if (!magick.MagickReadImageBlob(wand, file->bytes, size) ||
        !magick.MagickSetImageIndex(wand, 0) ||
        !magick.MagickSetImageColorspace(wand, RGB_COLOURSPACE)) {
        return fail_to_decode(wand, file->name, error);
    }
    return copy_rows(wand, file, format, canvas, error);
}

thimble_status decode_with_magick(const Source *source, const PictureFormat *format, Canvas *canvas,
                                  thimble_error *error) {
    if (!open_magick()) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                    "%s is a %s picture, and those need GraphicsMagick's " MAGICK_LIBRARY
                    "; install libgraphicsmagick-q16-3, or convert the picture to PNG",
                    source->name, format->name);
    }
    Mapping file;
    TRY(source_map(source, 0, (size_t)source->size, &file, error));
    Wand *wand = magick.NewMagickWand();
    const Source mapped = {source->name, file.bytes, .size = source->size};
    thimble_status status = read_picture(wand, &mapped, format, canvas, error);
    magick.DestroyMagickWand(wand);
    mapping_close(&file);
    return status;
}
