/* What the parts of `tailrace load` share. A call that returns false has said why. */
#ifndef TR_TOOL_COMMANDS_LOAD_H
#define TR_TOOL_COMMANDS_LOAD_H

#include <tailrace/device.h>
#include <tailrace/tensors.h>

#include "base/list.h"

/* One argument: a file, an index or a folder. */
typedef struct tr_load_input {
    const char *path;
    tailrace_tensors *tensors;
    size_t *chosen; /* indices */
    size_t count;
    size_t bytes;
    bool is_pipe;

    void **addresses;
    tailrace_buffer *buffer;
} tr_load_input;

typedef enum tr_load_limit {
    TR_LOAD_LIMIT_PIPE,
    TR_LOAD_LIMIT_STORAGE,
    TR_LOAD_LIMIT_SET_UP, /* allocating, and making the ring and the team */
    TR_LOAD_LIMIT_CPU,
    TR_LOAD_LIMIT_LINK,
} tr_load_limit;

/* What was seen of a load. Rates are in bytes a second, and 0 where they are not known. */
typedef struct tr_load_facts {
    size_t bytes, cold_bytes, direct_bytes, pipe_bytes;
    double seconds;
    double steady_rate; /* once the bytes were flowing */
    double link_rate;   /* of a copy from pinned memory */
} tr_load_facts;

typedef struct tr_load {
    TR_LIST(tr_load_input) inputs;
    bool list_only, verify;

    int device_number;
    tailrace_device_info device;
    double start_seconds; /* of the back end; not part of the load's */
    tr_load_facts facts;
} tr_load;

tr_load_limit tr_load_judge(const tr_load_facts *facts);

/* Takes about 20 ms. Returns 0 if there is no memory for the measurement. */
double tr_load_probe_link(void);

/* Copies the tensors back from the device, and compares them with a new read of the file. */
bool tr_load_verify(const tr_load_input *input);

void tr_load_print(const tr_load *load);
void tr_load_print_json(const tr_load *load);

#endif
