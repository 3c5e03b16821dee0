// Lines with trtexec's prefix, such as "[01/31/2025-12:00:00] [I] ". Any thread may print.
#ifndef THIMBLE_TRTEXEC_CONSOLE_H
#define THIMBLE_TRTEXEC_CONSOLE_H

#include "base/status.h"

// For the libraries' messages.
extern const thimble_logger CONSOLE_LOGGER;

void console_set_verbose(bool verbose);

// Information goes to standard output, and the others to standard error.
void say(const char *format, ...) PRINTF_LIKE(1);
void say_warning(const char *format, ...) PRINTF_LIKE(1);
void say_error(const char *format, ...) PRINTF_LIKE(1);

// Information that the caller prints to standard output in pieces, between these two.
void begin_line(void);
void end_line(void);

// A library's message, with this program's flag in place of each option that has one.
thimble_error with_switches(const char *message);

#endif
