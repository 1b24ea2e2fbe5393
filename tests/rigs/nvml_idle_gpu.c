// Linked in front of nvml_stand_in.c, it leaves only that one's first GPU: healthy, and idle but for the processes
// that gpu_runtime_stand_in.c records under the key 0.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <glob.h>
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST 16

static unsigned read_records(nvmlProcessInfo_t* infos) {
    const char* folder = getenv("STAND_IN_RECORDS");
    char pattern[512];
    snprintf(pattern, sizeof pattern, "%s/*/vram_0", folder);
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0) return 0;
    unsigned count = 0;
    for (char** path = found.gl_pathv; *path && count < MOST; ++path) {
        FILE* file = fopen(*path, "r");
        if (!file) continue;
        infos[count] = (nvmlProcessInfo_t){.pid = atoi(*path + strlen(folder) + 1)};
        count += fscanf(file, "%llu", &infos[count].usedGpuMemory) == 1;
        fclose(file);
    }
    globfree(&found);
    return count;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* infos) {
    nvmlProcessInfo_t all[MOST];
    const unsigned room = *count;
    *count = read_records(all);
    if (room < *count) return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned item = 0; item < *count; ++item) infos[item] = all[item];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
    nvmlProcessInfo_t all[MOST];
    *memory = (nvmlMemory_v2_t){.version = memory->version, .total = 80ULL << 30, .reserved = 700 << 20};
    for (unsigned item = read_records(all); item > 0; --item) memory->used += all[item - 1].usedGpuMemory;
    memory->free = memory->total - memory->reserved - memory->used;
    return NVML_SUCCESS;
}

// clang-format off
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) { return (*count = 1, NVML_SUCCESS); }
nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* infos) { return (*count = 0, NVML_SUCCESS); }
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* rates) { return (*rates = (nvmlUtilization_t){0, 0}, NVML_SUCCESS); }
nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t* state) { return NVML_ERROR_NOT_SUPPORTED; }
// clang-format on
