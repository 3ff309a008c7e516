/* Whether the machine lets copies run at full speed: first the facts, then what they mean. */
#ifndef TR_TOOL_DOCTOR_MACHINE_MACHINE_H
#define TR_TOOL_DOCTOR_MACHINE_MACHINE_H

#include <tailrace/device.h>

#include "base/host.h"
#include "tool/common/json.h"
#include "tool/common/link.h"

/* SIZE_MAX stands for what is unknown or unlimited. */
typedef struct tr_machine {
    tailrace_device_info device;
    tr_link link;         /* `current` is the best that was seen while copies ran */
    double upload_rate;   /* bytes a second, from pinned memory; 0 if not measured */
    char unmeasured[256]; /* why not */
    size_t numa_nodes;
    size_t near_cpus;     /* of the affinity mask, on the GPU's node */
    size_t numa_distance; /* from the GPU's node to the farthest CPU of the mask; 10 is local */
    tr_host host;
    size_t locked_limit; /* ulimit -l, in bytes */
    char huge_pages[16]; /* "always", "madvise", "never", or empty */
} tr_machine;

/* Keeps the link busy for a moment. Reports a failure. */
bool tr_machine_survey(tr_machine *machine);

typedef enum tr_verdict {
    TR_VERDICT_OK,
    TR_VERDICT_UNKNOWN,
    TR_VERDICT_WARNING,
} tr_verdict;

typedef struct tr_check {
    const char *id;
    tr_verdict verdict;
    char detail[320];
    const char *fix; /* with a warning; or NULL */
} tr_check;

enum {
    TR_CHECK_LINK,
    TR_CHECK_NUMA,
    TR_CHECK_CPU_QUOTA,
    TR_CHECK_PINNING,
    TR_CHECK_HUGE_PAGES,
    TR_CHECK_COUNT,
};

typedef struct tr_checks {
    tr_check all[TR_CHECK_COUNT];
} tr_checks;

tr_checks tr_machine_judge(const tr_machine *machine);

void tr_machine_print(const tr_machine *machine, FILE *stream);
void tr_machine_write(const tr_machine *machine, tr_json *json);

#endif
