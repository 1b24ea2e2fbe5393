#include "actions/audit/audit.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "actions/audit/assertions.hpp"
#include "actions/audit/command.hpp"
#include "actions/audit/fault_watch.hpp"
#include "actions/audit/given_gpus.hpp"
#include "actions/audit/gpu_meters.hpp"
#include "actions/audit/gpu_watches.hpp"
#include "actions/audit/sample_log.hpp"
#include "base/text.hpp"
#include "history/conclusions.hpp"
#include "model/selector.hpp"
#include "os/files.hpp"

namespace gpuward::audit {
namespace {

constexpr Seconds identity_lifetime{2};
constexpr Seconds scan_interval{0.5};
constexpr Seconds shortest_sample{0.001};
constexpr std::size_t most_errors = 20;

/// Gathers the figures of a run, one sample at a time.
class Auditor {
public:
    Auditor(const AuditRequest& request, ProcessFinder finder, const os::Fd& log)
        : request_(request), finder_(std::move(finder)), log_(log) {
        write_log(log_heading);
    }

    sources::Descendants& descendants() { return finder_.descendants(); }

    void add(Result<Snapshot> snapshot, Seconds elapsed) {
        if (!snapshot) {
            note_error(snapshot.error().message);
            doubt("a sample could not be taken");
            return;
        }
        ++samples_;
        simulated_ = snapshot->simulated;
        for (const std::string& error : snapshot->errors) note_error(error);
        notice_gaps(*snapshot);
        const Seconds length = std::max(elapsed - std::exchange(last_elapsed_, elapsed), shortest_sample);
        meters_.add(*snapshot, elapsed, length);

        auto all_found = finder_.find(*snapshot);
        set_aside_unreadable(all_found);
        possible_.add(*snapshot, all_found);
        const bool counts_newcomers = finder_.method() == Method::new_processes;
        if (log_ && counts_newcomers) write_log(log_lines(*snapshot, all_found, elapsed));
        if (counts_newcomers) watches_.add(*snapshot, all_found, length, doubt_.empty());
        std::erase_if(all_found, [](const FoundProcess& found) { return !found.is_sure; });
        sure_.add(*snapshot, all_found);
        if (!counts_newcomers) watches_.add(*snapshot, all_found, length, doubt_.empty());
        if (log_ && !counts_newcomers) write_log(log_lines(*snapshot, all_found, elapsed));
    }

    AuditResult finish(Seconds elapsed, std::optional<int> exit_code) {
        AuditReport report{.simulated = simulated_,
                           .method = finder_.method(),
                           .exit_code = exit_code,
                           .elapsed = elapsed,
                           .interval = request_.interval,
                           .samples = samples_,
                           .errors = errors_};
        const Peaks& peaks = report.method == Method::new_processes ? possible_ : sure_;
        meters_.fill(report, peaks);
        report.processes = peaks.processes();
        report.assertions = judge(request_.assertions, peaks);
        if (request_.pid && report.method == Method::new_processes && had_unmatched_at_start_) {
            doubt("processes were on the GPUs before the audit began, and their host PIDs cannot be matched here");
        }
        withdraw_unsure_verdicts(report);
        return {std::move(report), log_failure_};
    }

    /// `head` is the host's PID of the command itself, where that is known.
    void conclude(AuditReport& report, const GivenGpus& given, FaultWatch& faults, std::optional<int> head,
                  bool is_running) const {
        history::JobEvidence evidence{.gpus = watches_.that_count(given, report, doubt_.empty()),
                                      .is_running = is_running};
        if (report.exit_code) evidence.has_succeeded = !report.has_failed();
        std::set<int> pids;
        if (head) pids.insert(*head);
        for (const ProcessReport& process : report.processes) {
            if (process.pid) pids.insert(*process.pid);
        }
        report.blind_spots = faults.finish(evidence, pids);
        if (!doubt_.empty()) report.blind_spots.insert(report.blind_spots.begin(), doubt_);
        report.visible = given.visible;
        report.conclusions = history::conclude(evidence);
    }

private:
    void notice_gaps(const Snapshot& snapshot) {
        // Other users' graphics clients are hidden from most callers, but cannot be the command's.
        const bool lacks_only_graphics = snapshot.compute_processes_complete && snapshot.errors.empty();
        // Neither can the processes of other containers.
        const bool lacks_only_other_containers = snapshot.own_namespace_complete && snapshot.errors.empty();
        const bool may_lack_some = !snapshot.processes_complete && !lacks_only_graphics && !lacks_only_other_containers;
        if (snapshot.gpus.empty()) {
            note_error(explain_no_gpus(snapshot));
            doubt("no GPU was found");
        } else if (may_lack_some || !snapshot.gpus_complete) {
            for (const std::string& note : snapshot.notes) note_error(note);
            doubt("the driver's list of processes could not be read in full");
        }
        const auto is_unmatched = [](const Process& process) { return !process.local_pid && !process.gpus.empty(); };
        if (samples_ == 1) had_unmatched_at_start_ = std::ranges::any_of(snapshot.processes, is_unmatched);
    }

    /// A counter that is unreadable once is a missed sample. One that stays so leaves open whether the process is on
    /// that GPU at all, unless it has a queue there.
    void set_aside_unreadable(std::vector<FoundProcess>& all_found) {
        const auto before = std::exchange(unreadable_, {});
        for (FoundProcess& found : all_found) {
            std::erase_if(found.process->gpus, [&](const GpuUse& use) {
                // Some sources never give a process's memory, and list only those that are on the GPU.
                if (use.memory_bytes || use.memory_bytes.missing_as(Missing::unsupported)) return false;
                const std::pair key(found.audited.key.pid_only(), use.gpu);
                unreadable_.insert(key);
                if (!before.contains(key)) return true;
                if (use.queues != Reading<std::uint32_t>(0)) return false;
                doubt(fmt::format("the memory of {} on GPU {} could not be read", describe(found.audited), use.gpu));
                return true;
            });
        }
        std::erase_if(all_found, [](const FoundProcess& found) { return found.process->gpus.empty(); });
    }

    /// What could not be seen might have broken an assertion, so none passes. Nor does one fail for want of it.
    void withdraw_unsure_verdicts(AuditReport& report) const {
        const auto at_worst = judge(request_.assertions, possible_);
        for (std::size_t each = 0; each < report.assertions.size(); ++each) {
            AssertionFinding& result = report.assertions[each];
            if ((result.verdict == Verdict::pass || result.rests_on_absence) && !doubt_.empty()) {
                result.verdict = Verdict::unknown;
                result.message = doubt_;
            }
            const bool may_be_broken = report.method == Method::process_tree && at_worst[each].verdict == Verdict::fail;
            if (result.verdict == Verdict::pass && may_be_broken) {
                result = at_worst[each];
                result.verdict = Verdict::unknown;
                result.message = "a new process could not be traced to its parents: " + result.message;
            }
            const bool may_be_met = !at_worst[each].rests_on_absence;
            if (result.verdict == Verdict::fail && result.rests_on_absence && may_be_met) {
                result.verdict = Verdict::unknown;
                result.message = "a new process could not be traced to its parents: " + result.message;
            }
            // A limit of 0 asserts that the command stays off the GPUs, so not seeing it there is a pass.
            if (result.verdict == Verdict::pass && report.processes.empty() && result.limit != 0) {
                result.verdict = Verdict::unknown;
                result.message = "the command was never seen on a GPU";
            }
            if (result.verdict == Verdict::unknown && request_.skip_unknown) result.verdict = Verdict::skip;
        }
    }

    void doubt(std::string_view reason) {
        if (doubt_.empty()) doubt_ = reason;
    }

    void note_error(const std::string& error) {
        if (errors_.size() < most_errors && std::ranges::count(errors_, error) == 0) errors_.push_back(error);
    }

    void write_log(std::string_view text) {
        if (!log_ || log_failure_) return;
        if (const auto written = os::write_all(log_.get(), text); !written) log_failure_ = written.error();
    }

    const AuditRequest& request_;
    ProcessFinder finder_;
    const os::Fd& log_;
    Peaks sure_;     // the processes that are known to be the command's
    Peaks possible_; // with those that might be
    GpuMeters meters_;
    GpuWatches watches_;
    Seconds last_elapsed_{0};
    std::size_t samples_ = 0;
    bool simulated_ = false;
    bool had_unmatched_at_start_ = false;
    std::set<std::pair<ProcessKey, int>> unreadable_; // PID and GPU, in the last sample
    std::string doubt_;
    std::vector<std::string> errors_;
    std::optional<Error> log_failure_;
};

} // namespace

timeline::SamplingPlan sampling_plan(const AuditRequest& request) {
    Needs needs = compute_process_needs | Needs::memory | Needs::busy | Needs::power;
    if (request.graphics) needs |= Needs::graphics_clients;
    // An energy counter is costly to read, and one that is read seldom still counts everything. Throttling comes from
    // the same file.
    const Needs slow =
        Needs::name | Needs::energy | Needs::throttle | without(selector_needs(request.assertions.only_gpus), needs);
    return {.request = {.needs = needs | slow,
                        .timeout = request.read_timeout,
                        .cache_lifetime = request.graphics ? Seconds(1) : identity_lifetime,
                        .single_thread = true},
            .interval = request.interval,
            .slow_needs = slow,
            .slow_interval = Seconds{10}};
}

Result<AuditResult> follow(const AuditRequest& request, sources::Collector& collector, timeline::Sampler& sampler,
                           const Snapshot& at_start, const os::Fd& log) {
    const os::Folder& root = collector.origin().root;
    auto descendants = request.pid ? sources::Descendants::of_process(root, *request.pid, request.read_timeout)
                                   : sources::Descendants::of_next_child(root, request.read_timeout);
    if (!descendants) return pass_on(descendants);
    AuditedCommand command;
    Auditor auditor(request, ProcessFinder(std::move(*descendants), root, request.read_timeout, at_start), log);
    FaultWatch faults(collector, request.read_timeout);
    const GivenGpus given = request.pid ? gpus_of_process(at_start, root, *request.pid, request.read_timeout)
                                        : gpus_of_next_child(at_start, root, faults.first_look());
    auditor.add(at_start, Seconds(0));
    std::optional<int> head = request.pid;

    const auto began = Clock::now();
    if (!request.pid) {
        const auto child = command.start(request.command);
        if (!child) return pass_on(child);
        auditor.descendants().child_started(*child);
        if (root.read_link("proc/self").value_or("") == std::to_string(::getpid())) head = *child;
    }
    Deadline next_scan = began;
    Seconds elapsed{0};
    const auto wait_until = [&](Deadline due) {
        if (request.pid && Clock::now() >= next_scan) {
            auditor.descendants().trace_new_processes();
            next_scan = deadline_after(scan_interval);
        }
        const bool is_over = command.wait_until(due) || (request.pid && auditor.descendants().head_has_ended());
        elapsed = Clock::now() - began;
        return is_over ? timeline::Wake::last : timeline::Wake::due;
    };
    const auto consume = [&](Result<timeline::Sample> sample) {
        auditor.add(sample ? Result<Snapshot>(std::move(sample->report.snapshot)) : pass_on(sample), elapsed);
        return true;
    };
    sampler.schedule_from(began);
    if (const auto ran = sampler.run(wait_until, consume); !ran) return pass_on(ran);
    AuditResult result = auditor.finish(elapsed, command.exit_code());
    auditor.conclude(result.report, given, faults, at_start.host_pids_visible ? head : std::nullopt,
                     request.pid && !auditor.descendants().head_has_ended());
    return result;
}

int exit_code_for(const AuditReport& report) {
    const auto any = [&](Verdict verdict) {
        return std::ranges::count(report.assertions, verdict, &AssertionFinding::verdict) > 0;
    };
    if (report.has_failed()) return *report.exit_code;
    if (any(Verdict::fail)) return exit_broken;
    return any(Verdict::unknown) ? exit_cannot_tell : 0;
}

} // namespace gpuward::audit
