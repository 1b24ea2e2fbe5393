// Linked in front of nvml_stand_in.c, it leaves only that one's first GPU: healthy, and idle but for the processes
// that cuda_stand_in.c records. NVML_TWINS makes two or three of it, all linked, each with its index as its key.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <glob.h>
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST 16

// It starts as nvml_stand_in.c's, which takes each for its first GPU.
struct nvmlDevice_st {
    int gpu, mig;
    unsigned index;
};
static struct nvmlDevice_st twins[] = {{0, -1, 0}, {0, -1, 1}, {0, -1, 2}};

static unsigned twin_count(void) {
    return getenv("NVML_TWINS") ? atoi(getenv("NVML_TWINS")) : 1;
}

static nvmlReturn_t address(unsigned index, nvmlPciInfo_t* pci) {
    *pci = (nvmlPciInfo_t){.bus = 0x1a + 0x40 * index, .pciDeviceId = 0x20b210de, .pciSubSystemId = 0x146310de};
    snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, "0000:%02X:00.0", pci->bus & 255);
    snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", pci->bus & 255);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t* state) {
    if (twin_count() == 1) return NVML_ERROR_NOT_SUPPORTED;
    return *state = NVML_FEATURE_ENABLED, link < 4 ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t* pci) {
    if (twin_count() == 1) return NVML_ERROR_NOT_SUPPORTED;
    return address((device->index + 1 + link % (twin_count() - 1)) % twin_count(), pci);
}

static unsigned read_records(nvmlDevice_t device, nvmlProcessInfo_t* infos) {
    const char* folder = getenv("STAND_IN_RECORDS");
    char pattern[512];
    snprintf(pattern, sizeof pattern, "%s/*/vram_%u", folder, device->index);
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0) return 0;
    unsigned count = 0;
    for (char** path = found.gl_pathv; *path && count < MOST; ++path) {
        infos[count] = (nvmlProcessInfo_t){.pid = atoi(*path + strlen(folder) + 1)};
        FILE* file = getpgid(infos[count].pid) < 0 ? NULL : fopen(*path, "r"); // a record outlives its process
        if (!file) continue;
        count += fscanf(file, "%llu", &infos[count].usedGpuMemory) == 1;
        fclose(file);
    }
    globfree(&found);
    return count;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* infos) {
    nvmlProcessInfo_t all[MOST];
    const unsigned room = *count;
    *count = read_records(device, all);
    if (room < *count) return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned item = 0; item < *count; ++item) infos[item] = all[item];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
    nvmlProcessInfo_t all[MOST];
    *memory = (nvmlMemory_v2_t){.version = memory->version, .total = 80ULL << 30, .reserved = 700 << 20};
    for (unsigned item = read_records(device, all); item > 0; --item) memory->used += all[item - 1].usedGpuMemory;
    memory->free = memory->total - memory->reserved - memory->used;
    return NVML_SUCCESS;
}

// clang-format off
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) { return (*count = twin_count(), NVML_SUCCESS); }
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) { return (*device = &twins[index], NVML_SUCCESS); }
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) { return address(device->index, pci); }
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* text, unsigned size) { return snprintf(text, size, "GPU-1234567%u-aaaa-bbbb-cccc-000000000000", device->index) < 0; }
nvmlReturn_t nvmlDeviceGetSerial(nvmlDevice_t device, char* text, unsigned size) { return snprintf(text, size, "132000000%u", device->index) < 0; }
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned* minor) { return (*minor = 2 - device->index, NVML_SUCCESS); }
nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* infos) { return (*count = 0, NVML_SUCCESS); }
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* rates) { return (*rates = (nvmlUtilization_t){0, 0}, NVML_SUCCESS); }
// clang-format on
