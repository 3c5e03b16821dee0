// thimble_notice with a format. The runtime's library holds the one record of what has been said.
#ifndef THIMBLE_BASE_NOTICE_H
#define THIMBLE_BASE_NOTICE_H

#include "base/status.h"

#include <stdio.h>
#include <thimble/text.h>

PRINTF_LIKE(2)
static inline void give_notice(const thimble_logger *logger, const char *format, ...) {
    char message[1024];
    va_list list;
    va_start(list, format);
    vsnprintf(message, sizeof message, format, list);
    va_end(list);
    thimble_notice(logger, message);
}

#endif
