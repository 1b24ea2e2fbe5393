#include "os/error_queue.hpp"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/files.hpp"
#include "os/interruption.hpp"

namespace gpuward::os {
namespace {

class ErrorQueue {
public:
    /// A forked child has the queue, but not its thread.
    bool is_ours() const { return pid_ == ::getpid(); }

    void add(std::string_view text) {
        std::unique_lock lock(mutex_);
        if (dropped_ > 0 || waiting_.size() >= most_waiting_bytes) {
            ++dropped_;
            return;
        }
        waiting_ += text;
        if (!std::exchange(has_writer_, true)) start_writer();
        changed_.notify_all();
        // Waiting keeps a message ahead of what it announces, and of the program's end.
        if (!changed_.wait_for(lock, patience, [&] { return is_behind_ || is_written(); })) is_behind_ = true;
    }

private:
    static constexpr std::size_t most_waiting_bytes = 64 * KiB;
    static constexpr Seconds patience{0.25};

    bool is_written() const { return waiting_.empty() && !is_writing_; }

    void start_writer() {
        const sigset_t before = block_all_signals();
        std::thread([this] { write_for_ever(); }).detach();
        ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    }

    [[noreturn]] void write_for_ever() {
        std::unique_lock lock(mutex_);
        while (true) {
            changed_.wait(lock, [&] { return !waiting_.empty(); });
            std::string text = std::exchange(waiting_, {});
            if (dropped_ > 0) {
                text += fmt::format("gpuward: {} dropped while standard error was not read\n",
                                    counted(std::exchange(dropped_, 0), "message"));
            }
            is_writing_ = true;
            lock.unlock();
            (void)write_all(STDERR_FILENO, text);
            lock.lock();
            is_writing_ = false;
            if (is_written()) is_behind_ = false;
            changed_.notify_all();
        }
    }

    const pid_t pid_ = ::getpid();
    std::mutex mutex_;
    std::condition_variable changed_;
    std::string waiting_;
    std::uint64_t dropped_ = 0;
    bool has_writer_ = false, is_writing_ = false, is_behind_ = false;
};

/// It is never destroyed, since its thread may be in a write when the program ends.
constinit std::atomic<ErrorQueue*> error_queue{nullptr};

} // namespace

void queue_errors() {
    if (error_queue == nullptr) error_queue = new ErrorQueue;
}

bool add_to_error_queue(std::string_view text) {
    ErrorQueue* queue = error_queue;
    if (queue == nullptr || !queue->is_ours()) return false;
    queue->add(text);
    return true;
}

} // namespace gpuward::os
