#include "export/sinks/outbox.hpp"

#include <gmock/gmock.h>

#include <condition_variable>
#include <deque>
#include <mutex>

namespace gpuward::exporter {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;

constexpr Seconds ample_time{60};
constexpr OutboxLimits quick_retries{.longest_retry = Seconds(0.01)};

/// The far end of an outbox, which a test can block and give answers for.
class Receiver : public std::enable_shared_from_this<Receiver> {
public:
    std::unique_ptr<Destination> destination() { return std::make_unique<Forwarder>(shared_from_this()); }

    /// These answer the next tries, after which every try succeeds.
    void answer_with(std::deque<Delivery> answers) {
        const std::lock_guard lock(mutex_);
        answers_ = std::move(answers);
    }

    /// Posts "first", and returns once the outbox's thread is blocked in delivering it.
    void block(Outbox& outbox) {
        set_blocked(true);
        outbox.post("first");
        wait_for_tries(1);
    }

    void unblock() { set_blocked(false); }

    void wait_for_tries(std::size_t count) {
        std::unique_lock lock(mutex_);
        EXPECT_TRUE(changed_.wait_until(lock, deadline_after(ample_time), [&] { return tries_.size() >= count; }));
    }

    std::vector<std::string> tries() {
        const std::lock_guard lock(mutex_);
        return tries_;
    }

private:
    struct Forwarder : Destination {
        explicit Forwarder(std::shared_ptr<Receiver> to) : receiver(std::move(to)) {}
        Delivery deliver(const std::string& message, const std::atomic<bool>& cancelled) override {
            return receiver->receive(message, cancelled);
        }
        std::shared_ptr<Receiver> receiver; // shared, because an outbox may leave its thread behind
    };

    void set_blocked(bool blocked) {
        const std::lock_guard lock(mutex_);
        blocked_ = blocked;
        changed_.notify_all();
    }

    Delivery receive(const std::string& message, const std::atomic<bool>& cancelled) {
        std::unique_lock lock(mutex_);
        tries_.push_back(message);
        changed_.notify_all();
        while (blocked_ && !cancelled) changed_.wait_for(lock, std::chrono::milliseconds(5));
        if (blocked_) return {DeliveryResult::retry};
        if (answers_.empty()) return {};
        Delivery answer = std::move(answers_.front());
        answers_.pop_front();
        return answer;
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    bool blocked_ = false;
    std::deque<Delivery> answers_;
    std::vector<std::string> tries_;
};

bool delivers_everything(Outbox& outbox) {
    outbox.close(deadline_after(ample_time));
    return outbox.finish();
}

/// Delivered, dropped, failed tries and queued.
std::vector<std::uint64_t> figures_of(const Outbox& outbox) {
    const SinkCounts counts = outbox.counts();
    return {counts.delivered, counts.dropped, counts.failures, counts.queued};
}

TEST(Outbox, ABacklogDelaysNoCallerAndArrivesUnchangedAndInOrder) {
    const auto receiver = std::make_shared<Receiver>();
    Outbox outbox("test", receiver->destination());
    receiver->block(outbox);
    std::vector<std::string> posted{"first"};
    for (std::size_t size = 0; size < 50; ++size) outbox.post(posted.emplace_back(size * 100, static_cast<char>(size)));
    EXPECT_THAT(figures_of(outbox), ElementsAre(0, 0, 0, 51));
    receiver->unblock();
    EXPECT_TRUE(delivers_everything(outbox));
    EXPECT_THAT(receiver->tries(), ElementsAreArray(posted));
    EXPECT_THAT(figures_of(outbox), ElementsAre(51, 0, 0, 0));
}

TEST(Outbox, AFailedMessageIsTriedAgainBeforeTheNextAndARefusedOneIsNot) {
    const auto receiver = std::make_shared<Receiver>();
    receiver->answer_with({{DeliveryResult::retry}, {DeliveryResult::retry}, {}, {DeliveryResult::refused}});
    Outbox outbox("test", receiver->destination(), quick_retries);
    for (const char* message : {"a", "b", "c"}) outbox.post(message);
    receiver->wait_for_tries(5);
    EXPECT_FALSE(delivers_everything(outbox));
    EXPECT_THAT(receiver->tries(), ElementsAre("a", "a", "a", "b", "c"));
    EXPECT_THAT(figures_of(outbox), ElementsAre(2, 1, 3, 0));
}

TEST(Outbox, AFullQueueDropsRoutineMessagesBeforeOlderPreciousOnes) {
    const auto receiver = std::make_shared<Receiver>();
    Outbox outbox("test", receiver->destination(), {.queue_bytes = 1});
    receiver->block(outbox);
    outbox.post("old sample");
    outbox.post("job", Priority::important);
    outbox.post("new sample");
    receiver->unblock();
    EXPECT_FALSE(delivers_everything(outbox));
    EXPECT_THAT(receiver->tries(), ElementsAre("first", "job"));
    EXPECT_THAT(figures_of(outbox), ElementsAre(2, 2, 0, 0));
}

TEST(Outbox, WhereOnlyTheLatestCountsThoseThatItReplacesAreNoLoss) {
    const auto receiver = std::make_shared<Receiver>();
    Outbox outbox("test", receiver->destination(), {.latest_only = true});
    receiver->block(outbox);
    for (const char* message : {"a", "b", "c"}) outbox.post(message);
    receiver->unblock();
    EXPECT_TRUE(delivers_everything(outbox));
    EXPECT_THAT(receiver->tries(), ElementsAre("first", "c"));
}

TEST(Outbox, AReaderThatHasLeftIsSentNothingMore) {
    const auto receiver = std::make_shared<Receiver>();
    receiver->answer_with({{DeliveryResult::closed}});
    Outbox outbox("test", receiver->destination());
    for (const char* message : {"a", "b"}) outbox.post(message);
    EXPECT_TRUE(delivers_everything(outbox));
    outbox.post("c");
    EXPECT_THAT(receiver->tries(), ElementsAre("a"));
    EXPECT_TRUE(outbox.counts().closed);
    EXPECT_THAT(figures_of(outbox), ElementsAre(0, 3, 1, 0));
}

TEST(Outbox, ClosingDoesNotWaitForARetryThatIsDueAfterItsDeadline) {
    const auto receiver = std::make_shared<Receiver>();
    receiver->answer_with({{DeliveryResult::retry, "", Seconds(600)}});
    Outbox outbox("test", receiver->destination());
    for (const char* message : {"a", "b"}) outbox.post(message);
    receiver->wait_for_tries(1);
    EXPECT_FALSE(delivers_everything(outbox));
    EXPECT_THAT(receiver->tries(), ElementsAre("a"));
    EXPECT_THAT(figures_of(outbox), ElementsAre(0, 2, 1, 0));
}

TEST(Outbox, ADeliveryThatOutlastsTheDeadlineIsCancelled) {
    const auto receiver = std::make_shared<Receiver>();
    Outbox outbox("test", receiver->destination());
    receiver->block(outbox);
    outbox.post("second");
    outbox.close(Clock::now());
    EXPECT_FALSE(outbox.finish());
    EXPECT_THAT(receiver->tries(), ElementsAre("first"));
    EXPECT_EQ(outbox.counts().delivered, 0U);
}

TEST(Outbox, SeveralThreadsMayPostAndCountAtOnce) {
    constexpr int thread_count = 4;
    constexpr int messages_each = 100;
    const auto receiver = std::make_shared<Receiver>();
    Outbox outbox("test", receiver->destination());
    std::vector<std::thread> threads;
    threads.reserve(thread_count);
    for (int thread = 0; thread < thread_count; ++thread) {
        threads.emplace_back([&outbox, thread] {
            for (int number = 0; number < messages_each; ++number) {
                outbox.post(std::to_string(thread * messages_each + number));
                const SinkCounts counts = outbox.counts();
                EXPECT_GT(counts.delivered + counts.queued, static_cast<std::uint64_t>(number));
            }
        });
    }
    for (std::thread& thread : threads) thread.join();
    EXPECT_TRUE(delivers_everything(outbox));

    std::vector<int> arrived(thread_count);
    for (const std::string& message : receiver->tries()) {
        const int value = std::stoi(message);
        EXPECT_EQ(value % messages_each, arrived.at(value / messages_each)++);
    }
    EXPECT_THAT(arrived, ::testing::Each(messages_each));
}

} // namespace
} // namespace gpuward::exporter
