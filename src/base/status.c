#include "base/status.h"

#include <stdio.h>
#include <string.h>

static void write_message(thimble_error *error, size_t start, const char *format, va_list list) {
    size_t room = sizeof error->message - start;
    int length = vsnprintf(error->message + start, room, format, list);
    if (length >= 0 && (size_t)length >= room) {
        memcpy(error->message + sizeof error->message - sizeof "...", "...", sizeof "...");
    }
}

void error_set_list(thimble_error *error, thimble_status status, const char *format, va_list list) {
    if (error) {
        error->status = status;
        write_message(error, 0, format, list);
    }
}

void error_set(thimble_error *error, thimble_status status, const char *format, ...) {
    va_list list;
    va_start(list, format);
    error_set_list(error, status, format, list);
    va_end(list);
}

void error_append(thimble_error *error, const char *format, ...) {
    if (!error) {
        return;
    }
    va_list list;
    va_start(list, format);
    write_message(error, strlen(error->message), format, list);
    va_end(list);
}

void log_message(const thimble_logger *logger, thimble_log_level level, const char *format, ...) {
    if (!logger || !logger->write) {
        return;
    }
    char message[1024];
    va_list list;
    va_start(list, format);
    vsnprintf(message, sizeof message, format, list);
    va_end(list);
    logger->write(logger->user, level, message);
}
