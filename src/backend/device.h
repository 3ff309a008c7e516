/* What the library and its programs ask of devices beyond tailrace/device.h. */
#ifndef TR_BACKEND_DEVICE_H
#define TR_BACKEND_DEVICE_H

#include <tailrace/device.h>

/* Sets `info->struct_size` too. `number` may be NULL. */
tailrace_status tr_device_describe_current(int *number, tailrace_device_info *info);

#endif
