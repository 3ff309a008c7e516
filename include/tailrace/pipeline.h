/* Runs a kernel over arrays of any size, in memory of any kind: chunk by chunk, with copies and
 * kernels overlapped, inside a budget of device memory. See docs/pipeline.md.
 * One thread at a time may use a pipeline. */
#ifndef TAILRACE_PIPELINE_H
#define TAILRACE_PIPELINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tailrace/batch.h>
#include <tailrace/file.h>
#include <tailrace/status.h>
#include <tailrace/stream.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TAILRACE_MAX_ARRAYS 16 /* inputs, and as many outputs */
#define TAILRACE_MAX_SCHEDULES 16

typedef struct tailrace_pipeline tailrace_pipeline;

/* The automatic schedule is per-engine with two or more copy engines, breadth-first with one,
 * and sequential with none. It is zero-copy if all arrays are on the device, or if the device
 * shares the host's memory, can reach them all and would not reread a halo past its cache.
 *
 * When a job of 8 MiB or more in memory is run again, the automatic schedule may time one other
 * against its usual choice: sequential for a light kernel on pageable memory, or zero-copy for
 * pinned arrays with `touches_once` and no halo. The two take turns for six runs. Then it keeps
 * the faster, and tries the other once in 32 runs. The chunk size is tuned on the first 16
 * chunks. No element is processed twice for either, and `chunk_elements` turns both off. */
typedef enum tailrace_schedule {
    TAILRACE_SCHEDULE_AUTO = 0,
    TAILRACE_SCHEDULE_SEQUENTIAL = 1,    /* one chunk at a time */
    TAILRACE_SCHEDULE_DEPTH_FIRST = 2,   /* copy, kernel, copy on each of several streams */
    TAILRACE_SCHEDULE_BREADTH_FIRST = 3, /* all uploads, all kernels, all downloads, in waves */
    TAILRACE_SCHEDULE_PER_ENGINE = 4,    /* uploads and downloads have a stream each */
    TAILRACE_SCHEDULE_ZERO_COPY = 5,     /* kernels work on host memory */
    TAILRACE_SCHEDULE_MANAGED = 6,       /* managed arrays are prefetched; needs at least one */
} tailrace_schedule;

/* Such as "depth-first". NULL past the last schedule. */
const char *tailrace_schedule_name(tailrace_schedule schedule);
tailrace_status tailrace_schedule_find(const char *name, tailrace_schedule *schedule);

/* The part of a job that one call of the launcher works on. Later versions may add fields. */
typedef struct tailrace_chunk {
    size_t index; /* from 0, in the order of `first` */
    size_t first; /* of the job's elements */
    size_t count; /* at least 1 */

    /* Device addresses of element `first`. An input's halo lies before it, and after the last.
     * The launcher must write all `count` elements of each output that is not in place. */
    const void *inputs[TAILRACE_MAX_ARRAYS];
    void *outputs[TAILRACE_MAX_ARRAYS];
    size_t input_pitches[TAILRACE_MAX_ARRAYS]; /* bytes from one layer to the next */
    size_t output_pitches[TAILRACE_MAX_ARRAYS];
    void *scratch; /* device memory for this chunk alone; not cleared */

    int device;                      /* its context is current */
    tailrace_stream *stream;         /* for tailrace_kernel_launch */
    struct CUstream_st *cuda_stream; /* the same as a cudaStream_t, for <<<>>> and libraries */
} tailrace_chunk;

/* Enqueues the chunk's work on its stream, without waiting for it. It is called on the thread that
 * runs the job, once for each chunk, in order; but the work of several chunks may run at once.
 * Returns 0, or a code of any meaning that ends the run with TAILRACE_ERROR_CALLBACK.
 *
 * Chunks that run at once must not write to one place without atomics. A launcher may wait for
 * its stream, at the cost of overlap, and must not throw. A chunk's pointers are aligned at
 * least as the array's elements are, up to 256 bytes. */
typedef int tailrace_chunk_launcher(const tailrace_chunk *chunk, void *user);

typedef struct tailrace_array_layout {
    size_t element_bytes; /* an element may be a whole row or plane; 0 ends the list */
    /* For an input: the elements on each side of a chunk that the kernel reads too. */
    size_t halo;
    /* The array is this many arrays of the job's `count` elements, one after another: planar
     * colours, or the rows of a matrix that is cut into columns. 1 by default. */
    size_t layers;
} tailrace_array_layout;

typedef struct tailrace_pipeline_options {
    size_t struct_size;
    tailrace_chunk_launcher *launch;
    tailrace_array_layout inputs[TAILRACE_MAX_ARRAYS];
    tailrace_array_layout outputs[TAILRACE_MAX_ARRAYS]; /* none, for a reduction */
    /* Halos wrap round the arrays' ends. Otherwise they stop there, and must not be read past. */
    bool periodic;
    size_t scratch_bytes;         /* for each chunk... */
    size_t scratch_element_bytes; /* ...and this much more for each of its elements */

    tailrace_schedule schedule;
    size_t chunk_elements; /* fixes the size of all chunks but the last; by default it is tuned */
    size_t depth;          /* chunks on a GPU at once, if memory allows: up to 32, 4 by default */
    size_t device_memory;  /* the most to take on a GPU; by default, what the device's pool has */
    const int *devices;    /* GPUs that take chunks in turn; by default the current one */
    size_t device_count;
    /* The kernel reads and writes each byte of its arrays about once, and uses no atomics on them.
     * TAILRACE_SCHEDULE_AUTO may then try zero-copy on pinned arrays. */
    bool touches_once;
} tailrace_pipeline_options;

/* Memory is allocated by the first run, and kept for the next.
 *
 * Unless a halo or `chunk_elements` needs more, a chunk has up to 32 MiB of input and as much of
 * output: 16 MiB of pageable memory, or 256 MiB where nothing overlaps. A rerun of the same job
 * allocates nothing, and never waits for the whole device.
 *
 * `device_memory` caps the chunks and their scratch, mapped ones too. They are one block of the
 * pool, so up to an eighth of it may go unused, and a run that needs a larger block first frees
 * the old one, which may wait. When memory is short, chunks shrink first and then the depth, and
 * the pipeline keeps to that. A budget that holds no chunk is refused with the least that would
 * do. */
tailrace_status tailrace_pipeline_create(const tailrace_pipeline_options *options,
                                         tailrace_pipeline **pipeline);

/* NULL is ignored. */
void tailrace_pipeline_destroy(tailrace_pipeline *pipeline);

typedef struct tailrace_file_array {
    tailrace_file *file;
    uint64_t offset; /* of the first element */
} tailrace_file_array;

/* An output may be in place: at the address of an input that has the same layout and no halo. The
 * launcher then gets one address for both. Any other overlap with an output is refused. */
typedef struct tailrace_job {
    size_t struct_size;
    size_t count; /* of elements in each array; may be 0 */
    const void *inputs[TAILRACE_MAX_ARRAYS];
    void *outputs[TAILRACE_MAX_ARRAYS];
    void *user; /* for the launcher and for `progress` */
    /* Told that the first so many elements are complete: after each chunk, and ten times a second
     * while a pipe keeps the run waiting. May be NULL. */
    tailrace_progress *progress;
    void *stream; /* the run starts after its work so far; as for tailrace_memcpy_async */
    /* Arrays that are in files, and so have no address above. One in a pipe can have no halo and no
     * layers, and its pipeline only one GPU. */
    tailrace_file_array input_files[TAILRACE_MAX_ARRAYS];
    tailrace_file_array output_files[TAILRACE_MAX_ARRAYS];
} tailrace_job;

/* Returns when the outputs are complete. However it ends, none of its work is still under way.
 * The pipeline can then run again. A run cannot be captured into a graph.
 *
 * After a failure, the report's first `elements_done` are complete. If a callback ended the run,
 * the rest are untouched, but for what a failed launcher enqueued. The run's output files can
 * then never be committed, unless the job was refused before it began. An input file that
 * shrinks is TAILRACE_ERROR_BAD_FILE.
 *
 * To cancel from another thread or a signal handler, set a flag that `progress` reads. A run
 * that has failed or been cancelled stops waiting for an input pipe. It goes on writing the
 * launched chunks to an output pipe, until the reader has taken nothing for a second. */
tailrace_status tailrace_pipeline_run(tailrace_pipeline *pipeline, const tailrace_job *job);

typedef struct tailrace_pipeline_report {
    size_t struct_size;
    tailrace_schedule schedule; /* TAILRACE_SCHEDULE_AUTO only if nothing ran */
    const char *reason;         /* a phrase on why that one; valid for good */
    size_t elements_done;       /* the first so many */
    size_t chunks;
    size_t chunk_elements; /* as last chosen */
    size_t memory_bytes;   /* that the run needed on each GPU */
    double seconds;
} tailrace_pipeline_report;

/* Describes the latest run. */
tailrace_status tailrace_pipeline_describe(const tailrace_pipeline *pipeline,
                                           tailrace_pipeline_report *report);

/* The arrays are indexed by schedule, and hold 0 for one that cannot run the job. */
typedef struct tailrace_comparison {
    size_t struct_size;
    tailrace_schedule fastest;
    double seconds[TAILRACE_MAX_SCHEDULES];
    size_t chunk_elements[TAILRACE_MAX_SCHEDULES];
} tailrace_comparison;

/* Times the job under every schedule. It runs several times under each, so it must bear being
 * rerun: an array in place is updated every time. The pipeline keeps its own schedule. */
tailrace_status tailrace_pipeline_compare(tailrace_pipeline *pipeline, const tailrace_job *job,
                                          tailrace_comparison *comparison);

#ifdef __cplusplus
}
#endif

#endif
