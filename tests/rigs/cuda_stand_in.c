// A stand-in for libcuda.so.1, compiled against NVIDIA's header. It takes only the committed PTX, from the folder
// KERNELS, and runs the host's build of those kernels. Unlike NVIDIA's, it lets nothing work in another context, and
// it owns up to little free memory, though it gives more.
//
// STAND_IN_GPUS lists "UUID,ADDRESS,KEY" for each GPU, in the runtime's order and parted by spaces. A process with a
// context gets the file PID/vram_KEY in the folder STAND_IN_RECORDS. STAND_IN_LOG gets a line for each launch, copy to
// a peer and misuse. STAND_IN_CAPABILITY is as in sm_80, and STAND_IN_MEMORY_KHZ is the clock of a bus of 1 KiB.
// STAND_IN_NO_PEERS parts the GPUs. STAND_IN_FAULT is "KEY FAULT", with one of these faults:
//   flip  a fill of more than one tile leaves a flipped bit
//   peer  so does a copy that arrives from a peer
//   ecc   solve_fp32 meets an uncorrectable error
#define HOST_UNITS 4
// clang-format off
#include "dialect.h"
#include "kernels.h"
// clang-format on
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { most = 16, mib = 1 << 20, free_at_first = 16 * mib, flipped_word = 1234, flipped_bit = 37 };
// A GPU's addresses have this bit set, so that the host cannot use them.
static const CUdeviceptr on_gpu = 1ULL << 60;

static struct CUctx_st {
    char uuid[64], address[16], key[16];
    int is_retained, reaches[most];
    size_t used;
    CUresult lasting_error;
} gpus[most];

struct CUmod_st {
    CUcontext context;
    char* text;
};

struct CUfunc_st {
    CUcontext context;
    const char* name;
    void (*run)(KERNEL_PARAMETERS, unsigned, unsigned);
};

static struct Block {
    CUcontext context;
    CUdeviceptr start;
    size_t size;
} blocks[1024];

static int gpu_count;
static pid_t starter;
static _Thread_local CUcontext current;

static long setting(const char* name, long otherwise) {
    return getenv(name) ? atol(getenv(name)) : otherwise;
}

static void note(const char* first, const char* second, const char* third) {
    FILE* log = getenv("STAND_IN_LOG") ? fopen(getenv("STAND_IN_LOG"), "a") : NULL;
    if (!log) return;
    fprintf(log, "%s %s %s\n", first, second, third);
    fclose(log);
}

#define INSIST(condition, error) \
    if (!(condition)) return note("misuse", __func__, #condition), CUDA_ERROR_##error
// The driver does not survive a fork.
#define NEED_START INSIST(starter == getpid(), NOT_INITIALIZED)
#define NEED_DEVICE(device) \
    NEED_START;             \
    INSIST(device >= 0 && device < gpu_count, INVALID_DEVICE)
#define NEED_CONTEXT                  \
    NEED_START;                       \
    INSIST(current, INVALID_CONTEXT); \
    if (current->lasting_error) return current->lasting_error

static int has_fault(CUcontext gpu, const char* fault) {
    char wanted[64];
    snprintf(wanted, sizeof wanted, "%s %s", gpu->key, fault);
    return getenv("STAND_IN_FAULT") && strcmp(getenv("STAND_IN_FAULT"), wanted) == 0;
}

static CUresult record(CUcontext gpu) {
    char folder[512], path[600];
    snprintf(folder, sizeof folder, "%s/%d", getenv("STAND_IN_RECORDS"), starter);
    snprintf(path, sizeof path, "%s/vram_%s", folder, gpu->key);
    mkdir(folder, 0755);
    FILE* file = fopen(path, "w");
    if (!file) return CUDA_ERROR_OPERATING_SYSTEM;
    fprintf(file, "%zu\n", gpu->used + 8 * mib); // a context takes some too
    return fclose(file);
}

// Null unless one block of that context holds it all.
static void* reach(CUcontext context, CUdeviceptr start, size_t size) {
    for (struct Block* block = blocks; block < blocks + sizeof blocks / sizeof *blocks; ++block)
        if (block->context == context && start >= block->start && start + size <= block->start + block->size)
            return (void*)(start - on_gpu);
    return NULL;
}

static struct Block* block_at(CUdeviceptr start) {
    for (struct Block* block = blocks; block < blocks + sizeof blocks / sizeof *blocks; ++block)
        if (block->start == start) return block;
    return NULL;
}

static int find_gpu(const char* name, CUcontext gpu) {
    const char* rest = getenv("STAND_IN_GPUS");
    for (int place = 0, length;
         sscanf(rest, " %63[^,],%15[^,],%15s%n", gpu->uuid, gpu->address, gpu->key, &length) == 3; ++place) {
        if (strcmp(name, gpu->uuid) == 0 || (name[0] == '0' + place && !name[1])) return 1;
        rest += length;
    }
    return 0;
}

CUresult cuInit(unsigned flags) {
    INSIST(flags == 0 && (!starter || starter == getpid()), NOT_INITIALIZED);
    if (!starter) {
        char* names = strdup(getenv("CUDA_VISIBLE_DEVICES") ?: "0,1,2,3,4,5,6,7");
        for (char* name; (name = strsep(&names, ",")) && find_gpu(name, &gpus[gpu_count]);) ++gpu_count;
        starter = getpid();
    }
    return gpu_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
    *name = error == CUDA_ERROR_ECC_UNCORRECTABLE ? "CUDA_ERROR_ECC_UNCORRECTABLE"
            : error == CUDA_ERROR_NO_DEVICE       ? "CUDA_ERROR_NO_DEVICE"
                                                  : NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) {
    NEED_START;
    return *count = gpu_count, CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    NEED_DEVICE(ordinal);
    return *device = ordinal, CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice device) {
    NEED_DEVICE(device);
    return snprintf(text, size, "%s", gpus[device].address), CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
    NEED_DEVICE(device);
    const int capability = setting("STAND_IN_CAPABILITY", 80);
    *value = attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT       ? HOST_UNITS
             : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? capability / 10
             : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? capability % 10
             : attribute == CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE        ? setting("STAND_IN_MEMORY_KHZ", 1)
             : attribute == CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH  ? 8192
                                                                         : -1;
    INSIST(*value >= 0, INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
    NEED_DEVICE(device);
    NEED_DEVICE(peer);
    return *can = device != peer && !setting("STAND_IN_NO_PEERS", 0), CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
    NEED_DEVICE(device);
    INSIST((flags & ~CU_CTX_FLAGS_MASK) == 0, INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    NEED_DEVICE(device);
    gpus[device].is_retained = 1;
    return record(*context = &gpus[device]);
}

static int is_context(CUcontext context) {
    return context >= gpus && context < gpus + gpu_count && context->is_retained;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    NEED_START;
    INSIST(!context || is_context(context), INVALID_CONTEXT);
    return current = context, CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    NEED_CONTEXT;
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    NEED_CONTEXT;
    INSIST(flags == 0 && is_context(peer) && peer != current, INVALID_CONTEXT);
    INSIST(!setting("STAND_IN_NO_PEERS", 0), PEER_ACCESS_UNSUPPORTED);
    return current->reaches[peer - gpus]++ ? CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED : CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
    NEED_CONTEXT;
    *free = current->used < free_at_first ? free_at_first - current->used : 0;
    return *total = free_at_first + 8 * mib, CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* start, size_t size) {
    NEED_CONTEXT;
    INSIST(size > 0, INVALID_VALUE);
    struct Block* block = block_at(0);
    void* memory;
    if (!block || posix_memalign(&memory, 256, size) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
    memset(memory, 0xa5, size < free_at_first ? size : free_at_first); // fresh memory is not zeros
    *block = (struct Block){current, *start = (CUdeviceptr)memory + on_gpu, size};
    current->used += size;
    return record(current);
}

CUresult cuMemHostAlloc(void** memory, size_t size, unsigned flags) {
    NEED_CONTEXT;
    return posix_memalign(memory, 4096, size) ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* memory) {
    NEED_CONTEXT;
    return free(memory), CUDA_SUCCESS;
}

CUresult cuMemsetD8(CUdeviceptr start, unsigned char value, size_t size) {
    NEED_CONTEXT;
    INSIST(reach(current, start, size), INVALID_VALUE);
    return memset(reach(current, start, size), value, size), CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
    NEED_CONTEXT;
    INSIST(reach(current, to, size), INVALID_VALUE);
    return memcpy(reach(current, to, size), from, size), CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
    NEED_CONTEXT;
    INSIST(reach(current, from, size), INVALID_VALUE);
    return memcpy(to, reach(current, from, size), size), CUDA_SUCCESS;
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext receiver, CUdeviceptr from, CUcontext sender, size_t size) {
    NEED_CONTEXT;
    INSIST(is_context(receiver) && is_context(sender) && receiver != sender, INVALID_CONTEXT);
    Bits *target = reach(receiver, to, size), *source = reach(sender, from, size);
    INSIST(target && source, INVALID_VALUE);
    // NVIDIA's would go through the host's memory, and the link would not be tested.
    INSIST(sender->reaches[receiver - gpus] || receiver->reaches[sender - gpus], PEER_ACCESS_NOT_ENABLED);
    memcpy(target, source, size);
    if (has_fault(receiver, "peer") && size > 8 * flipped_word) target[flipped_word] ^= 1UL << flipped_bit;
    return note(sender->key, "copy", receiver->key), CUDA_SUCCESS;
}

static int is_file(const char* text, const char* path) {
    static char contents[1 << 20];
    FILE* file = fopen(path, "r");
    contents[fread(contents, 1, sizeof contents - 1, file)] = 0;
    fclose(file);
    return strcmp(text, contents) == 0;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    NEED_CONTEXT;
    INSIST(is_file(image, KERNELS "/kernels.ptx") || is_file(image, KERNELS "/matrix.ptx"), INVALID_IMAGE);
    const int target = atoi(strstr(image, ".target sm_") + strlen(".target sm_"));
    INSIST(target <= setting("STAND_IN_CAPABILITY", 80), INVALID_PTX);
    *module = malloc(sizeof **module);
    **module = (struct CUmod_st){current, strdup(image)};
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    NEED_CONTEXT;
    INSIST(module && module->context == current, INVALID_HANDLE);
#define NAMED(kernel) {current, #kernel, kernel}
    const struct CUfunc_st all[] = {NAMED(fill_memory), NAMED(verify_memory), NAMED(solve_integer),
                                    NAMED(solve_fp32),  NAMED(solve_fp64),    NAMED(solve_matrix)};
    char entry[128];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    for (size_t at = 0; at < sizeof all / sizeof *all; ++at)
        if (strcmp(name, all[at].name) == 0 && strstr(module->text, entry))
            return *(*function = malloc(sizeof *all)) = all[at], CUDA_SUCCESS;
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned groups, unsigned groups_y, unsigned groups_z, unsigned lanes,
                        unsigned lanes_y, unsigned lanes_z, unsigned shared_bytes, CUstream stream, void** parameters,
                        void** extra) {
    NEED_CONTEXT;
    INSIST(function && function->context == current && !stream, INVALID_HANDLE);
    INSIST(groups > 0 && groups_y * groups_z * lanes_y * lanes_z == 1 && lanes == group_size, INVALID_VALUE);
    INSIST(parameters && !extra, INVALID_VALUE);
    Bits** const given = (Bits**)parameters;
    const int is_for_memory = function->run == fill_memory || function->run == verify_memory;
    Bits* data =
        reach(current, *given[0], 8 * (is_for_memory ? (size_t)groups * tile_words : answer_rows * group_size));
    struct Tally* tally = reach(current, *given[1], sizeof *tally);
    INSIST(data && tally && *given[0] % sizeof(struct Pair) == 0, ILLEGAL_ADDRESS);
    note(current->key, "launch", function->name);
    for (unsigned group = 0; group < groups; ++group)
        for (unsigned lane = 0; lane < lanes; ++lane)
            function->run(data, tally, *given[2], *given[3], *given[4], group, lane);
    if (function->run == fill_memory && *given[2] == 0 && groups > 1 && has_fault(current, "flip"))
        data[flipped_word] ^= 1UL << flipped_bit;
    // A kernel's error comes from the next call, and from all after it.
    if (function->run == solve_fp32 && has_fault(current, "ecc")) current->lasting_error = CUDA_ERROR_ECC_UNCORRECTABLE;
    return CUDA_SUCCESS;
}
