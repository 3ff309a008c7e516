/* CUPTI's functions. The recorder links no CUPTI, so that one build serves CUDA 12 and 13, and so
 * that it never brings a second CUPTI into a program that has its own. */
#ifndef TR_TOOL_DOCTOR_RECORDER_CUPTI_LIBRARY_H
#define TR_TOOL_DOCTOR_RECORDER_CUPTI_LIBRARY_H

#include <stdbool.h>

#include <cupti.h>

#define TR_CUPTI_FUNCTIONS(X)                                                                      \
    X(cuptiActivityEnable)                                                                         \
    X(cuptiActivityFlushAll)                                                                       \
    X(cuptiActivityGetNextRecord)                                                                  \
    X(cuptiActivityGetNumDroppedRecords)                                                           \
    X(cuptiActivityRegisterCallbacks)                                                              \
    X(cuptiActivitySetAttribute)                                                                   \
    X(cuptiEnableCallback)                                                                         \
    X(cuptiGetCallbackName)                                                                        \
    X(cuptiGetResultString)                                                                        \
    X(cuptiGetStreamIdEx)                                                                          \
    X(cuptiGetVersion)                                                                             \
    X(cuptiSetThreadIdType)                                                                        \
    X(cuptiSubscribe)

typedef struct tr_cupti_library {
#define TR_CUPTI_FIELD(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    TR_CUPTI_FUNCTIONS(TR_CUPTI_FIELD)
#undef TR_CUPTI_FIELD
    /* These are NULL before CUPTI 12.8. */
    CUptiResult (*cuptiActivityEnableDriverApi)(CUpti_CallbackId call, uint8_t enable);
    CUptiResult (*cuptiActivityEnableRuntimeApi)(CUpti_CallbackId call, uint8_t enable);
} tr_cupti_library;

extern tr_cupti_library tr_cupti;

/* Fills in `tr_cupti`, from the places that docs/install.md lists. False if none has CUPTI. */
bool tr_cupti_load(void);

#endif
