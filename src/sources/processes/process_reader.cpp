#include "sources/processes/process_reader.hpp"

#include <array>

#include "base/text.hpp"
#include "sources/processes/assembly.hpp"
#include "sources/processes/survey.hpp"

namespace gpuward::sources {
namespace {

void report_unfinished(const Survey& survey, ProcessEvidence& evidence, Snapshot& snapshot) {
    const auto report = [&](int count, std::string_view what) {
        if (count == 0) return;
        snapshot.errors.push_back(
            fmt::format("gave up waiting for {} of {}", what, counted(static_cast<unsigned>(count), "process")));
    };
    const int walks = survey.unfinished(SurveyStep::descriptors) + survey.unfinished(SurveyStep::clients);
    report(survey.unfinished(SurveyStep::record), "the driver's record");
    report(survey.unfinished(SurveyStep::identity) + survey.unfinished(SurveyStep::details), "the /proc files");
    report(walks, "the descriptors");

    if (survey.unfinished(SurveyStep::record) > 0) evidence.records_unknown = Missing::timeout;
    const bool walk_was_whole = walks == 0 && !evidence.walk_was_denied && evidence.shows_host_pids;
    if (survey.wants(Needs::graphics_clients) && !survey.gpus.all().empty() && !walk_was_whole) {
        snapshot.graphics_clients_complete = false;
    }
}

/// The last phase of a survey. It fills in the snapshot's processes, and returns the cache for the next round.
ProcessCache conclude(Survey& survey, Snapshot& snapshot) {
    ProcessEvidence evidence = survey.take_evidence();
    report_unfinished(survey, evidence, snapshot);
    const ClientRoles roles(evidence, survey.gpus);
    assemble_processes(evidence, roles, survey.gpus, *survey.users, survey.needs, snapshot);
    return survey.cache_lifetime > Seconds(0) ? next_cache(*survey.cache, evidence, roles, survey.began)
                                              : ProcessCache();
}

} // namespace

ReportedPids pids_of_nvidia_driver(const Reading<std::string>& version) {
    const std::string text = version.value_or("");
    std::string_view rest = text;
    const std::array numbers{parse_unsigned(take_until(rest, '.')).value_or(0),
                             parse_unsigned(take_until(rest, '.')).value_or(0)};
    return numbers >= std::array<std::uint64_t, 2>{535, 113} ? ReportedPids::of_the_caller : ReportedPids::of_the_host;
}

ProcessReader::ProcessReader() : cache_(std::make_shared<ProcessCache>()) {}

std::shared_ptr<Survey> ProcessReader::survey_of(const Round& asking) {
    const std::lock_guard lock(mutex_);
    return round_ == &asking ? survey_ : nullptr;
}

void ProcessReader::begin(Round& round) {
    std::unique_lock lock(mutex_);
    const auto survey = survey_ = std::make_shared<Survey>(round.request(), users_, cache_);
    round_ = &round;
    lock.unlock();
    round.follow_up([survey](Round& running) { start_follow_ups(*survey, running); });
    round.at_end([self = shared_from_this(), survey](Snapshot& snapshot) {
        auto cache = std::make_shared<const ProcessCache>(conclude(*survey, snapshot));
        const std::lock_guard ending(self->mutex_);
        self->cache_ = std::move(cache);
        self->round_ = nullptr;
        self->survey_.reset();
    });
}

void ProcessReader::read_kernel(Round& round, const std::vector<GpuIdentity>& gpus) {
    const auto survey = survey_of(round);
    if (!survey || gpus.empty()) return;
    // The lock keeps this apart from the last phase, which reads the list even if the deadline has passed.
    survey->with_evidence([&](const ProcessEvidence&) { survey->gpus = WatchedGpus(gpus); });
    start_records(*survey, round);
}

void ProcessReader::add_reported(Round& round, const std::vector<ReportedUse>& uses, ReportedPids pids) {
    const auto survey = survey_of(round);
    if (!survey) return;
    survey->open_proc(round.root());
    const ProcView& proc = survey->proc;
    const bool are_local = pids == ReportedPids::of_the_caller && !(proc.shows_host_pids && proc.shows_our_pids);
    survey->with_evidence([&](ProcessEvidence& evidence) {
        auto& reported = are_local ? evidence.reported_by_local_pid : evidence.reported;
        reported.insert(reported.end(), uses.begin(), uses.end());
        evidence.reports_omit_other_namespaces |= are_local;
    });
    if (!(are_local ? proc.shows_our_pids : proc.shows_host_pids)) return;
    for (const ReportedUse& use : uses) start_identity(*survey, round, use.pid);
}

} // namespace gpuward::sources
