// Several steps in one launch, none of which reads what another writes. Each has a range of the
// blocks, and runs its own family's body there.
//
// Args has:
//   void run_parts(unsigned block, char *shared)
#ifndef THIMBLE_JOINT_CU
#define THIMBLE_JOINT_CU

#include "body.cuh"

template <class Args> DEVICE void run_joint(const Args &args, unsigned block, char *shared) {
    args.run_parts(block, shared);
}

#endif
