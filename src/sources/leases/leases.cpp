#include "sources/leases/leases.hpp"

#include <algorithm>
#include <cerrno>

#include "base/environment.hpp"
#include "os/back_off.hpp"
#include "sources/leases/waiters.hpp"
#include "sources/processes/names.hpp"

namespace gpuward::sources {
namespace {

// A mark's value is a hash of the GPU's id (32 bits) and a key (28): a flag for a note, its slot, a 0, and `--share`.
constexpr std::uint64_t lease_keys = 1U << 28;
constexpr std::uint64_t has_note_flag = 1U << 27;
constexpr std::uint64_t foreign_key = lease_keys; // plus the owner's PID

std::uint64_t key_of(const Mark& mark) {
    return mark.value ? *mark.value % lease_keys : foreign_key + 2 * static_cast<std::uint64_t>(mark.pid);
}

struct MarkOwners {
    std::optional<int> command;
    int keeper = 0;

    auto operator<=>(const MarkOwners&) const = default;
};

std::map<std::uint64_t, MarkOwners> owners_by_key(const LeaseBoard& board, std::string_view gpu_id) {
    // In the order that the marks are set, so that a lease passing from one to the other is not missed.
    std::map<std::uint64_t, MarkOwners> owners;
    board.search(MarkKind::held, marks_of_gpu(gpu_id), [&](const Mark& mark) {
        owners[key_of(mark)].command = mark.pid;
        return false;
    });
    board.search(MarkKind::kept, marks_of_gpu(gpu_id), [&](const Mark& mark) {
        owners[key_of(mark)].keeper = mark.pid;
        return false;
    });
    return owners;
}

/// Whether a lease that only its keeper marks goes on: its command may have closed the descriptor, or have ended.
bool goes_on(const LeaseBoard& board, LeaseHolder& holder, std::string_view gpu_id, const LiveProcesses& processes,
             Deadline patience) {
    holder.pid = holder.keeper;
    if (!holder.note) return board.has(MarkKind::kept, MarkRange::only(marks_of_gpu(gpu_id).first + holder.key));
    const auto keeper = processes.status(holder.keeper);
    if (!keeper || keeper->namespace_pids.size() > 1) // the PID in its note is not one of ours
        return read_note(board, holder.note->slot).has_value();
    holder.pid_is_claim = true;
    // Within a moment the keeper either ends too, or names a process that the command has left behind.
    for (os::BackOff pauses{Seconds(0.0005), Seconds(0.016), patience};;) {
        holder.pid = holder.note->pid;
        if (!processes.has_ended(holder.pid)) return true;
        if (processes.is_stopped(holder.keeper)) return false;
        if (!pauses.wait()) return !processes.has_ended(holder.keeper);
        holder.note = read_note(board, holder.slot());
        if (!holder.note) return false;
    }
}

} // namespace

std::optional<std::string> lease_folder_for(const Origin& origin) {
    if (const auto moved = own_variable("GPUWARD_STATE_DIR").value_or(""); !moved.empty()) return std::string(moved);
    if (origin.root.is_machine()) return "/sys/devices";
    return std::nullopt;
}

MarkRange marks_of_gpu(std::string_view gpu_id) {
    const std::uint64_t first = mark_hash(gpu_id) * lease_keys;
    return {first, first + lease_keys};
}

std::uint64_t lease_mark(std::string_view gpu_id, const RunNote& note) {
    return marks_of_gpu(gpu_id).first | has_note_flag | note.slot << 2 | (note.share ? 1 : 0);
}

std::vector<LeaseHolder> read_holders(const LeaseBoard& board, const std::vector<std::string>& gpu_ids,
                                      const LiveProcesses& processes) {
    // Marks make one lease only if they have the same owners, or anyone could add a GPU to another's.
    std::map<std::pair<std::uint64_t, MarkOwners>, std::vector<int>> found;
    for (int gpu = 0; gpu < std::ssize(gpu_ids); ++gpu) {
        for (const auto& marks : owners_by_key(board, gpu_ids[gpu])) found[marks].push_back(gpu);
    }
    const Deadline patience = deadline_after(2 * keeper_settling_time);
    std::vector<LeaseHolder> holders;
    for (auto& [marks, gpus] : found) {
        const auto& [key, owners] = marks;
        LeaseHolder holder{.key = key,
                           .pid = owners.command.value_or(0),
                           .keeper = owners.keeper,
                           .is_only_kept = !owners.command,
                           .gpus = std::move(gpus)};
        if ((key & has_note_flag) != 0) holder.note = read_note(board, holder.slot());
        if (holder.is_only_kept && !goes_on(board, holder, gpu_ids[holder.gpus.front()], processes, patience)) continue;
        if (holder.pid == 0 && holder.note) holder.pid = proven_pid(*holder.note, holder.note->tag(), processes);
        holders.push_back(std::move(holder));
    }
    std::ranges::stable_sort(holders, {}, [](const LeaseHolder& holder) {
        return std::pair(holder.gpus.front(), holder.note ? holder.note->since : 0);
    });
    return holders;
}

int proven_pid(const RunNote& note, std::uint64_t tag, const LiveProcesses& processes) {
    return note.in_library && processes.tag(note.pid) == tag ? note.pid : 0;
}

RunOwner RunNames::owner(int pid) {
    RunOwner owner{.name = Missing::denied, .user = Missing::denied};
    if (pid != 0) owner.pid = pid;
    const auto status = processes_.status(pid);
    if (!status) return owner;
    owner.name = status->name;
    owner.uid = status->uid;
    const auto [user, is_new] = users_.try_emplace(status->uid);
    if (is_new) {
        user->second =
            Reading<std::string>::from(listed_user_name(os::Folder::machine(), status->uid), Missing::unsupported);
    }
    owner.user = user->second;
    return owner;
}

Lease RunNames::describe(const LeaseHolder& holder) {
    Lease lease{owner(holder.pid), holder.gpus, Missing::denied, holder.is_shared()};
    if (holder.pid_is_claim) {
        // Nobody may put a lease in another user's name.
        const RunOwner keeper = owner(holder.keeper);
        if (!lease.uid || lease.uid != keeper.uid) static_cast<RunOwner&>(lease) = keeper;
    }
    if (holder.note) {
        lease.age_s = seconds_since(holder.note->since);
        lease.nested = holder.note->outermost.has_value();
        lease.promised_bytes = holder.note->memory_bytes;
    }
    return lease;
}

Result<bool> has_lease_marks(const std::string& folder) {
    const auto board = LeaseBoard::open_to_look(folder);
    if (!board && board.error().system_code == ENOENT) return false;
    return board.map([](const LeaseBoard& opened) { return opened.any(); });
}

LeasesAndQueue read_leases(const std::string& folder, const std::vector<std::string>& gpu_ids) {
    const auto board = LeaseBoard::open_to_look(folder);
    if (!board) return {};
    const LiveProcesses processes;
    RunNames names(processes);
    LeasesAndQueue found;
    const std::vector<QueueTicket> tickets = read_tickets(*board);
    if (!tickets.empty()) found.queue = {tickets.size(), seconds_since(tickets.front().since)};
    for (const LeaseHolder& holder : read_holders(*board, gpu_ids, processes))
        found.leases.push_back(names.describe(holder));
    return found;
}

} // namespace gpuward::sources
