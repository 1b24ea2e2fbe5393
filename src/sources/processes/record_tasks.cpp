#include <algorithm>
#include <cerrno>

#include "sources/processes/survey.hpp"

namespace gpuward::sources {
namespace {

constexpr std::string_view kfd_proc_path = "sys/class/kfd/kfd/proc";

/// Sorted. Where they cannot be listed it gives none, and reports why.
std::vector<int> list_recorded_pids(Survey& survey, Round& round) {
    if (!survey.gpus.has_any_in_kfd()) return {};
    const auto folder = round.root().open_for_listing(kfd_proc_path);
    auto pids = folder ? list_pids(*folder) : tl::unexpected(folder.error());
    if (pids && pids->size() <= process_limit) {
        survey.kfd_proc = *folder;
        std::ranges::sort(*pids);
        return std::move(*pids);
    }
    const int error = pids ? EFBIG : pids.error();
    const Missing reason = os::missing_for(error) == Missing::denied ? Missing::denied : Missing::invalid;
    survey.with_evidence([&](ProcessEvidence& evidence) { evidence.records_unknown = reason; });
    const std::string cause = pids ? "more than 1,000,000 of them" : describe_errno(error);
    const auto message = fmt::format("cannot list the compute processes in /{}: {}", kfd_proc_path, cause);
    error == ENOENT ? round.note(message) : round.report_error(message);
    return {};
}

void read_record(Survey& survey, Round& round, int pid) {
    const auto record = read_kfd_record(survey.kfd_proc, pid, survey.gpus, survey.needs);
    survey.with_evidence([&](ProcessEvidence& evidence) {
        if (record) evidence.records.emplace(pid, *record);
        if (!record && !record.missing_as(Missing::gone)) evidence.records_unknown = record.reason();
    });
    if (record && survey.proc.shows_host_pids) start_identity(survey, round, pid);
}

} // namespace

void start_records(Survey& survey, Round& round) {
    survey.start(round, SurveyStep::record, "kfd processes", [&survey](Round& listing) {
        survey.open_proc(listing.root());
        const std::vector<int> pids = list_recorded_pids(survey, listing);
        for (const int pid : pids) {
            survey.start(listing, SurveyStep::record, "kfd " + std::to_string(pid),
                         [&survey, pid](Round& running) { read_record(survey, running, pid); });
        }
        // The descriptors come second, so that users' names are looked up meanwhile and not at the very end.
        // In a PID namespace the records name nobody, and only descriptors can show whose they are.
        const bool seeks_holders = !survey.proc.shows_host_pids && survey.wants_identity() && !pids.empty();
        if (survey.wants(Needs::graphics_clients) || seeks_holders) {
            start_descriptors(survey, listing, survey.proc.shows_host_pids ? pids : std::vector<int>());
        }
    });
}

} // namespace gpuward::sources
