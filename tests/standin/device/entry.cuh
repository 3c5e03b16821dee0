// Calls a kernel of any signature, and describes it to the driver.
#ifndef THIMBLE_STANDIN_ENTRY_CUH
#define THIMBLE_STANDIN_ENTRY_CUH

#include "language.cuh"

namespace standin {

typedef unsigned long long Word;

template <typename Type> struct Parameter {
    static_assert(sizeof(Type) == sizeof(Word), "every kernel parameter must be 8 bytes");
    static constexpr bool IS_POINTER = false;
};

template <typename Type> struct Parameter<Type *> { static constexpr bool IS_POINTER = true; };

template <int... INDICES> struct Indices {};
template <int COUNT, int... INDICES> struct CountTo : CountTo<COUNT - 1, COUNT - 1, INDICES...> {};
template <int... INDICES> struct CountTo<0, INDICES...> : Indices<INDICES...> {};

template <typename Function, Function *FUNCTION> struct Entry;

template <typename... Types, void (*FUNCTION)(Types...)> struct Entry<void(Types...), FUNCTION> {
    // The driver wrote the words, and checking each read would cost more than a small kernel does.
    template <int... INDICES>
    __attribute__((no_sanitize("address", "alignment"))) static void call(const Word *words,
                                                                          Indices<INDICES...>) {
        FUNCTION(*(const Types *)&words[INDICES]...);
    }

    static void run_thread(const Machine *running, const Word *words) {
        machine = running;
        call(words, CountTo<sizeof...(Types)>());
    }

    static const HostKernel *describe(const char *name, int most_threads) {
        static const bool is_pointer[] = {Parameter<Types>::IS_POINTER..., false};
        static HostKernel kernel;
        kernel = {name, most_threads, sizeof...(Types), is_pointer, run_thread};
        return &kernel;
    }
};

// The start of what -fsanitize=alignment passes to its handler.
struct AccessSite {
    const char *file;
    unsigned line;
    unsigned column;
    const void *type;
    unsigned char alignment_log2;
};

} // namespace standin

// Defined here so that alignment is checked in builds without a sanitizer's library too.
extern "C" __attribute__((visibility("hidden"), no_sanitize("address", "alignment"))) void
standin_report_misalignment(void *data, void *address) __asm__("__ubsan_handle_type_mismatch_v1");

extern "C" void standin_report_misalignment(void *data, void *address) {
    const standin::AccessSite *site = (const standin::AccessSite *)data;
    machine->fault("misaligned access at %s:%u: %p is not a multiple of %d", site->file, site->line,
                   address, 1 << site->alignment_log2);
}

#endif
