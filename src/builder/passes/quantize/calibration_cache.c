#include "builder/passes/quantize/calibration_cache.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TITLE_START "TRT-"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF" // which Windows editors add

enum {
    SCALE_DIGITS = 8,
    MOST_BYTES = 64 << 20
};

static void close_source(void *source) {
    source_close(source);
}

// The file's text, which may be empty; NULL if it is some other kind of file.
static char *read_text(Work *work, const char *path) {
    Source *source = WORK_NEW(work, Source, 1);
    work_defer(work, close_source, source);
    work_check(work, source_open(source, path, work_error(work)));
    if (source->size > MOST_BYTES) {
        return NULL;
    }
    size_t size = (size_t)source->size;
    char *text = work_allocate(work, size + 1, 1);
    work_check(work, source_read(source, 0, text, size, work_error(work)));
    source_close(source);
    text += starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    return size == 0 || starts_with(text, TITLE_START) ? text : NULL;
}

// Ends the line at `*rest`, without trailing space, and moves `*rest` to the next.
static char *take_line(char **rest) {
    char *line = *rest;
    size_t length = strcspn(line, "\r\n");
    *rest = line + length + starts_with(line + length, "\r\n") + (line[length] != '\0');
    while (length > 0 && strchr(" \t", line[length - 1])) {
        length--;
    }
    line[length] = '\0';
    return line;
}

static bool parse_scale(Scales *scales, char *line) {
    char *colon = strrchr(line, ':'); // names may have colons too
    const char *digits = colon ? colon + 1 + strspn(colon + 1, " ") : "";
    size_t count = strspn(digits, "0123456789abcdefABCDEF");
    if (!colon || count == 0 || count > SCALE_DIGITS || digits[count] != '\0') {
        return false;
    }
    uint32_t bits = (uint32_t)strtoul(digits, NULL, 16);
    float scale = 0;
    memcpy(&scale, &bits, sizeof scale);
    *colon = '\0';
    // TensorRT writes an infinite scale for a mask; such a tensor stays float.
    scales_add(scales, line, isfinite(scale) ? scale : 0);
    return !(scale < 0);
}

const Scales *calibration_cache_read(Work *work, const char *path) {
    if (!path_exists(path)) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "there is no calibration cache %s; add `samples` to write it", path);
    }
    char *rest = read_text(work, path);
    if (!rest || !*rest) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "%s is not a calibration cache, which starts with a line such as "
                  "TRT-8600-EntropyCalibration2",
                  path);
    }
    Scales *scales = WORK_NEW(work, Scales, 1);
    scales->by_tensor.work = work;
    take_line(&rest);
    for (int number = 2; *rest; number++) {
        char *line = take_line(&rest);
        if (*line && !parse_scale(scales, line)) {
            work_fail(work, THIMBLE_ERROR_ARGUMENT,
                      "line %d of %s is not a tensor's name, a colon and a positive scale in "
                      "hexadecimal, as in \"input: 3c010a14\"",
                      number, path);
        }
    }
    if (scales->list.count == 0) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "the calibration cache %s has no scales; add `samples` to write it again", path);
    }
    return scales;
}

void calibration_cache_check_path(Work *work, const char *path) {
    if (path_exists(path) && !read_text(work, path)) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "%s is not a calibration cache, so it is not replaced; name another file", path);
    }
}

void calibration_cache_write(Work *work, const char *path, const Scales *scales,
                             thimble_calibration_method method) {
    Text text = {work};
    text_append(&text, TITLE_START "8600-%s\n",
                method == THIMBLE_CALIBRATION_MINMAX ? "MinMaxCalibration" : "EntropyCalibration2");
    for (int i = 0; i < scales->list.count; i++) {
        const Scale *scale = scales->list.items[i];
        uint32_t bits = 0;
        memcpy(&bits, &scale->value, sizeof bits);
        if (strpbrk(scale->tensor, "\r\n")) {
            work_fail(work, THIMBLE_ERROR_UNSUPPORTED,
                      "a calibration cache cannot hold the name \"%s\", which has a line break",
                      scale->tensor);
        }
        text_append(&text, "%s: %08x\n", scale->tensor, (unsigned)bits);
    }
    work_check(work, replace_file(path, text_string(&text), text.length, work_error(work)));
}
