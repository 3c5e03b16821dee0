// An ITimingCache is the text of one of Thimble's timing caches, in which later lines win.
#include "base/options.h"
#include "compat/tensorrt/values.h"

#include <stdlib.h>
#include <string.h>
#include <thimble/trt_builder.h>

static const char HEADING[] = "thimble timings 1\n";
static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

static bool begins_with(const char *bytes, size_t size, const char *start, size_t length) {
    return bytes && size >= length && memcmp(bytes, start, length) == 0;
}

bool thimble_trt_is_timing_cache(const void *bytes, size_t size) {
    size_t mark = strlen(BYTE_ORDER_MARK);
    mark = begins_with(bytes, size, BYTE_ORDER_MARK, mark) ? mark : 0;
    return bytes &&
           begins_with((const char *)bytes + mark, size - mark, HEADING, strlen(HEADING) - 1);
}

// Adds the lines after the heading that `merged` lacks, so that merging again adds nothing.
static void add_timings(char *merged, const char *bytes, size_t size,
                        const thimble_logger *logger) {
    if (!thimble_trt_is_timing_cache(bytes, size)) {
        if (size > 0) {
            log_message(logger, THIMBLE_LOG_WARNING,
                        "the timing cache is not Thimble's, so it starts empty");
        }
        return;
    }
    char *end = merged + strlen(merged);
    for (const char *line = memchr(bytes, '\n', size); line && ++line < bytes + size;) {
        size_t left = (size_t)(bytes + size - line);
        const char *line_end = memchr(line, '\n', left);
        size_t length = strnlen(line, line_end ? (size_t)(line_end - line) : left);
        memcpy(end, line, length);
        memcpy(end + length, "\n", sizeof "\n");
        end += strstr(merged, end - 1) == end - 1 ? length + 1 : 0;
        *end = '\0';
        line = line_end;
    }
}

thimble_status thimble_trt_merge_timings(const void *first, size_t first_size, const void *second,
                                         size_t second_size, const thimble_logger *logger,
                                         const thimble_trt_sink *sink, thimble_error *error) {
    CHECK_NOT_NULL(sink, error);
    // A last line may gain its newline, for which the heading that is dropped makes room.
    char *merged = malloc(sizeof HEADING + first_size + second_size);
    if (!merged) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    memcpy(merged, HEADING, sizeof HEADING);
    add_timings(merged, first, first_size, logger);
    add_timings(merged, second, second_size, logger);
    const Source text = source_from_bytes(merged, strlen(merged));
    thimble_status status = trt_pour(&text, sink, error);
    free(merged);
    return status;
}
