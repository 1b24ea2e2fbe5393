#include "kernel/command_line.hpp"
#include "sources/processes/survey.hpp"

namespace gpuward::sources {
namespace {

void start_labels(Survey& survey, Round& round, const Identity& identity) {
    if (identity.uid && !survey.users->is_fresh(*identity.uid)) {
        const std::string key = "user " + std::to_string(*identity.uid);
        const auto look_up = [&survey, uid = *identity.uid](Round& running) {
            survey.users->look_up(running.root(), uid);
        };
        if (survey.claim(key)) survey.start(round, SurveyStep::label, key, look_up);
    }
    if (!identity.owner.pod_uid.empty() && survey.claim("pod names")) {
        survey.start(round, SurveyStep::label, "pod names", [&survey](Round& running) {
            PodNames pods = read_pod_names(running.root());
            survey.with_evidence([&](ProcessEvidence& evidence) { evidence.pods = std::move(pods); });
        });
    }
}

/// A process that ended after its record was read must not look as if it had left memory behind.
void drop_record_if_gone(Survey& survey, int pid) {
    bool has_record = false;
    survey.with_evidence([&](const ProcessEvidence& evidence) { has_record = evidence.records.contains(pid); });
    if (!has_record || survey.kfd_proc.exists(std::to_string(pid))) return;
    survey.with_evidence([&](ProcessEvidence& evidence) { evidence.records.erase(pid); });
}

/// A command line cannot be read while its process is stuck in a driver, and a better name is not worth that wait.
void start_script(Survey& survey, Round& round, int pid) {
    round.run_if_quick("script " + std::to_string(pid), [self = survey.shared_from_this(), pid](Round&) {
        Reading<std::string> script = read_script(self->proc, pid);
        self->with_evidence([&](ProcessEvidence& evidence) { evidence.scripts[pid] = std::move(script); });
    });
}

void identify_process(Survey& survey, Round& round, int pid) {
    const auto cached = survey.cache->identities.find(pid);
    const bool is_cached = cached != survey.cache->identities.end() && survey.is_recent(cached->second.read_at);
    Identity identity =
        read_identity(survey.proc, pid, survey.uptime_s, survey.needs, is_cached ? &cached->second : nullptr);
    if (cached != survey.cache->identities.end()) keep_rank(identity, cached->second);
    if (identity.alive == false && survey.proc.shows_host_pids) drop_record_if_gone(survey, pid);
    const bool runs_script = kernel::is_named_as_python(identity.name.value_or(""));
    if (survey.wants(Needs::process_scripts))
        identity.script = runs_script ? Missing::timeout : identity.name.map([](const auto&) { return std::string(); });
    survey.with_evidence([&](ProcessEvidence& evidence) { evidence.identities[pid] = identity; });

    start_labels(survey, round, identity);
    if (runs_script && survey.wants(Needs::process_scripts)) start_script(survey, round, pid);
    if (!identity.lacks_details) return;
    survey.start(
        round, SurveyStep::details, "details " + std::to_string(pid),
        [&survey, pid, known = std::move(identity)](Round&) {
            Identity whole = known;
            read_details(survey.proc, pid, whole);
            survey.with_evidence([&](ProcessEvidence& evidence) { evidence.identities[pid] = std::move(whole); });
        });
}

} // namespace

void start_identity(Survey& survey, Round& round, int pid) {
    if (!survey.wants_identity()) return;
    const std::string key = "identity " + std::to_string(pid);
    if (!survey.claim(key)) return;
    survey.start(round, SurveyStep::identity, key,
                 [&survey, pid](Round& running) { identify_process(survey, running, pid); });
}

} // namespace gpuward::sources
