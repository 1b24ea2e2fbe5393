#include "actions/audit/audit.hpp"

#include <algorithm>
#include <set>

#include "actions/audit/assertions.hpp"
#include "actions/audit/meters.hpp"
#include "actions/audit/sample_log.hpp"
#include "actions/audit/subject.hpp"
#include "base/text.hpp"
#include "model/selector.hpp"
#include "os/files.hpp"

namespace gpuward::audit {
namespace {

constexpr Seconds identities_last{2};
constexpr Seconds family_scan_interval{0.5};
constexpr std::size_t most_errors = 20;

/// Keeps the books of a run, one sample at a time.
class Auditor {
public:
    Auditor(const Plan& plan, RollCall roll, const os::Fd& log) : plan_(plan), roll_(std::move(roll)), log_(log) {
        write_log(log_heading);
    }

    Family& family() { return roll_.family(); }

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
        meters_.add(*snapshot, elapsed);

        auto attendees = roll_.call(*snapshot);
        set_aside_unreadable(attendees);
        possible_.add(*snapshot, attendees);
        const bool counts_newcomers = roll_.method() == Method::new_processes;
        if (log_ && counts_newcomers) write_log(log_lines(*snapshot, attendees, elapsed));
        std::erase_if(attendees, [](const Attendee& attendee) { return !attendee.is_sure; });
        sure_.add(*snapshot, attendees);
        if (log_ && !counts_newcomers) write_log(log_lines(*snapshot, attendees, elapsed));
    }

    Outcome finish(Seconds elapsed, std::optional<int> exit_code) {
        Report report{.simulated = simulated_,
                      .method = roll_.method(),
                      .exit_code = exit_code,
                      .elapsed = elapsed,
                      .interval = plan_.interval,
                      .samples = samples_,
                      .errors = errors_};
        const Ledger& ledger = report.method == Method::new_processes ? possible_ : sure_;
        meters_.fill(report, ledger);
        report.processes = ledger.processes();
        report.assertions = judge(plan_.assertions, ledger);
        if (plan_.pid && report.method == Method::new_processes && had_nameless_at_start_) {
            doubt("processes were on the GPUs before the audit began, and their host PIDs cannot be matched here");
        }
        temper(report);
        return {std::move(report), log_failure_};
    }

private:
    void notice_gaps(const Snapshot& snapshot) {
        // Other users' graphics clients are hidden from most callers, and are none of the command's.
        const auto is_from_kernel = [](const Gpu& gpu) { return gpu.source == GpuSource::sysfs; };
        const bool lacks_only_those =
            plan_.graphics && snapshot.errors.empty() && std::ranges::all_of(snapshot.gpus, is_from_kernel);
        // Nor are the processes of other containers.
        const bool lacks_only_strangers = snapshot.own_namespace_complete && snapshot.errors.empty();
        const bool may_lack_some = !snapshot.processes_complete && !lacks_only_those && !lacks_only_strangers;
        if (snapshot.gpus.empty()) {
            note_error(sources::explain_no_gpus(snapshot));
            doubt("no GPU was found");
        } else if (may_lack_some || !snapshot.gpus_complete) {
            for (const std::string& note : snapshot.notes) note_error(note);
            doubt("the driver's list of processes could not be read in full");
        }
        const auto is_nameless = [](const Process& process) { return !process.local_pid && !process.gpus.empty(); };
        if (samples_ == 1) had_nameless_at_start_ = std::ranges::any_of(snapshot.processes, is_nameless);
    }

    /// A counter that is unreadable once is a missed sample. One that stays so leaves open whether the process is on
    /// that GPU at all, unless it has a queue there.
    void set_aside_unreadable(std::vector<Attendee>& attendees) {
        const auto before = std::exchange(unreadable_, {});
        for (Attendee& attendee : attendees) {
            std::erase_if(attendee.process->gpus, [&](const GpuUse& use) {
                // Some sources never give a process's memory, and list only those that are on the GPU.
                if (use.memory_bytes || use.memory_bytes.missing_as(Missing::unsupported)) return false;
                const std::pair key(attendee.member.key.pid_only(), use.gpu);
                unreadable_.insert(key);
                if (!before.contains(key)) return true;
                if (use.queues != Reading<std::uint32_t>(0)) return false;
                doubt(fmt::format("the memory of {} on GPU {} could not be read", describe(attendee.member), use.gpu));
                return true;
            });
        }
        std::erase_if(attendees, [](const Attendee& attendee) { return attendee.process->gpus.empty(); });
    }

    /// A limit of 0 asserts that the command stays off the GPUs, so not seeing it there is the answer.
    bool forbids_gpus(const AssertionResult& result) const {
        return (result.name == "max-procs-per-gpu" && plan_.assertions.max_procs_per_gpu == 0U) ||
               (result.name == "max-memory" && plan_.assertions.max_memory_bytes == 0U);
    }

    /// What could not be seen might have broken an assertion, so none passes.
    void temper(Report& report) const {
        const auto at_worst = judge(plan_.assertions, possible_);
        for (std::size_t each = 0; each < report.assertions.size(); ++each) {
            AssertionResult& result = report.assertions[each];
            if (result.verdict == Verdict::pass && !doubt_.empty()) {
                result.verdict = Verdict::unknown;
                result.message = doubt_;
            }
            const bool may_be_broken = report.method == Method::process_tree && at_worst[each].verdict == Verdict::fail;
            if (result.verdict == Verdict::pass && may_be_broken) {
                result = at_worst[each];
                result.verdict = Verdict::unknown;
                result.message = "a new process could not be traced to its parents: " + result.message;
            }
            if (result.verdict == Verdict::pass && report.processes.empty() && !forbids_gpus(result)) {
                result.verdict = Verdict::unknown;
                result.message = "the command was never seen on a GPU";
            }
            if (result.verdict == Verdict::unknown && plan_.skip_unknown) result.verdict = Verdict::skip;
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

    const Plan& plan_;
    RollCall roll_;
    const os::Fd& log_;
    Ledger sure_;     // the processes that are known to be the command's
    Ledger possible_; // with those that might be
    Meters meters_;
    std::size_t samples_ = 0;
    bool simulated_ = false;
    bool had_nameless_at_start_ = false;
    std::set<std::pair<ProcessKey, int>> unreadable_; // PID and GPU, in the last sample
    std::string doubt_;
    std::vector<std::string> errors_;
    std::optional<Error> log_failure_;
};

} // namespace

timeline::SamplingPlan sampling_plan(const Plan& plan) {
    Needs needs = compute_process_needs | Needs::memory | Needs::busy | Needs::power;
    if (plan.graphics) needs |= Needs::graphics_clients;
    // An energy counter is costly to read, and loses nothing by being read seldom.
    const Needs slow = Needs::name | Needs::energy | without(selector_needs(plan.assertions.only_gpus), needs);
    return {.request = {.needs = needs | slow,
                        .timeout = plan.read_timeout,
                        .cache_lifetime = plan.graphics ? Seconds(1) : identities_last,
                        .single_thread = true},
            .interval = plan.interval,
            .slow_needs = slow,
            .slow_interval = Seconds{10}};
}

Result<Outcome> follow(const Plan& plan, const os::Folder& root, timeline::Sampler& sampler, const Snapshot& at_start,
                       const os::Fd& log) {
    auto family = plan.pid ? Family::of_process(root, *plan.pid) : Family::of_next_child(root);
    if (!family) return pass_on(family);
    Subject subject;
    Auditor auditor(plan, RollCall(std::move(*family), RankReader(root, plan.read_timeout), at_start), log);
    auditor.add(at_start, Seconds(0));

    const auto began = Clock::now();
    if (!plan.pid) {
        const auto child = subject.start(plan.command);
        if (!child) return pass_on(child);
        auditor.family().child_started(*child);
    }
    Deadline next_scan = began;
    Seconds elapsed{0};
    const auto wait_until = [&](Deadline due) {
        if (plan.pid && Clock::now() >= next_scan) {
            auditor.family().meet_new_processes();
            next_scan = deadline_after(family_scan_interval);
        }
        const bool is_over = subject.wait_until(due) || (plan.pid && auditor.family().head_has_ended());
        elapsed = Clock::now() - began;
        return is_over ? timeline::Wake::last : timeline::Wake::due;
    };
    const auto consume = [&](Result<timeline::Sample> sample) {
        auditor.add(sample ? Result<Snapshot>(std::move(sample->report.snapshot)) : pass_on(sample), elapsed);
        return true;
    };
    sampler.schedule_from(began);
    return sampler.run(wait_until, consume).map([&] { return auditor.finish(elapsed, subject.exit_code()); });
}

int exit_code_for(const Report& report) {
    const auto any = [&](Verdict verdict) {
        return std::ranges::count(report.assertions, verdict, &AssertionResult::verdict) > 0;
    };
    if (report.exit_code.value_or(0) != 0) return *report.exit_code;
    if (any(Verdict::fail)) return exit_broken;
    return any(Verdict::unknown) ? exit_cannot_tell : 0;
}

} // namespace gpuward::audit
