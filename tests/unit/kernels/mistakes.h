// The mistakes that mistakes.cu can make. The test puts this text in front of it.
typedef enum Mistake {
    NO_MISTAKE,
    // These leave NaN in the output.
    NO_BARRIER,
    NO_WAIT,
    NO_COMMIT,
    WAIT_TOO_SHORT,
    STAGE_REUSED_EARLY,
    // These abort.
    MISALIGNED_LOAD,
    MISALIGNED_STORE,
    MISALIGNED_COPY,
    COPY_PAST_SHARED,
    STORE_PAST_SHARED,
    MISALIGNED_MATRIX,
    PARTIAL_WARP,
    DIVERGED_WARP,
    LOAD_PAST_GLOBAL
} Mistake;
