#include "actions/pin/admission.hpp"

#include <algorithm>

#include "actions/pin/choice.hpp"
#include "actions/pin/obstacles.hpp"
#include "base/text.hpp"
#include "os/back_off.hpp"
#include "os/files.hpp"

namespace gpuward::pin {
namespace {

constexpr Seconds longest_contest{3};
constexpr Seconds pause_per_place_in_queue{0.02};
constexpr Seconds longest_queue_pause{0.25};
constexpr Seconds shortest_time_between_readings{1};
constexpr Seconds longest_time_between_readings{10};
constexpr Seconds first_time_between_reports{10};
constexpr Seconds longest_time_between_reports{600};

struct Contention {
    Gpus taken;
    bool has_claimants = false;
    std::uint32_t places_ahead = 0;
};

class Admission {
public:
    Admission(const PinRequest& request, const Demand& demand, const Snapshot& snapshot,
              const config::Settings& settings, const TakeSnapshot& take_snapshot, LeaseClient& leases)
        : request_(request),
          demand_(demand),
          snapshot_(&snapshot),
          settings_(settings),
          assessment_(assess(demand, snapshot, settings)),
          take_snapshot_(take_snapshot),
          leases_(leases),
          heed_queue_(demand.count || request.wait) {}

    Result<std::optional<Gpus>> try_now(Commitment commitment) {
        os::BackOff collisions{Seconds(0.0005), Seconds(0.032), deadline_after(longest_contest), true};
        do {
            const Contention contention = look_at_leases();
            auto chosen = choose(demand_, *snapshot_, assessment_, contention.taken);
            if (!chosen && !contention.has_claimants) break;
            if (chosen) {
                const auto taken =
                    commitment == Commitment::look ? true : leases_.take(ids_of(*snapshot_, *chosen), demand_.share);
                if (!taken) return pass_on(taken);
                if (*taken) return chosen;
            }
        } while (collisions.wait());
        return std::nullopt;
    }

    Failure refuse() {
        if (const auto read = read_again(); !read) return pass_on(read);
        return fail("cannot have {} now:{}{}", wanted_text(), obstacles_text(), ways_out());
    }

    Result<Gpus> wait() {
        const Deadline limit = request_.wait_limit ? deadline_after(*request_.wait_limit) : Deadline::max();
        if (const auto joined = leases_.join_queue(ids_of(*snapshot_, demand_.candidates)); !joined)
            return pass_on(joined);
        for (Seconds rest{0};;) {
            const auto fresh = read_again();
            if (!fresh) return pass_on(fresh);
            const auto chosen = *fresh ? try_now(Commitment::lease) : std::optional<Gpus>();
            if (!chosen) return pass_on(chosen);
            if (*chosen) return **chosen;
            if (Clock::now() >= limit) {
                return fail("gave up waiting for {} after {}:{}", wanted_text(), format_duration(*request_.wait_limit),
                            obstacles_text());
            }
            report_progress();
            // Where no lease is in the way, only the GPUs themselves can tell when the wait is over.
            rest = could_be_met(look_at_leases()) ? std::min(2 * rest + Seconds(0.02), shortest_time_between_readings)
                                                  : Seconds(0);
            os::BackOff{.pause = rest, .deadline = limit}.wait();
            wait_for_leases(std::min({limit, next_report_, deadline_after(longest_time_between_readings)}));
        }
    }

private:
    Contention look_at_leases() {
        Contention contention;
        for (const int gpu : demand_.candidates) {
            const Blocker blocker = leases_.blocker_of(snapshot_->gpus[gpu].id(), heed_queue_);
            if (blocker) contention.taken.push_back(gpu);
            contention.has_claimants |= blocker.kind == Blocker::Kind::claimant;
            contention.places_ahead = std::max(contention.places_ahead, blocker.places_ahead);
        }
        return contention;
    }

    bool could_be_met(const Contention& contention) const {
        const std::size_t candidates = demand_.candidates.size();
        return demand_.share || candidates - contention.taken.size() >= demand_.count.value_or(candidates);
    }

    /// Looks only at locks, so that a long queue does not load the GPUs with readings.
    void wait_for_leases(Deadline until) {
        for (Contention contention = look_at_leases(); !could_be_met(contention) && Clock::now() < until;) {
            const Seconds pause =
                std::min(pause_per_place_in_queue * (contention.places_ahead + 2), longest_queue_pause);
            os::BackOff{.pause = pause, .deadline = until}.wait();
            contention = look_at_leases();
        }
    }

    /// False where this reading failed, which must not cost a place in the queue.
    Result<bool> read_again() {
        auto fresh = take_snapshot_(obstacle_needs);
        const auto same_id = [](const Gpu& left, const Gpu& right) { return left.id() == right.id(); };
        if (!fresh || !std::ranges::equal(fresh->gpus, snapshot_->gpus, same_id)) {
            if (!fresh || !fresh->gpus_complete) return false;
            return fail(
                "the node's GPUs have changed since the request was made, and their numbers with them; "
                "see `gpuward status`, and ask again");
        }
        latest_ = std::move(*fresh);
        snapshot_ = &latest_;
        assessment_ = assess(demand_, latest_, settings_);
        obstacles_.watch(latest_, Clock::now());
        return true;
    }

    std::string_view ways_out() const {
        if (request_.only_prints) return "";
        if (request_.wait) return "\nA real run would wait.";
        if (demand_.count && !demand_.min_free_bytes)
            return "\n--wait queues, and --min-free SIZE accepts a GPU in use.";
        return demand_.share ? "\n--wait queues." : "\n--wait queues, and --share runs beside another lease.";
    }

    void report_progress() {
        if (Clock::now() < next_report_) return;
        os::tell(fmt::format("waiting for {}:{}", wanted_text(), obstacles_text()));
        next_report_ = deadline_after(time_between_reports_);
        time_between_reports_ = std::min(3 * time_between_reports_, longest_time_between_reports);
    }

    std::string wanted_text() const {
        const std::string free =
            demand_.min_free_bytes ? " with " + format_bytes(*demand_.min_free_bytes) + " free" : "";
        if (!demand_.count) return visibility::gpus_text(demand_.candidates) + free;
        const auto differ = [&](int a, int b) { return model_of(snapshot_->gpus[a]) != model_of(snapshot_->gpus[b]); };
        const bool models_matter =
            *demand_.count > 1 && std::ranges::adjacent_find(demand_.candidates, differ) != demand_.candidates.end();
        return counted(*demand_.count, free.empty() ? "idle GPU" : "GPU") + (models_matter ? " of one model" : "") +
               free;
    }

    std::string obstacles_text() { return obstacles_.describe(demand_, *snapshot_, assessment_, leases_, heed_queue_); }

    const PinRequest& request_;
    const Demand& demand_;
    const Snapshot* snapshot_;
    const config::Settings& settings_;
    Assessment assessment_; // of `snapshot_`
    const TakeSnapshot& take_snapshot_;
    LeaseClient& leases_;
    const bool heed_queue_;
    Snapshot latest_;
    Obstacles obstacles_{settings_.checks.processes};
    Deadline next_report_{};
    Seconds time_between_reports_ = first_time_between_reports;
};

} // namespace

Result<Gpus> admit(const PinRequest& request, const Demand& demand, const Snapshot& snapshot,
                   const config::Settings& settings, const TakeSnapshot& take_snapshot, LeaseClient& leases,
                   Commitment commitment) {
    Admission admission(request, demand, snapshot, settings, take_snapshot, leases);
    const auto chosen = admission.try_now(commitment);
    if (!chosen) return pass_on(chosen);
    if (*chosen) return **chosen;
    if (request.wait && commitment == Commitment::lease) return admission.wait();
    return admission.refuse();
}

} // namespace gpuward::pin
