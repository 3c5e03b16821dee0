// The performance summary and --exportTimes. Scripts rely on the position of every word.
#ifndef THIMBLE_TRTEXEC_SUMMARY_H
#define THIMBLE_TRTEXEC_SUMMARY_H

#include "settings.h"
#include "trace.h"

// The trace has at least one query.
thimble_status report_times(const Settings *settings, const Trace *trace, thimble_error *error);

#endif
