#include "actions/pin/obstacles.hpp"

#include <algorithm>

#include "actions/pin/choice.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"

namespace gpuward::pin {
namespace {

std::string who_text(std::optional<int> pid, const Reading<std::string>& name, const Reading<std::string>& user) {
    if (!pid) return "a process in another PID namespace";
    std::vector<std::string> facts;
    if (name) facts.push_back(printable(*name));
    if (user) facts.push_back("user " + printable(*user));
    return fmt::format("PID {}", *pid) + (facts.empty() ? "" : " (" + join(facts, ", ") + ")");
}

std::string rival_text(const Rival& rival, Tenant& tenant) {
    const Lease lease = tenant.describe(rival);
    const std::string who = who_text(lease.pid, lease.name, lease.user);
    if (rival.kind == Rival::Kind::waiter) return fmt::format("promised to {}, which is ahead in the queue", who);
    if (rival.kind == Rival::Kind::claimant) return "being leased by " + who;
    return "leased by " + who + (lease.age_s ? " for " + format_duration(Seconds(*lease.age_s)) : "");
}

std::string users_text(const std::vector<const Process*>& processes) {
    const Process& first = *processes.front();
    return "in use by " + who_text(first.local_pid ? first.local_pid : first.pid, first.name, first.user) +
           (processes.size() > 1 ? fmt::format(" and {} more", processes.size() - 1) : "");
}

} // namespace

void Obstacles::watch(const Snapshot& snapshot, Clock::time_point now) {
    latest_ = now;
    for (const Gpu& gpu : snapshot.gpus) {
        const auto busy = gpu.partition ? gpu.partition_busy_percent.or_else(gpu.busy_percent) : gpu.busy_percent;
        if (is_unused(gpu.index, snapshot) || (busy && *busy == 0)) {
            unused_since_.emplace(gpu.index, now);
        } else {
            unused_since_.erase(gpu.index);
        }
    }
}

std::string Obstacles::idleness_of(int gpu) const {
    const auto since = unused_since_.find(gpu);
    if (since == unused_since_.end()) return {};
    const Seconds unused = latest_ - since->second;
    return unused < Seconds(1) ? "; unused at present" : "; unused for at least " + format_duration(unused);
}

std::string Obstacles::describe(const Demand& demand, const Snapshot& snapshot, Tenant& tenant, bool heed_queue) const {
    Gpus candidates = demand.candidates;
    std::sort(candidates.begin(), candidates.end());
    std::vector<std::pair<std::string, Gpus>> groups;
    for (const int gpu : candidates) {
        const Rival rival = demand.share ? Rival() : tenant.rival_for(snapshot.gpus[gpu].id(), heed_queue);
        const auto objection = objection_to(gpu, demand, snapshot);
        const auto users = compute_processes_on(gpu, snapshot);
        std::string plight = objection.value_or("available");
        if (rival.kind == Rival::Kind::holder || (rival && !objection)) {
            plight = rival_text(rival, tenant) + (rival.kind == Rival::Kind::holder ? idleness_of(gpu) : "");
        } else if (objection && !users.empty()) {
            plight = (objection == "in use" ? "" : plight + "; ") + users_text(users) + idleness_of(gpu);
        }
        auto group = std::find_if(groups.begin(), groups.end(), [&](auto& each) { return each.first == plight; });
        if (group == groups.end()) group = groups.insert(group, {plight, {}});
        group->second.push_back(gpu);
    }
    std::string text;
    for (const auto& [plight, gpus] : groups) text += fmt::format("\n{}: {}", visibility::gpus_text(gpus), plight);
    return text;
}

} // namespace gpuward::pin
