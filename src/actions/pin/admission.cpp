#include "actions/pin/admission.hpp"

#include <algorithm>
#include <thread>

#include "actions/pin/choice.hpp"
#include "actions/pin/obstacles.hpp"
#include "os/back_off.hpp"
#include "sources/runtime_view.hpp"

namespace gpuward::pin {
namespace {

constexpr Seconds longest_contest{3};
constexpr Seconds shortest_pause_between_tries{0.05};
constexpr Seconds longest_pause_between_tries{5};
/// A lookout could be mistaken, so each waiter now and then looks for itself.
constexpr Seconds least_time_between_own_looks{600};
constexpr Seconds more_time_for_each_place{120};

} // namespace

Result<std::unique_ptr<Admission>> Admission::begin(const PinRequest& request, NodeWatch& node, LeaseClient& leases,
                                                    const os::Folder& root) {
    Environment environment = own_environment();
    const visibility::Machine machine = sources::describe_machine(node.snapshot(), root);
    return make_demand(request, node.snapshot(), machine, environment, node.settings()).map([&](Demand demand) {
        return std::make_unique<Admission>(request, node, leases, root, std::move(environment), std::move(demand));
    });
}

Admission::Admission(const PinRequest& request, NodeWatch& node, LeaseClient& leases, os::Folder root,
                     Environment environment, Demand demand)
    : request_(request),
      node_(node),
      leases_(leases),
      root_(std::move(root)),
      environment_(std::move(environment)),
      first_demand_(std::move(demand)) {}

Admission::Step Admission::look() {
    return choose_now(false);
}

Admission::Step Admission::take() {
    return choose_now(!request_.only_prints);
}

std::uint64_t Admission::queue_end() const {
    if (place_) return place_->ticket().mark();
    return demand_.count || (request_.wait && surveys_node(request_)) ? sources::whole_queue : 0;
}

Admission::Step Admission::choose_now(bool takes) {
    os::BackOff collisions{Seconds(0.0005), Seconds(0.064), deadline_after(longest_contest), true};
    do {
        const std::size_t holders_before = outlook_.board.holders.size();
        outlook_ = work_out(node_, leases_, leases_.look(node_.gpu_ids(), queue_end()));
        // In a sweep that starts all at once, each round has a winner, and that is no reason to give up.
        if (outlook_.board.holders.size() > holders_before) collisions.deadline = deadline_after(longest_contest);
        const auto chosen = choose(demand_, node_.snapshot(), outlook_.offers);
        if (!chosen && outlook_.board.being_leased.empty()) break;
        if (!chosen) continue;
        if (!takes) return pinned_to(*chosen);
        const auto taken = leases_.take(node_.gpu_ids(), *chosen, demand_, gpus_to_watch(*chosen), outlook_.board);
        if (!taken) return pass_on(taken);
        if (!*taken) continue;
        place_.reset();
        return leases_.secure().map([&] { return std::optional(pinned_to(*chosen)); });
    } while (collisions.wait());
    return check_ceilings().map([] { return std::optional<Pinned>(); });
}

Result<> Admission::check_ceilings() const {
    Gpus too_low = demand_.candidates;
    std::erase_if(too_low, [&](int gpu) {
        return outlook_.offers[gpu].ceiling.value_or(UINT64_MAX) >= demand_.min_free_bytes.value_or(0);
    });
    if (too_low.empty() || demand_.candidates.size() - too_low.size() >= demand_.needed()) return {};
    return fail("this process can never have {}: the shared lease that it runs in was promised {}",
                wanted_text(demand_, outlook_.offers),
                format_bytes(outlook_.offers[too_low.front()].ceiling.value_or(0)));
}

Gpus Admission::gpus_to_watch(const Gpus& chosen) const {
    if (!demand_.min_free_bytes) return demand_.share && !demand_.count ? Gpus() : chosen;
    const Offers& offers = node_.offers();
    Gpus same_memory = all_indexes(node_.snapshot());
    std::erase_if(same_memory, [&](int gpu) {
        return std::ranges::none_of(chosen, [&](int own) { return offers[own].pool == offers[gpu].pool; });
    });
    return same_memory;
}

Pinned Admission::pinned_to(const Gpus& gpus) const {
    visibility::Machine machine = sources::describe_machine(node_.snapshot(), root_);
    PinPlan plan = make_plan(request_, demand_, gpus, node_.snapshot(), machine, environment_);
    return {std::move(machine), gpus, std::move(plan)};
}

Result<std::string> Admission::begin_waiting() {
    if (request_.wait_limit) limit_ = deadline_after(*request_.wait_limit);
    std::string where;
    if (leases_.board() && !request_.only_prints) {
        if (const auto joined = place_.emplace(leases_).join(demand_, node_, outlook_.board); !joined)
            return pass_on(joined);
        where = fmt::format(", at place {} in the queue", place_->first_place());
    }
    latest_try_ = deadline_after(time_to_own_look());
    return fmt::format("waiting for {}{}: {}", wanted_text(demand_, outlook_.offers), where,
                       BriefObstacles(node_, leases_).text(demand_, outlook_));
}

Seconds Admission::time_to_own_look() const {
    const std::size_t ahead = outlook_.board.waiters.size();
    return least_time_between_own_looks + os::with_jitter(more_time_for_each_place * static_cast<double>(ahead));
}

bool Admission::look_out() {
    bool is_our_turn = false;
    const Outlook* outlook = lookout_.look([&](const QueueStep& step) {
        const sources::QueueTicket& ticket = step.waiter.ticket;
        if (!place_ || ticket.circle != place_->ticket().circle || step.is_stopped) return;
        lookout_.expect(step.want, step.outlook.offers);
        if (!step.turn || step.turn->kind != Turn::Kind::starts) return;
        lookout_.doubt_board();
        if (leases_.is_own(step.waiter)) {
            is_our_turn = true;
        } else {
            place_->ring_for(ticket);
        }
    });
    if (outlook == nullptr) return is_called_;
    // Where a GPU that we need has left, the next try says so.
    if (!follow_numbering()) return true;
    if (place_) {
        place_->publish_sightings(node_.gpu_ids(), outlook->offers);
        return is_our_turn;
    }
    lookout_.expect(demand_, outlook->offers);
    return choose(demand_, node_.snapshot(), outlook->offers).has_value();
}

Result<> Admission::follow_numbering() {
    if (node_.gpu_ids() == first_ids_) {
        demand_ = first_demand_;
        return {};
    }
    return renumbered(first_demand_, first_ids_, node_.snapshot()).map([&](Demand now) { demand_ = std::move(now); });
}

Admission::Step Admission::try_again() {
    is_called_ = false;
    // A call can be mistaken, and is then repeated.
    const bool failed_lately = Clock::now() < earliest_try_ + std::chrono::seconds(1);
    pause_between_tries_ =
        failed_lately ? std::min(2 * pause_between_tries_, longest_pause_between_tries) : shortest_pause_between_tries;
    lookout_.doubt_board();
    if (place_) place_->keep_pulse(sources::Request{.timeout = node_.settings().read_timeout}.start_timeout());
    Step step = std::nullopt;
    // A reading that fails must not cost a place in the queue.
    if (node_.read_afresh()) step = follow_numbering().and_then([&] { return take(); });
    if (place_) place_->remember_sightings(outlook_.board.sightings);
    earliest_try_ = deadline_after(pause_between_tries_);
    latest_try_ = deadline_after(time_to_own_look());
    return step;
}

Admission::Step Admission::wait_until(Deadline deadline) {
    const bool is_lookout = !place_ || place_->is_lookout();
    if (!is_lookout) {
        place_->withdraw_sightings();
        lookout_.doubt_board();
    }
    if (is_lookout && Clock::now() >= lookout_.next_look()) is_called_ = look_out();
    if (const Deadline now = Clock::now(); now >= limit_ || now >= (is_called_ ? earliest_try_ : latest_try_)) {
        if (Step step = try_again(); !step || *step) return step;
        if (now >= limit_) {
            return fail("gave up waiting for {} after {}:{}", wanted_text(demand_, outlook_.offers),
                        format_duration(request_.wait_limit.value_or(Seconds(0))), full_account());
        }
    }
    const Deadline next = std::min({deadline, limit_, is_called_ ? earliest_try_ : latest_try_,
                                    is_lookout ? lookout_.next_look() : Deadline::max()});
    if (!place_) std::this_thread::sleep_until(next);
    if (place_ && place_->sleep_until(next)) {
        lookout_.doubt_board();
        is_called_ = is_called_ || !is_lookout;
    }
    return std::nullopt;
}

std::string Admission::full_account() {
    const bool has_details = without(obstacle_needs, node_.snapshot().needs) == Needs::nothing;
    if (!has_details && node_.read_afresh(obstacle_needs)) {
        if (const auto followed = follow_numbering(); !followed) return "\n" + followed.error().message;
        outlook_ = work_out(node_, leases_, leases_.look(node_.gpu_ids(), queue_end()));
    }
    return obstacles_text(find_obstacles(demand_, node_, outlook_, leases_));
}

Vacancy Admission::vacancy() {
    Demand explained = demand_;
    for (const int gpu : request_.selectors ? Gpus() : all_indexes(node_.snapshot())) {
        if (!visibility::position_in(demand_.candidates, gpu))
            explained.ruled_out.try_emplace(gpu, "outside this process's own set; see `gpuward visible`");
    }
    return find_vacancy(explained, node_, outlook_, leases_);
}

Failure Admission::refuse() {
    std::string_view ways_out =
        demand_.share ? "\n--wait queues." : "\n--wait queues, and --share runs beside another lease.";
    if (demand_.count && !demand_.min_free_bytes)
        ways_out = "\n--wait queues, and --min-free SIZE accepts a GPU in use.";
    if (request_.wait) ways_out = "\nA real run would wait.";
    if (request_.only_prints) ways_out = "";
    const std::string wanted = wanted_text(demand_, outlook_.offers);
    return fail("cannot have {} now:{}{}", wanted, full_account(), ways_out);
}

} // namespace gpuward::pin
