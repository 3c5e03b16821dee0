// Sizes, shapes and devices as people write them, for programs that take them as text. These are
// in the runtime's library, and ignore the locale.
#ifndef THIMBLE_TEXT_H
#define THIMBLE_TEXT_H

#include <thimble/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

// A decimal number and a unit, in either case. KiB, MiB, GiB and TiB, or their first letters, count
// in 1024s; kB, MB, GB and TB in 1000s. B, or no unit, means bytes.
THIMBLE_API thimble_status thimble_size_from_text(const char *text, int64_t *bytes,
                                                  thimble_error *error);

#define THIMBLE_SIZE_TEXT_CAPACITY 32

// Writes such as "12.5 MiB", or "no bound" for THIMBLE_UNKNOWN. Returns `text`.
THIMBLE_API const char *thimble_size_to_text(int64_t bytes, char text[THIMBLE_SIZE_TEXT_CAPACITY]);

// "auto", "cpu" or "cuda". GPU number N is "cuda:N", or "auto:N" if the CPU may take its place.
THIMBLE_API thimble_status thimble_device_from_text(const char *text, thimble_device *device,
                                                    int *gpu, thimble_error *error);

// Takes the first entry off a list such as "x=1x3x224x224,y=scalar", where `separator` is the '='.
// Sizes may have commas between them instead. A name may stand in single quotes, and has to if it
// has both a comma and the separator. With `is_range`, a name has three shapes: "x=1x8:2x8:4x8".
// Otherwise all of `range` is the one shape.
//
// The text is cut up, and `name` points into it. `*list` is NULL after the last entry.
THIMBLE_API thimble_status thimble_named_shape_from_text(char **list, char separator, bool is_range,
                                                         const char **name,
                                                         thimble_shape_range *range,
                                                         thimble_error *error);

// Logs a warning, unless this call has already logged the same text in this process. It is for what
// a program would otherwise hear at each build or session, such as that an option has no effect.
THIMBLE_API void thimble_notice(const thimble_logger *logger, const char *message);

#ifdef __cplusplus
}
#endif

#endif
