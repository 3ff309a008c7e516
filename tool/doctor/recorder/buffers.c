#include "tool/doctor/recorder/buffers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/list.h"
#include "base/util.h"
#include "tool/doctor/recorder/cupti_library.h"
#include "tool/doctor/recorder/records.h"

#define BUFFER_BYTES (512 * TR_KIB)
#define FIRST_SPARES 8
#define MAX_SPARES 64

typedef struct buffer {
    uint8_t *bytes;
    size_t used;
} buffer;

typedef TR_LIST(buffer) buffer_list;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *spares[MAX_SPARES];
static size_t spare_count;
static buffer_list filled;
static atomic_size_t dropped;

static uint8_t *make_buffer(void)
{
    void *bytes = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    return bytes == MAP_FAILED ? NULL : bytes;
}

static void recycle(buffer old)
{
    if (!old.bytes)
        return;
    memset(old.bytes, 0, BUFFER_BYTES);
    pthread_mutex_lock(&lock);
    const bool kept = spare_count < MAX_SPARES;
    if (kept)
        spares[spare_count++] = old.bytes;
    pthread_mutex_unlock(&lock);
    if (!kept)
        munmap(old.bytes, BUFFER_BYTES);
}

static void CUPTIAPI lend(uint8_t **bytes, size_t *size, size_t *max_records)
{
    pthread_mutex_lock(&lock);
    uint8_t *spare = spare_count > 0 ? spares[--spare_count] : NULL;
    pthread_mutex_unlock(&lock);
    *bytes = spare ? spare : make_buffer();
    *size = *bytes ? BUFFER_BYTES : 0;
    *max_records = 0;
}

static void CUPTIAPI take_back(CUcontext context, uint32_t stream, uint8_t *bytes, size_t size,
                               size_t used)
{
    (void)size;
    size_t lost = 0;
    tr_cupti.cuptiActivityGetNumDroppedRecords(context, stream, &lost);
    pthread_mutex_lock(&lock);
    const bool kept = TR_LIST_ADD(filled, (buffer){bytes, used});
    pthread_mutex_unlock(&lock);
    atomic_fetch_add(&dropped, lost + !kept);
    if (!kept)
        recycle((buffer){bytes, used});
}

CUptiResult tr_buffers_register(void)
{
    for (size_t i = 0; i < FIRST_SPARES; i++)
        recycle((buffer){.bytes = make_buffer()});
    uint8_t is_zeroed = 1;
    size_t size = sizeof is_zeroed;
    tr_cupti.cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &size,
                                       &is_zeroed);
    return tr_cupti.cuptiActivityRegisterCallbacks(lend, take_back);
}

void tr_buffers_write(FILE *file)
{
    pthread_mutex_lock(&lock);
    const buffer_list batch = filled;
    filled = (buffer_list){0};
    pthread_mutex_unlock(&lock);

    for (size_t i = 0; i < batch.count; i++) {
        const buffer one = batch.items[i];
        CUpti_Activity *record = NULL;
        while (file &&
               tr_cupti.cuptiActivityGetNextRecord(one.bytes, one.used, &record) == CUPTI_SUCCESS)
            tr_records_write(record, file);
        recycle(one);
    }
    free(batch.items);
    const size_t lost = atomic_exchange(&dropped, 0);
    if (file && lost)
        tr_records_write_loss(lost, file);
}
