// Reporting errors and log messages.
#ifndef THIMBLE_BASE_STATUS_H
#define THIMBLE_BASE_STATUS_H

#include <stdarg.h>
#include <thimble/runtime.h>

#ifdef __MINGW32__
#define PRINTF_DIALECT gnu_printf
#else
#define PRINTF_DIALECT printf
#endif

#define PRINTF_LIKE(format_index)                                                                  \
    __attribute__((format(PRINTF_DIALECT, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// Returns from the calling function if `call` fails.
#define TRY(call)                                                                                  \
    do {                                                                                           \
        thimble_status try_status = (call);                                                        \
        if (try_status != THIMBLE_OK) {                                                            \
            return try_status;                                                                     \
        }                                                                                          \
    } while (0)

void error_set(thimble_error *error, thimble_status status, const char *format, ...) PRINTF_LIKE(3);
void error_set_list(thimble_error *error, thimble_status status, const char *format, va_list list);
// Adds to the message, ending it with "..." if it no longer fits.
void error_append(thimble_error *error, const char *format, ...) PRINTF_LIKE(2);

// For `return FAIL(...)`. A macro, so that static analysis sees which status is returned.
#define FAIL(error, status, ...) (error_set((error), (status), __VA_ARGS__), (status))

void log_message(const thimble_logger *logger, thimble_log_level level, const char *format, ...)
    PRINTF_LIKE(3);

#endif
