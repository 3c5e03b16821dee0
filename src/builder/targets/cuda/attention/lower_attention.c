// Chooses attention's kernels. One engine reads a prompt with one, and each token with the other.
#include "builder/ir/group.h"
#include "builder/targets/cuda/attention/attention.h"
#include "builder/targets/cuda/lower.h"

enum {
    MOST_PRELUDES = 3,
    USUAL_PROMPT = 256
};

static bool is_head_size(const AxisGroup *group) {
    return group_size(group)->max > 0 && group_size(group)->max <= WIDEST_HEAD;
}

// Sizes that nobody stated are guessed to be long, so it also goes by a decoder's other marks.
static bool may_decode(const AttentionGemms *gemms) {
    const Node *scores = &gemms->attention.scores;
    const Expr *queries = scores->extents[attention_query_axis(&gemms->attention)];
    return queries->min <= FEW_QUERIES && queries != gemms->keys &&
           (expr_typical(queries) <= FEW_QUERIES || gemms->heads > 1 ||
            !find_key_range(&gemms->attention).is_whole);
}

static bool has_kernel(const DeviceTraits *device, const Node *group, AttentionGemms *gemms) {
    return group->group->kind == GROUP_ATTENTION && take_attention_apart(group, gemms) &&
           gemms->scores.product.left->type == VALUE_FLOAT &&
           gemms->mix.product.left->type == VALUE_FLOAT && is_head_size(&gemms->scores.depth) &&
           is_head_size(&gemms->mix.columns) &&
           (suits_attention_tiles(device, gemms) || may_decode(gemms));
}

bool attention_fits(const DeviceTraits *device, const Node *group) {
    return has_kernel(device, group, &(AttentionGemms){0});
}

// The sizes at which the kernel for few queries runs.
static const Expr *has_few_queries(const Lowering *lowering, const AttentionGemms *gemms) {
    const Expr *queries = gemms->queries;
    bool are_always_few = plan_bound(lowering->plan, queries) <= FEW_QUERIES;
    // A size on the GPU would launch both.
    if (are_always_few || has_device_size(plan_device_sizes(lowering->plan), queries)) {
        return expr_integer(lowering->graph, are_always_few && may_decode(gemms));
    }
    return may_decode(gemms) ? expr_less_equal(queries, expr_integer(lowering->graph, FEW_QUERIES))
                             : expr_integer(lowering->graph, 0);
}

const Expr *attention_takes_over(const Lowering *lowering, const Node *map) {
    for (int distance = 1; distance <= MOST_PRELUDES; distance++) {
        const Node *group = plan_node_at(lowering->plan, distance);
        AttentionGemms gemms;
        if (group && group->group && has_kernel(lowering->device, group, &gemms)) {
            Preludes preludes = find_preludes(lowering, &gemms, distance);
            if (map == preludes.queries || map == preludes.keys || map == preludes.values) {
                return has_few_queries(lowering, &gemms);
            }
        }
    }
    return expr_integer(lowering->graph, 0);
}

static void lower_for_few(const Lowering *lowering, const AttentionGemms *gemms,
                          const Expr *are_few) {
    if (!expr_is(are_few, 0)) {
        const Lowering few = lowering_if(lowering, are_few);
        const Preludes preludes = find_preludes(lowering, gemms, 0);
        lower_attention_lines(&few, gemms, &preludes);
    }
}

void cuda_lower_attention(const Lowering *lowering, const Node *group) {
    AttentionGemms gemms;
    take_attention_apart(group, &gemms);
    const Expr *are_few = has_few_queries(lowering, &gemms);
    int64_t queries = plan_estimate(lowering->plan, gemms.queries);
    bool are_usually_few = !expr_is(are_few, 0) && queries <= FEW_QUERIES;
    // The last launch is credited with the work.
    if (!are_usually_few) {
        lower_for_few(lowering, &gemms, are_few);
    }
    const Lowering many = lowering_if(lowering, expr_not(are_few));
    if (!expr_is(are_few, 1) && suits_attention_tiles(lowering->device, &gemms)) {
        int64_t most = plan_bound(lowering->plan, gemms.queries);
        int64_t prompt = most < USUAL_PROMPT ? most : USUAL_PROMPT;
        lower_attention_tiles(&many, &gemms, are_usually_few ? prompt : queries);
    } else if (!expr_is(are_few, 1)) {
        lower_attention_lines(&many, &gemms, NULL);
    }
    if (are_usually_few) {
        lower_for_few(lowering, &gemms, are_few);
    }
}
