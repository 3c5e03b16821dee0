#include "pause.h"

#include <errno.h>
#include <math.h>
#include <time.h>

void pause_for(double milliseconds) {
    struct timespec left = {(time_t)(milliseconds / 1000), (long)(fmod(milliseconds, 1000) * 1e6)};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}
