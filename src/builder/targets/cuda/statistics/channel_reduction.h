// Recognises a map that reduces a product's result over all the pixels of each image: for each
// channel, as instance normalisation and global pooling do, or for each group of channels.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_STATISTICS_CHANNEL_REDUCTION_H
#define THIMBLE_BUILDER_TARGETS_CUDA_STATISTICS_CHANNEL_REDUCTION_H

#include "builder/ir/graph.h"

enum {
    MOST_STATISTICS = 2
};

// A tensor whose first axis counts images. All its other axes but one are those of the pixels.
typedef struct Images {
    Tensor *tensor;
    int channel_axis;
} Images;

typedef struct Statistic {
    const Expr *term; // a function of the reduction's `element` alone
    bool is_greatest; // or else it is summed
    bool has_spread;  // its variance is wanted
} Statistic;

typedef struct ChannelReduction {
    const Node *map;
    Images images;
    const Expr *element; // the map's one load of them
    int64_t group_channels;
    int count;
    Statistic statistics[MOST_STATISTICS];
} ChannelReduction;

const Expr *image_pixels(Images images);
// Where that pixel and channel of that image are in memory.
const Expr *image_offset(Images images, const Expr *image, const Expr *pixel, const Expr *channel);

bool as_channel_reduction(const Node *map, Images images, ChannelReduction *found);
// The statistic that one of the map's reductions needs, or -1.
int find_statistic(const ChannelReduction *found, const Expr *reduction);
// The number of the group that a point of the map's domain reduces, counted over all images.
const Expr *group_number(const Node *map);

#endif
