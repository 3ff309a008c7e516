/* Pins and packs the ranges of a source, as a plan says. */
#ifndef TR_WEIGHTS_HOLD_H
#define TR_WEIGHTS_HOLD_H

#include "weights/source.h"

/* Pins the groups that have this holding. One that the system refuses to pin is marked so in the
 * source's facts, and its holding becomes the one that needs no pin. Gives whether none was. */
bool tr_hold_pinned(const tr_scope *scope, tr_source *source, tailrace_holding holding,
                    tailrace_holding *holdings);

/* Packs into pinned memory while the source's total stays within `pinned_bytes`. */
tailrace_status tr_hold_packed(tr_source *source, const tailrace_holding *holdings,
                               size_t pinned_bytes);

/* Undoes both. No work may still read the ranges. Needs no scope. */
void tr_hold_end(tr_source *source);

#endif
