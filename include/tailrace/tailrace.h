/* Tailrace moves data between ordinary memory and an NVIDIA GPU at the speed of the link.
 *
 * Rules that hold for every function:
 *  - There is no set-up call. The first call that needs a back end picks it: CUDA where a GPU is
 *    found, otherwise the host, where "device" memory is ordinary memory and streams are threads.
 *  - Any thread may call any function. An object must not be destroyed while another call uses it.
 *  - Work goes to the calling thread's current CUDA context, which is left as it was found. A
 *    thread with none uses the primary context of the device that the option "device" names.
 *  - Outputs come last, and are written only on success.
 *  - A struct that starts with `struct_size` may grow in later versions: set that field to its
 *    sizeof. In a struct of options, zero means the default.
 *
 * What Tailrace does in your process:
 *  - Loading it starts no thread and no CUDA. Idle workers sleep. Its threads block all signals
 *    but faults, and it installs no handler.
 *  - Only tailrace_device_wait disturbs another thread's graph capture, as in CUDA.
 *  - After cudaDeviceReset, older objects give TAILRACE_ERROR_CONTEXT_LOST and can still be
 *    destroyed. New work runs.
 *  - A child that is forked after CUDA has started gets TAILRACE_ERROR_FORKED. The host back end
 *    works in a child.
 *  - exit and dlclose are safe at any time. The library stays loaded, and has no exit handler.
 *  - Copies of Tailrace that were built from the same sources, shared or static, share their
 *    threads, memory, budgets and options. Copies of other builds keep apart, and cannot use
 *    each other's objects.
 *  - In a green context, work goes to the stream that is named, or to that context's default
 *    stream. The buffers, events and streams that Tailrace makes there, a pipeline's too, belong
 *    to the device's primary context. */
#ifndef TAILRACE_TAILRACE_H
#define TAILRACE_TAILRACE_H

#include <tailrace/async.h>
#include <tailrace/async_copy.h>
#include <tailrace/batch.h>
#include <tailrace/buffer.h>
#include <tailrace/convert.h>
#include <tailrace/copy.h>
#include <tailrace/device.h>
#include <tailrace/dtype.h>
#include <tailrace/file.h>
#include <tailrace/frames.h>
#include <tailrace/kernel.h>
#include <tailrace/nd.h>
#include <tailrace/option.h>
#include <tailrace/packed.h>
#include <tailrace/pipeline.h>
#include <tailrace/pool.h>
#include <tailrace/rows.h>
#include <tailrace/snapshot.h>
#include <tailrace/status.h>
#include <tailrace/stream.h>
#include <tailrace/strided.h>
#include <tailrace/tensors.h>
#include <tailrace/version.h>
#include <tailrace/weights.h>

#endif
