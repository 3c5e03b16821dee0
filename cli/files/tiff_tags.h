// The tags of a TIFF file's first directory. Exif data is such a file too.
#ifndef THIMBLE_CLI_FILES_TIFF_TAGS_H
#define THIMBLE_CLI_FILES_TIFF_TAGS_H

#include <stddef.h>
#include <stdint.h>

enum {
    UPRIGHT = 1
};

// The first value of a tag of 16-bit numbers.
unsigned tiff_tag(const uint8_t *tiff, size_t size, unsigned tag, unsigned otherwise);
// Cameras store a picture as the sensor saw it, and note which way up they were held. UPRIGHT if
// the data does not say, or is not Exif's.
int exif_orientation(const uint8_t *exif, size_t size);

#endif
