#include "actions/selftest/claim.hpp"

#include "base/lists.hpp"
#include "os/back_off.hpp"

namespace gpuward::selftest {
namespace {

constexpr Seconds longest_contest_for_leases{3};

std::optional<TrialStop> refusal_of(const Gpu& gpu, const pin::Offer& offer) {
    const auto busy = [](const std::string& why) {
        return TrialStop{.message = "not tested: " + why, .action = "gpuward status shows what uses it."};
    };
    if (offer.not_working)
        return TrialStop{.message = "not tested: " + *offer.not_working, .action = "gpuward check has the details."};
    if (gpu.state == GpuState::resetting)
        return TrialStop{.message = "not tested: it is being reset", .action = "Test again when the reset has ended."};
    if (!offer.leases.empty() || offer.is_being_leased) return busy("it is in use, under a lease");
    if (offer.not_idle == pin::in_use_objection) return busy("it is in use");
    return offer.not_idle ? std::optional(busy("it may be in use: " + *offer.not_idle)) : std::nullopt;
}

} // namespace

pin::PinRequest Claim::pin_request(const std::string& selectors) {
    // A request that would wait has the whole node's use read. We never do wait.
    pin::PinRequest request{.wait = true};
    if (!selectors.empty()) request.selectors = selectors;
    return request;
}

Result<> Claim::make(const pin::PinRequest& request, const pin::NodeWatch& node, const visibility::Machine& machine,
                     const Environment& environment) {
    const auto demand = pin::make_demand(request, node.snapshot(), machine, environment, node.settings());
    if (!demand) return pass_on(demand);
    asked = sorted_set(demand->candidates);
    if (asked.empty()) return fail_usage("--gpus leaves no GPU to test");
    auto opened = pin::LeaseClient::open(origin_, pin::LeaseClient::Role::host);
    if (!opened) return pass_on(opened);
    leases_ = std::move(*opened);
    os::BackOff collisions{Seconds(0.001), Seconds(0.064), deadline_after(longest_contest_for_leases), true};
    do {
        const pin::Outlook outlook = pin::work_out(node, leases_, leases_.look(node.gpu_ids(), 0));
        leased.clear();
        refused.clear();
        for (const int gpu : asked) {
            const auto refusal = refusal_of(node.snapshot().gpus[gpu], outlook.offers[gpu]);
            refusal ? void(refused.emplace(gpu, *refusal)) : leased.push_back(gpu);
        }
        const auto taken = leases_.take(node.gpu_ids(), leased, {leased}, leased, outlook.board);
        if (!taken) return pass_on(taken);
        if (*taken) return leases_.secure();
    } while (collisions.wait());
    return fail("other runs kept taking these GPUs; try again");
}

} // namespace gpuward::selftest
