/* A thread's stack and samples, and the code that they refer to. */
#pragma once

#include <glib.h>

#include "lib/arch/arch.h"

typedef struct {
    const char *function;
    const char *file;
    int line;
} SourceFrame;

/* One code address, shared by every frame that is there. */
typedef struct CodeLocation {
    uint64_t address;
    const char *module; /* A path; NULL for code that is in no file. */
    const char *build_id;
    uint64_t offset;          /* The address as the module's own file has it. */
    uint64_t function_offset; /* 0 if not known. */
    const char *function;
    bool is_return_address;
    bool is_frame; /* Not only a sample. */
    bool in_gpu_runtime;
    bool is_runtime_internal;          /* A language runtime's own code. */
    bool is_runtime_dispatch;          /* The part of that which only passes calls on. */
    const struct UnwindRule *rule;     /* For unwinding from here; may be NULL. */
    const struct CodeLocation *callee; /* What was called here in another module; may be NULL. */
    GArray *source; /* SourceFrame, innermost first; all but the last are inlined. May be NULL. */
} CodeLocation;

typedef struct {
    CodeLocation *location;
    uint64_t sp;
    bool is_guessed; /* Found by searching the stack. */
    bool returns_from_signal;
    int signal; /* 0 if not known. */
} Frame;

/* A frame in the program's own language. */
typedef struct {
    SourceFrame source;
    uint64_t anchor; /* An address in the native frame that runs it; 0 if not known. */
    bool is_standard_library;
    bool is_installed_package;
} RuntimeFrame;

typedef struct {
    Registers registers;
    GBytes *memory;         /* From the stack pointer up. */
    GArray *frames;         /* Frame, innermost first; NULL until it is unwound. */
    GArray *runtime_frames; /* RuntimeFrame, innermost first; NULL for none. */
    bool is_complete;
    Registers caller; /* As they were when the program called the C library. */
} Stack;

typedef struct {
    Registers registers;
    bool in_kernel;
    bool in_call; /* In a system call, or just back from one. */
    bool in_vdso;
    bool reads_clock;
    bool hints_spin; /* At an instruction that only wait loops use. */
} Sample;

typedef struct {
    CodeLocation *location;
    unsigned samples;
} HotSpot;

void stack_clear(Stack *stack);
