#include "sources/kernel_log/oom_tracker.hpp"

#include <algorithm>
#include <cmath>

#include "model/workload.hpp"

namespace gpuward::sources {
namespace {

constexpr std::size_t oom_kill_limit = 1000;
constexpr double oom_report_within_s = 60; // a slow console takes long over the list of tasks
constexpr double oom_group_within_s = 1;

bool are_within(std::optional<double> one_s, std::optional<double> other_s, double limit_s) {
    return !one_s || !other_s || std::abs(*one_s - *other_s) <= limit_s;
}

Ownership unlogged_owner() {
    return {.unknown = Missing::unsupported};
}

/// A cgroup above the victim's own says whose it was only if that lies in a workload.
Ownership owner_around(std::string_view cgroup) {
    const Ownership owner = ownership_of(kernel::parse_cgroup_path(cgroup));
    return Workload::of(owner).kind == WorkloadKind::none ? unlogged_owner() : owner;
}

} // namespace

void OomTracker::add_record(const kernel::LogRecord& record, std::vector<OomKill>& kills) {
    using Kind = kernel::OomMessage::Kind;
    auto message = kernel::parse_oom_message(record);
    if (!message) return;
    if (record.origin != origin_ || message->kind == Kind::context) *this = {};
    origin_ = record.origin;
    const Seen seen{std::move(*message), record.sequence, record.uptime_s};
    switch (seen.kind) {
    case Kind::context: context_ = seen; return;
    case Kind::choice:
        // A second choice is another kill's, whose context was not logged.
        if (choice_) context_.reset();
        if (context_ && !context_->pid && seen.at_cgroup_limit) context_->pid = seen.pid;
        group_.reset();
        choice_ = seen;
        return;
    case Kind::group: group_ = seen; return;
    case Kind::victim: break;
    }
    // The first victim of a group is logged again among its members.
    const auto is_same = [&](const OomKill& kill) {
        return kill.pid == seen.pid && kill.name == seen.name &&
               are_within(kill.uptime_s, seen.uptime_s, oom_report_within_s);
    };
    if (!is_of_group(seen)) group_.reset();
    if (std::ranges::none_of(kills, is_same)) kills.push_back(describe(seen));
    if (kills.size() > oom_kill_limit) kills.erase(kills.begin());
    context_.reset();
    choice_.reset();
    last_victim_ = seen;
}

/// Nothing marks the end of a group, so a kill counts as a member's only while it is like the one just before it.
bool OomTracker::is_of_group(const Seen& victim) const {
    return group_ && last_victim_ && victim.uid && victim.uid == last_victim_->uid &&
           victim.at_cgroup_limit == last_victim_->at_cgroup_limit &&
           are_within(victim.uptime_s, last_victim_->uptime_s, oom_group_within_s);
}

OomKill OomTracker::describe(const Seen& victim) const {
    OomKill kill{.sequence = victim.sequence,
                 .uptime_s = victim.uptime_s,
                 .pid = victim.pid.value_or(0),
                 .uid = victim.uid,
                 .name = victim.name,
                 .owner = group_ ? owner_around(group_->cgroup) : unlogged_owner(),
                 .at_cgroup_limit = victim.at_cgroup_limit || (choice_ && choice_->at_cgroup_limit)};
    if (!context_ || !are_within(context_->uptime_s, victim.uptime_s, oom_report_within_s)) return kill;
    const bool is_chosen = context_->pid == victim.pid;
    if (is_chosen && !context_->cgroup.empty()) {
        kill.owner = ownership_of(kernel::parse_cgroup_path(context_->cgroup));
    } else if (is_chosen || (choice_ && choice_->pid == context_->pid)) {
        kill.owner = owner_around(context_->limit_cgroup); // a child that died in its place was under the same limit
    }
    // A summary that was cut short can end in a uid that is part of a cgroup's name. Its rest then follows it.
    const bool is_whole = context_->sequence && victim.sequence == *context_->sequence + 1;
    if (!kill.uid && is_chosen && is_whole) kill.uid = context_->uid;
    return kill;
}

} // namespace gpuward::sources
