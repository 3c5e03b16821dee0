// Gaussian elimination with partial pivoting. A block takes a matrix, and each warp some rows.
//
// Args has: THREADS; TEAM, which is 32; TEAM_STRIDE, which is 1; Real; int side();
//   const Real *matrices(); Real *determinants(); Real *copies(), or null to use shared memory
#ifndef THIMBLE_DETERMINANT_CU
#define THIMBLE_DETERMINANT_CU

#include "team.cuh"

// Each warp finds it by itself, which needs no barrier.
template <class Args, class Real>
DEVICE int find_pivot_row(const Args &args, const Real *corner, int rows) {
    Real own = -1;
    long long place = 0;
    for (int row = threadIdx.x % Args::TEAM; row < rows; row += Args::TEAM) {
        const Real size = fabs(corner[row * args.side()]);
        if (size > own) {
            own = size;
            place = row;
        }
    }
    Real largest = own;
    join_team<Greatest, 1>(args, &largest, nullptr);
    place = own == largest ? place : rows;
    join_team<Least, 1>(args, &place, nullptr);
    return (int)place;
}

template <class Args> DEVICE void run_determinant(const Args &args, unsigned block, char *shared) {
    typedef typename Args::Real Real;
    const int side = args.side();
    const long long start = (long long)block * side * side;
    Real *corner = args.copies() ? args.copies() + start : (Real *)shared;
    for (int i = threadIdx.x; i < side * side; i += Args::THREADS) {
        corner[i] = args.matrices()[start + i];
    }
    double determinant = 1;
    for (int left = side; left > 0 && determinant != 0; left--, corner += side + 1) {
        block_barrier();
        const int chosen = find_pivot_row(args, corner, left);
        const Real pivot = corner[chosen * side];
        determinant *= chosen ? -pivot : pivot;
        // The first column stays as it is, since other warps may still be searching it.
        for (int column = 1 + threadIdx.x; chosen && column < left; column += Args::THREADS) {
            const Real moved = corner[chosen * side + column];
            corner[chosen * side + column] = corner[column];
            corner[column] = moved;
        }
        block_barrier();
        for (int row = 1 + threadIdx.x / Args::TEAM; row < left;
             row += Args::THREADS / Args::TEAM) {
            const Real ratio = corner[row == chosen ? 0 : row * side] / pivot;
            for (int column = 1 + threadIdx.x % Args::TEAM; column < left; column += Args::TEAM) {
                corner[row * side + column] -= ratio * corner[column];
            }
        }
    }
    if (threadIdx.x == 0) {
        args.determinants()[block] = (Real)determinant;
    }
}

#endif
