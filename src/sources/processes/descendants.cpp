#include "sources/processes/descendants.hpp"

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "base/wire.hpp"
#include "kernel/proc_stat.hpp"
#include "sources/processes/proc_view.hpp"

namespace gpuward::sources {
namespace {

constexpr std::size_t longest_chain = 4096;
constexpr Seconds pause_after_a_hang{60};

} // namespace

Descendants Descendants::of_next_child(const os::Folder& root, Seconds timeout) {
    Descendants tree(root, timeout);
    if (!tree.view_.folder) return tree;

    const os::Folder& proc = *tree.view_.folder;
    const auto self = kernel::parse_pid(proc.read_link("self").value_or(""));
    tree.shows_in_proc_ = self && (root.is_machine() || self == ::getpid());
    tree.subreaper_ = tree.shows_in_proc_ ? *self : ::getpid();
    // A shell that replaced itself with us may have left us its background jobs.
    const auto children = proc.read(fmt::format("{0}/task/{0}/children", *tree.subreaper_), os::ReadMode::to_end);
    const std::string listed = children.value_or("");
    for (const auto word : split_words(listed)) tree.earlier_children_.insert(kernel::parse_pid(word).value_or(0));
    return tree;
}

Result<Descendants> Descendants::of_process(const os::Folder& root, int pid, Seconds timeout) {
    Descendants tree(root, timeout);
    if (!tree.view_.shows_our_pids) {
        return fail("/proc belongs to another PID namespace, so PID {} cannot be found in it; mount this one's", pid);
    }
    const auto stat = kernel::parse_proc_stat(tree.read_stat(pid).value_or(""));
    if (!stat || stat->has_ended()) return fail_usage("there is no running process with PID {}", pid);
    tree.shows_in_proc_ = true;
    tree.head_ = pid;
    tree.head_start_ticks_ = stat->start_ticks;
    return tree;
}

void Descendants::child_started(int pid) {
    if (view_.shows_our_pids) head_ = pid;
}

bool Descendants::head_has_ended() {
    return !living_state(read_stat(*head_), head_start_ticks_);
}

/// The kernel holds back a process's stat file while that process is stuck in exec, so a worker reads it.
os::Io<std::string> Descendants::read_stat(int pid) {
    if (hung_until_.contains(pid) && Clock::now() < hung_until_[pid]) return tl::unexpected(ETIMEDOUT);
    if (!reader_) {
        const auto read = [this](std::string_view number) {
            return to_wire(root_.read(fmt::format("proc/{}/stat", number)));
        };
        auto started = os::Worker::start(read, {root_.tree_descriptor()});
        if (!started) return tl::unexpected(EAGAIN);
        reader_.emplace(std::move(*started));
    }
    const auto answer = reader_->ask(std::to_string(pid), deadline_after(timeout_));
    if (!answer) {
        reader_.reset();
        hung_until_[pid] = deadline_after(pause_after_a_hang);
        return tl::unexpected(ETIMEDOUT);
    }
    return from_wire<os::Io<std::string>>(*answer);
}

std::optional<bool> Descendants::includes(int pid, std::uint64_t start_ticks) {
    const auto known = known_.find(pid);
    if (known != known_.end() && known->second.start_ticks == start_ticks) return known->second.is_descendant;
    // A parent that ends midway breaks the chain, and the second try finds the orphan's new one.
    const auto first_try = trace(pid);
    return first_try ? first_try : trace(pid);
}

std::optional<bool> Descendants::trace(int pid) {
    std::vector<std::pair<int, std::uint64_t>> chain;
    std::optional<bool> is_descendant;
    while (!is_descendant) {
        const auto stat = kernel::parse_proc_stat(read_stat(pid).value_or(""));
        if (!stat || chain.size() == longest_chain) return std::nullopt;
        chain.emplace_back(pid, stat->start_ticks);
        const auto known = known_.find(pid);
        if (known != known_.end() && known->second.start_ticks == stat->start_ticks) {
            is_descendant = known->second.is_descendant;
        } else if (pid == head_) {
            is_descendant = head_start_ticks_.value_or(stat->start_ticks) == stat->start_ticks;
        } else if (stat->parent_pid == subreaper_) {
            is_descendant = !earlier_children_.contains(pid);
        } else if (stat->parent_pid == head_ && !head_start_ticks_) {
            is_descendant = true;
        } else if (stat->parent_pid == 0 || (stat->parent_pid == 1 && head_ != 1)) {
            is_descendant = false;
        }
        pid = stat->parent_pid;
    }
    for (const auto& [each, start_ticks] : chain) known_[each] = {start_ticks, *is_descendant};
    return is_descendant;
}

void Descendants::trace_new_processes() {
    for (const int pid : view_.user_processes().value_or(std::vector<int>())) {
        if (!known_.contains(pid)) trace(pid);
    }
}

void Descendants::forget_ended_processes() {
    if (known_.size() <= forget_above_) return;
    auto present = view_.user_processes();
    if (!present) return;
    std::ranges::sort(*present);
    std::erase_if(known_, [&](const auto& entry) { return !std::ranges::binary_search(*present, entry.first); });
    forget_above_ = std::max(forget_above_, 2 * known_.size());
}

} // namespace gpuward::sources
