// What the three parts of a played GPU know of each other. Preloaded ahead of rocm-oracle's stand-in driver, they let
// AMD's real runtime launch kernels and copy. A GPU is known only by the gpu_id in the runtime's requests to KFD.
//
//   played_driver.c      answers the requests about memory, queues and events
//   command_processor.c  takes packets from a queue
//   played_work.c        does what a packet asks for, with the faults that a test has planted
#ifndef PLAYED_GPU_H
#define PLAYED_GPU_H

#include <stdint.h>

enum { on_host = 0 }; // in place of a gpu_id

struct Launch {
    uint32_t gpu_id, unit_count;
    const char* kernel;
    uint32_t groups, lanes;
    const uint64_t* arguments;
};

uint32_t owner_of(uint64_t address);
// The address of a byte of a GPU's memory, counted over the program's buffers, or 0 if none reaches so far.
uint64_t address_of_cell(uint32_t gpu_id, uint64_t offset);
void wake_waiters(void);

struct Queue* open_queue(uint32_t gpu_id, uint64_t ring, uint32_t ring_bytes, uint64_t read_index);
void close_queue(struct Queue* queue);

void run_kernel(const struct Launch* launch);
void run_copy(uint64_t to, uint64_t from, uint64_t bytes);
// For what the rig cannot play, which a test must not take for a planted crash.
_Noreturn void give_up(const char* what, const char* detail);

#endif
