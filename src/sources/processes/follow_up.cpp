#include <algorithm>

#include "sources/processes/survey.hpp"

namespace gpuward::sources {
namespace {

struct OccupancyQuestion {
    int pid;
    int gpu;
    std::vector<std::string> contexts;
};

/// Whether an ended process's record still holds something, which some other process must be keeping.
bool has_orphaned_record(const ProcessEvidence& evidence) {
    return evidence.shows_host_pids && std::ranges::any_of(evidence.records, [&](const auto& entry) {
               return !entry.second.uses.empty() && evidence.has_ended(entry.first);
           });
}

bool any_client_holds_vram(const ProcessEvidence& evidence) {
    const auto holds_vram = [](const OpenClient& client) {
        return client.uses_the_gpu() && client.vram_bytes != Reading<std::uint64_t>(0);
    };
    return std::ranges::any_of(
        evidence.descriptors, [&](const auto& entry) { return std::ranges::any_of(entry.second.clients, holds_vram); });
}

/// A process's postponed clients are read after all unless its record accounts for them. All are read where another
/// client holds memory, which could be shared with them, and where the holder of an orphaned record is sought.
std::map<int, Descriptors> take_clients_to_read(ProcessEvidence& evidence, bool all_records_read) {
    if (has_orphaned_record(evidence) || any_client_holds_vram(evidence)) return std::exchange(evidence.postponed, {});
    std::map<int, Descriptors> to_read;
    for (const auto& [pid, held] : evidence.postponed) {
        const auto record = evidence.records.find(pid);
        const bool is_needed = record == evidence.records.end()
                                   ? all_records_read
                                   : record->second.uses.empty() || record->second.permitted_gpus != held.unread.size();
        if (is_needed) to_read.emplace(pid, held);
    }
    for (const auto& entry : to_read) evidence.postponed.erase(entry.first);
    return to_read;
}

/// There is one task for each device, so that a hung one never has more than one reader waiting on it.
void start_occupancy(Survey& survey, Round& round) {
    std::map<std::string, std::vector<OccupancyQuestion>> questions;
    survey.with_evidence([&](ProcessEvidence& evidence) {
        for (auto& [pid, record] : evidence.records) {
            for (GpuUse& use : record.uses) {
                use.cu_occupancy = Missing::timeout;
                questions[survey.gpus[use.gpu].device_id()].push_back({pid, use.gpu, record.contexts});
            }
        }
    });
    for (auto& [device, on_device] : questions) {
        survey.start(
            round, SurveyStep::occupancy, "occupancy " + device, [&survey, asked = std::move(on_device)](Round&) {
                for (const OccupancyQuestion& one : asked) {
                    const auto units =
                        read_cu_occupancy(survey.kfd_proc, one.pid, one.contexts, *survey.gpus[one.gpu].kfd_gpu_id);
                    survey.with_evidence([&](ProcessEvidence& evidence) {
                        const auto record = evidence.records.find(one.pid);
                        if (record == evidence.records.end()) return;
                        std::ranges::find(record->second.uses, one.gpu, &GpuUse::gpu)->cu_occupancy = units;
                    });
                }
            });
    }
}

} // namespace

void start_follow_ups(Survey& survey, Round& round) {
    bool seeks_holder = false;
    bool has_all_records = false;
    std::map<int, Descriptors> clients_to_read;
    survey.with_evidence([&](ProcessEvidence& evidence) {
        const bool all_records_read = survey.unfinished(SurveyStep::record) == 0;
        has_all_records = all_records_read && !evidence.records.empty();
        seeks_holder = has_orphaned_record(evidence);
        clients_to_read = take_clients_to_read(evidence, all_records_read);
    });
    if (seeks_holder) start_descriptors(survey, round, {});
    for (auto& [pid, held] : clients_to_read) start_clients(survey, round, pid, std::move(held));
    if (has_all_records && survey.wants(Needs::process_occupancy) && survey.claim("occupancy"))
        start_occupancy(survey, round);
}

} // namespace gpuward::sources
