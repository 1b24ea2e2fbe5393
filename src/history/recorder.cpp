#include "history/recorder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/environment.hpp"
#include "health/findings_record.hpp"
#include "os/files.hpp"

namespace gpuward::history {
namespace {

constexpr Seconds longest_commit_interval{5};
constexpr Seconds answer_is_late_after{2};
constexpr std::size_t most_waiting_frames = 1000;
constexpr std::size_t most_waiting_stretches = 10'000;

template <class T>
void put_before(std::vector<T>& later, std::vector<T> earlier) {
    later.insert(later.begin(), std::make_move_iterator(earlier.begin()), std::make_move_iterator(earlier.end()));
}

template <class T>
void keep_last(std::vector<T>& items, std::size_t most) {
    if (items.size() > most) items.erase(items.begin(), items.end() - static_cast<std::ptrdiff_t>(most));
}

Seconds commit_interval(Seconds interval) {
    return std::min(10 * interval, longest_commit_interval);
}

bool needs_own_folder(const sources::Origin& origin, const std::string& folder) {
    if (!origin.root.is_machine() || ::geteuid() == 0 || !own_variable("GPUWARD_STATE_DIR").value_or("").empty())
        return false;
    return ::faccessat(AT_FDCWD, folder.c_str(), W_OK, AT_EACCESS) != 0;
}

} // namespace

std::optional<std::string> own_state_folder() {
    const std::string_view state_home = own_variable("XDG_STATE_HOME").value_or(""),
                           home = own_variable("HOME").value_or("");
    if (state_home.starts_with('/')) return fmt::format("{}/gpuward/{}", state_home, os::host_name());
    if (home.starts_with('/')) return fmt::format("{}/.local/state/gpuward/{}", home, os::host_name());
    return std::nullopt;
}

Recorder::Recorder(const sources::Origin& origin, bool keeps_accounts)
    : folder_(sources::state_folder_for(origin)), keeps_accounts_(keeps_accounts) {
    is_own_folder_ = folder_ && needs_own_folder(origin, *folder_);
    if (is_own_folder_) folder_ = keeps_accounts ? own_state_folder() : std::nullopt;
    // A failure shows at the first batch, which tries again.
    if (folder_) std::ignore = start_worker();
}

Result<> Recorder::start_worker() {
    const auto answer = [writer = std::make_shared<BatchWriter>(*folder_)](std::string_view batch) {
        return to_wire(writer->write(from_wire<Batch>(batch)));
    };
    return os::Worker::start(answer, {}, "writes the history").map([&](os::Worker worker) {
        worker_.emplace(std::move(worker));
    });
}

void Recorder::note_closed_from(std::size_t position) {
    std::copy_if(pending_.closed.begin() + static_cast<std::ptrdiff_t>(position), pending_.closed.end(),
                 std::back_inserter(unannounced_), [](const Stretch& stretch) { return !stretch.is_allocation; });
}

void Recorder::end_accounts() {
    const std::size_t closed_before = pending_.closed.size();
    chronicle_.end(pending_);
    note_closed_from(closed_before);
}

void Recorder::configure(const config::HistorySettings& settings, Seconds interval) {
    const bool is_first = !std::exchange(is_configured_, true);
    if (!is_first && settings.enabled != settings_.enabled) os::tell("history.enabled takes effect at the next start");
    if (is_first && !settings.enabled) {
        folder_.reset();
        worker_.reset();
    }
    settings_ = settings;
    interval_ = interval;
    is_urgent_ = has_taken_over_; // a new sink may be owed records
}

void Recorder::add(const timeline::Sample& sample) {
    const std::size_t closed_before = pending_.closed.size();
    const Seconds next_within = 2 * interval_ + commit_interval(interval_) + Seconds(1);
    if (keeps_accounts_) is_urgent_ |= chronicle_.add(sample, interval_, next_within, pending_);
    note_closed_from(closed_before);

    const Past& past = sample.snapshot().past;
    if (sample.is_full && past.is_writable && wants_any(sample.snapshot().needs, Needs::ecc)) {
        pending_.counters_seen = sample.snapshot().time;
        pending_.saw_the_log = !sample.snapshot().kernel_log.missing;
    }
    if (is_own_folder_) std::ranges::copy(past.unsaved, std::back_inserter(pending_.events));
    if (is_own_folder_ || past.is_writable) {
        store::FindingChanges changes = health::finding_changes(sample.report);
        is_urgent_ |= !changes.empty() && !is_own_folder_ && problem_.empty();
        if (!changes.empty()) pending_.findings = std::move(changes);
    }
    keep_last(pending_.frames, most_waiting_frames);
    keep_last(pending_.recordings, most_waiting_frames);
    keep_last(pending_.events, most_waiting_frames);
    keep_last(pending_.closed, most_waiting_stretches);
}

void Recorder::note_delivered(const Receipt& receipt) {
    if (!receipt.settled || !folder_ || is_second_) {
        handed_over_.erase({receipt.sink, receipt.stretch});
        return;
    }
    pending_.delivered.push_back(receipt);
    is_urgent_ |= problem_.empty() || is_stopped_;
}

void Recorder::stop() {
    end_accounts();
    is_stopped_ = is_urgent_ = true;
}

void Recorder::make_batch(const std::vector<std::string>& sinks, const std::vector<std::string>& busy_sinks) {
    sent_ = std::exchange(pending_, {});
    Batch& batch = *sent_;
    // A second monitor only asks whether the first has gone. Its accounts cover time that the first has recorded.
    if (is_second_) batch = {.events = std::move(batch.events), .findings = std::move(batch.findings)};
    batch.sinks = batch.sinks_to_fill = sinks;
    std::erase_if(batch.sinks_to_fill,
                  [&](const std::string& sink) { return !is_stopped_ && std::ranges::count(busy_sinks, sink) > 0; });
    batch.settings = settings_;
    batch.wants_to_record = keeps_accounts_ && !(is_second_ && is_stopped_);
    batch.takes_over = !has_taken_over_;
    batch.was_second = is_second_;
    batch.is_last = is_stopped_;
    sent_at_ = Clock::now();
    is_urgent_ = false;
}

void Recorder::take_reply(Result<BatchReply> reply, std::vector<store::OwedRecord>& owed) {
    Batch batch = *std::exchange(sent_, std::nullopt);
    if (!reply) {
        put_before(pending_.recordings, std::move(batch.recordings));
        put_before(pending_.frames, std::move(batch.frames));
        put_before(pending_.closed, std::move(batch.closed));
        put_before(pending_.events, std::move(batch.events));
        put_before(pending_.delivered, std::move(batch.delivered));
        return tell_problem(reply.error().message);
    }
    tell_problem({});
    has_taken_over_ = reply->records;
    const bool was_second = is_second_;
    if (batch.wants_to_record) is_second_ = !reply->records;
    if (is_second_ && !was_second) os::tell("history: another monitor records this node, so this one does not");
    if (is_second_ && batch.wants_to_record) {
        for (const std::string& sink : reply->served_sinks) {
            if (std::ranges::count(batch.sinks, sink) > 0 && std::ranges::count(served_sinks_, sink) == 0)
                os::tell(fmt::format("{}: the other monitor sends the job records", sink));
        }
        served_sinks_ = std::move(reply->served_sinks);
    }
    if (was_second && reply->records) {
        os::tell("history: the other monitor has ended, so this one now records");
        end_accounts();
        pending_ = {};
        is_catching_up_ = true;
    }
    for (store::OwedRecord& record : reply->owed) {
        if (handed_over_.insert({record.sink, record.stretch.id}).second) owed.push_back(std::move(record));
    }
    for (const Receipt& receipt : batch.delivered) handed_over_.erase(receipt);
    std::erase_if(unannounced_, [&](const Stretch& stretch) {
        return reply->records && std::ranges::count(batch.closed, stretch.id, &Stretch::id) > 0;
    });
}

void Recorder::hand_over_directly(const std::vector<std::string>& sinks, std::vector<store::OwedRecord>& owed) {
    for (const std::string& sink : sinks) {
        if (std::ranges::count(served_sinks_, sink) > 0) continue;
        for (const Stretch& stretch : unannounced_) {
            if (handed_over_.insert({sink, stretch.id}).second) owed.push_back({sink, stretch});
        }
    }
    unannounced_.clear();
}

std::vector<store::OwedRecord> Recorder::exchange(const std::vector<std::string>& sinks,
                                                  const std::vector<std::string>& busy_sinks, Deadline deadline) {
    std::vector<store::OwedRecord> owed;
    // The first round may only collect an answer that was late.
    for (int round = 0; round < 2 && folder_; ++round) {
        const bool has_news = !pending_.frames.empty() || !pending_.delivered.empty() || !pending_.events.empty() ||
                              !pending_.findings.empty();
        // Nine tenths, or a sample that comes a moment early would wait for the next.
        const bool is_due = is_urgent_ || (has_news && Clock::now() - sent_at_ >= 0.9 * commit_interval(interval_));
        if (!sent_ && !is_due) break;
        Result<> is_sent;
        if (!sent_) {
            make_batch(sinks, busy_sinks);
            is_sent = (worker_ ? Result<>() : start_worker()).and_then([&] { return worker_->send(to_wire(*sent_)); });
        }
        const auto late_at = sent_at_ + std::chrono::duration_cast<Clock::duration>(answer_is_late_after);
        if (is_sent && !worker_->has_answered(std::min(deadline, late_at))) {
            if (Clock::now() >= late_at) tell_problem(fmt::format("{} does not answer", *folder_));
            break;
        }
        const auto answer = is_sent.and_then([&] { return worker_->receive(deadline_after(answer_is_late_after)); });
        if (!answer) worker_.reset();
        take_reply(answer.and_then(from_wire<Result<BatchReply>>), owed);
    }
    if (!folder_) pending_ = {};
    const bool store_will_owe_them = folder_ && !is_second_ && problem_.empty() && !is_stopped_;
    if (std::exchange(is_catching_up_, false) || !store_will_owe_them) hand_over_directly(sinks, owed);
    if (!is_second_) served_sinks_.clear();
    return owed;
}

void Recorder::tell_problem(std::string problem) {
    if (problem == problem_) return;
    problem_ = std::move(problem);
    os::tell(problem_.empty() ? "history: working again" : fmt::format("history: {}; will try again", problem_));
}

std::optional<bool> Recorder::is_working() const {
    if (!folder_ || is_second_ || !keeps_accounts_) return std::nullopt;
    return problem_.empty();
}

} // namespace gpuward::history
