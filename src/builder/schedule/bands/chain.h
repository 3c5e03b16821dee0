// A chain: consecutive nodes that run band by band, along rows or along the batch.
//
// In round t a link computes rows [rate * t - lag, rate * (t + 1) - lag) of its output. Its lag is
// just enough for every row that it reads to exist, so nothing is computed twice. A tensor that is
// read only within the chain then needs room for one band and for the older rows still to be read.
#ifndef THIMBLE_BUILDER_SCHEDULE_BANDS_CHAIN_H
#define THIMBLE_BUILDER_SCHEDULE_BANDS_CHAIN_H

#include "builder/schedule/survey.h"

enum {
    MAX_LINKS = 192
};

typedef struct Link {
    int axis;
    double scale; // its rows for each row of the first link
    int64_t lag;
    int64_t rows; // at the largest shapes
} Link;

// A tensor that the chain writes.
typedef struct ChainFlow {
    Tensor *tensor;
    int link;          // the first that writes it
    int64_t kept_rows; // from before its current band
} ChainFlow;

// What chains have found out about a graph's nodes, so that the next chain need not.
typedef struct ChainMemo ChainMemo;
ChainMemo *chain_memo_create(const Survey *survey);

typedef struct Chain {
    const Survey *survey;
    ChainMemo *memo;
    int first; // node
    int count;
    int64_t granule; // a band has a multiple of this many rows of the first link
    Link links[MAX_LINKS];
    int flow_count;
    ChainFlow flows[MAX_LINKS * MAX_MAP_OUTPUTS];
} Chain;

// These two return false if the node cannot be a link.
bool chain_start(Chain *chain, const Survey *survey, ChainMemo *memo, int first, int axis);
bool chain_extend(Chain *chain);

int64_t link_rate(const Link *link, int64_t band);
int64_t chain_rounds(const Chain *chain, int64_t band);

typedef enum FlowStorage {
    FLOW_WHOLE,   // it is needed outside the chain, or is too short to gain
    FLOW_RING,    // the band and the kept rows together, for the whole chain
    FLOW_PASSING, // the band only until its last reader, and any kept rows in a ring apart
    FLOW_LINEAR   // the same, but the kept rows are copied back in front of each band
} FlowStorage;

// Keeping a flow's rows apart costs a copy in every round. The more thrift, the smaller the bands
// for which that is done.
enum {
    THRIFT_LEVELS = 3
};

// Fills in one for each flow.
void chain_choose_storage(const Chain *chain, int64_t band, int thrift, FlowStorage *storage);
int64_t flow_bytes(const Chain *chain, const ChainFlow *flow, int64_t rows);

// What a chain takes with some band and thrift.
typedef struct ChainUse {
    int64_t live_bytes[MAX_LINKS];
    int64_t peak_bytes;
    bool joins_copies[MAX_LINKS]; // the link shares the launch of the copies just before it
    int copy_launches;            // in each round, without those
} ChainUse;

void measure_chain(const Chain *chain, int64_t band, int thrift, ChainUse *use);

#endif
