/* A GPU's PCIe link, as sysfs tells it. A virtual machine may hide any part. */
#ifndef TR_TOOL_COMMON_LINK_H
#define TR_TOOL_COMMON_LINK_H

#include <stddef.h>
#include <stdint.h>

#define TR_LINK_UNKNOWN SIZE_MAX

typedef struct tr_link_state {
    size_t generation;
    size_t lanes;
} tr_link_state;

typedef struct tr_link {
    tr_link_state current; /* an idle link shifts down to save power */
    tr_link_state maximum; /* that both the GPU and its slot can do */
    /* Bytes a second in each direction at the maximum, before the packets' own overhead. */
    size_t ceiling;
    size_t numa_node;
} tr_link;

tr_link tr_link_read(const char *pci_address);

#endif
