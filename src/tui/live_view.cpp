#include "tui/live_view.hpp"

#include <poll.h>

#include <algorithm>
#include <cerrno>

#include "os/interruption.hpp"
#include "tui/past.hpp"
#include "tui/terminal.hpp"

namespace gpuward::tui {
namespace {

constexpr std::array interval_steps{0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0};
constexpr Seconds notice_lifetime{15};
constexpr int idle_redraw_ms = 1000; // so that an old snapshot is seen to age
constexpr int past_redraw_ms = 100;  // while the history is being read
/// The monitor writes its samples in batches, so the last ones before our own first are not there at once.
constexpr Seconds second_look_at_past{70};

Result<> is_worth_showing(const timeline::Sample& first) {
    if (first.snapshot().gpus.empty()) return fail("{}", explain_no_gpus(first.snapshot()));
    if (first.selection_error) return Failure(*first.selection_error);
    return {};
}

class LiveView {
public:
    LiveView(const TopRequest& request, ViewState state, Background& background, PastReader& past,
             const Terminal& terminal)
        : background_(background), past_(past), terminal_(terminal), state_(std::move(state)) {
        live_.interval = request.interval;
        if (!request.origin.simulated) live_.captured = request.origin.time;
    }

    Result<int> run(const os::HeldSignals& signals) {
        const os::Fd pending = signals.open_descriptor();
        if (!pending) return fail_system(errno, "cannot watch for signals");
        while (true) {
            if (Clock::now() - last_key_or_notice_ > notice_lifetime) state_.notice.reset();
            follow_past();
            live_.age = Clock::now() - last_snapshot_;
            terminal_.draw(compose(live_, state_, terminal_.screen()));
            std::array<pollfd, 3> waiting{
                {{STDIN_FILENO, POLLIN, 0}, {pending.get(), POLLIN, 0}, {background_.descriptor(), POLLIN, 0}}};
            if (::poll(waiting.data(), waiting.size(), past_.is_reading() ? past_redraw_ms : idle_redraw_ms) < 0 &&
                errno != EINTR) {
                return fail_system(errno, "cannot wait for a key");
            }
            if ((waiting[0].revents & (POLLHUP | POLLERR | POLLNVAL)) != 0) return 128 + SIGHUP;
            if (const auto code = handle_signals(signals)) return *code;
            // Keys go first: they were meant for what is on the screen.
            if (waiting[0].revents != 0 && !handle_keys()) return 0;
            if (const auto taken = take(background_.take_updates()); !taken) return pass_on(taken);
        }
    }

private:
    std::optional<int> handle_signals(const os::HeldSignals& signals) {
        while (const int signal = signals.wait_until(Clock::now())) {
            switch (signal) {
            case SIGWINCH: terminal_.follow_resize(); break;
            case SIGTSTP: terminal_.suspend(); break;
            case SIGINT: return 0;
            default: return 128 + signal;
            }
        }
        return std::nullopt;
    }

    void follow_past() {
        if (auto answer = past_.take_answer()) {
            live_.past_failure = *answer ? "" : answer->error().message;
            if (*answer) live_.past = std::move(**answer);
        }
        if (!live_.snapshot || past_.is_reading() || live_.captured) return;
        const ChartPeriod period{live_.time, state_.span.value_or(span_with_past)};
        const bool looks_again = second_look_ && Clock::now() > *second_look_;
        if (period.span == past_span_ && !looks_again) return;
        if (looks_again) second_look_.reset();
        past_span_ = period.span;
        past_.ask(*live_.snapshot, period);
    }

    /// False to quit.
    bool handle_keys() {
        last_key_or_notice_ = Clock::now();
        while (const auto key = terminal_.next_key()) {
            switch (const Effect effect = press(*key, state_, live_, terminal_.screen())) {
            case Effect::none: break;
            case Effect::quit: return false;
            case Effect::read_visibility: background_.read_visibility(state_.chosen); break;
            case Effect::send_signal: background_.send_signal(state_.chosen, signal_choices[state_.signal]); break;
            case Effect::slower:
            case Effect::faster:
                live_.interval = next_step(interval_steps, live_.interval, effect == Effect::slower);
                background_.set_interval(live_.interval);
                state_.notice = Notice{fmt::format("Refreshing every {:g} s.", live_.interval.count())};
            }
        }
        return true;
    }

    Result<> take(Updates updates) {
        for (const auto& sample : updates.samples) {
            if (!live_.snapshot) {
                if (auto first = sample ? is_worth_showing(**sample) : pass_on(sample); !first) return first;
            }
            live_.failure = sample ? "" : sample.error().message;
            if (!sample) continue;
            live_.record(**sample);
            unshown_ = *sample;
        }
        if (updates.findings) unshown_findings_ = std::move(updates.findings);
        if (unshown_ && (!state_.paused || !live_.snapshot)) {
            last_snapshot_ = unshown_->taken + std::chrono::duration_cast<Clock::duration>(unshown_->duration);
            live_.show(std::exchange(unshown_, nullptr));
            if (unshown_findings_) live_.findings = std::exchange(unshown_findings_, std::nullopt);
        }
        if (updates.notice && state_.mode != Mode::confirm) {
            state_.notice = std::move(updates.notice);
            last_key_or_notice_ = Clock::now();
        }
        if (updates.visibility && updates.visibility->first == ProcessKey::of(*state_.chosen.process)) {
            state_.visibility = std::move(updates.visibility->second);
        }
        return {};
    }

    Background& background_;
    PastReader& past_;
    const Terminal& terminal_;
    LiveData live_;
    ViewState state_;
    std::shared_ptr<const timeline::Sample> unshown_; // the newest, which waits here during a pause
    std::optional<std::vector<Finding>> unshown_findings_;
    Seconds past_span_{0};
    std::optional<Deadline> second_look_ = deadline_after(second_look_at_past);
    Deadline last_snapshot_ = Clock::now();
    Deadline last_key_or_notice_;
};

} // namespace

Result<int> run_live_view(const TopRequest& request, ViewState state, bool color) {
    // These would end, stop or resize the view, which must first put the terminal in order.
    const os::HeldSignals signals{SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGPIPE,
                                  SIGALRM, SIGUSR1, SIGUSR2, SIGTSTP, SIGWINCH};
    PastReader past(request.origin, request.settings.read_timeout);
    Background background(request);
    const auto terminal = Terminal::open(color);
    if (!terminal) return pass_on(terminal);
    return LiveView(request, std::move(state), background, past, **terminal).run(signals);
}

} // namespace gpuward::tui
