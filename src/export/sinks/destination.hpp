#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "base/units.hpp"

namespace gpuward::exporter {

enum class DeliveryResult : std::uint8_t {
    done,
    retry,   // nothing of it arrived, and it may later
    refused, // sending it again would fail too, or double a part of it
    closed,  // the reader has gone for good
};

struct Delivery {
    DeliveryResult outcome = DeliveryResult::done;
    std::string problem{};
    std::optional<Seconds> retry_after{};
};

/// Somewhere that messages go. It may block: an Outbox calls it from a thread of its own.
class Destination {
public:
    virtual ~Destination() = default;
    virtual Delivery deliver(const std::string& message, const std::atomic<bool>& cancelled) = 0;

    /// The message less the records that have arrived already, as far as this destination can tell.
    virtual std::string without_repeats(std::string message) { return message; }
};

} // namespace gpuward::exporter
