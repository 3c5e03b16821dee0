// Non-maximum suppression. A list is the scores of one class of one batch. Its boxes are filtered,
// sorted, and then each compared with those kept so far, in ONNX Runtime's arithmetic.
#include "runtime/cpu/algorithms/sort.h"

#include <assert.h>

typedef struct Corners {
    float low[2];
    float high[2];
    float area;
} Corners;

// Lanes that hold no box are zeros, which meet nothing.
typedef struct KeptGroup {
    float low[2][CPU_NMS_GROUP];
    float high[2][CPU_NMS_GROUP];
    float area[CPU_NMS_GROUP];
} KeptGroup;

static_assert(sizeof(KeptGroup) / CPU_NMS_GROUP == CPU_NMS_BOX_BYTES, "as the builder counts");

typedef struct KeptBox {
    int64_t batch; // -1 ends a list that is not full
    int64_t class_index;
    int64_t box;
} KeptBox;

static Corners corners_of(const float *box, bool is_centered) {
    Corners corners;
    for (int side = 0; side < 2; side++) {
        float a = box[side];
        float b = box[side + 2];
        corners.low[side] = is_centered ? a - b / 2 : a >= b ? b : a;
        corners.high[side] = is_centered ? a + b / 2 : a >= b ? a : b;
    }
    corners.area = (corners.high[0] - corners.low[0]) * (corners.high[1] - corners.low[1]);
    return corners;
}

static float common_length(float low, float high, float other_low, float other_high) {
    return (high < other_high ? high : other_high) - (low > other_low ? low : other_low);
}

// It has no branch, so that the compiler makes vectors of it.
static bool group_suppresses(const KeptGroup *kept, Corners box, float threshold) {
    int any = 0;
    for (int i = 0; i < CPU_NMS_GROUP; i++) {
        float height = common_length(kept->low[0][i], kept->high[0][i], box.low[0], box.high[0]);
        float width = common_length(kept->low[1][i], kept->high[1][i], box.low[1], box.high[1]);
        float common = height * width;
        float iou = common / (kept->area[i] + box.area - common);
        any |= (height > 0) & (width > 0) & (iou > threshold);
    }
    return any;
}

static void keep_box(KeptGroup *groups, int64_t number, Corners box) {
    KeptGroup *group = &groups[number / CPU_NMS_GROUP];
    int64_t lane = number % CPU_NMS_GROUP;
    if (lane == 0) {
        *group = (KeptGroup){0};
    }
    for (int side = 0; side < 2; side++) {
        group->low[side][lane] = box.low[side];
        group->high[side][lane] = box.high[side];
    }
    group->area[lane] = box.area;
}

static int64_t find_candidates(const AlgorithmRun *run, int64_t list, SortItem *items) {
    int64_t length = run->arguments[NMS_LENGTH].integer;
    const float *scores = (const float *)run->inputs[NMS_SCORES].data + list * length;
    const float *least = run->inputs[NMS_SCORE_THRESHOLD].data;
    int64_t count = 0;
    for (int64_t first = 0; first < length; first += FILTER_CHUNK) {
        int passed[FILTER_CHUNK];
        int found = filter_floats(scores + first, (int)smaller(FILTER_CHUNK, length - first), 1,
                                  least ? *least : -INFINITY, passed);
        for (int i = 0; i < found; i++) {
            float score = scores[first + passed[i]];
            items[count] = (SortItem){~float_key(score), first + passed[i]};
            count += least ? score > *least : !isnan(score);
        }
    }
    return count;
}

static void suppress_list(const AlgorithmRun *run, int64_t list, SortItem *items) {
    int64_t classes = run->arguments[NMS_CLASSES].integer;
    int64_t length = run->arguments[NMS_LENGTH].integer;
    int64_t most = run->arguments[NMS_MOST].integer;
    const int64_t *given_limit = run->inputs[NMS_LIMIT].data;
    int64_t limit = given_limit ? smaller(*given_limit, most) : most;
    float threshold = *(const float *)run->inputs[NMS_IOU_THRESHOLD].data;
    const float *boxes = (const float *)run->inputs[NMS_BOXES].data + list / classes * length * 4;
    KeptBox *picks = (KeptBox *)run->outputs[0].data + list * most;
    KeptGroup *groups = (KeptGroup *)(items + 2 * length);

    int64_t passed = find_candidates(run, list, items);
    int64_t count = smaller(passed, run->arguments[NMS_CANDIDATES].integer);
    sort_items(items, items + length, passed, count);
    int64_t kept = 0;
    for (int64_t i = 0; i < count && kept < limit; i++) {
        Corners box =
            corners_of(boxes + 4 * items[i].position, run->arguments[NMS_IS_CENTERED].integer);
        bool is_suppressed = false;
        for (int64_t group = 0; group * CPU_NMS_GROUP < kept && !is_suppressed; group++) {
            is_suppressed = group_suppresses(&groups[group], box, threshold);
        }
        if (!is_suppressed) {
            keep_box(groups, kept, box);
            picks[kept++] = (KeptBox){list / classes, list % classes, items[i].position};
        }
    }
    int64_t end = run->arguments[NMS_IS_PADDED].integer ? most : smaller(kept + 1, most);
    for (; kept < end; kept++) {
        picks[kept] = (KeptBox){-1, -1, -1};
    }
}

static void nms_tasks(const void *run, Tasks *tasks) {
    int64_t list = 0;
    while (tasks_next(tasks, &list)) {
        suppress_list(run, list, scratch_for_sorting(run, tasks->thread));
    }
}

void run_nms(const AlgorithmRun *run) {
    int64_t lists = run->arguments[NMS_BATCHES].integer * run->arguments[NMS_CLASSES].integer;
    int64_t most = run->arguments[NMS_MOST].integer;
    if (lists > 0 && most > 0) {
        double cycles = (double)lists * (double)run->arguments[NMS_LENGTH].integer;
        pool_run(run->pool, (int)smaller(pool_threads_for(run->pool, cycles), lists), lists,
                 nms_tasks, run);
    }
    KeptBox *picks = run->outputs[0].data;
    int64_t count = 0;
    for (int64_t list = 0; list < lists && !run->arguments[NMS_IS_PADDED].integer; list++) {
        for (int64_t i = list * most; i < (list + 1) * most && picks[i].batch >= 0; i++) {
            picks[count++] = picks[i];
        }
    }
    *(int64_t *)run->outputs[1].data = count;
}
