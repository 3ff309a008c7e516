#include "tool/common/link.h"

#include "base/numa.h"
#include "base/sysfs.h"

#define GIGA 1000000000ULL

static const struct {
    size_t gigatransfers; /* the whole part of what sysfs says, as in "2.5 GT/s PCIe" */
    size_t lane_bytes;    /* a second, after the line's encoding */
} generations[] = {
    {2, 5 * GIGA / 2 / 10},
    {5, 5 * GIGA / 10},
    {8, 8 * GIGA / 8 * 128 / 130},
    {16, 16 * GIGA / 8 * 128 / 130},
    {32, 32 * GIGA / 8 * 128 / 130},
    {64, 64 * GIGA / 8 * 242 / 256},
    {128, 128 * GIGA / 8 * 242 / 256},
};

static size_t read_number(const char *pci_address, const char *prefix, const char *file)
{
    char text[64];
    tr_sysfs_read(text, sizeof text, "/sys/bus/pci/devices/%s/%s%s", pci_address, prefix, file);
    return tr_sysfs_number(text, TR_LINK_UNKNOWN);
}

static tr_link_state read_state(const char *pci_address, const char *prefix)
{
    tr_link_state state = {TR_LINK_UNKNOWN, read_number(pci_address, prefix, "_link_width")};
    if (state.lanes == 0 || state.lanes > 32)
        state.lanes = TR_LINK_UNKNOWN;
    const size_t gigatransfers = read_number(pci_address, prefix, "_link_speed");
    for (size_t i = 0; i < TR_COUNT_OF(generations); i++) {
        if (generations[i].gigatransfers == gigatransfers)
            state.generation = i + 1;
    }
    return state;
}

/* A virtual machine may report a slot that is slower than the running link. Such a figure is
 * ignored. */
static size_t limit_by_slot(size_t maximum, size_t slot, size_t current)
{
    const bool credible = current != TR_LINK_UNKNOWN && slot >= current;
    return maximum != TR_LINK_UNKNOWN && credible ? tr_min(maximum, slot) : maximum;
}

tr_link tr_link_read(const char *pci_address)
{
    const tr_link_state current = read_state(pci_address, "current");
    const tr_link_state gpu = read_state(pci_address, "max");
    const tr_link_state slot = read_state(pci_address, "../max");
    tr_link link = {
        .current = current,
        .maximum.generation = limit_by_slot(gpu.generation, slot.generation, current.generation),
        .maximum.lanes = limit_by_slot(gpu.lanes, slot.lanes, current.lanes),
        .ceiling = TR_LINK_UNKNOWN,
        .numa_node = (size_t)tr_numa_node_of_device(pci_address), /* unknown stays unknown */
    };
    if (link.maximum.generation != TR_LINK_UNKNOWN && link.maximum.lanes != TR_LINK_UNKNOWN)
        link.ceiling = generations[link.maximum.generation - 1].lane_bytes * link.maximum.lanes;
    return link;
}
