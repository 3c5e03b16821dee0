#include "builder/targets/cuda/source/joint.h"

#include "builder/ir/node.h"
#include "builder/targets/cuda/source/emit.h"
#include "format/cuda_launch.h"

#include <math.h>

enum {
    MOST_PARTS = 6,
    THREAD_REGISTERS = 256
};

typedef struct JointPart {
    Kernel kernel;
    KernelLaunch launch;
} JointPart;

// Those with the most shared memory come first: their blocks run longest, and others fill the gaps.
struct Joint {
    int count;
    const char *description; // in the order of the steps
    JointPart parts[MOST_PARTS];
};

static bool can_be_part(const Kernel *kernel, const KernelLaunch *launch) {
    const Lowering *lowering = kernel->lowering;
    for (int i = 0; i < kernel->tensors.count; i++) {
        if (kernel->tensors.items[i]->is_streamed) {
            return false; // its fetch is a step between the two
        }
    }
    for (int i = 0; i < kernel->written.count; i++) {
        if (kernel->written.items[i] == lowering->kernels->tickets) {
            return false;
        }
    }
    const DeviceSizes *sizes = plan_device_sizes(lowering->plan);
    return !lowering->is_trial && !lowering->condition && !launch->hands_over_at_once &&
           !launch->is_persistent && !launch->is_one_wave && !sizes->is_taken && !sizes->stop &&
           is_host_size(kernel, launch->blocks);
}

static int larger(int a, int b) {
    return a > b ? a : b;
}

// All but its blocks.
static KernelLaunch common_launch(const struct Joint *joint) {
    KernelLaunch common = {
        .family = "joint", .description = joint->description, .cluster_blocks = 1};
    int resident_threads = INT32_MAX;
    for (int i = 0; i < joint->count; i++) {
        const KernelLaunch *own = &joint->parts[i].launch;
        common.threads = larger(common.threads, own->threads);
        common.shared_bytes = larger(common.shared_bytes, own->shared_bytes);
        common.cluster_blocks = larger(common.cluster_blocks, own->cluster_blocks);
        // The part that needs the most registers sets the limit, and one that states none has none.
        int threads = larger(own->resident_blocks, 1) * own->threads;
        resident_threads = threads < resident_threads ? threads : resident_threads;
        common.waits_itself |= own->waits_itself;
        common.is_architecture_specific |= own->is_architecture_specific;
    }
    common.resident_blocks = larger(resident_threads / larger(common.threads, 1), 1);
    return common;
}

// How many of its blocks the GPU holds at once. Registers are not known before it is compiled.
static double blocks_in_a_wave(const DeviceTraits *device, const KernelLaunch *launch) {
    enum {
        RESERVED_BYTES = 1024,
        USUAL_THREADS = 512
    };
    int by_memory = device->all_shared_bytes / (launch->shared_bytes + RESERVED_BYTES);
    return fmax(1, fmin(by_memory, floor((double)USUAL_THREADS / launch->threads))) *
           device->multiprocessors;
}

// In a larger block a thread has fewer. A part's own bound says how few will do, and a reduction
// that keeps no row needs at most half of all.
static bool has_its_registers(const JointPart *part, const KernelLaunch *common,
                              const DeviceTraits *device) {
    const Node *node = part->kernel.node;
    int blocks = larger(part->launch.resident_blocks, 1);
    int most =
        node->kind == NODE_MAP && node_shrinks(node) ? THREAD_REGISTERS / 2 : THREAD_REGISTERS;
    return common->threads * most <= device->block_registers ||
           (common->threads <= blocks * part->launch.threads &&
            device->block_registers >= 64 << 10);
}

// Every block takes the room of the largest. That must cost less than the launch that it saves.
static bool is_worth_joining(const Lowering *lowering, const struct Joint *joint) {
    const DeviceTraits *device = lowering->device;
    const KernelLaunch common = common_launch(joint);
    double more_waves = 0;
    int parameters = 1;
    for (int i = 0; i < joint->count; i++) {
        const JointPart *part = &joint->parts[i];
        const KernelLaunch *own = &part->launch;
        if ((own->cluster_blocks > 1 && own->cluster_blocks != common.cluster_blocks) ||
            (own->threads != common.threads &&
             (!has_its_registers(part, &common, device) || own->threads % WARP_THREADS))) {
            return false;
        }
        double blocks = (double)plan_high_estimate(lowering->plan, own->blocks);
        more_waves +=
            blocks / blocks_in_a_wave(device, &common) - blocks / blocks_in_a_wave(device, own);
        parameters += part->kernel.tensors.count + part->kernel.sizes.count + 2;
    }
    return more_waves <= 1 && parameters <= CUDA_MAX_PARAMETERS;
}

static void add_part(struct Joint *joint, const Kernel *kernel, const KernelLaunch *launch) {
    joint->description = joint->count == 0 ? launch->description
                                           : work_format(kernel->code.work, "%s | %s",
                                                         joint->description, launch->description);
    int place = joint->count++;
    for (; place > 0 && joint->parts[place - 1].launch.shared_bytes < launch->shared_bytes;
         place--) {
        joint->parts[place] = joint->parts[place - 1];
    }
    joint->parts[place] = (JointPart){*kernel, *launch};
    // Neither outlives its caller.
    joint->parts[place].kernel.lowering = NULL;
    Node *node = WORK_NEW(kernel->code.work, Node, 1);
    *node = *kernel->node;
    joint->parts[place].kernel.node = node;
}

// The part's parameters, by the names that they have in the whole.
static const char *pass_parameters(Kernel *whole, const Kernel *part) {
    Text list = {whole->code.work};
    for (int i = 0; i < part->tensors.count; i++) {
        Tensor *tensor = part->tensors.items[i];
        text_append(&list, "%s%s", i ? ", " : "",
                    kernel_writes(part, tensor) ? kernel_written_tensor(whole, tensor)
                                                : kernel_tensor(whole, tensor));
    }
    for (int i = 0; i < part->sizes.count; i++) {
        text_append(&list, ", %s", kernel_size(whole, part->sizes.items[i]));
    }
    return text_string(&list);
}

// A part with fewer threads lets the other warps end, which its barriers then do not wait for.
static void emit_part(Scope *body, Kernel *whole, const KernelLaunch *common, JointPart part,
                      int number, const Expr *first) {
    const KernelLaunch *launch = &part.launch;
    Work *work = whole->code.work;
    part.kernel.lowering = whole->lowering;
    text_append(&whole->preamble, "#include \"%s.cu\"\nnamespace part%d {\n", launch->family,
                number);
    kernel_append_args(&whole->preamble, &part.kernel, launch->threads);
    text_append(&whole->preamble, "}\n");

    const char *own = work_format(work, "block - (unsigned)%s", emit_value(body, first));
    Scope *branch =
        open_block(body, work_format(work, "if (%s < (unsigned)%s && threadIdx.x < %d)", own,
                                     emit_value(body, launch->blocks), launch->threads));
    if (common->waits_itself && !launch->waits_itself) {
        emit_line(branch, "wait_for_turn();");
    }
    emit_line(branch, "const part%d::Args args = {%s};", number,
              pass_parameters(whole, &part.kernel));
    emit_line(branch, "run_%s(args, %s, shared);", launch->family, own);
    emit_line(branch, "return;");
    close_scope(branch);
    if (part.kernel.largest_integer) {
        kernel_assume_small(whole, part.kernel.largest_integer);
    }
}

static void write_joint(const struct Joint *joint, Kernel *whole, KernelLaunch *launch) {
    Graph *graph = whole->lowering->graph;
    *whole = kernel_begin(whole->lowering, whole->node);
    *launch = common_launch(joint);
    const Expr *cluster = expr_integer(graph, launch->cluster_blocks);
    const Expr *starts[MOST_PARTS + 1] = {expr_integer(graph, 0)};
    for (int i = 0; i < joint->count; i++) {
        const KernelLaunch *own = &joint->parts[i].launch;
        starts[i + 1] =
            expr_add(starts[i], expr_multiply(expr_ceil_divide(own->blocks, cluster), cluster));
    }
    launch->blocks = starts[joint->count];

    Scope *body = open_function(whole, "void run_parts(unsigned block, char *shared)");
    for (int i = 0; i < joint->count; i++) {
        emit_part(body, whole, launch, joint->parts[i], i, starts[i]);
    }
    if (launch->waits_itself) {
        emit_line(body, "wait_for_turn();");
    }
    close_scope(body);
}

bool join_last_launch(Kernel *kernel, KernelLaunch *launch) {
    const Lowering *lowering = kernel->lowering;
    KernelSet *set = lowering->kernels;
    if (!set->joint) {
        set->joint = WORK_NEW(lowering->graph->work, struct Joint, 1);
    }
    struct Joint *joint = set->joint;
    if (!can_be_part(kernel, launch)) {
        joint->count = 0;
        return false;
    }
    if (joint->count > 0 && joint->count < MOST_PARTS && plan_may_join(lowering->plan)) {
        add_part(joint, kernel, launch);
        if (is_worth_joining(lowering, joint)) {
            write_joint(joint, kernel, launch);
            return true;
        }
    }
    joint->count = 0;
    add_part(joint, kernel, launch);
    return false;
}
