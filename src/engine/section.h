/* A transfer numbers its bytes from 0, as if they lay in one row. A section is a run of them. */
#ifndef TR_ENGINE_SECTION_H
#define TR_ENGINE_SECTION_H

#include <stddef.h>

typedef struct tr_section {
    size_t offset;
    size_t bytes;
    char *staged; /* where the byte at `offset` is staged; NULL if the transfer is not staged */
} tr_section;

#endif
