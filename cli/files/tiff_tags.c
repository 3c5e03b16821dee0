#include "files/tiff_tags.h"

#include <stdbool.h>
#include <string.h>

enum {
    CLASSIC_TIFF = 42,
    BIG_TIFF = 43,
    ORIENTATION_TAG = 0x112,
    LAST_ORIENTATION = 8
};

// 0 beyond the end.
static uint64_t number_at(const uint8_t *tiff, size_t size, uint64_t offset, size_t bytes) {
    uint64_t number = 0;
    for (size_t i = 0; offset < size && bytes <= size - offset && i < bytes; i++) {
        number = number << 8 | tiff[offset + (tiff[0] == 'M' ? i : bytes - 1 - i)];
    }
    return number;
}

unsigned tiff_tag(const uint8_t *tiff, size_t size, unsigned tag, unsigned otherwise) {
    uint64_t version = number_at(tiff, size, 2, 2);
    if (version != CLASSIC_TIFF && version != BIG_TIFF) {
        return otherwise;
    }
    size_t word = version == BIG_TIFF ? 8 : 4;
    size_t count_bytes = version == BIG_TIFF ? 8 : 2;
    uint64_t directory = number_at(tiff, size, word, word);
    uint64_t left = number_at(tiff, size, directory, count_bytes);
    // An entry is a tag, a type, a count, and the values or else their offset.
    for (uint64_t entry = directory + count_bytes; left-- > 0 && entry < size;
         entry += 4 + 2 * word) {
        if (number_at(tiff, size, entry, 2) == tag) {
            uint64_t values = entry + 4 + word;
            bool fits = number_at(tiff, size, entry + 4, word) <= word / 2;
            return (unsigned)number_at(tiff, size,
                                       fits ? values : number_at(tiff, size, values, word), 2);
        }
    }
    return otherwise;
}

int exif_orientation(const uint8_t *exif, size_t size) {
    static const char LABEL[] = "Exif\0"; // which only JPEG requires
    if (size >= sizeof LABEL && memcmp(exif, LABEL, sizeof LABEL) == 0) {
        exif += sizeof LABEL;
        size -= sizeof LABEL;
    }
    unsigned orientation = tiff_tag(exif, size, ORIENTATION_TAG, UPRIGHT);
    return orientation >= UPRIGHT && orientation <= LAST_ORIENTATION ? (int)orientation : UPRIGHT;
}
