// The least that a right answer can cost: only the system calls that it needs, shared among all cores. Nothing is
// parsed or printed. Unlike floor.c it skips no file that the answer depends on. With `guarded` it reads on a thread of
// a forked process, which is the least that lets a program end while a GPU hangs.   usage: bound query|status [guarded]
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

typedef void Visit(int folder, const char* name);

static char text[8192], path[600];
static int has_partitions, is_status;

// The processes list the same folders in the same order, and each entry goes to the one that comes to it first.
static atomic_int* entries_taken;
static int entries_seen;

static int is_mine(void) {
    int position = entries_seen++;
    return atomic_compare_exchange_strong(entries_taken, &position, position + 1);
}

static void slurp(int folder, const char* name) {
    const int fd = openat(folder, name, O_RDONLY);
    const ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    if (fd >= 0) close(fd);
    text[size < 0 ? 0 : size] = 0;
}

static const char* below(const char* folder, const char* name) {
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static void list(int parent, const char* name, Visit visit) {
    _Alignas(struct dirent64) char entries[32768];
    const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY);
    if (folder < 0) return;
    for (ssize_t size; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64* entry = (const struct dirent64*)(entries + at);
            if (entry->d_name[0] != '.') visit(folder, entry->d_name);
            at += entry->d_reclen;
        }
    }
    close(folder);
}

static void read_hwmon(int folder, const char* name) {
    slurp(folder, below(name, "power1_cap"));
}

static void read_node(int nodes, const char* name) {
    static const char* files[] = {"power/runtime_status", "gpu_metrics", "mem_info_vram_used", "mem_info_vram_total",
                                  "product_name"};
    slurp(nodes, below(name, "gpu_id"));
    if (atoi(text) == 0) return;
    slurp(nodes, below(name, "properties"));
    const char *location = strstr(text, "location_id "), *minor = strstr(text, "drm_render_minor ");
    if (!location || !minor) exit(1);
    if (atoi(strchr(location, ' ')) & 7) {
        has_partitions = 1;
        slurp(nodes, below(name, "mem_banks/0/properties"));
        return;
    }
    snprintf(path, sizeof path, "/sys/class/drm/renderD%d/device", atoi(strchr(minor, ' ')));
    const int device = open(path, O_PATH);
    for (size_t at = 0; at < sizeof files / sizeof *files; ++at) slurp(device, files[at]);
    list(device, "hwmon", read_hwmon);
    close(device);
}

static void read_queue(int queues, const char* name) {
    slurp(queues, below(name, "gpuid"));
}

// Only a listing shows whether a process has further contexts, whose memory counts too.
static void read_record_entry(int record, const char* name) {
    if (strncmp(name, "vram_", 5) == 0) slurp(record, name);
    if (strncmp(name, "context_", 8) == 0) list(record, name, read_record_entry);
    if (is_status && strcmp(name, "queues") == 0) list(record, name, read_queue);
}

static void read_record(int records, const char* pid) {
    static const char* files[] = {"stat", "status", "cgroup"};
    if (!is_mine()) return;
    list(records, pid, read_record_entry);
    for (size_t at = 0; is_status && at < sizeof files / sizeof *files; ++at) {
        snprintf(path, sizeof path, "/proc/%s/%s", pid, files[at]);
        slurp(AT_FDCWD, path);
    }
}

static void read_link(int folder, const char* name) {
    if (readlinkat(folder, name, text, sizeof text) < 0) text[0] = 0;
}

// Any process may be a graphics or video client, a compute process too, and only its descriptors show that.
static void read_descriptors(int proc, const char* pid) {
    if (*pid >= '0' && *pid <= '9' && is_mine()) list(proc, below(pid, "fd"), read_link);
}

static void* read_everything(void* unused) {
    list(AT_FDCWD, "/sys/class/kfd/kfd/topology/nodes", read_node);
    if (!is_status && !has_partitions) return unused;

    // Processes share no table of descriptors, so they do not slow each other as threads would.
    entries_taken = mmap(NULL, sizeof *entries_taken, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    cpu_set_t cores;
    if (entries_taken == MAP_FAILED || sched_getaffinity(0, sizeof cores, &cores) != 0) exit(1);
    for (int started = 1; started < CPU_COUNT(&cores); ++started)
        if (fork() <= 0) break;
    list(AT_FDCWD, "/sys/class/kfd/kfd/proc", read_record);
    if (is_status) list(AT_FDCWD, "/proc", read_descriptors);
    while (wait(NULL) > 0) continue;
    return unused;
}

int main(int argc, char** argv) {
    is_status = argc > 1 && strcmp(argv[1], "status") == 0;
    if (argc < 3) return read_everything(NULL) != NULL;
    const pid_t worker = fork();
    int status = 1;
    if (worker != 0) return worker < 0 || waitpid(worker, &status, 0) < 0 || status != 0;
    pthread_t reader;
    _exit(pthread_create(&reader, NULL, read_everything, NULL) != 0 || pthread_join(reader, NULL) != 0);
}
