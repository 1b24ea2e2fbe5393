// The requests to KFD that a GPU needs for work. All others go on to the next library. See played_gpu.h.
// PLAYED_MEMORY_MIB is what each GPU has free for a program's buffers.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/kfd_ioctl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "played_gpu.h"

enum { block_limit = 4096, queue_limit = 512 };
// The runtime cuts code and other small things from blocks of this size, which are left out of the count.
enum { runtime_block_bytes = 2 << 20 };

struct Block {
    uint64_t handle, address, bytes;
    uint32_t gpu_id;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;
static uint64_t news_count;
static struct Block blocks[block_limit]; // the oldest first
static unsigned block_count;
static struct Queue* queues[queue_limit];
static _Atomic unsigned queue_count;

static uint64_t buffer_bytes(const struct Block* block, uint32_t gpu_id) {
    return block->gpu_id == gpu_id && block->bytes > runtime_block_bytes ? block->bytes : 0;
}

static uint64_t free_bytes(uint32_t gpu_id) {
    const char* mib = getenv("PLAYED_MEMORY_MIB");
    if (!mib) give_up("a variable is not set", "PLAYED_MEMORY_MIB");
    uint64_t left = strtoull(mib, NULL, 10) << 20;
    pthread_mutex_lock(&lock);
    for (unsigned at = 0; at < block_count; ++at) left -= buffer_bytes(&blocks[at], gpu_id);
    pthread_mutex_unlock(&lock);
    return left;
}

uint32_t owner_of(uint64_t address) {
    uint32_t owner = on_host;
    pthread_mutex_lock(&lock);
    for (unsigned at = 0; at < block_count; ++at)
        if (address - blocks[at].address < blocks[at].bytes) owner = blocks[at].gpu_id;
    pthread_mutex_unlock(&lock);
    return owner;
}

uint64_t address_of_cell(uint32_t gpu_id, uint64_t offset) {
    uint64_t address = 0;
    pthread_mutex_lock(&lock);
    for (unsigned at = 0; at < block_count && !address; ++at) {
        const uint64_t bytes = buffer_bytes(&blocks[at], gpu_id);
        if (offset < bytes) address = blocks[at].address + offset;
        offset -= bytes;
    }
    pthread_mutex_unlock(&lock);
    return address;
}

static int pass_on(int fd, unsigned long request, void* argument) {
    int (*next)(int, unsigned long, ...) = dlsym(RTLD_NEXT, "ioctl");
    return next(fd, request, argument);
}

static int allocate(int fd, struct kfd_ioctl_alloc_memory_of_gpu_args* wish) {
    const int is_vram = wish->flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM && wish->va_addr;
    if (is_vram && wish->size > runtime_block_bytes && wish->size > free_bytes(wish->gpu_id)) return errno = ENOMEM, -1;
    const int result = pass_on(fd, AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, wish);
    if (result != 0 || !is_vram) return result;
    // The runtime has only reserved these addresses, since the CPU is not meant to touch them.
    mprotect((void*)wish->va_addr, wish->size, PROT_READ | PROT_WRITE);
    pthread_mutex_lock(&lock);
    if (block_count == block_limit) give_up("too many", "allocations");
    blocks[block_count++] = (struct Block){wish->handle, wish->va_addr, wish->size, wish->gpu_id};
    pthread_mutex_unlock(&lock);
    return 0;
}

static void release(uint64_t handle) {
    pthread_mutex_lock(&lock);
    unsigned kept = 0;
    for (unsigned at = 0; at < block_count; ++at)
        if (blocks[at].handle != handle) blocks[kept++] = blocks[at];
    block_count = kept;
    pthread_mutex_unlock(&lock);
}

static void create_queue(struct kfd_ioctl_create_queue_args* wish) {
    if (wish->queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL) give_up("only AQL is played", "set HSA_ENABLE_SDMA=0");
    wish->queue_id = queue_count++;
    if (wish->queue_id >= queue_limit) give_up("too many", "queues");
    wish->doorbell_offset = wish->queue_id * sizeof(uint64_t);
    queues[wish->queue_id] =
        open_queue(wish->gpu_id, wish->ring_base_address, wish->ring_size, wish->read_pointer_address);
}

void wake_waiters(void) {
    pthread_mutex_lock(&lock);
    ++news_count;
    pthread_cond_broadcast(&news);
    pthread_mutex_unlock(&lock);
}

// Any news ends every wait. The runtime then looks at its signals, and waits again if it must.
static void wait_for_news(struct kfd_ioctl_wait_events_args* wait) {
    static _Thread_local uint64_t seen;
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    const long nanoseconds = end.tv_nsec + 1000000L * (wait->timeout < 100 ? wait->timeout : 100);
    end = (struct timespec){end.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    pthread_mutex_lock(&lock);
    if (seen == news_count) pthread_cond_timedwait(&news, &lock, &end);
    seen = news_count;
    pthread_mutex_unlock(&lock);
    wait->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
}

int ioctl(int fd, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void* argument = va_arg(rest, void*);
    va_end(rest);
    if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE) return pass_on(fd, request, argument);
    // Only the number is compared, because some of the structures have grown since Debian's header.
    switch (_IOC_NR(request)) {
    case _IOC_NR(AMDKFD_IOC_AVAILABLE_MEMORY): {
        struct kfd_ioctl_get_available_memory_args* question = argument;
        question->available = free_bytes(question->gpu_id);
        return 0;
    }
    case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU): return allocate(fd, argument);
    case _IOC_NR(AMDKFD_IOC_FREE_MEMORY_OF_GPU):
        release(((struct kfd_ioctl_free_memory_of_gpu_args*)argument)->handle);
        return 0;
    case _IOC_NR(AMDKFD_IOC_CREATE_QUEUE): create_queue(argument); return 0;
    case _IOC_NR(AMDKFD_IOC_DESTROY_QUEUE):
        close_queue(queues[((struct kfd_ioctl_destroy_queue_args*)argument)->queue_id]);
        return 0;
    case _IOC_NR(AMDKFD_IOC_SET_EVENT): wake_waiters(); return 0;
    case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS): wait_for_news(argument); return 0;
    default: return pass_on(fd, request, argument);
    }
}
