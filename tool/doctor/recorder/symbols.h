/* Names for addresses of code in this process. Only for the holder of the trace file's lock. */
#ifndef TR_TOOL_DOCTOR_RECORDER_SYMBOLS_H
#define TR_TOOL_DOCTOR_RECORDER_SYMBOLS_H

#include <stddef.h>
#include <stdint.h>

typedef struct tr_symbol {
    const char *module;   /* the file's name, without its folder */
    const char *function; /* mangled; empty if the file does not tell */
    uintptr_t offset;     /* as addr2line takes it */
} tr_symbol;

/* The strings last as long as the process. */
tr_symbol tr_symbols_find(uintptr_t address);

/* A C++ name as people write it; any other as it is. */
const char *tr_symbols_demangle(const char *name);

#endif
