/* Host memory by the page. */
#ifndef TR_MEMORY_PAGES_H
#define TR_MEMORY_PAGES_H

#include <stdbool.h>
#include <stddef.h>

#include <tailrace/status.h>

size_t tr_page_bytes(void);

/* Maps zeroed, untouched memory: on huge pages, if it can fill one and the option allows. */
tailrace_status tr_pages_map(size_t bytes, void **address);
void tr_pages_unmap(void *address, size_t bytes);

/* Gives the range its pages now, on all of the team's threads. No byte changes. */
void tr_pages_populate(void *address, size_t bytes);

/* Whether the page at the address is mapped, but not in memory. */
bool tr_page_is_absent(const void *address);

/* Whether a range seems to have no pages in memory, judged by a few. One of less than 8 MiB is not
 * worth asking about, and counts as present. */
bool tr_pages_absent(const void *address, size_t bytes);

/* For a range that is about to be overwritten: if its pages are absent, the team faults them in,
 * which is faster than block by block. No byte changes. */
void tr_pages_prepare(void *address, size_t bytes);

/* Has a mapped file's pages read in one go. */
void tr_pages_read_ahead(const void *address, size_t bytes);

#endif
