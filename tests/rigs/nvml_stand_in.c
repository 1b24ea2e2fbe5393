// A stand-in for libnvidia-ml.so.1 with three GPUs, the last in MIG mode. It is compiled against NVIDIA's header, so
// its signatures and layouts are NVIDIA's. With -DOLD it has only the first version of each function, and no MIG.
//
// NVML_INIT=N fails the start with status N, or hangs it for -1. NVML_LOST, NVML_DENIED and NVML_HUNG name a GPU.
// NVML_SLOW=N makes the start, and opening GPU 0, each take N ms. NVML_FABRIC=N gives all GPUs fabric state N, in the
// struct of version NVML_FABRIC_VERSION. With NVML_BLACKWELL=1 the old limits and link counters are gone.
// With NVML_CROWD=N, GPU 1 has N processes, and four times as many after each of its first two refusals.
// NVML_FIRST_PID=N numbers the processes from N.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define MIB (1024ULL * 1024)
#define LINKS 4

struct nvmlDevice_st {
    int gpu, mig; // mig is -1 for a whole GPU
};
static struct nvmlDevice_st devices[] = {{0, -1}, {1, -1}, {2, -1}, {2, 0}, {2, 2}};

static int setting(const char* name, int otherwise) {
    return getenv(name) ? atoi(getenv(name)) : otherwise;
}

static nvmlReturn_t start(void) {
    while (setting("NVML_INIT", 0) < 0) pause();
    usleep(1000 * setting("NVML_SLOW", 0));
    return setting("NVML_INIT", 0);
}

static nvmlReturn_t open_gpu(unsigned index, nvmlDevice_t* device) {
    if (index > 2) return NVML_ERROR_INVALID_ARGUMENT;
    if ((int)index == setting("NVML_DENIED", -1)) return NVML_ERROR_NO_PERMISSION;
    if (index == 0) usleep(1000 * setting("NVML_SLOW", 0));
    *device = &devices[index];
    return NVML_SUCCESS;
}

static void address(int gpu, nvmlPciInfo_t* pci) {
    *pci = (nvmlPciInfo_t){.bus = 0x1a + 0x40 * gpu, .pciDeviceId = 0x20b210de, .pciSubSystemId = 0x146310de};
    snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, "0000:%02X:00.0", pci->bus & 255);
    snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", pci->bus & 255);
}

// In the body, n is the GPU's index. A SENSOR is also subject to the faults.
#define FACT(name, body, ...)                                            \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, __VA_ARGS__) { \
        const int n = device->gpu;                                       \
        (void)n, body;                                                   \
        return NVML_SUCCESS;                                             \
    }
#define SENSOR(name, body, ...)                                           \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, __VA_ARGS__) {  \
        const int n = device->gpu;                                        \
        while (n == setting("NVML_HUNG", -1)) pause();                    \
        if (n == setting("NVML_LOST", -1)) return NVML_ERROR_GPU_IS_LOST; \
        body;                                                             \
        return NVML_SUCCESS;                                              \
    }
#define TEXT(name, ...) FACT(name, snprintf(text, size, __VA_ARGS__), char* text, unsigned size)
#define WORD(name, value) SENSOR(name, *out = (value), unsigned* out)
#define FAIL_IF(condition, code) \
    if (condition) return code

#define UNLESS_BLACKWELL FAIL_IF(setting("NVML_BLACKWELL", 0), NVML_ERROR_NOT_SUPPORTED)

static unsigned crowd_growth = 1;

static unsigned process_count(nvmlDevice_t device, int graphics) {
    if (device->gpu == 0) return graphics ? 2 : 3;
    if (graphics) return 0;
    return device->gpu == 1 ? setting("NVML_CROWD", 0) * crowd_growth : device->mig == 2;
}

// GPU 0 has PIDs 5000000 to 5000002 computing, the last with unknown memory, and 5000001 and 5000003 drawing.
static unsigned pid_at(nvmlDevice_t device, int graphics, unsigned item) {
    return setting("NVML_FIRST_PID", 5000000) + 100000 * device->gpu + (graphics ? 1 + 2 * item : item);
}

#define PROCESSES(name, Info, graphics)                                                                       \
    SENSOR(                                                                                                   \
        name,                                                                                                 \
        {                                                                                                     \
            FAIL_IF(n == 2 && device->mig < 0 && IN_MIG_MODE, NVML_ERROR_NO_PERMISSION);                      \
            const unsigned room = *count;                                                                     \
            *count = process_count(device, graphics);                                                         \
            if (room < *count && n == 1 && crowd_growth < 16) crowd_growth *= 4;                              \
            FAIL_IF(room < *count, NVML_ERROR_INSUFFICIENT_SIZE);                                             \
            for (unsigned item = 0; item < *count; ++item) {                                                  \
                const unsigned pid = pid_at(device, graphics, item);                                          \
                infos[item] = (Info){.pid = pid};                                                             \
                infos[item].usedGpuMemory = pid == 5000002 ? NVML_VALUE_NOT_AVAILABLE : (pid % 10 + 1) * MIB; \
            }                                                                                                 \
        },                                                                                                    \
        unsigned* count, Info* infos)

#ifndef OLD
// On GPU 0 the first process has two recent samples, the newer one first, and the second has only an old one.
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t* samples,
                                             unsigned* count, unsigned long long last_seen) {
    FAIL_IF(device->gpu != 0, NVML_ERROR_NOT_FOUND);
    const unsigned long long second = 1000000, now = time(NULL) * second;
    const nvmlProcessUtilizationSample_t kept[] = {{pid_at(device, 0, 0), now + second, 71, 9},
                                                   {pid_at(device, 0, 0), now, 12, 9},
                                                   {pid_at(device, 0, 1), now - 600 * second, 33, 9}};
    *count = 0;
    for (int at = 0; at < 3; ++at) {
        if (kept[at].timeStamp > last_seen) samples[(*count)++] = kept[at];
    }
    return NVML_SUCCESS;
}
#endif

// clang-format off
nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetDriverVersion(char* text, unsigned size) { return snprintf(text, size, "570.86.15") < 0; }

TEXT(Name, "NVIDIA A100-SXM4-80GB%s", device->mig < 0 ? "" : " MIG 3g.40gb")
TEXT(UUID, "%s-1234567%d-aaaa-bbbb-cccc-00000000000%d", device->mig < 0 ? "GPU" : "MIG", n, device->mig + 1)
TEXT(Serial, "132000000%d", n)
TEXT(BoardPartNumber, "692-2G506-021%d", n)
TEXT(VbiosVersion, "92.00.45.00.0%d", n)
TEXT(InforomImageVersion, "G506.0210.00.0%d", n)
FACT(MinorNumber, *out = 2 - n, unsigned* out)
FACT(CudaComputeCapability, (*major = 8, *minor = 0), int* major, int* minor)
SENSOR(ComputeMode, *mode = n ? NVML_COMPUTEMODE_EXCLUSIVE_PROCESS : NVML_COMPUTEMODE_DEFAULT, nvmlComputeMode_t* mode)
SENSOR(PersistenceMode, *state = n == 0, nvmlEnableState_t* state)
SENSOR(DisplayActive, *state = n == 1, nvmlEnableState_t* state)
SENSOR(DisplayMode, *state = n != 0, nvmlEnableState_t* state)
SENSOR(PerformanceState, *state = 2 * n, nvmlPstates_t* state)
SENSOR(BAR1MemoryInfo, (*bar = (nvmlBAR1Memory_t){4096 * MIB, (4090 - n) * MIB, (6 + n) * MIB}), nvmlBAR1Memory_t* bar)
SENSOR(UtilizationRates, FAIL_IF(n == 2, NVML_ERROR_NOT_SUPPORTED); (*rates = (nvmlUtilization_t){87 - n, 41 + n}), nvmlUtilization_t* rates)
SENSOR(EncoderUtilization, (*load = 3 + n, *period = 167000), unsigned* load, unsigned* period)
SENSOR(DecoderUtilization, (*load = 7 + n, *period = 167000), unsigned* load, unsigned* period)
SENSOR(TemperatureThreshold, UNLESS_BLACKWELL; *out = 98 - 3 * kind, nvmlTemperatureThresholds_t kind, unsigned* out)
WORD(PowerUsage, 250125 + n)
WORD(PowerManagementLimit, 400000)
WORD(PowerManagementDefaultLimit, 410000)
SENSOR(PowerManagementLimitConstraints, (*least = 100000, *most = 420000), unsigned* least, unsigned* most)
SENSOR(TotalEnergyConsumption, *out = 98765432101500ULL + n, unsigned long long* out)
SENSOR(ClockInfo, *out = 1200 + 100 * kind + n, nvmlClockType_t kind, unsigned* out)
SENSOR(MaxClockInfo, *out = 1410 + 100 * kind, nvmlClockType_t kind, unsigned* out)
SENSOR(ApplicationsClock, *out = 1155 + 100 * kind, nvmlClockType_t kind, unsigned* out)
SENSOR(EccMode, (*current = 1, *pending = 0), nvmlEnableState_t* current, nvmlEnableState_t* pending)
SENSOR(TotalEccErrors, *out = n * (1 + kind + 10 * span), nvmlMemoryErrorType_t kind, nvmlEccCounterType_t span, unsigned long long* out)
// GPU 0 has the memories of Volta, and the others those of Turing and later.
SENSOR(MemoryErrorCounter, FAIL_IF(n == 0 ? at == NVML_MEMORY_LOCATION_SRAM : at != NVML_MEMORY_LOCATION_DRAM && at != NVML_MEMORY_LOCATION_SRAM, NVML_ERROR_NOT_SUPPORTED);
       *out = 100 * span + n * (at == NVML_MEMORY_LOCATION_SRAM ? 1 : kind),
       nvmlMemoryErrorType_t kind, nvmlEccCounterType_t span, nvmlMemoryLocation_t at, unsigned long long* out)
SENSOR(RetiredPagesPendingStatus, *state = n == 1, nvmlEnableState_t* state)
WORD(CurrPcieLinkGeneration, 4 - n)
WORD(MaxPcieLinkGeneration, 4)
WORD(CurrPcieLinkWidth, 16 >> n)
WORD(MaxPcieLinkWidth, 16)
WORD(PcieReplayCounter, 5 * n)
SENSOR(PcieThroughput, *out = way == NVML_PCIE_UTIL_TX_BYTES ? 7000 + n : 9000, nvmlPcieUtilCounter_t way, unsigned* out)
SENSOR(NvLinkState, FAIL_IF(link >= LINKS, NVML_ERROR_INVALID_ARGUMENT); *state = n < 2 && link != 3, unsigned link, nvmlEnableState_t* state)
SENSOR(NvLinkErrorCounter, UNLESS_BLACKWELL; *out = n * (link + kind), unsigned link, nvmlNvLinkErrorCounter_t kind, unsigned long long* out)

#define RETIRED(fill) \
    const unsigned room = *count; \
    *count = n * (cause ? 2 : 70); \
    FAIL_IF(room < *count, NVML_ERROR_INSUFFICIENT_SIZE); \
    for (unsigned item = 0; item < *count; ++item) fill = item

#ifdef OLD
#define IN_MIG_MODE 0
nvmlReturn_t nvmlInit(void) { return start(); }
nvmlReturn_t nvmlDeviceGetCount(unsigned* count) { return (*count = 3, NVML_SUCCESS); }
nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* device) { return open_gpu(index, device); }
FACT(PciInfo, (address(n, pci), pci->busId[0] = 0), nvmlPciInfo_t* pci)
SENSOR(NvLinkRemotePciInfo, address(1 - n, pci), unsigned link, nvmlPciInfo_t* pci)
SENSOR(MemoryInfo, (*memory = (nvmlMemory_t){81920 * MIB, 80420 * MIB, 1500 * MIB}), nvmlMemory_t* memory)
SENSOR(Temperature, *out = 55 + n, nvmlTemperatureSensors_t sensor, unsigned* out)
WORD(FanSpeed, 30 + n)
SENSOR(CurrentClocksThrottleReasons, *out = nvmlClocksEventReasonSwPowerCap, unsigned long long* out)
SENSOR(RetiredPages, RETIRED(pages[item]), nvmlPageRetirementCause_t cause, unsigned* count, unsigned long long* pages)
PROCESSES(ComputeRunningProcesses, nvmlProcessInfo_v1_t, 0)
PROCESSES(GraphicsRunningProcesses, nvmlProcessInfo_v1_t, 1)
#else
#define IN_MIG_MODE 1
nvmlReturn_t nvmlInit_v2(void) { return start(); }
nvmlReturn_t nvmlInitWithFlags(unsigned flags) { return start(); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) { return (*count = 3, NVML_SUCCESS); }
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) { return open_gpu(index, device); }
FACT(PciInfo_v3, address(n, pci), nvmlPciInfo_t* pci)
FACT(GspFirmwareVersion, sprintf(text, "570.86.15"), char* text)
SENSOR(NvLinkRemotePciInfo_v2, address(1 - n, pci), unsigned link, nvmlPciInfo_t* pci)
SENSOR(MemoryInfo_v2, FAIL_IF(memory->version != nvmlMemory_v2, NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
       memory->total = (device->mig < 0 ? 81920 : 40192) * MIB; memory->reserved = device->mig < 0 ? 700 * MIB : 0;
       memory->used = (800 + 10 * n + device->mig) * MIB; memory->free = memory->total - memory->reserved - memory->used,
       nvmlMemory_v2_t* memory)
SENSOR(TemperatureV, FAIL_IF(out->version != nvmlTemperature_v1, NVML_ERROR_ARGUMENT_VERSION_MISMATCH); out->temperature = 65 + n, nvmlTemperature_t* out)
static nvmlReturn_t field(int n, nvmlFieldValue_t* field) {
    field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
    field->value.ullVal = ~0ULL;
    switch (field->fieldId) {
    case NVML_FI_DEV_MEMORY_TEMP: field->value.uiVal = 71 + n; break;
    case NVML_FI_DEV_NVLINK_LINK_COUNT: field->value.uiVal = LINKS; break;
    case NVML_FI_DEV_GET_GPU_RECOVERY_ACTION: field->value.uiVal = n == 1 ? NVML_GPU_RECOVERY_ACTION_DRAIN_P2P : NVML_GPU_RECOVERY_ACTION_NONE; break;
    case NVML_FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT: field->valueType = NVML_VALUE_TYPE_SIGNED_INT; field->value.siVal = -2; break;
    case NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS: field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG; field->value.ullVal = 1000 * n * field->scopeId; break;
    case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX: case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX: UNLESS_BLACKWELL; // falls through
    case NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES: case NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES:
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
        field->value.ullVal = (field->scopeId == ~0U ? LINKS : 1) * 1000000000ULL * field->fieldId + n;
        break;
    default: return NVML_ERROR_NOT_SUPPORTED;
    }
    return NVML_SUCCESS;
}
SENSOR(FieldValues, fields->nvmlReturn = field(n, fields), int count, nvmlFieldValue_t* fields)
#define VERSIONED(name, Struct, body) SENSOR(name, FAIL_IF(out->version != Struct##_v1, NVML_ERROR_ARGUMENT_VERSION_MISMATCH); body, Struct##_t* out)
VERSIONED(MarginTemperature, nvmlMarginTemperature, out->marginTemperature = n == 1 ? -3 : 20)
VERSIONED(RepairStatus, nvmlRepairStatus, out->bChannelRepairPending = n == 2; out->bTpcRepairPending = n == 1)
VERSIONED(SramEccErrorStatus, nvmlEccSramErrorStatus, out->bThresholdExceeded = n == 1)
SENSOR(UnrepairableMemoryFlag_v1, out->bUnrepairableMemory = n == 1, nvmlUnrepairableMemoryStatus_v1_t* out)
SENSOR(NumaNodeId, FAIL_IF(n != 1, NVML_ERROR_NOT_SUPPORTED); *out = 4, unsigned* out)
#define FABRIC(info) ((info)->state = setting("NVML_FABRIC", 0), (info)->status = NVML_SUCCESS)
#define BAD_ROUTE (NVML_GPU_FABRIC_HEALTH_MASK_ROUTE_UNHEALTHY_TRUE << NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY)
SENSOR(GpuFabricInfo, FABRIC(info), nvmlGpuFabricInfo_t* info)
SENSOR(GpuFabricInfoV, const int newest = setting("NVML_FABRIC_VERSION", 3);
       FAIL_IF(newest < 2 || info->version != (newest == 2 ? nvmlGpuFabricInfo_v2 : nvmlGpuFabricInfo_v3), NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
       FABRIC(info); info->healthMask = n == 1 ? BAD_ROUTE : 0;
       if (newest == 3) info->healthSummary = n == 0 ? NVML_GPU_FABRIC_HEALTH_SUMMARY_HEALTHY : NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY,
       nvmlGpuFabricInfoV_t* info)
SENSOR(FanSpeed_v2, *out = 40 + n, unsigned fan, unsigned* out)
WORD(EnforcedPowerLimit, 390000)
SENSOR(CurrentClocksEventReasons, *out = n ? nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown : nvmlClocksEventReasonGpuIdle, unsigned long long* out)
SENSOR(RetiredPages_v2, RETIRED(pages[item] = times[item]), nvmlPageRetirementCause_t cause, unsigned* count, unsigned long long* pages, unsigned long long* times)
SENSOR(RemappedRows, (*corrected = 3 * n, *uncorrected = n, *pending = n == 1, *failed = n == 2), unsigned* corrected, unsigned* uncorrected, unsigned* pending, unsigned* failed)
FACT(MigMode, *current = *pending = n == 2, unsigned* current, unsigned* pending)
FACT(MaxMigDeviceCount, *out = 7, unsigned* out)
FACT(GpuInstanceId, *out = 1 + device->mig, unsigned* out)
FACT(ComputeInstanceId, *out = 0, unsigned* out)
FACT(Attributes_v2, (*out = (nvmlDeviceAttributes_t){.multiprocessorCount = 42}), nvmlDeviceAttributes_t* out)
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t* mig) {
    FAIL_IF(device->gpu != 2 || (index != 0 && index != 2), NVML_ERROR_NOT_FOUND);
    return (*mig = &devices[3 + index / 2], NVML_SUCCESS);
}
PROCESSES(ComputeRunningProcesses_v3, nvmlProcessInfo_t, 0)
PROCESSES(GraphicsRunningProcesses_v3, nvmlProcessInfo_t, 1)
#endif
// clang-format on
