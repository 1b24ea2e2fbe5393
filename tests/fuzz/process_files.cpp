#include <fcntl.h>

#include <cstdlib>
#include <cstring>

#include "base/safe_text.hpp"
#include "kernel/cgroup.hpp"
#include "kernel/command_line.hpp"
#include "kernel/fdinfo.hpp"
#include "kernel/host_usage.hpp"
#include "kernel/proc_stat.hpp"
#include "model/process_rank.hpp"
#include "os/fd.hpp"
#include "sources/leases/leases.hpp"
#include "sources/leases/waiters.hpp"

namespace gpuward::fuzz {
namespace {

/// Any user can lock any bytes of the folder that has the leases. Each nine bytes of the input are one such lock.
void read_forged_marks(std::string_view input) {
    using namespace sources;
    static char folder[] = "/tmp/gpuward-fuzz-XXXXXX";
    static const os::Fd forger(::open(::mkdtemp(folder), O_RDONLY | O_DIRECTORY));
    static const LeaseBoard board = *LeaseBoard::open_to_look(folder);
    [[maybe_unused]] static const int removed = ::rmdir(folder); // locks need only the descriptors
    static const LiveProcesses processes;

    // A process sees the locks of an open file, even its own.
    struct flock lock{.l_type = F_UNLCK};
    ::fcntl(forger.get(), F_OFD_SETLK, &lock);
    for (input = input.substr(0, 9 * 24); input.size() >= 9; input.remove_prefix(9)) {
        std::uint64_t value = 0;
        std::memcpy(&value, &input[1], sizeof value);
        const auto choice = static_cast<unsigned char>(input[0]);
        // Chance would not hit the ranges of one GPU and of one note.
        const auto kind = static_cast<MarkKind>(choice % 8);
        MarkRange range;
        if (kind == MarkKind::held || kind == MarkKind::kept) range = marks_of_gpu("a");
        if (kind == MarkKind::noted) range.end /= note_slots / 2;
        const std::uint64_t start = choice % 8 * MarkRange().end + range.first + value % (range.end - range.first);
        lock = {.l_type = F_RDLCK, .l_start = static_cast<off_t>(start), .l_len = choice < 224 ? 1 : choice % 3};
        ::fcntl(forger.get(), F_OFD_SETLK, &lock);
    }
    RunNames names(processes);
    for (const LeaseHolder& holder : read_holders(board, {"a"}, processes)) {
        if (holder.gpus != std::vector{0} || names.describe(holder).age_s.value_or(0) < 0) __builtin_trap();
    }
    for (const QueueTicket& ticket : read_tickets(board)) {
        if (ticket.slot >= note_slots) __builtin_trap();
        static_cast<void>(has_pulse(board, ticket.slot));
        if (const auto note = read_note(board, ticket.slot); note && note->pid < 0) __builtin_trap();
    }
    static_cast<void>(read_sightings(board));
}

} // namespace

/// The files of /proc/PID, much of whose content its user chooses, and the locks that a process sets.
void fuzz_process_files(std::string_view input) {
    if (input.starts_with("locks")) return read_forged_marks(input.substr(5));
    if (const auto rank = rank_in(parse_environment(input)); rank && rank->value_or(0) < 0) __builtin_trap();
    if (const std::string script = kernel::parse_script_name(input);
        script.size() > 255 || script.find('\0') != std::string::npos || input.find(script) == std::string_view::npos)
        __builtin_trap();
    (void)kernel::parse_proc_stat(input);
    (void)kernel::parse_proc_status(input);
    (void)kernel::parse_gpu_node(input);
    // These are the host's, which a capture could hold in any form. The prefixes lead the fuzzer to their figures.
    const std::string rest(input);
    for (const auto usage : {kernel::parse_memory_usage("MemTotal: 9 kB\nMemAvailable: " + rest),
                             kernel::parse_swap_usage("SwapFree: 9 kB\nSwapTotal: " + rest)}) {
        if (usage && usage->used_bytes > usage->total_bytes) __builtin_trap();
    }
    const auto time = kernel::parse_processor_time("cpu " + rest);
    if (time && time->busy_ticks > time->total_ticks) __builtin_trap();
    if (kernel::parse_load_average(input).value_or(0) < 0) __builtin_trap();
    if (const auto client = kernel::parse_drm_fdinfo(input); client && client->vram_bytes.value_or(0) >> 63U != 0) {
        __builtin_trap();
    }
    if (const auto owner = kernel::parse_cgroup_inside_containers(input)) {
        const auto all =
            owner->slurm_job + owner->slurm_step + owner->slurm_sluid + owner->pod_uid + owner->container_id;
        if (printable(all) != all) __builtin_trap();
    }
    const auto forged = kernel::parse_cgroup_path("/user.slice/user-7.slice/user@7.service/" + std::string(input),
                                                  [](std::string_view) { return true; });
    const bool is_trusted_container = !forged.container_id.empty() && !forged.container_is_claim;
    if (forged.in_slurm_job() || !forged.pod_uid.empty() || is_trusted_container || forged.login_uid != 7U) {
        __builtin_trap();
    }
}

} // namespace gpuward::fuzz
