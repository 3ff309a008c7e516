#include "weights/source.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/size.h"
#include "copy/copy.h"
#include "file/file.h"
#include "weights/mappings.h"

#define MAX_COUNT ((size_t)1 << 20)

/* No address space is larger. Below it, no sum overflows. */
#define MAX_BYTES ((size_t)1 << 56)

/* The widest load of a kernel. */
#define IN_PLACE_ALIGNMENT 16

typedef struct survey {
    const tr_scope *scope;
    tr_source *source;
    bool can_pin;
    tr_mappings mappings;
    size_t total_bytes;
} survey;

static tailrace_status no_memory(void)
{
    return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to list the weights");
}

static tailrace_status note_file(tr_source *source, tailrace_file *file, tr_source_file **noted)
{
    for (*noted = source->files; *noted; *noted = (*noted)->next) {
        if ((*noted)->file == file)
            return TAILRACE_OK;
    }
    *noted = calloc(1, sizeof **noted);
    if (!*noted)
        return no_memory();
    **noted = (tr_source_file){source->files, .file = file};
    source->files = *noted;
    fstat(file->fd, &(*noted)->facts);
    return TAILRACE_OK;
}

/* NULL if the mapping's path no longer leads to its file. */
static const tr_source_file *file_behind(tr_source *source, const tr_mapping *mapping)
{
    struct stat facts;
    if (stat(mapping->path, &facts) != 0 || !S_ISREG(facts.st_mode) ||
        facts.st_ino != mapping->inode)
        return NULL;
    tr_source_file *noted;
    for (noted = source->files; noted; noted = noted->next) {
        if (noted->facts.st_ino == facts.st_ino && noted->facts.st_dev == facts.st_dev)
            return noted;
    }
    tailrace_file *file;
    if (tailrace_file_open(mapping->path, &file) != TAILRACE_OK)
        return NULL;
    if (!tr_is_same_file(&facts, file->fd) || note_file(source, file, &noted) != TAILRACE_OK) {
        tailrace_file_close(file);
        return NULL;
    }
    noted->ours = true;
    return noted;
}

static tailrace_status survey_file(survey *s, tr_source_range *range)
{
    const tailrace_weight_range given = range->given;
    if (given.address)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "it has both an address and a file");
    if (!given.file->seekable)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "%s is a pipe, which can be read only once",
                       given.file->name);
    TR_TRY(tr_file_check((tailrace_file_range){given.file, given.offset, NULL, given.bytes}, true));
    tr_source_file *noted;
    TR_TRY(note_file(s->source, given.file, &noted));
    range->file = noted;
    range->position = given.file->base + given.offset;
    range->pinning = s->can_pin ? TR_PIN_FILE : TR_PIN_NEVER;
    return TAILRACE_OK;
}

static tailrace_status survey_memory(survey *s, tr_source_range *range)
{
    const tailrace_weight_range given = range->given;
    tr_place place;
    TR_TRY(tr_range_locate(s->scope, given.address, given.bytes, "source", &place));
    if (!tr_space_is_host(place.space))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "it is not in host memory");
    range->position = (uintptr_t)given.address;
    if (place.space == TR_SPACE_PINNED) {
        range->pinning = given.bytes <= place.extent ? TR_PIN_NEEDLESS : TR_PIN_NEVER;
        range->pinned = given.bytes <= place.extent ? given.address : NULL;
        return TAILRACE_OK;
    }
    const tr_mapping *mapping = tr_mappings_find(&s->mappings, given.address, given.bytes);
    const tr_mapping_kind kind = mapping ? mapping->kind : TR_MAPPING_OTHER;
    if (kind == TR_MAPPING_ANONYMOUS)
        range->pinning = TR_PIN_WRITABLE;
    if (kind == TR_MAPPING_SHARED)
        range->pinning = TR_PIN_READ_ONLY;
    if (kind == TR_MAPPING_CLEAN_FILE)
        range->file = file_behind(s->source, mapping);
    if (kind == TR_MAPPING_CLEAN_FILE && range->file) {
        range->pinning = TR_PIN_FILE;
        range->position += mapping->offset - mapping->start;
    }
    return TAILRACE_OK;
}

static tailrace_status survey_range(survey *s, tr_source_range *range, tr_group_facts *facts)
{
    const size_t bytes = range->given.bytes;
    range->at = facts->bytes;
    if (bytes == 0) {
        range->pinning = TR_PIN_NEEDLESS;
        return TAILRACE_OK;
    }
    if (bytes > MAX_BYTES - s->total_bytes)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the weights are past the limit of %s",
                       tr_format_size(MAX_BYTES).text);
    s->total_bytes += bytes;
    TR_TRY(range->given.file ? survey_file(s, range) : survey_memory(s, range));
    facts->bytes += tr_round_up(bytes, TR_WEIGHTS_ALIGNMENT);
    facts->pin_bytes += range->pinned ? 0 : bytes;
    facts->can_pin &= range->pinning != TR_PIN_NEVER;
    facts->in_file |= range->given.file != NULL;
    facts->aligned &= range->position % IN_PLACE_ALIGNMENT == 0;
    return TAILRACE_OK;
}

static tailrace_status survey_groups(survey *s, const tailrace_weight_group *groups)
{
    tr_source *source = s->source;
    for (size_t i = 0; i < source->count; i++) {
        source->groups[i] =
            (tr_source_group){source->ranges + source->range_count, groups[i].count, true};
        source->facts[i] = (tr_group_facts){.can_pin = true, .aligned = true};
        for (size_t j = 0; j < groups[i].count; j++) {
            tr_source_range *range = &source->ranges[source->range_count++];
            range->given = groups[i].ranges[j];
            const tailrace_status status = survey_range(s, range, &source->facts[i]);
            if (status != TAILRACE_OK) {
                tr_error_prefix("range %zu of group %zu", j, i);
                return status;
            }
        }
    }
    return TAILRACE_OK;
}

static tailrace_status make_lists(const tailrace_weights_options *options, tr_source *source)
{
    const tailrace_status invalid = TAILRACE_ERROR_INVALID_ARGUMENT;
    if (options->count > MAX_COUNT)
        return TR_FAIL(invalid, "the groups are past the limit of %zu", MAX_COUNT);
    if (options->count > 0 && !options->groups)
        return TR_FAIL(invalid, "the groups are NULL");
    size_t ranges = 0;
    size_t most = 0;
    for (size_t i = 0; i < options->count; i++) {
        const tailrace_weight_group group = options->groups[i];
        if (group.count > 0 && !group.ranges)
            return TR_FAIL(invalid, "the ranges of group %zu are NULL", i);
        if (group.count > MAX_COUNT - ranges)
            return TR_FAIL(invalid, "the ranges are past the limit of %zu", MAX_COUNT);
        ranges += group.count;
        most = tr_max(most, group.count);
    }
    source->count = options->count;
    source->groups = calloc(options->count + 1, sizeof *source->groups);
    source->facts = calloc(options->count + 1, sizeof *source->facts);
    source->ranges = calloc(ranges + 1, sizeof *source->ranges);
    source->copies = calloc(most + 1, sizeof *source->copies);
    source->reads = calloc(most + 1, sizeof *source->reads);
    return source->groups && source->facts && source->ranges && source->copies && source->reads
               ? TAILRACE_OK
               : no_memory();
}

tailrace_status tr_source_open(const tr_scope *scope, const tailrace_weights_options *options,
                               tr_source *source)
{
    TR_TRY(make_lists(options, source));
    survey s = {scope, source,
                .can_pin = scope->backend->pin && tr_scope_device(scope)->registers_memory};
    if (s.can_pin)
        s.mappings = tr_mappings_read();
    const tailrace_status status = survey_groups(&s, options->groups);
    tr_mappings_free(&s.mappings);
    return status;
}

void tr_source_close(tr_source *source)
{
    for (tr_source_file *file = source->files, *next; file; file = next) {
        next = file->next;
        if (file->ours)
            tailrace_file_close(file->file);
        free(file);
    }
    free(source->reads);
    free(source->copies);
    free(source->ranges);
    free(source->facts);
    free(source->groups);
}

static tailrace_status check_file(const tr_source_file *file)
{
    const struct stat *then = &file->facts;
    struct stat now;
    if (fstat(file->file->fd, &now) == 0 && now.st_size == then->st_size &&
        now.st_mtim.tv_sec == then->st_mtim.tv_sec && now.st_mtim.tv_nsec == then->st_mtim.tv_nsec)
        return TAILRACE_OK;
    return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "%s has changed while weights are streamed from it",
                   file->file->name);
}

tailrace_status tr_source_check(const tr_source_group *group)
{
    const tr_source_file *checked = NULL;
    for (size_t i = 0; i < group->count; i++) {
        const tr_source_range *range = &group->ranges[i];
        if (range->file && range->file != checked && !range->packed) {
            checked = range->file;
            TR_TRY(check_file(checked));
        }
    }
    return TAILRACE_OK;
}

tailrace_status tr_source_read(const tr_source_range *range, void *dst, void *stream)
{
    const tailrace_weight_range given = range->given;
    if (given.bytes == 0)
        return TAILRACE_OK;
    if (range->packed)
        return tailrace_unpack(dst, range->packed, stream);
    if (given.file && !range->pinned)
        return tailrace_file_read(given.file, given.offset, dst, given.bytes, stream);
    return tailrace_memcpy_async(dst, range->pinned ? range->pinned : given.address, given.bytes,
                                 stream);
}

tailrace_status tr_source_send(tr_source *source, const tr_source_group *group, char *device,
                               void *stream)
{
    size_t copies = 0;
    size_t reads = 0;
    for (size_t i = 0; i < group->count; i++) {
        const tr_source_range *range = &group->ranges[i];
        const tailrace_weight_range given = range->given;
        char *dst = device + range->at;
        if (range->pinned || range->packed || given.bytes == 0)
            TR_TRY(tr_source_read(range, dst, stream));
        else if (given.file)
            source->reads[reads++] =
                (tailrace_file_range){given.file, given.offset, dst, given.bytes};
        else
            source->copies[copies++] = (tailrace_copy_range){dst, given.address, given.bytes};
    }
    const tailrace_batch_options options = {.struct_size = sizeof options, .stream = stream};
    TR_TRY(tailrace_memcpy_batch(source->copies, copies, &options));
    return tailrace_file_read_batch(source->reads, reads, &options);
}
