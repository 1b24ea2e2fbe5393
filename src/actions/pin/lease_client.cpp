#include "actions/pin/lease_client.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "actions/pin/keeper.hpp"
#include "os/worker.hpp"
#include "sources/processes/names.hpp"

namespace gpuward::pin {

namespace {

/// A directory server can hang, so a worker asks it.
std::string ask_name_service(std::uint32_t uid) {
    auto worker = os::Worker::start([uid](std::string_view) {
        sources::UserNames names;
        names.look_up(os::Folder::machine(), uid);
        return names.known(uid).value_or("");
    });
    const std::string name = worker ? worker->ask("", deadline_after(Seconds(1))).value_or("") : "";
    return name.empty() ? std::to_string(uid) : name;
}

} // namespace

Result<LeaseClient> LeaseClient::for_command(const sources::Origin& origin) {
    const auto folder = sources::lease_folder_for(origin);
    if (!folder) return LeaseClient(std::nullopt);
    auto board = sources::LeaseBoard::open_for_command(*folder);
    if (!board && board.error().system_code == ENOENT) {
        // Every user must be able to read it, whatever our umask.
        const mode_t before = ::umask(022);
        ::mkdir(folder->c_str(), 0755);
        ::umask(before);
        board = sources::LeaseBoard::open_for_command(*folder);
    }
    if (!board) return pass_on(board);
    return LeaseClient(*board);
}

LeaseClient LeaseClient::read_only(const sources::Origin& origin) {
    const auto folder = sources::lease_folder_for(origin);
    if (!folder) return LeaseClient(std::nullopt);
    auto board = sources::LeaseBoard::open_to_look(*folder);
    return LeaseClient(board ? std::optional(*board) : std::nullopt);
}

const sources::LiveProcesses& LeaseClient::processes() {
    if (!processes_) processes_.emplace();
    return *processes_;
}

Lease LeaseClient::describe(const Blocker& blocker) {
    Lease lease = sources::describe_holder(blocker.who, processes());
    if (lease.user || !lease.uid) return lease;
    std::string& name = user_names_[*lease.uid];
    if (name.empty()) name = ask_name_service(*lease.uid);
    lease.user = name;
    return lease;
}

bool LeaseClient::descends_from(int pid, int ancestor) {
    const std::vector<int> lineage = processes().lineage(pid);
    return std::ranges::count(lineage, ancestor) > 0;
}

int LeaseClient::enclosing_run_among(const std::vector<sources::LeaseHolder>& holders) {
    if (!holders.empty() && ancestors_.empty()) ancestors_ = processes().lineage(::getpid());
    const auto holds = [&](int pid) {
        return std::ranges::any_of(holders, [&](const sources::LeaseHolder& holder) { return holder.pid == pid; });
    };
    const auto nearest = std::ranges::find_if(ancestors_, holds);
    return nearest == ancestors_.end() ? 0 : *nearest;
}

Blocker LeaseClient::earlier_waiter(std::string_view gpu_id, int enclosing_run) {
    Blocker blocker;
    const auto is_in_the_way = [&](const sources::Mark& mark) {
        if (processes().is_stopped(mark.pid) || (enclosing_run != 0 && !descends_from(mark.pid, enclosing_run)))
            return false;
        blocker = {Blocker::Kind::waiter, {mark.pid}, ticket_ - mark.detail.value_or(0)};
        return true;
    };
    board_->search(sources::MarkKind::wanted, gpu_id, is_in_the_way, 0, ticket_);
    return blocker;
}

Blocker LeaseClient::blocker_of(std::string_view gpu_id, bool heed_queue) {
    if (!board_ || !board_->any()) return {};
    // A claim turns into a lease, so it is looked for first.
    Blocker claimant;
    board_->search(sources::MarkKind::claimed, gpu_id, [&](const sources::Mark& mark) {
        claimant = {Blocker::Kind::claimant, {mark.pid}};
        return true;
    });
    const std::vector<sources::LeaseHolder> holders = sources::holders_of(*board_, gpu_id, processes());
    const int enclosing_run = enclosing_run_among(holders);
    for (const sources::LeaseHolder& holder : holders) {
        if (enclosing_run == 0 || (holder.pid != enclosing_run && descends_from(holder.pid, enclosing_run))) {
            return {Blocker::Kind::holder, holder};
        }
    }
    if (const Blocker waiter = heed_queue ? earlier_waiter(gpu_id, enclosing_run) : Blocker()) return waiter;
    return claimant;
}

Result<bool> LeaseClient::take(std::span<const std::string> gpu_ids, bool share) {
    if (!board_ || gpu_ids.empty()) return true;
    const std::uint32_t detail = sources::lease_detail(::getpid(), share);
    const auto mark_all = [&](sources::MarkKind kind) -> Result<> {
        for (const std::string& id : gpu_ids) {
            if (const auto marked = board_->put(kind, id, detail); !marked) return marked;
        }
        return {};
    };
    // Read locks do not exclude each other. But of two runs that each claim and then look, at least one sees the other.
    if (const auto claimed = mark_all(sources::MarkKind::claimed); !claimed) return pass_on(claimed);
    const bool contested = !share && std::ranges::any_of(gpu_ids, [&](const std::string& id) {
        return static_cast<bool>(blocker_of(id, false));
    });
    const Result<> held = contested ? Result<>() : mark_all(sources::MarkKind::held);
    board_->remove(sources::MarkKind::claimed);
    if (!held) return pass_on(held);
    if (contested) return false;
    board_->remove(sources::MarkKind::wanted);
    return start_keeper(*board_, gpu_ids, detail).map([] { return true; });
}

Result<> LeaseClient::join_queue(std::span<const std::string> gpu_ids) {
    if (!board_) return {};
    // Two that arrive at the same moment may share a ticket. Neither then waits for the other.
    std::uint32_t last = 0;
    int looks_left = 4096; // so that a user's flood of marks cannot hold us here
    const auto note_ticket = [&](const sources::Mark& mark) {
        last = std::max(last, mark.detail.value_or(0));
        return mark.detail.has_value();
    };
    for (const std::string& id : gpu_ids) {
        while (looks_left > 0 && board_->search(sources::MarkKind::wanted, id, note_ticket, last + 1)) --looks_left;
    }
    ticket_ = std::min(last + 1, sources::LeaseBoard::details - 1);
    for (const std::string& id : gpu_ids) {
        if (const auto marked = board_->put(sources::MarkKind::wanted, id, ticket_); !marked) return marked;
    }
    return {};
}

} // namespace gpuward::pin
