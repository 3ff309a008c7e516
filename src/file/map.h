/* Writing a file through a mapping of it.
 *
 * A file system takes one write to a file at a time, so write() runs at the speed of one core.
 * Page faults run in parallel. Where the page cache has huge pages, the team fills a mapping
 * several times faster; with small pages it is slower, and so is not used. */
#ifndef TR_FILE_MAP_H
#define TR_FILE_MAP_H

#include <tailrace/device.h>
#include <tailrace/file.h>

#include "base/util.h"

#define TR_FILE_MAP_MIN_BYTES (16 * TR_MIB)

/* One write keeps no more than this much of the file resident in the process. */
#define TR_FILE_MAP_RESIDENT_BYTES (128 * TR_MIB)

typedef struct tr_file_map {
    char *address; /* of the range; NULL if it is not mapped */
    size_t bytes;
    size_t lead_in; /* mapped before the range, from the start of its first huge page */
} tr_file_map;

/* Over a coherent link, the GPU itself would store to the file's pages. */
static inline bool tr_file_map_suits(const tailrace_device_info *device)
{
    return device->backend == TAILRACE_BACKEND_HOST || !device->host_page_tables;
}

/* Maps a range of a file that was made here, and allocates it on the disk, so that no store can
 * find that full. The file grows to hold it. False if write() is the better way, or the only one.
 */
bool tr_file_map_open(tailrace_file *file, uint64_t offset, size_t bytes, tr_file_map *map);
void tr_file_map_close(tr_file_map *map);

/* Has the page cache make the huge pages of a part of the range. No byte changes. */
void tr_file_map_prepare(const tr_file_map *map, size_t offset, size_t bytes);

/* Puts a part's pages into the process, ready for stores. False if one cannot be made. */
bool tr_file_map_populate(const tr_file_map *map, size_t offset, size_t bytes);

/* Takes them out again. The page cache keeps their bytes. */
void tr_file_map_drop(const tr_file_map *map, size_t offset, size_t bytes);

#endif
