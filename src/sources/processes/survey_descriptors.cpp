#include <algorithm>
#include <cerrno>

#include "sources/processes/survey.hpp"

namespace gpuward::sources {

void Survey::plan_walk(Round& round) {
    if (walk_planned_.exchange(true)) return;
    if (earlier_->walked_at && is_recent(*earlier_->walked_at)) {
        recall_descriptors(round);
    } else {
        start(round, Step::descriptors, "all descriptors", [this](Round& running) { walk_all(running, {}); });
    }
}

void Survey::walk_all(Round& round, const std::vector<int>& except) {
    walked_all_ = true;
    const auto pids = view_.user_processes();
    if (!pids || view_.hides_processes()) walk_was_denied_ = true;
    if (!pids) return;
    if (pids->size() > process_limit) {
        walk_was_denied_ = true;
        round.report_error("/proc lists more than 1,000,000 processes, so graphics clients were not looked for");
        return;
    }
    for (const int pid : *pids) {
        if (!std::ranges::binary_search(except, pid)) walk(round, pid, std::nullopt);
    }
}

void Survey::recall_descriptors(Round& round) {
    walk_was_denied_ = earlier_->walk_was_denied;
    publish([&] { evidence_.holds_nothing = earlier_->holds_nothing; });
    for (const auto& entry : earlier_->descriptors) {
        const int pid = entry.first;
        const Descriptors& held = entry.second;
        if (std::ranges::none_of(held.clients, &OpenClient::listed)) {
            keep_descriptors(round, pid, held);
            continue;
        }
        start(round, Step::clients, "clients " + std::to_string(pid), [this, pid, &held](Round& running) {
            Descriptors now = held;
            if (refresh_clients(*view_.folder, pid, now)) {
                keep_descriptors(running, pid, std::move(now));
            } else if (auto listed = list_descriptors(*view_.folder, pid)) {
                read_clients(*view_.folder, pid, gpus_, *listed);
                keep_descriptors(running, pid, std::move(*listed));
            }
        });
    }
}

void Survey::walk(Round& round, int pid, std::optional<RecordOutline> record) {
    if (!view_.folder) return;
    start(round, Step::descriptors, "fds " + std::to_string(pid),
          [this, pid, record](Round& running) { list_descriptors_of(running, pid, record); });
}

void Survey::list_descriptors_of(Round& round, int pid, std::optional<RecordOutline> record) {
    auto held = list_descriptors(*view_.folder, pid);
    if (!held) {
        if (os::missing_for(held.error()) == Missing::denied) walk_was_denied_ = true;
        return;
    }
    if (held->empty()) {
        if (record && !held->may_hold_others) publish([&] { evidence_.holds_nothing.insert(pid); });
        return;
    }
    bool is_put_off = false;
    if (can_put_off(*held, record)) {
        publish([&] {
            is_put_off = putting_off_;
            if (is_put_off) evidence_.descriptors[pid] = std::move(*held);
        });
    }
    if (!is_put_off) start_clients(round, pid, std::move(*held));
}

/// A runtime's own clients say nothing that KFD has not, and reading one makes the driver walk all its buffers. They
/// matter only once some other client holds memory, which could be shared with them, or a holder is sought.
bool Survey::can_put_off(const Descriptors& held, std::optional<RecordOutline> record) const {
    if (!held.look_like_runtime(gpus_)) return false;
    if (std::ranges::any_of(gpus_.all(), &GpuIdentity::shares_system_memory)) return false; // only fdinfo has its GTT
    return record && record->holds_something && held.unread.size() == record->permitted_gpus;
}

void Survey::start_clients(Round& round, int pid, Descriptors held) {
    start(round, Step::clients, "clients " + std::to_string(pid),
          [this, pid, listed = std::move(held)](Round& running) {
              Descriptors read = listed;
              read_clients(*view_.folder, pid, gpus_, read);
              const auto holds_vram = [](const OpenClient& client) {
                  return client.uses_the_gpu() && client.vram_bytes != Reading<std::uint64_t>(0);
              };
              if (std::ranges::any_of(read.clients, holds_vram)) stop_putting_off(running);
              keep_descriptors(running, pid, std::move(read));
          });
}

void Survey::keep_descriptors(Round& round, int pid, Descriptors held) {
    const bool is_of_interest = !held.clients.empty() || (held.holds_kfd && !view_.shows_host_pids);
    publish([&] { evidence_.descriptors[pid] = std::move(held); });
    if (is_of_interest) identify(round, pid);
}

void Survey::stop_putting_off(Round& round) {
    std::vector<std::pair<int, Descriptors>> waiting;
    publish([&] {
        if (!std::exchange(putting_off_, false)) return;
        for (const auto& [pid, held] : evidence_.descriptors) {
            if (!held.unread.empty()) waiting.emplace_back(pid, held);
        }
    });
    for (auto& [pid, held] : waiting) start_clients(round, pid, std::move(held));
}

} // namespace gpuward::sources
