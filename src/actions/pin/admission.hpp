#pragma once

#include <memory>

#include "actions/pin/lookout.hpp"
#include "actions/pin/plan.hpp"
#include "actions/pin/queue_place.hpp"
#include "actions/pin/vacancy.hpp"

namespace gpuward::pin {

struct Pinned {
    visibility::Machine machine;
    Gpus gpus;
    PinPlan plan;
};

/// One request on its way to its GPUs. Each step gives them, or nothing yet.
class Admission {
public:
    using Step = Result<std::optional<Pinned>>;

    /// `node` has been read once. It refuses what no amount of waiting could grant.
    static Result<std::unique_ptr<Admission>> begin(const PinRequest& request, NodeWatch& node, LeaseClient& leases,
                                                    const os::Folder& root);

    /// Chooses as a lease would, and takes nothing.
    Step look();
    Step take();
    /// After `take` gave nothing. Returns one line that says what is waited for.
    Result<std::string> begin_waiting();
    /// It may return before the deadline. It fails at the request's own limit.
    Step wait_until(Deadline deadline);
    /// Names who holds what.
    Failure refuse();
    bool has_given_up() const { return Clock::now() >= limit_; }
    /// As of the last step.
    Vacancy vacancy();

    Admission(const PinRequest& request, NodeWatch& node, LeaseClient& leases, os::Folder root, Environment environment,
              Demand demand);

private:
    /// Of the part of the queue that goes before us.
    std::uint64_t queue_end() const;
    Step choose_now(bool takes);
    Result<> check_ceilings() const;
    Pinned pinned_to(const Gpus& gpus) const;
    Gpus gpus_to_watch(const Gpus& chosen) const;
    /// Rings for those of our circle who can start, and says whether we can.
    bool look_out();
    Step try_again();
    Seconds time_to_own_look() const;
    Result<> follow_numbering();
    std::string full_account();

    const PinRequest request_;
    NodeWatch& node_;
    LeaseClient& leases_;
    const os::Folder root_;
    const Environment environment_;
    const Demand first_demand_;
    const std::vector<std::string> first_ids_ = node_.gpu_ids();
    Demand demand_ = first_demand_; // in today's numbers
    Outlook outlook_;               // at the last try

    std::optional<QueuePlace> place_;
    Lookout lookout_{node_, leases_};
    Deadline limit_ = Deadline::max();
    bool is_called_ = false;
    Deadline earliest_try_{}, latest_try_{};
    Seconds pause_between_tries_{0};
};

} // namespace gpuward::pin
