#include "actions/pin/obstacles.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "checks/occupants.hpp"

namespace gpuward::pin {
namespace {

std::string who_text(const RunOwner& owner) {
    if (!owner.pid) return "a process that cannot be named, such as one in another PID namespace";
    std::vector<std::string> facts;
    if (owner.name) facts.push_back(printable(*owner.name));
    if (owner.user) facts.push_back("user " + printable(*owner.user));
    return fmt::format("PID {}", *owner.pid) + (facts.empty() ? "" : " (" + join(facts, ", ") + ")");
}

std::string and_more_text(std::size_t count) {
    return count > 1 ? fmt::format(" and {} more", count - 1) : "";
}

/// Compute processes first, and without the daemons that may stay on an idle GPU.
std::vector<const Process*> processes_on(int gpu, const NodeWatch& node) {
    const config::ProcessSettings& daemons = node.settings().checks.processes;
    std::vector<const Process*> found;
    for (const Process& process : node.snapshot().processes) {
        if (process.use_of(gpu) && !checks::is_excused_by_name(process, daemons.ignore, daemons.ignore_up_to))
            found.push_back(&process);
    }
    std::ranges::stable_partition(found, [&](const Process* process) { return process->use_of(gpu)->compute; });
    return found;
}

std::string idleness_text(const Gpu& gpu, const NodeWatch& node) {
    const auto busy = gpu.partition ? gpu.partition_busy_percent.or_else(gpu.busy_percent) : gpu.busy_percent;
    const bool is_empty = node.snapshot().compute_processes_complete && processes_on(gpu.index, node).empty();
    return is_empty || (busy && *busy == 0) ? "; no load at present" : "";
}

/// By their holder's place on the board. Each is described once, so that all its GPUs give one age and share a line.
using DescribedLeases = std::map<std::size_t, Lease>;

std::string leases_text(const Offer& offer, const Outlook& outlook, LeaseClient& leases, DescribedLeases& described) {
    const auto [place, is_new] = described.try_emplace(offer.leases.front().holder);
    if (is_new) place->second = leases.describe(outlook.board.holders[place->first]);
    const Lease& lease = place->second;
    return "leased by " + who_text(lease) + (lease.age_s ? " for " + format_duration(Seconds(*lease.age_s)) : "") +
           and_more_text(offer.leases.size());
}

std::string reason_against(const Want& want, const Gpu& gpu, const NodeWatch& node, const Outlook& outlook,
                           LeaseClient& leases, DescribedLeases& described) {
    const Offer& offer = outlook.offers[gpu.index];
    std::string state;
    switch (bar_to(want, offer)) {
    case Bar::none: return {};
    case Bar::being_leased: return "being leased by another run";
    case Bar::leased: return leases_text(offer, outlook, leases, described) + idleness_text(gpu, node);
    case Bar::kept:
        return fmt::format("promised to {}, which is ahead in the queue",
                           who_text(leases.describe(outlook.board.waiters[offer.kept_for.value_or(1) - 1])));
    case Bar::fault: state = fault_for(want, offer).value_or(""); break;
    case Bar::in_use: state = offer.not_idle.value_or(""); break;
    case Bar::memory:
        state = offer.room ? fmt::format("only {} free", format_bytes(*offer.room)) : offer.room.error().message;
        if (offer.room && *offer.room != node.offers()[gpu.index].room.value_or(0)) state += " and not promised";
        if (!offer.leases.empty()) return state + "; " + leases_text(offer, outlook, leases, described);
    }
    const auto users = processes_on(gpu.index, node);
    if (users.empty()) return state;
    const Process& first = *users.front();
    return (state == in_use_objection ? "" : state + "; ") + "in use by " +
           who_text({first.local_pid ? first.local_pid : first.pid, {}, first.name, first.user}) +
           and_more_text(users.size()) + idleness_text(gpu, node);
}

} // namespace

void add_to_its_like(std::vector<Obstacle>& groups, int gpu, std::string reason) {
    const auto same = std::ranges::find(groups, reason, &Obstacle::reason);
    (same == groups.end() ? groups.emplace_back(Obstacle{{}, std::move(reason)}) : *same).gpus.push_back(gpu);
}

std::string wanted_text(const Want& want, const Offers& offers) {
    const std::string terms = (want.min_free_bytes ? " with " + format_bytes(*want.min_free_bytes) + " free" : "") +
                              (want.share ? ", shared" : "");
    if (!want.count) return visibility::gpus_text(want.candidates) + terms;
    const auto differ = [&](int left, int right) { return offers[left].model != offers[right].model; };
    const bool models_matter =
        *want.count > 1 && std::ranges::adjacent_find(want.candidates, differ) != want.candidates.end();
    return counted(*want.count, terms.empty() ? "idle GPU" : "GPU") + (models_matter ? " of one model" : "") + terms;
}

std::vector<Obstacle> find_obstacles(const Demand& demand, const NodeWatch& node, const Outlook& outlook,
                                     LeaseClient& leases) {
    std::map<int, std::string> reasons = demand.ruled_out;
    DescribedLeases described;
    for (const int gpu : demand.candidates)
        reasons[gpu] = reason_against(demand, node.snapshot().gpus[gpu], node, outlook, leases, described);
    std::vector<Obstacle> obstacles;
    for (auto& [gpu, reason] : reasons) add_to_its_like(obstacles, gpu, std::move(reason));
    return obstacles;
}

std::string obstacles_text(const std::vector<Obstacle>& obstacles) {
    std::string text;
    for (const auto& [gpus, reason] : obstacles)
        text += fmt::format("\n{}: {}", visibility::gpus_text(gpus), reason.empty() ? "free" : reason);
    return text;
}

std::vector<std::string> BriefObstacles::names_behind(Bar bar, int gpu, const Outlook& outlook) {
    const Offer& offer = outlook.offers[gpu];
    std::vector<std::string> names;
    if (bar == Bar::kept) names.push_back(fmt::format("place {}", offer.kept_for.value_or(0)));
    if (bar == Bar::leased) {
        for (const Tenant& lease : offer.leases) {
            const auto [user, is_new] = holders_users_.try_emplace(lease.holder);
            if (is_new) user->second = leases_.describe(outlook.board.holders[lease.holder]).user;
            if (user->second) names.push_back(*user->second);
        }
    }
    if (bar == Bar::in_use) {
        for (const Process* process : processes_on(gpu, node_)) {
            if (process->user) names.push_back(*process->user);
        }
    }
    return names;
}

std::string BriefObstacles::text(const Want& want, const Outlook& outlook) {
    constexpr std::size_t most_names = 3;
    constexpr std::string_view states[] = {"", "leased", "unfit", "in use", "short of memory", "kept", "being leased"};
    std::map<Bar, std::pair<Gpus, std::vector<std::string>>> groups;
    for (const int gpu : sorted_set(want.candidates)) {
        const Bar bar = bar_to(want, outlook.offers[gpu]);
        if (bar == Bar::none) continue;
        auto& [gpus, names] = groups[bar];
        gpus.push_back(gpu);
        for (std::string& name : names_behind(bar, gpu, outlook)) {
            if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
        }
    }
    std::vector<std::string> parts;
    for (auto& [bar, group] : groups) {
        auto& [gpus, names] = group;
        const bool has_more = names.size() > most_names;
        names.resize(std::min(names.size(), most_names));
        const std::string_view link = names.empty() ? "" : bar == Bar::kept ? " for " : " by ";
        parts.push_back(fmt::format("{} {}{}{}{}", visibility::gpus_text(gpus), states[static_cast<int>(bar)], link,
                                    printable(join(names, ", ")), has_more ? " and others" : ""));
    }
    return parts.empty() ? "too few GPUs of one model or memory" : join(parts, "; ");
}

} // namespace gpuward::pin
