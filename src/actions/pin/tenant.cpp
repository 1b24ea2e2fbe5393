#include "actions/pin/tenant.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "actions/pin/keeper.hpp"

namespace gpuward::pin {

Result<Tenant> Tenant::for_command(const sources::Origin& origin) {
    const auto folder = lease_folder_for(origin);
    if (!folder) return Tenant(std::nullopt);
    auto board = LeaseBoard::open_for_command(*folder);
    if (!board && board.error().system_code == ENOENT) {
        // Every user must be able to read it, whatever our umask.
        const mode_t before = ::umask(022);
        ::mkdir(folder->c_str(), 0755);
        ::umask(before);
        board = LeaseBoard::open_for_command(*folder);
    }
    if (!board) return pass_on(board);
    return Tenant(std::move(*board));
}

Tenant Tenant::onlooker(const sources::Origin& origin) {
    const auto folder = lease_folder_for(origin);
    if (!folder) return Tenant(std::nullopt);
    auto board = LeaseBoard::open(*folder);
    return Tenant(board ? std::optional(std::move(*board)) : std::nullopt);
}

const LiveProcesses& Tenant::processes() {
    if (!processes_) processes_.emplace();
    return *processes_;
}

bool Tenant::descends_from(int pid, int ancestor) {
    const std::vector<int> lineage = processes().lineage(pid);
    return std::find(lineage.begin(), lineage.end(), ancestor) != lineage.end();
}

int Tenant::landlord_among(const std::vector<Holder>& holders) {
    if (!holders.empty() && lineage_.empty()) lineage_ = processes().lineage(::getpid());
    const auto holds = [&](int pid) {
        return std::any_of(holders.begin(), holders.end(), [&](const Holder& holder) { return holder.pid == pid; });
    };
    const auto nearest = std::find_if(lineage_.begin(), lineage_.end(), holds);
    return nearest == lineage_.end() ? 0 : *nearest;
}

Rival Tenant::earlier_waiter(std::string_view gpu_id, int landlord) {
    Rival rival;
    const auto is_live_rival = [&](const Mark& mark) {
        if (processes().is_stopped(mark.pid) || (landlord != 0 && !descends_from(mark.pid, landlord))) return false;
        rival = {Rival::Kind::waiter, {mark.pid}, ticket_ - mark.detail.value_or(0)};
        return true;
    };
    board_->search(MarkKind::wanted, gpu_id, is_live_rival, 0, ticket_);
    return rival;
}

Rival Tenant::rival_for(std::string_view gpu_id, bool heed_queue) {
    if (!board_ || !board_->any()) return {};
    // A claim turns into a lease, so it is looked for first.
    Rival claimant;
    board_->search(MarkKind::claimed, gpu_id, [&](const Mark& mark) {
        claimant = {Rival::Kind::claimant, {mark.pid}};
        return true;
    });
    const std::vector<Holder> holders = holders_of(*board_, gpu_id, processes());
    const int landlord = landlord_among(holders);
    for (const Holder& holder : holders) {
        if (landlord == 0 || (holder.pid != landlord && descends_from(holder.pid, landlord))) {
            return {Rival::Kind::holder, holder};
        }
    }
    if (const Rival waiter = heed_queue ? earlier_waiter(gpu_id, landlord) : Rival()) return waiter;
    return claimant;
}

Result<bool> Tenant::take(std::span<const std::string> gpu_ids, bool share) {
    if (!board_ || gpu_ids.empty()) return true;
    const std::uint32_t detail = lease_detail(::getpid(), share);
    const auto mark_all = [&](MarkKind kind) -> Result<> {
        for (const std::string& id : gpu_ids) {
            if (const auto marked = board_->put(kind, id, detail); !marked) return marked;
        }
        return {};
    };
    // Read locks do not exclude each other. But of two runs that each claim and then look, at least one sees the other.
    if (const auto claimed = mark_all(MarkKind::claimed); !claimed) return pass_on(claimed);
    const bool contested = !share && std::any_of(gpu_ids.begin(), gpu_ids.end(), [&](const std::string& id) {
        return static_cast<bool>(rival_for(id, false));
    });
    const Result<> held = contested ? Result<>() : mark_all(MarkKind::held);
    board_->remove(MarkKind::claimed);
    if (!held) return pass_on(held);
    if (contested) return false;
    board_->remove(MarkKind::wanted);
    return start_keeper(*board_, gpu_ids, detail).map([] { return true; });
}

Result<> Tenant::join_queue(std::span<const std::string> gpu_ids) {
    if (!board_) return {};
    // Two that arrive at the same moment may share a ticket. Neither then waits for the other.
    std::uint32_t last = 0;
    int looks_left = 4096; // so that a user's flood of marks cannot hold us here
    const auto note_ticket = [&](const Mark& mark) {
        last = std::max(last, mark.detail.value_or(0));
        return mark.detail.has_value();
    };
    for (const std::string& id : gpu_ids) {
        while (looks_left > 0 && board_->search(MarkKind::wanted, id, note_ticket, last + 1)) --looks_left;
    }
    ticket_ = std::min(last + 1, LeaseBoard::details - 1);
    for (const std::string& id : gpu_ids) {
        if (const auto marked = board_->put(MarkKind::wanted, id, ticket_); !marked) return marked;
    }
    return {};
}

} // namespace gpuward::pin
