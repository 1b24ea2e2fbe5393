#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "export/sinks/destination.hpp"

namespace gpuward::exporter {

struct OutboxLimits {
    std::size_t queue_bytes = 8 * MiB;
    Seconds longest_retry{15}; // pauses between tries double up to this
    bool latest_only = false;  // a new message makes the waiting ones pointless
};

/// Counted in messages.
struct SinkCounts {
    std::string sink;
    std::uint64_t delivered = 0;
    std::uint64_t dropped = 0;
    std::uint64_t failures = 0; // tries that failed
    std::uint64_t queued = 0;
    bool closed = false;
};

/// When the queue is full, the oldest routine message goes first.
enum class Priority : std::uint8_t { routine, important };

/// For a message that must arrive once.
struct Tracking {
    /// Called once, on any thread. True where the destination took it or refused it for good.
    std::function<void(bool settled)> done{};
    bool may_have_arrived = false;
};

/// A bounded queue and the thread that empties it, in order, so that no destination can delay the caller.
class Outbox {
public:
    Outbox(std::string name, std::unique_ptr<Destination> destination, OutboxLimits limits = {});
    Outbox(const Outbox&) = delete;
    Outbox& operator=(const Outbox&) = delete;
    /// Gives up at once on what `finish` has not delivered.
    ~Outbox();

    void post(std::string message, Priority priority = Priority::routine, Tracking tracking = {});
    /// What is queued goes to the new destination. A null one leaves the old in place.
    void reconfigure(std::unique_ptr<Destination> destination, OutboxLimits limits);
    SinkCounts counts() const;

    /// Starts a last attempt at what is queued, and returns at once, so that several outboxes can share one deadline.
    void close(Deadline deadline);
    /// Waits for the attempt that `close` began. False if any message, now or earlier, was lost.
    bool finish();

private:
    struct State;
    std::shared_ptr<State> state_; // the thread keeps it, if it is stuck in a write and has to be left behind
    std::thread thread_;
};

} // namespace gpuward::exporter
