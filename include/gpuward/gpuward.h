/* libgpuward: GPUs, the processes on them, visibility and health checks. docs/library.md is the guide.
 *
 * Every function may be called from any thread. The library never forks, installs no signal handler and makes no
 * GPU context. It opens no AMD or Hygon device; on NVIDIA, NVML opens the GPUs and may take eight times the timeout to
 * start them. A read that hangs is left behind on a thread of its own, and the call returns by the timeout.
 */
#ifndef GPUWARD_GPUWARD_H
#define GPUWARD_GPUWARD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using): this is C. */
#pragma GCC visibility push(default)

typedef struct gpuward_handle gpuward_handle;
typedef struct gpuward_snapshot gpuward_snapshot;
typedef struct gpuward_lease gpuward_lease;

typedef enum gpuward_status {
    GPUWARD_OK = 0,
    GPUWARD_FAILED = 1,      /* it could not be done */
    GPUWARD_BAD_ARGUMENT = 2 /* a null pointer, an unknown name, a position out of range */
} gpuward_status;

typedef enum gpuward_type {
    GPUWARD_MISSING = 0, /* `text` says why: unsupported, denied, asleep, resetting, timeout, invalid, gone or unread */
    GPUWARD_BOOLEAN = 1,
    GPUWARD_INTEGER = 2,
    GPUWARD_NUMBER = 3,
    GPUWARD_TEXT = 4
} gpuward_type;

typedef struct gpuward_value {
    gpuward_type type;
    int64_t integer;  /* of a boolean or an integer */
    double number;    /* of those, and of a number; otherwise NaN */
    const char* text; /* always set, as UTF-8; it lasts as long as the snapshot */
} gpuward_value;

/* What a snapshot holds beside its GPU fields. */
enum {
    GPUWARD_PROCESSES = 1,        /* compute processes */
    GPUWARD_GRAPHICS_CLIENTS = 2, /* and graphics or video clients, which costs a walk over all of /proc */
    GPUWARD_COMMAND_LINES = 4,    /* and their command lines */
    GPUWARD_RANKS = 8,            /* and their ranks */
    GPUWARD_OCCUPANCY = 16        /* and their `cu_occupancy`, which makes the driver read registers */
};

/* For gpuward_check_json: adds the checks for GPUs that should be empty, as `check --idle` does. */
enum { GPUWARD_CHECK_IDLE = 1 };

/* In place of a GPU's index: the processes of every GPU, once for each GPU that they are on. */
enum { GPUWARD_ALL_GPUS = -1 };

const char* gpuward_version(void);

/* Why this thread's last call failed. It lasts until this thread's next failure. */
const char* gpuward_last_error(void);

/* `root` is a folder or a capture. NULL means GPUWARD_ROOT, or else this machine. */
gpuward_status gpuward_open(const char* root, gpuward_handle** handle);
/* Snapshots stay valid. No other call on the handle may be under way. */
void gpuward_close(gpuward_handle* handle);
/* How long a GPU may take to answer; 5 seconds at first. */
gpuward_status gpuward_set_timeout(gpuward_handle* handle, double seconds);

/* Reads the comma-separated GPU `fields` (NULL for all but NVIDIA's two PCIe rates, which take 40 ms) and what `flags`
 * adds. Having no GPU is no error.
 * With NULL, `process_count` takes GPUWARD_PROCESSES, and `idle` takes GPUWARD_GRAPHICS_CLIENTS. */
gpuward_status gpuward_snapshot_take(gpuward_handle* handle, const char* fields, unsigned flags,
                                     gpuward_snapshot** snapshot);
void gpuward_snapshot_free(gpuward_snapshot* snapshot);

size_t gpuward_gpu_count(const gpuward_snapshot* snapshot);
/* `name` is one of `gpuward query --list`, and was read. */
gpuward_status gpuward_gpu_field(const gpuward_snapshot* snapshot, int gpu, const char* name, gpuward_value* value);
/* Applies selectors such as "hip:2" or "0-3". Stores up to `capacity` indexes, and counts them all. */
gpuward_status gpuward_select(const gpuward_snapshot* snapshot, const char* selectors, int* gpus, size_t capacity,
                              size_t* count);

gpuward_status gpuward_process_count(const gpuward_snapshot* snapshot, int gpu, size_t* count);
/* `name` is one of `gpuward ps --list`, and was read. */
gpuward_status gpuward_process_field(const gpuward_snapshot* snapshot, int gpu, size_t position, const char* name,
                                     gpuward_value* value);
/* 0 where some processes could be hidden from the caller, as they are on a GPU that it is denied. */
int gpuward_processes_complete(const gpuward_snapshot* snapshot);
/* The same for one GPU, by its index. */
int gpuward_processes_complete_on(const gpuward_snapshot* snapshot, int gpu);
/* 0 where a compute process of the caller's own PID namespace could be hidden. */
int gpuward_own_processes_complete(const gpuward_snapshot* snapshot);
/* 0 inside a PID namespace, where the driver's PIDs are not the caller's. */
int gpuward_host_pids_visible(const gpuward_snapshot* snapshot);

/* These give what `status --json`, `visible --json` and `check --json` print. Release it with gpuward_free. */
gpuward_status gpuward_snapshot_json(const gpuward_snapshot* snapshot, char** json);
/* `pid` 0 is the caller, under its environment as it is now. */
gpuward_status gpuward_visible_json(gpuward_handle* handle, int pid, char** json);
/* `checks` (comma-separated) and `selectors` may be NULL, for the default set and every GPU. */
gpuward_status gpuward_check_json(gpuward_handle* handle, const char* checks, const char* selectors, unsigned flags,
                                  char** json);

/* The options of `gpuward history`, as they would be typed. NULL leaves one out. */
typedef struct gpuward_history_query {
    const char* at;
    const char* since;
    const char* until;
    const char* gpus;
    const char* user;
    const char* job;
    const char* totals_by; /* "user" or "job" */
    int faults;
} gpuward_history_query;

/* These give what `history --json` and `job --json` print. `kind` is "job", "pod", "container" or "pid". */
gpuward_status gpuward_history_json(gpuward_handle* handle, const gpuward_history_query* query, char** json);
gpuward_status gpuward_job_json(gpuward_handle* handle, const char* kind, const char* name, char** json);

/* The options of `gpuward run`. All zeros ask for every GPU of the caller's own set, at once. */
typedef struct gpuward_lease_request {
    size_t count;         /* -n, or 0 */
    const char* min_free; /* --min-free, such as "20G", or NULL */
    const char* gpus;     /* --gpus, or NULL */
    const char* wait;     /* --wait, such as "10m", or "" for no limit; NULL for no queueing */
    int share;
} gpuward_lease_request;

/* Leases GPUs for this process, or joins the queue for them. It fails once a GPU runtime has started here, and while
 * the process has another lease. The handle must outlive the lease, and one thread at a time may use the lease. */
gpuward_status gpuward_lease_begin(gpuward_handle* handle, const gpuward_lease_request* request, gpuward_lease** lease);
/* Waits for about `seconds` at most, and often less. Once the GPUs are leased, `json` is what `run --dry-run --json`
 * prints, and the caller is to set its `variables`, or to unset those that are null. Until then it has `waiting`, a
 * line for people; call again at once, since others in the queue may count on it. After a failure, end the lease. */
gpuward_status gpuward_lease_wait(gpuward_lease* lease, double seconds, char** json);
/* Gives the GPUs back, or leaves the queue. The end of the process and of its forks does the same. */
void gpuward_lease_end(gpuward_lease* lease);
/* "ROCm" or "CUDA" once this process has started that runtime, after which its variables change nothing; else NULL. */
const char* gpuward_started_runtime(void);

void gpuward_free(char* json);

#pragma GCC visibility pop
/* NOLINTEND(modernize-use-using) */

#ifdef __cplusplus
}
#endif

#endif
