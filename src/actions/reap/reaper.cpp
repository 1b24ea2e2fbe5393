#include "actions/reap/reaper.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "actions/reap/outcome.hpp"
#include "actions/reap/signal.hpp"
#include "base/text.hpp"
#include "checks/occupants.hpp"
#include "os/back_off.hpp"
#include "sources/processes/proc_view.hpp"

namespace gpuward::reap {
namespace {

constexpr Seconds first_pause{0.02};
constexpr Seconds longest_pause{0.25};
constexpr int most_generations = 3; // of children that turn up once their parents are gone

/// How far the ending of one process has come.
struct KillProgress {
    Reaped reaped;
    Deadline next_step;
    int last_signal = 0;
    bool kill_was_refused = false; // once, because the process seemed to be exiting already

    bool is_open() const { return reaped.fate == Fate::planned; }
    bool is(const Process& process) const {
        return reaped.process.local_pid == process.local_pid && reaped.process.start_ticks == process.start_ticks;
    }
    void close_as_ended() {
        reaped.fate = last_signal == 0 ? Fate::exited : last_signal == SIGTERM ? Fate::terminated : Fate::killed;
    }
};

class Reaper {
public:
    Reaper(sources::Collector& collector, const os::Folder& root, const Aim& aim, const config::Settings& settings)
        : collector_(collector), root_(root), aim_(aim), settings_(settings), reap_(settings.reap) {}

    Result<ReapOutcome> run(bool dry_run) {
        if (auto seen = look(); !seen) return pass_on(seen);
        first_ = now_;
        add_new_targets(deadline_after(reap_.wait));
        if (dry_run || !is_real()) return dry_run_outcome();
        last_new_target_ = deadline_after(reap_.wait + most_generations * (reap_.term_wait + reap_.kill_wait));
        for (os::BackOff pauses{first_pause, longest_pause}; !step() && pauses.wait();) {
            if (auto seen = look(); !seen) return outcome_after(seen.error().message);
            if (Clock::now() < last_new_target_) add_new_targets(Clock::now());
        }
        return outcome_after({});
    }

private:
    bool is_real() const { return root_.is_machine() && !now_.simulated; }

    Result<> look() {
        auto snapshot = collector_.collect({.needs = reap_needs,
                                            .timeout = settings_.read_timeout,
                                            .gpus = join(aim_.gpu_ids, ","),
                                            .needs_of_others = reap_needs});
        if (!snapshot) return pass_on(snapshot);
        now_ = std::move(*snapshot);
        plan_ = plan_reap(now_, aim_, reap_);
        return {};
    }

    bool is_being_ended(const Process& process) const {
        return std::ranges::any_of(kills_, [&](const KillProgress& kill) { return kill.is(process); });
    }

    /// With its GPUs numbered as they are now; null where it is a target no longer.
    const Process* as_target(const KillProgress& kill) const {
        const auto found =
            std::ranges::find_if(plan_.targets, [&](const Occupant& target) { return kill.is(target.process); });
        return found == plan_.targets.end() ? nullptr : &found->process;
    }

    void add_new_targets(Deadline first_step) {
        for (const Occupant& target : plan_.targets) {
            if (!is_being_ended(target.process)) kills_.push_back({{target.process, Fate::planned}, first_step});
        }
    }

    /// Nothing once it has ended.
    std::optional<char> state_of(const Process& process) const {
        return sources::living_state(root_.read(fmt::format("proc/{}/stat", *process.local_pid)), *process.start_ticks);
    }

    void advance(KillProgress& kill) {
        Reaped& reaped = kill.reaped;
        const auto state = state_of(reaped.process);
        if (!state) return kill.close_as_ended();
        if (Clock::now() < kill.next_step) return;
        const Process* target = as_target(kill);
        const bool cannot_be_signalled = target == nullptr || kill.kill_was_refused;
        const bool hangs_on_its_way_out = state == 'D' && kill.last_signal != 0 && cannot_be_signalled;
        if (kill.last_signal == SIGKILL || hangs_on_its_way_out) {
            reaped.fate = Fate::stuck;
            reaped.reason = fmt::format("it is still there, in state {}{}", *state,
                                        state == 'D' ? "; it takes a GPU reset or a reboot to free it" : "");
        } else if (target == nullptr) {
            reaped.fate = Fate::released;
        } else {
            send_next_signal(kill, *target);
        }
    }

    void send_next_signal(KillProgress& kill, const Process& target) {
        const int signal = kill.last_signal == 0 ? SIGTERM : SIGKILL;
        const auto sent = signal_gpu_process(root_, now_, target, signal);
        if (!sent && sent.error().system_code == ESRCH) return kill.close_as_ended();
        // One that is on its way out has closed its descriptors, and gets the rest of the time to end.
        if (!sent && (kill.last_signal == 0 || std::exchange(kill.kill_was_refused, true))) {
            kill.reaped.fate = Fate::refused;
            kill.reaped.reason = sent.error().message;
            return;
        }
        if (sent) kill.last_signal = signal;
        kill.next_step = deadline_after(signal == SIGTERM ? reap_.term_wait : reap_.kill_wait);
    }

    /// Returns whether there is nothing left to wait for.
    bool step() {
        bool was_busy = false;
        for (KillProgress& kill : kills_) {
            was_busy = was_busy || kill.is_open();
            if (kill.is_open()) advance(kill);
        }
        // One more look follows the last death, as that is when an heir turns up.
        if (was_busy || !memory_deadline_) memory_deadline_ = deadline_after(reap_.memory_wait);
        if (was_busy) return false;
        const auto lingers = [](const Occupant& spared) { return spared.doubtful && spared.process.alive == false; };
        const auto is_awaited = [](const MemoryReturn& memory) {
            return memory.after_bytes && !memory.came_back.value_or(false); // no figure, nothing to wait for
        };
        const std::vector<MemoryReturn> memory = memory_returns();
        return Clock::now() >= *memory_deadline_ ||
               (std::ranges::none_of(plan_.spared, lingers) && std::ranges::none_of(memory, is_awaited));
    }

    std::vector<MemoryReturn> memory_returns() const {
        std::vector<int> ended;
        for (const KillProgress& kill : kills_) {
            if (has_left(kill.reaped.fate)) ended.push_back(*kill.reaped.process.local_pid);
        }
        return compare_memory(first_, now_, aim_.gpu_ids, ended);
    }

    /// Signal 0 runs every guard, and does nothing.
    ReapOutcome dry_run_outcome() {
        for (KillProgress& kill : kills_) {
            if (!is_real()) break;
            const auto allowed = signal_gpu_process(root_, now_, kill.reaped.process, 0);
            if (!allowed) kill.reaped = {kill.reaped.process, Fate::refused, allowed.error().message};
        }
        ReapOutcome outcome = outcome_after({});
        outcome.dry_run = true;
        outcome.memory.clear();
        return outcome;
    }

    ReapOutcome outcome_after(const std::string& failure) const {
        ReapOutcome outcome{.memory = memory_returns()};
        if (!failure.empty()) outcome.doubts.push_back(failure);
        for (const KillProgress& kill : kills_) {
            // A process that merely reused a dead holder's PID is not reported once that holder's record is gone.
            if (kill.reaped.fate != Fate::refused || as_target(kill) != nullptr)
                outcome.processes.push_back(kill.reaped);
        }
        for (const Occupant& target : plan_.targets) {
            if (!is_being_ended(target.process))
                outcome.processes.push_back({target.process, Fate::refused, "new processes kept coming"});
        }
        for (const Occupant& spared : plan_.spared) {
            const auto is_its_record = [&](const KillProgress& kill) {
                return kill.reaped.process.pid == spared.process.pid;
            };
            if (spared.process.alive == false && std::ranges::any_of(kills_, is_its_record)) continue;
            outcome.processes.push_back({spared.process, Fate::spared, spared.spared_because, spared.doubtful});
        }
        const std::vector<int> gpus = indexes_of(now_, aim_.gpu_ids);
        const auto is_in_sight = [&](int gpu) {
            return checks::lists_all_that_matter(now_, now_.gpus[gpu], settings_.checks.memory);
        };
        if (gpus.size() < aim_.gpu_ids.size()) outcome.doubts.emplace_back("a GPU is no longer listed");
        if (!std::ranges::all_of(gpus, is_in_sight)) {
            outcome.doubts.emplace_back("some processes are hidden or unreadable; run as root, on the host");
        }
        return outcome;
    }

    sources::Collector& collector_;
    const os::Folder& root_;
    const Aim& aim_;
    const config::Settings& settings_;
    const config::ReapSettings& reap_;
    Snapshot first_;
    Snapshot now_;
    ReapPlan plan_;
    std::vector<KillProgress> kills_;
    Deadline last_new_target_;
    std::optional<Deadline> memory_deadline_;
};

} // namespace

Result<ReapOutcome> reap(sources::Collector& collector, const os::Folder& root, const Aim& aim,
                         const config::Settings& settings, bool dry_run) {
    return Reaper(collector, root, aim, settings).run(dry_run);
}

} // namespace gpuward::reap
