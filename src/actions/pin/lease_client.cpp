#include "actions/pin/lease_client.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "actions/pin/keeper.hpp"
#include "base/lists.hpp"
#include "os/worker.hpp"
#include "sources/processes/names.hpp"

namespace gpuward::pin {
namespace {

using sources::LeaseBoard;
using sources::LeaseHolder;
using sources::MarkKind;

/// A directory server can hang, so a worker asks it.
std::string ask_name_service(std::uint32_t uid) {
    auto worker = os::Worker::start([uid](std::string_view) {
        sources::UserNames names;
        names.look_up(os::Folder::machine(), uid);
        return names.known(uid).value_or("");
    });
    return worker ? worker->ask("", deadline_after(Seconds(1))).value_or("") : "";
}

std::vector<std::string> ids_among(const std::vector<std::string>& gpu_ids, const Gpus& gpus) {
    return mapped(gpus, [&](int gpu) { return gpu_ids[gpu]; });
}

} // namespace

Result<LeaseClient> LeaseClient::open(const sources::Origin& origin, Role role) {
    const auto folder = sources::lease_folder_for(origin);
    if (!folder) return LeaseClient(std::nullopt);
    const auto open_board = role == Role::looks     ? LeaseBoard::open_to_look
                            : role == Role::command ? LeaseBoard::open_for_command
                                                    : LeaseBoard::open_for_host;
    auto board = open_board(*folder);
    if (!board && board.error().system_code == ENOENT) {
        if (role == Role::looks) return LeaseClient(std::nullopt);
        // Every user must be able to read it, whatever our umask.
        if (::mkdir(folder->c_str(), 0755) == 0) ::chmod(folder->c_str(), 0755);
        board = open_board(*folder);
    }
    if (!board) return pass_on(board);
    return LeaseClient(*board);
}

const sources::LiveProcesses& LeaseClient::processes() {
    if (!processes_) processes_.emplace();
    return *processes_;
}

std::vector<Waiter> LeaseClient::read_waiters(std::uint64_t queue_end) {
    std::vector<Waiter> waiters;
    auto known_notes = std::exchange(waiters_notes_, {});
    for (const sources::QueueTicket& ticket : sources::read_tickets(*board_, queue_end)) {
        if (own_.waiter && ticket.mark() == own_.waiter->ticket.mark()) continue;
        auto known = known_notes.extract(ticket.mark());
        const auto note = known ? std::move(known.mapped()) : sources::read_note(*board_, ticket.slot);
        if (!note || note->since != ticket.since) continue;
        waiters.push_back({ticket, *note});
        waiters_notes_.emplace(ticket.mark(), *note);
    }
    if (own_.waiter && own_.waiter->ticket.mark() < queue_end) {
        const auto mark_of = [](const Waiter& waiter) { return waiter.ticket.mark(); };
        waiters.insert(std::ranges::upper_bound(waiters, mark_of(*own_.waiter), {}, mark_of), *own_.waiter);
    }
    return waiters;
}

BoardView LeaseClient::look(const std::vector<std::string>& gpu_ids, std::uint64_t queue_end) {
    BoardView view;
    if (!board_ || (!own_.waiter && !board_->any())) return view;
    // A waiter turns into a claim, and that into a lease. Read in this order, none is missed on its way.
    view.waiters = read_waiters(queue_end);
    const auto is_claim = [](const sources::Mark& mark) { return mark.value.has_value(); };
    if (board_->has(MarkKind::claimed, {})) {
        for (int gpu = 0; gpu < std::ssize(gpu_ids); ++gpu) {
            if (board_->search(MarkKind::claimed, sources::marks_of_gpu(gpu_ids[gpu]), is_claim))
                view.being_leased.push_back(gpu);
        }
    }
    view.holders = sources::read_holders(*board_, gpu_ids, processes());
    if (!view.waiters.empty()) view.sightings = sources::read_sightings(*board_);
    view.sightings.insert(view.sightings.end(), own_.sightings.begin(), own_.sightings.end());
    find_enclosing_leases(view);
    return view;
}

void LeaseClient::find_enclosing_leases(BoardView& view) {
    if (view.holders.empty()) return;
    const std::vector<int> lineage = processes().lineage(::getpid());
    const auto started_us = [&](const LeaseHolder& holder) {
        return std::ranges::count(lineage, holder.pid) > 0 || (holder.note && holder.note->tag() == inherited_tag_);
    };
    const auto any = std::ranges::find_if(view.holders, started_us);
    if (any != view.holders.end()) view.family = any->family();
    for (const LeaseHolder& holder : view.holders)
        view.encloses_us.push_back(started_us(holder) || (holder.note && holder.slot() == view.family));
}

sources::RunNote LeaseClient::note_for(const Want& want, const BoardView& view) const {
    return {.since = sources::mark_time_now(),
            .pid = ::getpid(),
            .outermost = view.family,
            .memory_bytes = want.min_free_bytes,
            .share = want.share,
            .in_library = board_ && board_->is_of_host()};
}

Result<> LeaseClient::put_on_gpus(MarkKind kind, const std::vector<std::string>& ids) {
    for (const std::string& id : ids) {
        if (auto put = board_->put(kind, sources::lease_mark(id, *note_)); !put) return put;
    }
    return {};
}

void LeaseClient::remove_from_gpus(MarkKind kind, const std::vector<std::string>& ids) {
    for (const std::string& id : ids) board_->remove(kind, sources::MarkRange::only(sources::lease_mark(id, *note_)));
}

bool LeaseClient::is_contested(const std::vector<std::string>& gpu_ids, const Gpus& watched, const BoardView& view) {
    const std::vector<std::string> ids = ids_among(gpu_ids, watched);
    for (const std::string& id : ids) {
        const auto is_anothers = [own = sources::lease_mark(id, *note_)](const sources::Mark& mark) {
            return mark.value && *mark.value != own;
        };
        if (board_->search(MarkKind::claimed, sources::marks_of_gpu(id), is_anothers)) return true;
    }
    const auto is_new = [&](const LeaseHolder& holder) {
        return !std::ranges::all_of(holder.gpus, [&](int position) {
            return std::ranges::any_of(view.holders, [&](const LeaseHolder& seen) {
                return seen.key == holder.key && std::ranges::count(seen.gpus, watched[position]) > 0;
            });
        });
    };
    return std::ranges::any_of(sources::read_holders(*board_, ids, processes()), is_new);
}

Result<bool> LeaseClient::take(const std::vector<std::string>& gpu_ids, const Gpus& gpus, const Want& want,
                               const Gpus& watched, const BoardView& view) {
    if (!board_ || gpus.empty()) return true;
    sources::RunNote note = note_for(want, view);
    if (const auto published = sources::publish_note(*board_, note); !published) return pass_on(published);
    note_ = std::move(note);
    leased_ids_ = ids_among(gpu_ids, gpus);

    // Read locks do not exclude each other. But of two runs that each claim and then look, at least one sees the other.
    const std::vector<std::string> claimed_ids = ids_among(gpu_ids, watched);
    Result<bool> taken = put_on_gpus(MarkKind::claimed, claimed_ids).and_then([&]() -> Result<bool> {
        if (is_contested(gpu_ids, watched, view)) return false;
        return put_on_gpus(MarkKind::held, leased_ids_).map([] { return true; });
    });
    remove_from_gpus(MarkKind::claimed, claimed_ids);
    if (!taken.value_or(false)) release();
    return taken;
}

Result<> LeaseClient::secure() {
    if (!note_) return {};
    // The keeper is started first, or it would carry the tag and wait for itself.
    const Result<> kept = board_->is_of_host() ? Result<>() : start_keeper(*board_, leased_ids_, *note_);
    return kept.map([&] { sources::set_own_tag(note_->tag()); });
}

void LeaseClient::release() {
    // A forked child has a copy of this object, and could remove the locks of the file that it shares.
    if (!note_ || note_->pid != ::getpid()) return;
    remove_from_gpus(MarkKind::held, leased_ids_);
    sources::remove_note(*board_, note_->slot);
    if (sources::own_tag() == note_->tag()) sources::set_own_tag(inherited_tag_);
    note_.reset();
}

void LeaseClient::name_user(RunOwner& owner) {
    if (owner.user || !owner.uid) return;
    std::string& name = user_names_[*owner.uid];
    if (name.empty() && !board_->is_of_host()) name = ask_name_service(*owner.uid);
    if (name.empty()) name = std::to_string(*owner.uid);
    owner.user = name;
}

Lease LeaseClient::describe(const LeaseHolder& holder) {
    Lease lease = sources::RunNames(processes()).describe(holder);
    name_user(lease);
    return lease;
}

bool LeaseClient::is_stopped(const sources::QueueTicket& ticket) {
    if (own_.waiter && own_.waiter->ticket.mark() == ticket.mark()) return false;
    return !sources::has_pulse(*board_, ticket.slot) || processes().is_stopped(ticket.pid);
}

int LeaseClient::pid_of(const Waiter& waiter) {
    return waiter.ticket.pid != 0 ? waiter.ticket.pid : proven_pid(waiter.note, waiter.note.waiting_tag(), processes());
}

RunOwner LeaseClient::describe(const Waiter& waiter) {
    RunOwner owner = sources::RunNames(processes()).owner(pid_of(waiter));
    name_user(owner);
    return owner;
}

} // namespace gpuward::pin
