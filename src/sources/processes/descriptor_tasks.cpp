#include <algorithm>

#include "sources/processes/survey.hpp"

namespace gpuward::sources {
namespace {

void keep_descriptors(Survey& survey, Round& round, int pid, Descriptors held) {
    const bool may_be_listed = !held.clients.empty() || (held.holds_kfd && !survey.proc.shows_host_pids);
    survey.with_evidence([&](ProcessEvidence& evidence) { evidence.descriptors[pid] = std::move(held); });
    if (may_be_listed) start_identity(survey, round, pid);
}

/// Reading a client's fdinfo makes the driver walk all its buffers, and a runtime's own clients usually say nothing
/// that KFD has not. On an APU they do, because only fdinfo has the process's GTT.
bool can_postpone(const Descriptors& held, const WatchedGpus& gpus) {
    return held.look_like_runtime(gpus) && std::ranges::none_of(gpus.all(), &GpuIdentity::shares_system_memory);
}

void list_descriptors_of(Survey& survey, Round& round, int pid, bool has_record) {
    auto held = list_descriptors(*survey.proc.folder, pid);
    if (!held) {
        if (os::missing_for(held.error()) != Missing::denied) return;
        survey.with_evidence([](ProcessEvidence& evidence) { evidence.walk_was_denied = true; });
    } else if (held->empty()) {
        if (!has_record || held->may_hold_others) return;
        survey.with_evidence([&](ProcessEvidence& evidence) { evidence.holds_nothing.insert(pid); });
    } else if (has_record && can_postpone(*held, survey.gpus)) {
        survey.with_evidence([&](ProcessEvidence& evidence) { evidence.postponed[pid] = std::move(*held); });
    } else {
        start_clients(survey, round, pid, std::move(*held));
    }
}

void walk_all_processes(Survey& survey, Round& round, const std::vector<int>& recorded) {
    const auto pids = survey.proc.user_processes();
    const bool are_too_many = pids && pids->size() > process_limit;
    if (are_too_many) {
        round.report_error("/proc lists more than 1,000,000 processes, so graphics clients were not looked for");
    }
    const bool is_denied = !pids || are_too_many || survey.proc.hides_processes();
    survey.with_evidence([&](ProcessEvidence& evidence) {
        evidence.walk = DescriptorWalk::fresh;
        evidence.walk_was_denied = is_denied;
    });
    if (!survey.proc.folder) return;
    for (const int pid : pids && !are_too_many ? *pids : recorded) {
        survey.start(round, SurveyStep::descriptors, "fds " + std::to_string(pid),
                     [&survey, pid, has_record = std::ranges::binary_search(recorded, pid)](Round& running) {
                         list_descriptors_of(survey, running, pid, has_record);
                     });
    }
}

void refresh_descriptors(Survey& survey, Round& round, int pid, CachedDescriptors cached) {
    const os::Folder& proc = *survey.proc.folder;
    if (refresh_clients(proc, pid, cached.held, cached.clients_in_use)) {
        keep_descriptors(survey, round, pid, std::move(cached.held));
    } else if (auto listed = list_descriptors(proc, pid)) {
        read_clients(proc, pid, survey.gpus, *listed);
        keep_descriptors(survey, round, pid, std::move(*listed));
    }
}

void reuse_cached_walk(Survey& survey, Round& round) {
    survey.with_evidence([&](ProcessEvidence& evidence) {
        evidence.walk = DescriptorWalk::cached;
        evidence.walk_was_denied = survey.cache->walk_was_denied;
        evidence.holds_nothing = survey.cache->holds_nothing;
    });
    for (const auto& entry : survey.cache->descriptors) {
        if (entry.second.clients_in_use.empty()) {
            keep_descriptors(survey, round, entry.first, entry.second.held);
            continue;
        }
        survey.start(
            round, SurveyStep::clients, "clients " + std::to_string(entry.first),
            [&survey, &entry](Round& running) { refresh_descriptors(survey, running, entry.first, entry.second); });
    }
}

} // namespace

void start_descriptors(Survey& survey, Round& round, std::vector<int> recorded) {
    const std::string key = "all descriptors";
    if (!survey.claim(key)) return;
    if (survey.cache->walked_at && survey.is_recent(*survey.cache->walked_at)) return reuse_cached_walk(survey, round);
    survey.start(round, SurveyStep::descriptors, key,
                 [&survey, pids = std::move(recorded)](Round& running) { walk_all_processes(survey, running, pids); });
}

void start_clients(Survey& survey, Round& round, int pid, Descriptors held) {
    survey.start(round, SurveyStep::clients, "clients " + std::to_string(pid),
                 [&survey, pid, listed = std::move(held)](Round& running) {
                     Descriptors read = listed;
                     read_clients(*survey.proc.folder, pid, survey.gpus, read);
                     keep_descriptors(survey, running, pid, std::move(read));
                 });
}

} // namespace gpuward::sources
