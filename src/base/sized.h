/* Public structs start with their size, so that callers built against other versions work.
 * A field added later must start at or past the old sizeof: padding holds garbage. */
#ifndef TR_BASE_SIZED_H
#define TR_BASE_SIZED_H

#include <stddef.h>

#include <tailrace/status.h>

/* Refuses a size that no release gave the struct, such as that of a pointer. The next two check
 * this themselves; call it before long work whose result goes into the struct. */
tailrace_status tr_sized_check(const void *theirs, const char *type, size_t our_size);

/* Copies the caller's struct, which may be NULL, into ours. Fields that it lacks are zero. Fields
 * that we lack must be zero, since we could not honour them. */
tailrace_status tr_sized_read(const void *theirs, const char *type, size_t our_size, void *ours);

/* Copies as much of ours as the caller's struct holds, and zeroes the rest of it. */
tailrace_status tr_sized_write(const void *ours, const char *type, size_t our_size, void *theirs);

#define TR_SIZED_CHECK(type, theirs) tr_sized_check(theirs, #type, sizeof(type))
#define TR_SIZED_READ(type, theirs, ours) tr_sized_read(theirs, #type, sizeof(type), ours)
#define TR_SIZED_WRITE(type, ours, theirs) tr_sized_write(ours, #type, sizeof(type), theirs)

#endif
