#include "sources/smi/ask_program.hpp"

#include "base/text.hpp"
#include "model/gpu_fields.hpp"
#include "sources/smi/output.hpp"

namespace gpuward::sources::smi {
namespace {

bool may_be_partitioned(const VendorReport& report) {
    const Gpu* before = nullptr;
    for (const auto& [number, gpu] : report.gpus) {
        if (gpu.pci && (gpu.pci->function != 0 || (before != nullptr && before->pci == gpu.pci))) return true;
        before = &gpu;
    }
    return false;
}

Failure exit_failure(const os::ChildOutcome& outcome) {
    return fail("it exited with {} and said {}", outcome.code, excerpt(outcome.errors + ' ' + outcome.output));
}

bool is_due(const Query& query, Needs needs, const VendorReport& report) {
    if (!report.fault.empty() && report.gpus.empty()) return false;
    if (query.role == Query::Role::second_try) return report.gpus.empty();
    if (query.role == Query::Role::partitions) return report.gpus.empty() || may_be_partitioned(report);
    return query.gives == Needs::nothing || wants_any(needs, query.gives);
}

/// Output can be in a known form and still not answer the question, and must not then pass for an empty list.
Result<> check_process_list(const VendorReport& report, const os::ChildOutcome& outcome) {
    if (!report.process_gap.empty()) return fail("{}", report.process_gap);
    if (!report.lists_processes) return fail("asked for its processes, it printed {}", excerpt(outcome.output));
    if (outcome.code != 0 && report.processes.empty()) return exit_failure(outcome);
    return {};
}

class QuerySequence {
public:
    QuerySequence(const InstalledProgram& installed, Runner& runner, const Request& request, Deadline deadline)
        : installed_(installed), runner_(runner), request_(request), deadline_(deadline) {}

    ProgramAnswers run() {
        for (const Query& query : installed_.program->queries) {
            if (!is_due(query, request_.needs, result_.report)) continue;
            if (result_.timed_out) {
                if (query.gives != Needs::nothing) unread_.emplace_back(query.gives, Missing::timeout);
            } else if (const auto asked = ask(query); !asked) {
                note_failure(query, asked.error().message);
            }
        }
        conclude();
        return std::move(result_);
    }

private:
    Result<> ask(const Query& query) {
        using End = os::ChildOutcome::End;
        const auto outcome = runner_.run(installed_.path, query.arguments, deadline_);
        if (!outcome) return pass_on(outcome);
        if (outcome->end == End::too_much_output) return fail("it printed more than 64 MiB");
        if (outcome->end == End::signalled) return fail("it was ended by signal {}", outcome->code);
        if (outcome->end != End::exited) {
            result_.timed_out = true;
            if (outcome->stuck_pid == 0) return fail("it did not answer within {} s", request_.timeout.count());
            return fail("it did not answer within {} s, and cannot be killed (PID {})", request_.timeout.count(),
                        outcome->stuck_pid);
        }
        if (first_words_.empty()) first_words_ = excerpt(outcome->output + ' ' + outcome->errors);

        // The exit code is no guide: rocm-smi gives an error where just one reading is unsupported.
        VendorReport extended = result_.report;
        extended.lists_processes = false;
        extended.process_gap.clear();
        if (const auto parsed = installed_.program->parse(outcome->output, extended); !parsed) {
            return outcome->code == 0 && !trim(outcome->output).empty() ? pass_on(parsed) : exit_failure(*outcome);
        }
        result_.report = std::move(extended);
        if (wants_any(query.gives, all_process_needs)) return check_process_list(result_.report, *outcome);
        return {};
    }

    void note_failure(const Query& query, const std::string& message) {
        if (query.role != Query::Role::essential && !result_.timed_out) return;
        if (query.gives == Needs::nothing && !result_.timed_out) {
            listing_failure_ = message;
            return;
        }
        const Needs lost = query.gives == Needs::nothing ? all_gpu_needs : query.gives;
        unread_.emplace_back(lost, result_.timed_out ? Missing::timeout : Missing::invalid);
        if (listing_failure_ != message) result_.report.errors.push_back(message);
    }

    void conclude() {
        VendorReport& report = result_.report;
        complete_report(report, installed_.program->source);
        for (const auto& [needs, reason] : unread_) {
            if (wants_any(needs, all_process_needs)) result_.processes_unknown = reason;
            for (auto& [number, gpu] : report.gpus) mark_unread(gpu, without(needs, Needs::runtime_index), reason);
        }
        if (!listing_failure_.empty() && !report.gpus_complete) {
            if (report.gpus.empty() && !result_.timed_out) report.errors.clear(); // later failures have the same cause
            report.errors.insert(report.errors.begin(), listing_failure_);
        } else if (!listing_failure_.empty()) {
            report.notes.push_back("some readings are missing, since " + listing_failure_);
        } else if (!report.gpus_complete && report.errors.empty() && report.fault.empty()) {
            report.errors.push_back("it did not list the GPUs; it said " + first_words_);
        }
    }

    const InstalledProgram& installed_;
    Runner& runner_;
    const Request& request_;
    Deadline deadline_;
    ProgramAnswers result_;
    std::string first_words_;
    std::string listing_failure_;
    std::vector<std::pair<Needs, Missing>> unread_;
};

} // namespace

ProgramAnswers ask_program(const InstalledProgram& installed, Runner& runner, const Request& request,
                           Deadline deadline) {
    return QuerySequence(installed, runner, request, deadline).run();
}

} // namespace gpuward::sources::smi
