// Copies, and the host's build of the self-test's kernels, with planted faults. See played_gpu.h.
//
// A piece of work is a kernel's name, or to_gpu, from_gpu or to_peer for a large copy. PLAYED_LOG names a file that
// gets a line for each: "PID GPU_ID WORK PEER_ID". PLAYED_FAULTS is a list of "GPU_ID FAULT WORK NUMBER", where WORK
// may be "any":
//
//   stuck  the top bit of byte NUMBER of the GPU's memory is 1 before the work starts
//   wrong  a lane of compute unit NUMBER miscalculates, or a bit flips in a copy (to the peer NUMBER, if not 0)
//   blind  the kernel runs, but reports nothing wrong
//   idle   the work is reported as done, and is not done
//   slow   the work takes NUMBER milliseconds more
//   crash  the process writes to the address NUMBER
//   abort  the process aborts, as ROCr does when a GPU reports a fault
//   hang   the work never ends
#define _GNU_SOURCE
#include <fcntl.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "played_gpu.h"

static _Thread_local unsigned unit_count;
#define HOST_UNITS unit_count
#include "dialect.h"
#include "kernels.h"

// Smaller copies carry code, answers and tallies.
enum { large_copy_bytes = 256 << 10 };
enum { faulty_lane = 77 };

struct Work {
    uint32_t gpu_id;
    const char* name;
    uint32_t peer_id;
};

static void write_log(const struct Work* work) {
    const char* path = getenv("PLAYED_LOG");
    const int log = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (log < 0) return;
    dprintf(log, "%d %u %s %u\n", getpid(), work->gpu_id, work->name, work->peer_id);
    close(log);
}

void give_up(const char* what, const char* detail) {
    fprintf(stderr, "played GPU: %s: %s\n", what, detail);
    write_log(&(struct Work){on_host, "gave_up", on_host});
    _exit(99);
}

static int is_planted(const struct Work* work, const char* wanted, uint64_t* number) {
    const char* list = getenv("PLAYED_FAULTS");
    char fault[16], name[32];
    uint32_t gpu_id;
    for (int length; list && sscanf(list, "%u %15s %31s %" SCNu64 "%n", &gpu_id, fault, name, number, &length) == 4;
         list += length)
        if (gpu_id == work->gpu_id && !strcmp(fault, wanted) && (!strcmp(name, "any") || !strcmp(name, work->name)))
            return 1;
    return 0;
}

// False if the work is to be left undone.
static int begin(const struct Work* work) {
    write_log(work);
    uint64_t number;
    if (is_planted(work, "stuck", &number)) {
        unsigned char* cell = (void*)address_of_cell(work->gpu_id, number);
        if (cell) *cell |= 0x80;
    }
    if (is_planted(work, "slow", &number)) usleep(number * 1000);
    if (is_planted(work, "crash", &number)) *(volatile char*)number = 0;
    if (is_planted(work, "abort", &number)) abort();
    while (is_planted(work, "hang", &number)) pause();
    return !is_planted(work, "idle", &number);
}

void run_copy(uint64_t to, uint64_t from, uint64_t bytes) {
    const uint32_t source = owner_of(from), target = owner_of(to);
    const struct Work work = source == on_host   ? (struct Work){target, "to_gpu", on_host}
                             : target == on_host ? (struct Work){source, "from_gpu", on_host}
                                                 : (struct Work){source, "to_peer", target};
    const int is_work = bytes >= large_copy_bytes && source != target;
    if (is_work && !begin(&work)) return;
    memmove((void*)to, (void*)from, bytes);
    uint64_t peer_id;
    if (is_work && is_planted(&work, "wrong", &peer_id) && (peer_id == on_host || peer_id == work.peer_id))
        ((unsigned char*)to)[bytes / 3] ^= 0x10;
}

typedef void Kernel(Bits*, struct Tally*, Bits, Bits, Bits, unsigned, unsigned);

static Kernel* kernel_named(const char* name) {
#define IF_NAMED(kernel) \
    if (strcmp(name, #kernel) == 0) return kernel
    IF_NAMED(fill_memory);
    IF_NAMED(verify_memory);
    IF_NAMED(solve_integer);
    IF_NAMED(solve_fp32);
    IF_NAMED(solve_fp64);
    IF_NAMED(solve_matrix);
    give_up("no such kernel", name);
}

void run_kernel(const struct Launch* launch) {
    Kernel* kernel = kernel_named(launch->kernel);
    const uint64_t* arguments = launch->arguments;
    if (launch->lanes != group_size) give_up("a group has the wrong size", launch->kernel);
    if (owner_of(arguments[0]) != launch->gpu_id) give_up("the data is not on the kernel's GPU", launch->kernel);
    const struct Work work = {launch->gpu_id, launch->kernel, on_host};
    if (!begin(&work)) return;

    struct Tally* tally = (void*)arguments[1];
    uint64_t faulty_unit, unused;
    const int miscalculates = is_planted(&work, "wrong", &faulty_unit);
    unit_count = launch->unit_count;
    for (unsigned group = 0; group < launch->groups; ++group) {
        for (unsigned lane = 0; lane < group_size; ++lane) {
            // With another seed, a lane solves another problem than the one whose answer it is held to.
            const Bits slip = miscalculates && own_unit(group) == faulty_unit && lane == faulty_lane;
            kernel((Bits*)arguments[0], tally, arguments[2], arguments[3] ^ slip, arguments[4], group, lane);
        }
    }
    if (is_planted(&work, "blind", &unused)) memset(tally, 0, offsetof(struct Tally, groups_on_unit));
}
