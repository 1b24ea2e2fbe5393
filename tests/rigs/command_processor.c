// A thread for each AQL queue, which works out what each packet asks for. See played_gpu.h.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hsa/amd_hsa_kernel_code.h>
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>
#include <link.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "played_gpu.h"

union Packet {
    uint16_t header;
    hsa_kernel_dispatch_packet_t dispatch;
    hsa_barrier_and_packet_t barrier; // every kind has its completion signal in the same place
    hsa_amd_barrier_value_packet_t vendor;
};

struct Queue {
    uint32_t gpu_id;
    union Packet* ring;
    uint64_t length;
    amd_queue_t* shared;
    _Atomic int is_closed;
    pthread_t thread;
};

static void* from_rocr(const char* name) {
    void* runtime = dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void* symbol = runtime ? dlsym(runtime, name) : NULL;
    if (!symbol) give_up("ROCr lacks a symbol", name);
    return symbol;
}

// HIP would rather spin while it waits, on a core that the played GPUs need.
hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t value, uint64_t timeout, hsa_wait_state_t hint) {
    (void)hint;
    __typeof__(hsa_signal_wait_scacquire)* wait = from_rocr(__func__);
    return wait(signal, condition, value, timeout, HSA_WAIT_STATE_BLOCKED);
}

static const char* symbol_at(uint64_t image, uint64_t address) {
    const Elf64_Ehdr* file = (void*)image;
    const Elf64_Phdr* segments = (void*)(image + file->e_phoff);
    uint64_t tables[DT_NUM] = {0};
    for (unsigned at = 0; at < file->e_phnum; ++at) {
        if (segments[at].p_type != PT_DYNAMIC) continue;
        for (const Elf64_Dyn* entry = (void*)(image + segments[at].p_vaddr); entry->d_tag != DT_NULL; ++entry)
            if (entry->d_tag < DT_NUM) tables[entry->d_tag] = image + entry->d_un.d_ptr;
    }
    const Elf64_Sym* symbols = (void*)tables[DT_SYMTAB];
    const uint32_t symbol_count = ((const uint32_t*)tables[DT_HASH])[1];
    for (uint32_t at = 0; at < symbol_count; ++at)
        if (image + symbols[at].st_value == address) return (const char*)tables[DT_STRTAB] + symbols[at].st_name;
    give_up("a kernel has no name", "in its code object");
}

// ROCr keeps a list of the code objects that it has loaded, for debuggers.
static const char* descriptor_name(uint64_t descriptor) {
    const struct r_debug* loaded = from_rocr("_amdgpu_r_debug");
    uint64_t nearest = 0;
    for (const struct link_map* object = loaded->r_map; object; object = object->l_next)
        if (object->l_addr <= descriptor && object->l_addr > nearest) nearest = object->l_addr;
    if (!nearest) give_up("a kernel is in no code object", "that ROCr has loaded");
    return symbol_at(nearest, descriptor);
}

// ROCr's own kernels have no names. Those that copy take pairs of a source and a target: one for the start of each
// phase, and one for the end. Buffers that are aligned alike have four phases, and others have two.
static void copy_for_rocr(const uint64_t* arguments) {
    const uint64_t from = arguments[0], to = arguments[1];
    const uint64_t* end = arguments + 2 * (from % 4 == to % 4 ? 4 : 2);
    if (end[0] - from != end[1] - to) give_up("a kernel of ROCr's", "is no copy");
    run_copy(to, from, end[0] - from);
}

static void dispatch(const struct Queue* queue, const hsa_kernel_dispatch_packet_t* packet) {
    const uint64_t* arguments = packet->kernarg_address;
    const amd_kernel_code_t* code = (void*)packet->kernel_object;
    if (owner_of(packet->kernel_object) == on_host && code->kernel_code_entry_byte_offset == sizeof *code)
        return copy_for_rocr(arguments);
    char name[64] = "";
    sscanf(descriptor_name(packet->kernel_object), "%63[^.]", name);
    if (strcmp(name, "__amd_rocclr_copyBuffer") == 0) return run_copy(arguments[1], arguments[0], arguments[2]);
    if (owner_of(packet->kernel_object) != queue->gpu_id) give_up("a kernel was loaded on another GPU", name);
    run_kernel(&(struct Launch){.gpu_id = queue->gpu_id,
                                .unit_count = queue->shared->max_cu_id + 1,
                                .kernel = name,
                                .groups = packet->grid_size_x / packet->workgroup_size_x,
                                .lanes = packet->workgroup_size_x,
                                .arguments = arguments});
}

static int64_t value_of(hsa_signal_t signal) {
    return signal.handle ? __atomic_load_n(&((amd_signal_t*)signal.handle)->value, __ATOMIC_ACQUIRE) : 0;
}

static int barrier_is_open(const hsa_barrier_and_packet_t* barrier) {
    for (size_t at = 0; at < sizeof barrier->dep_signal / sizeof *barrier->dep_signal; ++at)
        if (value_of(barrier->dep_signal[at]) != 0) return 0;
    return 1;
}

static int value_is_reached(const hsa_amd_barrier_value_packet_t* barrier) {
    if (!barrier->signal.handle) return 1;
    const int64_t value = value_of(barrier->signal) & barrier->mask;
    switch (barrier->cond) {
    case HSA_SIGNAL_CONDITION_EQ: return value == barrier->value;
    case HSA_SIGNAL_CONDITION_NE: return value != barrier->value;
    case HSA_SIGNAL_CONDITION_LT: return value < barrier->value;
    default: return value >= barrier->value;
    }
}

// False if the packet is not written yet, or must wait for another queue.
static int try_packet(const struct Queue* queue, const union Packet* packet) {
    switch (__atomic_load_n(&packet->header, __ATOMIC_ACQUIRE) & 0xff) {
    case HSA_PACKET_TYPE_INVALID: return 0;
    case HSA_PACKET_TYPE_KERNEL_DISPATCH: dispatch(queue, &packet->dispatch); return 1;
    case HSA_PACKET_TYPE_BARRIER_AND: return barrier_is_open(&packet->barrier);
    case HSA_PACKET_TYPE_VENDOR_SPECIFIC: // the other kind only flushes caches
        return packet->vendor.header.AmdFormat != HSA_AMD_PACKET_TYPE_BARRIER_VALUE ||
               value_is_reached(&packet->vendor);
    default: give_up("a packet", "is of an unknown kind");
    }
}

static void retire(struct Queue* queue, union Packet* packet) {
    amd_signal_t* completion = (void*)packet->barrier.completion_signal.handle;
    __atomic_store_n(&packet->header, HSA_PACKET_TYPE_INVALID, __ATOMIC_RELEASE);
    __atomic_fetch_add(&queue->shared->read_dispatch_id, 1, __ATOMIC_RELEASE);
    if (completion) __atomic_fetch_sub(&completion->value, 1, __ATOMIC_RELEASE);
    wake_waiters();
}

// A doorbell is plain memory here, so the ring is polled: less often the longer it has been empty.
static void* process_commands(void* argument) {
    enum { shortest_pause = 20, longest_pause = 2000 };
    struct Queue* queue = argument;
    for (unsigned pause = shortest_pause; !queue->is_closed;) {
        union Packet* packet = &queue->ring[queue->shared->read_dispatch_id % queue->length];
        if (try_packet(queue, packet)) {
            retire(queue, packet);
            pause = shortest_pause;
        } else {
            usleep(pause);
            if (pause < longest_pause) pause += pause / 4;
        }
    }
    return NULL;
}

struct Queue* open_queue(uint32_t gpu_id, uint64_t ring, uint32_t ring_bytes, uint64_t read_index) {
    struct Queue* queue = calloc(1, sizeof *queue);
    if (!queue) give_up("no memory", "for a queue");
    queue->gpu_id = gpu_id;
    queue->ring = (void*)ring;
    queue->length = ring_bytes / sizeof(union Packet);
    queue->shared = (void*)(read_index - offsetof(amd_queue_t, read_dispatch_id));
    if (pthread_create(&queue->thread, NULL, process_commands, queue) != 0) give_up("no thread", "for a queue");
    return queue;
}

void close_queue(struct Queue* queue) {
    queue->is_closed = 1;
    pthread_join(queue->thread, NULL);
    free(queue);
}
