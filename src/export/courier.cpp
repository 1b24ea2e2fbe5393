#include "export/courier.hpp"

#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "base/lists.hpp"

namespace gpuward::exporter {

struct Courier::ReceiptBox {
    std::mutex mutex;
    std::vector<history::Receipt> receipts;
};

Courier::Courier(Publisher& publisher) : publisher_(publisher), box_(std::make_shared<ReceiptBox>()) {}

void Courier::send(const std::vector<store::OwedRecord>& records, const std::string& host) {
    for (auto first = records.begin(); first != records.end();) {
        const auto end = std::find_if(first, records.end(), [&](const store::OwedRecord& record) {
            return record.sink != first->sink || record.may_have_arrived != first->may_have_arrived;
        });
        const std::vector<Stretch> stretches = mapped(std::span(first, end), &store::OwedRecord::stretch);
        const auto done = [box = box_, sink = first->sink, ids = mapped(stretches, &Stretch::id)](bool settled) {
            const std::lock_guard lock(box->mutex);
            for (const std::int64_t id : ids) box->receipts.push_back({sink, id, settled});
            if (settled) ::kill(::getpid(), receipt_signal);
        };
        unanswered_[first->sink] += stretches.size();
        publisher_.publish_jobs(first->sink, stretches, host, {done, first->may_have_arrived});
        first = end;
    }
}

std::vector<history::Receipt> Courier::take_receipts() {
    const std::lock_guard lock(box_->mutex);
    for (const history::Receipt& receipt : box_->receipts) {
        if (--unanswered_[receipt.sink] == 0) unanswered_.erase(receipt.sink);
    }
    return std::exchange(box_->receipts, {});
}

std::vector<std::string> Courier::busy_sinks() const {
    return mapped(unanswered_, [](const auto& sink) { return sink.first; });
}

} // namespace gpuward::exporter
