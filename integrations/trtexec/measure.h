// Runs the engine for as long as the settings ask, and reports its times and outputs.
#ifndef THIMBLE_TRTEXEC_MEASURE_H
#define THIMBLE_TRTEXEC_MEASURE_H

#include "session.h"

thimble_status measure_and_report(const Session *session, thimble_error *error);

#endif
