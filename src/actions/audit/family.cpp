#include "actions/audit/family.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "kernel/proc_stat.hpp"
#include "sources/processes/living_state.hpp"

namespace gpuward::audit {
namespace {

constexpr std::size_t deepest_family = 4096;

std::optional<kernel::ProcStat> stat_of(const sources::ProcView& view, int pid) {
    if (!view.folder) return std::nullopt;
    return kernel::parse_proc_stat(view.folder->read(fmt::format("{}/stat", pid)).value_or(""));
}

} // namespace

Family Family::of_next_child(const os::Folder& root) {
    Family family;
    family.view_ = sources::look_at_proc(root);
    if (!family.view_.folder) return family;

    const os::Folder& proc = *family.view_.folder;
    const auto self = kernel::parse_pid(proc.read_link("self").value_or(""));
    family.in_sight_ = self && (root.is_machine() || self == ::getpid());
    family.adopter_ = family.in_sight_ ? *self : ::getpid();
    // A shell that replaced itself with us may have left us its background jobs.
    const auto children = proc.read(fmt::format("{0}/task/{0}/children", *family.adopter_), os::ReadMode::to_end);
    const std::string listed = children.value_or("");
    for (const auto word : split_words(listed)) family.earlier_children_.insert(kernel::parse_pid(word).value_or(0));
    return family;
}

Result<Family> Family::of_process(const os::Folder& root, int pid) {
    Family family;
    family.view_ = sources::look_at_proc(root);
    if (!family.view_.shows_our_pids) {
        return fail("/proc belongs to another PID namespace, so PID {} cannot be found in it; mount this one's", pid);
    }
    const auto stat = stat_of(family.view_, pid);
    if (!stat || stat->has_ended()) return fail_usage("there is no running process with PID {}", pid);
    family.in_sight_ = true;
    family.head_ = pid;
    family.head_start_ticks_ = stat->start_ticks;
    return family;
}

void Family::child_started(int pid) {
    if (view_.shows_our_pids) head_ = pid;
}

bool Family::head_has_ended() const {
    return !sources::living_state(view_.folder->read(fmt::format("{}/stat", *head_)), head_start_ticks_);
}

std::optional<bool> Family::includes(int pid, std::uint64_t start_ticks) {
    const auto known = known_.find(pid);
    if (known != known_.end() && known->second.start_ticks == start_ticks) return known->second.is_member;
    // A parent that ends midway breaks the chain, and the second try finds the orphan's new one.
    const auto first_try = trace(pid);
    return first_try ? first_try : trace(pid);
}

std::optional<bool> Family::trace(int pid) {
    std::vector<std::pair<int, std::uint64_t>> line;
    std::optional<bool> is_member;
    while (!is_member) {
        const auto stat = line.size() < deepest_family ? stat_of(view_, pid) : std::nullopt;
        if (!stat) return std::nullopt;
        line.emplace_back(pid, stat->start_ticks);
        const auto known = known_.find(pid);
        if (known != known_.end() && known->second.start_ticks == stat->start_ticks) {
            is_member = known->second.is_member;
        } else if (pid == head_) {
            is_member = head_start_ticks_.value_or(stat->start_ticks) == stat->start_ticks;
        } else if (stat->parent_pid == adopter_) {
            is_member = !earlier_children_.contains(pid);
        } else if (stat->parent_pid == head_ && !head_start_ticks_) {
            is_member = true;
        } else if (stat->parent_pid == 0 || (stat->parent_pid == 1 && head_ != 1)) {
            is_member = false;
        }
        pid = stat->parent_pid;
    }
    for (const auto& [each, start_ticks] : line) known_[each] = {start_ticks, *is_member};
    return is_member;
}

void Family::meet_new_processes() {
    for (const int pid : view_.user_processes().value_or(std::vector<int>())) {
        if (!known_.contains(pid)) trace(pid);
    }
}

void Family::forget_the_departed() {
    if (known_.size() <= forget_above_) return;
    auto present = view_.user_processes();
    if (!present) return;
    std::ranges::sort(*present);
    std::erase_if(known_, [&](const auto& entry) { return !std::ranges::binary_search(*present, entry.first); });
    forget_above_ = std::max(forget_above_, 2 * known_.size());
}

} // namespace gpuward::audit
