// Turns a chain into a repeat of windowed nodes over rings.
#ifndef THIMBLE_BUILDER_SCHEDULE_BANDS_BANDS_H
#define THIMBLE_BUILDER_SCHEDULE_BANDS_BANDS_H

#include "builder/schedule/bands/chain.h"

// Adds the chain's nodes to `nodes`, with the copies that save kept rows.
void run_in_bands(const Chain *chain, int64_t band, int thrift, NodeList *nodes);

#endif
