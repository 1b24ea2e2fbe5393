// A stand-in for libamdhip64.so, which records a process's memory as KFD does, and runs no kernel.
//
// STAND_IN_GPUS lists "UUID,ADDRESS,KEY" for each GPU, in the runtime's order and parted by spaces. A process that
// holds memory has the file PID/vram_KEY in the folder STAND_IN_RECORDS. Where STAND_IN_USED names a folder, the
// number in its file KEY grows by as much.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct Gpu {
    char uuid[64], address[16], key[16];
} gpus[16];
static int gpu_count;
static char folder[512], record[600];
static long long held;

static int start(const char* variable) {
    const char* visible = getenv(variable);
    const char* rest = getenv("STAND_IN_GPUS");
    struct Gpu gpu;
    for (int length; sscanf(rest, " %63[^,],%15[^,],%15s%n", gpu.uuid, gpu.address, gpu.key, &length) == 3;) {
        if (!visible || strstr(visible, gpu.uuid)) gpus[gpu_count++] = gpu;
        rest += length;
    }
    return gpu_count ? 0 : 100;
}

static void count_as_used(long long more) {
    char path[512];
    long long used;
    if (!getenv("STAND_IN_USED")) return;
    snprintf(path, sizeof path, "%s/%s", getenv("STAND_IN_USED"), gpus[0].key);
    FILE* file = fopen(path, "r");
    if (fscanf(file, "%lld", &used) == 1 && freopen(path, "w", file)) fprintf(file, "%lld\n", used + more);
    fclose(file);
}

static int hold(size_t size) {
    snprintf(folder, sizeof folder, "%s/%d", getenv("STAND_IN_RECORDS"), getpid());
    snprintf(record, sizeof record, "%s/vram_%s", folder, gpus[0].key);
    mkdir(folder, 0755);
    FILE* file = fopen(record, "w");
    if (!file) return 2;
    held = size + (8 << 20); // a context takes some too
    count_as_used(held);
    fprintf(file, "%lld\n", held);
    return fclose(file);
}

__attribute__((destructor)) static void release(void) {
    if (!held) return;
    count_as_used(-held);
    unlink(record);
    rmdir(folder);
}

// clang-format off
int hipInit(unsigned flags) { return fopen("/dev/kfd", "r") == NULL ? 100 : start("ROCR_VISIBLE_DEVICES"); }
int hipGetDeviceCount(int* count) { return (*count = gpu_count, 0); }
int hipDeviceGet(int* device, int ordinal) { return (*device = ordinal, 0); }
int hipDeviceGetPCIBusId(char* text, int size, int device) { return snprintf(text, size, "%s", gpus[device].address) < 0; }
int hipMalloc(void** memory, size_t size) { return (*memory = gpus, hold(size)); }
int hipMemset(void* memory, int value, size_t size) { return memory != gpus; }
int hipDeviceSynchronize(void) { return 0; }
// clang-format on
