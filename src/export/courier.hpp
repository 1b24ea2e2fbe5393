#pragma once

#include <csignal>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "export/publisher.hpp"
#include "history/recorder.hpp"

namespace gpuward::exporter {

/// Wakes the monitor when a record has arrived, so that a crash just afterwards does not send it again.
constexpr int receipt_signal = SIGURG;

/// Takes job records to the sinks, and brings back word of which have arrived.
class Courier {
public:
    explicit Courier(Publisher& publisher);

    void send(const std::vector<store::OwedRecord>& records, const std::string& host);
    std::vector<history::Receipt> take_receipts();
    /// Those that have not yet answered for all that they were sent.
    std::vector<std::string> busy_sinks() const;

private:
    struct ReceiptBox;

    Publisher& publisher_;
    std::shared_ptr<ReceiptBox> box_; // the sinks' threads may outlive us
    std::map<std::string, std::size_t> unanswered_;
};

} // namespace gpuward::exporter
