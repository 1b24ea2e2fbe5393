#include "export/sinks/outbox.hpp"

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <utility>

#include "base/gzip.hpp"
#include "base/text.hpp"
#include "os/back_off.hpp"
#include "os/files.hpp"
#include "os/interruption.hpp"

namespace gpuward::exporter {
namespace {

constexpr Seconds first_pause{0.25};
constexpr Seconds longest_retry_after{600};
constexpr Seconds time_to_notice_cancel{1.5};
constexpr int tries_while_closing = 4;
constexpr std::uint64_t backlog_worth_packing = 2;

} // namespace

struct QueuedMessage {
    std::string bytes;
    Priority priority;
    Tracking tracking;
    std::size_t unpacked_size = 0; // where `bytes` is compressed

    /// A sample shrinks to about a tenth, so a queue outlasts an outage ten times as long.
    void pack() {
        auto packed = gzip(bytes, Packing::quick);
        if (packed) unpacked_size = std::exchange(bytes, std::move(*packed)).size();
    }

    bool unpack() {
        if (unpacked_size == 0) return true;
        auto unpacked = Gunzip(bytes).take(std::exchange(unpacked_size, 0));
        if (unpacked) bytes = std::move(*unpacked);
        return unpacked.has_value();
    }
};

struct Outbox::State {
    using Lock = std::unique_lock<std::mutex>;

    std::unique_ptr<Destination> destination;
    OutboxLimits limits;
    std::atomic<bool> cancelled = false;
    std::string last_problem; // only the sending thread uses it

    mutable std::mutex mutex;
    std::condition_variable changed;
    std::unique_ptr<Destination> next_destination;
    std::deque<QueuedMessage> queue;
    std::size_t queued_bytes = 0;
    SinkCounts counts;
    std::optional<Deadline> closing;
    int tries_left = tries_while_closing;
    bool ended = false;

    void run();
    DeliveryResult send_with_retries(Lock& lock, QueuedMessage& message);
    bool pause_before_retry(Lock& lock, const Delivery& failed, Seconds pause);
    void report(const Delivery& delivery);
    void drop_one();
};

void Outbox::State::run() {
    // A closed pipe or a file size limit is then an error to handle, and stop signals reach the main thread.
    os::block_all_signals();
    Lock lock(mutex);
    while (!cancelled && !counts.closed) {
        changed.wait(lock, [&] { return !queue.empty() || closing || cancelled; });
        if (queue.empty()) break;
        QueuedMessage next = std::move(queue.front());
        queue.pop_front();
        queued_bytes -= next.bytes.size();
        // Sending releases the lock, and retries for as long as the destination may still take the message.
        const DeliveryResult outcome = next.unpack() ? send_with_retries(lock, next) : DeliveryResult::retry;
        if (next.tracking.done)
            next.tracking.done(outcome == DeliveryResult::done || outcome == DeliveryResult::refused);
        if (outcome == DeliveryResult::done) {
            ++counts.delivered;
        } else {
            ++counts.dropped;
        }
        --counts.queued;
    }
    while (!queue.empty()) drop_one();
    ended = true;
    changed.notify_all();
}

DeliveryResult Outbox::State::send_with_retries(Lock& lock, QueuedMessage& message) {
    for (Seconds pause = first_pause; !cancelled; pause = std::min(pause * 2, limits.longest_retry)) {
        if (next_destination) destination = std::move(next_destination);
        lock.unlock();
        if (std::exchange(message.tracking.may_have_arrived, false))
            message.bytes = destination->without_repeats(std::move(message.bytes));
        const Delivery delivery = destination->deliver(message.bytes, cancelled);
        report(delivery);
        lock.lock();
        if (delivery.outcome == DeliveryResult::done) return delivery.outcome;
        ++counts.failures;
        counts.closed = delivery.outcome == DeliveryResult::closed;
        if (delivery.outcome != DeliveryResult::retry) return delivery.outcome;
        if (!pause_before_retry(lock, delivery, pause)) cancelled = true;
        if (limits.latest_only && !queue.empty()) break;
    }
    return DeliveryResult::retry;
}

bool Outbox::State::pause_before_retry(Lock& lock, const Delivery& failed, Seconds pause) {
    const Deadline allowed = deadline_after(std::min(failed.retry_after.value_or(Seconds{0}), longest_retry_after));
    if (!closing) {
        const Deadline due =
            std::max(allowed, deadline_after(os::with_jitter(failed.retry_after ? first_pause : pause)));
        const auto overtaken = [&] {
            return closing || cancelled || next_destination || (limits.latest_only && !queue.empty());
        };
        changed.wait_until(lock, due, overtaken);
        if (!closing) return true;
    }
    const Deadline due = std::max(allowed, deadline_after(first_pause * (tries_while_closing - tries_left)));
    if (tries_left-- == 0 || due > *closing) return false;
    return !changed.wait_until(lock, due, [&] { return cancelled.load(); });
}

/// Tells the user of each new problem once, however many tries it lasts.
void Outbox::State::report(const Delivery& delivery) {
    if (delivery.problem == last_problem || cancelled || delivery.outcome == DeliveryResult::closed) return;
    last_problem = delivery.problem;
    const char* next = delivery.outcome == DeliveryResult::retry ? "; will try again" : "";
    os::tell(fmt::format("{}: {}{}", counts.sink, last_problem.empty() ? "working again" : last_problem, next));
}

void Outbox::State::drop_one() {
    auto victim = std::ranges::find(queue, Priority::routine, &QueuedMessage::priority);
    if (victim == queue.end()) victim = queue.begin();
    queued_bytes -= victim->bytes.size();
    if (victim->tracking.done) victim->tracking.done(false);
    queue.erase(victim);
    --counts.queued;
    ++counts.dropped;
}

Outbox::Outbox(std::string name, std::unique_ptr<Destination> destination, OutboxLimits limits)
    : state_(std::make_shared<State>()) {
    state_->destination = std::move(destination);
    state_->limits = limits;
    state_->counts.sink = std::move(name);
    thread_ = std::thread([state = state_] { state->run(); });
}

Outbox::~Outbox() {
    if (!thread_.joinable()) return;
    close(Clock::now());
    finish();
}

void Outbox::post(std::string message, Priority priority, Tracking tracking) {
    State& state = *state_;
    QueuedMessage queued{std::move(message), priority, std::move(tracking)};
    if (!state.limits.latest_only && counts().queued >= backlog_worth_packing) queued.pack();
    queued.bytes.shrink_to_fit(); // the queue's limit counts sizes, so capacity must not exceed them
    const std::lock_guard lock(state.mutex);
    if (state.ended) {
        ++state.counts.dropped;
        if (queued.tracking.done) queued.tracking.done(false);
        return;
    }
    state.queued_bytes += queued.bytes.size();
    state.queue.push_back(std::move(queued));
    ++state.counts.queued;
    while (state.queue.size() > 1 && (state.limits.latest_only || state.queued_bytes > state.limits.queue_bytes)) {
        state.drop_one();
    }
    state.changed.notify_all();
}

void Outbox::reconfigure(std::unique_ptr<Destination> destination, OutboxLimits limits) {
    const std::lock_guard lock(state_->mutex);
    if (destination) state_->next_destination = std::move(destination);
    state_->limits = limits;
    state_->changed.notify_all();
}

SinkCounts Outbox::counts() const {
    const std::lock_guard lock(state_->mutex);
    return state_->counts;
}

void Outbox::close(Deadline deadline) {
    const std::lock_guard lock(state_->mutex);
    state_->closing = deadline;
    state_->changed.notify_all();
}

bool Outbox::finish() {
    State& state = *state_;
    State::Lock lock(state.mutex);
    const auto ended = [&] { return state.ended; };
    if (!state.changed.wait_until(lock, state.closing.value_or(Clock::now()), ended)) {
        state.cancelled = true;
        state.changed.notify_all();
        state.changed.wait_until(lock, deadline_after(time_to_notice_cancel), ended);
    }
    const bool stuck = !state.ended;
    const SinkCounts counts = state.counts;
    lock.unlock();
    if (thread_.joinable()) stuck ? thread_.detach() : thread_.join();

    // Messages are not lost if their reader has left, or if a later one has replaced them.
    const bool latest_arrived = state.limits.latest_only && !state.cancelled;
    const std::uint64_t lost = counts.closed || latest_arrived ? 0 : counts.dropped + counts.queued;
    if (lost > 0) os::tell(fmt::format("{}: {} not delivered", counts.sink, counted(lost, "message")));
    return lost == 0;
}

} // namespace gpuward::exporter
