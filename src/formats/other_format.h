/* The files that people most often take for an array's. */
#ifndef TR_FORMATS_OTHER_FORMAT_H
#define TR_FORMATS_OTHER_FORMAT_H

#include <stddef.h>

/* Words to follow "it seems to be", from a file's first 12 bytes; NULL if they tell nothing. */
const char *tr_other_format_name(const void *file, size_t bytes);

#endif
