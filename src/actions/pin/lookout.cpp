#include "actions/pin/lookout.hpp"

#include <algorithm>
#include <utility>

namespace gpuward::pin {
namespace {

constexpr Seconds time_between_looks{0.12};
constexpr Seconds longest_health_age{30};
/// From the first memory that it frees until the driver has forgotten it.
constexpr Seconds time_for_a_job_to_end{2};
constexpr int most_early_readings = 8;

bool leases_leave_room(const Want& want, const Offer& offer) {
    if (!want.share) return offer.leases.empty();
    std::uint64_t promised = want.min_free_bytes.value_or(0);
    for (const Tenant& lease : offer.leases) promised += lease.promised_bytes;
    return !want.min_free_bytes || promised <= offer.capacity;
}

} // namespace

void Lookout::Pace::note(Clock::time_point began) {
    rest_ = std::clamp<Seconds>((Clock::now() - began) / share_, shortest_, longest_);
    next_ = std::max(next_, began) + std::chrono::duration_cast<Clock::duration>(rest_);
}

void Lookout::expect(const Want& want, const Offers& offers) {
    std::size_t open = 0, open_and_fit = 0;
    for (const int gpu : want.candidates) {
        if (!leases_leave_room(want, offers[gpu])) continue;
        ++open;
        if (!fault_for(want, offers[gpu])) ++open_and_fit;
    }
    if (open_and_fit >= want.needed()) waits_for_use_ = true;
    if (open >= want.needed() && open > open_and_fit) waits_for_health_ = true;
}

bool Lookout::has_anyone_left() const {
    const auto stands = [&](sources::MarkKind kind, std::uint64_t mark) {
        return leases_.board()->has(kind, sources::MarkRange::only(mark));
    };
    const auto still_holds = [&](const sources::LeaseHolder& holder) {
        const std::uint64_t mark = sources::marks_of_gpu(node_.gpu_ids()[holder.gpus.front()]).first + holder.key;
        return stands(holder.is_only_kept ? sources::MarkKind::kept : sources::MarkKind::held, mark);
    };
    const auto still_waits = [&](std::uint64_t mark) { return stands(sources::MarkKind::queued, mark); };
    return !std::ranges::all_of(outlook_.board.holders, still_holds) ||
           !std::ranges::all_of(tickets_in_the_way_, still_waits);
}

bool Lookout::read_gpus_if_due() {
    // A reading that fails is tried again in its time, and costs nobody a place in the queue.
    Clock::time_point began = Clock::now();
    if (waits_for_health_ ? health_.is_due() : began >= health_stale_) {
        (void)node_.read_health();
        health_.note(began);
        health_stale_ = deadline_after(longest_health_age);
        return true;
    }
    if (!waits_for_use_) return false;
    const auto is_use_due = [&] { return use_.is_due(Clock::now() < eager_until_ ? most_early_readings : 0); };
    if (!is_use_due() && memory_.is_due(1)) {
        if (node_.has_memory_been_freed()) eager_until_ = deadline_after(time_for_a_job_to_end);
        memory_.note(began);
    }
    if (!is_use_due()) return false;
    began = Clock::now();
    (void)node_.read_use(began < eager_until_);
    use_.note(began);
    return true;
}

const Outlook* Lookout::look(const std::function<void(const QueueStep&)>& visit) {
    next_look_ = deadline_after(time_between_looks);
    const bool someone_left = !is_board_in_doubt_ && has_anyone_left();
    if (someone_left) eager_until_ = deadline_after(time_for_a_job_to_end);
    const std::vector<std::string> ids_before = node_.gpu_ids();
    const bool has_read_gpus = read_gpus_if_due();
    const bool has_news = std::exchange(is_board_in_doubt_, false) || someone_left || node_.gpu_ids() != ids_before;
    const bool reads_board = has_news || board_.is_due();
    if (!reads_board && !has_read_gpus) return nullptr;

    const Clock::time_point began = Clock::now();
    const bool waited_for_use = std::exchange(waits_for_use_, false);
    waits_for_health_ = false;
    tickets_in_the_way_.clear();
    BoardView view = reads_board ? leases_.look(node_.gpu_ids(), sources::whole_queue) : std::move(outlook_.board);
    outlook_ = work_out(node_, leases_, std::move(view), [&](const QueueStep& step) {
        const bool is_in_the_way = step.turn && !step.turn->gpus.empty() && !step.is_stopped;
        if (is_in_the_way && !leases_.is_own(step.waiter)) tickets_in_the_way_.push_back(step.waiter.ticket.mark());
        visit(step);
    });
    if (reads_board && !has_news) board_.note(began);
    if (!outlook_.board.being_leased.empty()) doubt_board();
    // The GPUs were last read while a lease was in the way, and so perhaps long ago.
    if (waits_for_use_ && !waited_for_use && !has_read_gpus) next_look_ = Clock::now();
    return &outlook_;
}

} // namespace gpuward::pin
