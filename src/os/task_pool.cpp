#include "os/task_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <list>
#include <set>

#include "os/interruption.hpp"
#include "os/pool_size.hpp"

namespace gpuward::os {
namespace {

using namespace std::chrono_literals;

constexpr auto stalled_after = 5ms;
constexpr auto announced_after = 100ms;
constexpr std::size_t most_working_threads = 8;
constexpr std::size_t most_threads = 2048;
constexpr std::size_t stack_bytes = 1 * MiB;

std::size_t usable_cores() {
    cpu_set_t cores;
    return ::sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : most_working_threads;
}

/// The thread blocks every signal, because a host program's signals are meant for its own threads.
bool start_detached_thread(pthread_t& handle, void* (*run)(void*), void* argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    const sigset_t before = block_all_signals();
    const bool started = ::pthread_create(&handle, &attributes, run, argument) == 0;
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    pthread_attr_destroy(&attributes);
    return started;
}

} // namespace

/// Every member is used under `mutex`, which is released only while a task runs.
struct TaskPool::PoolState : std::enable_shared_from_this<PoolState> {
    struct QueuedTask {
        std::string key;
        std::function<void()> run;
    };
    enum class ThreadState : std::uint8_t { idle, busy, abandoned }; // abandoned: in a task of an earlier batch
    struct PoolThread {
        std::shared_ptr<PoolState> pool;
        pthread_t handle{};
        ThreadState state = ThreadState::idle;
        std::string key{};
        Clock::time_point task_began{};
        bool announced = false; // to later commands, as a stuck reader
    };

    std::mutex mutex;
    std::condition_variable has_work, batch_ended;
    std::deque<QueuedTask> queue;
    std::list<PoolThread> threads;
    std::multiset<std::string> abandoned_keys; // one for each abandoned thread
    StuckReaders stuck;
    std::size_t wanted = 1;
    std::size_t unfinished = 0; // tasks of this batch, queued or running
    std::size_t sleeping = 0;   // threads that wait for work
    bool a_task_ended = false;  // since stalled threads were last looked for
    bool keeps_threads = false; // from one batch to the next

    std::size_t usable_threads() const { return threads.size() - abandoned_keys.size(); }

    void add_thread() {
        if (threads.size() >= most_threads) return;
        PoolThread& thread = threads.emplace_back(PoolThread{shared_from_this()});
        if (!start_detached_thread(thread.handle, thread_main, &thread)) threads.pop_back();
    }

    void replace_stalled_threads() {
        const auto now = Clock::now();
        PoolLoad load{.wanted = wanted, .queued = queue.size(), .a_task_ended = std::exchange(a_task_ended, false)};
        for (PoolThread& thread : threads) {
            const auto in_task_for = thread.state == ThreadState::idle ? Clock::duration() : now - thread.task_began;
            if (thread.state != ThreadState::abandoned) ++(in_task_for < stalled_after ? load.working : load.stalled);
            if (in_task_for > announced_after && !std::exchange(thread.announced, true)) {
                stuck.announce(thread.handle, thread.key);
            }
        }
        if (stuck.turns()) stuck.turns()->vouch_for_slow_reads();
        for (std::size_t count = threads_to_add(load); count > 0; --count) add_thread();
    }

private:
    static void* thread_main(void* argument) {
        auto& thread = *static_cast<PoolThread*>(argument);
        const std::shared_ptr<PoolState> pool = std::move(thread.pool);
        auto lock = lock_eagerly(pool->mutex);
        while (pool->wait_for_task(lock)) pool->run_next_task(thread, lock);
        pool->threads.remove_if([&](const PoolThread& each) { return &each == &thread; });
        return nullptr;
    }

    /// False where the thread should end, because no more tasks can come or enough others are waiting for them.
    bool wait_for_task(std::unique_lock<std::mutex>& lock) {
        while (queue.empty()) {
            if ((unfinished == 0 && !keeps_threads) || sleeping >= wanted) return false;
            ++sleeping;
            has_work.wait(lock);
            --sleeping;
        }
        return true;
    }

    void run_next_task(PoolThread& thread, std::unique_lock<std::mutex>& lock) {
        std::function<void()> task = std::move(queue.front().run);
        thread.key = std::move(queue.front().key);
        thread.task_began = Clock::now();
        thread.state = ThreadState::busy;
        queue.pop_front();

        lock.unlock();
        task();
        task = nullptr; // what it owns is destroyed outside the lock
        lock = lock_eagerly(mutex);

        a_task_ended = true;
        if (std::exchange(thread.announced, false)) StuckReaders::withdraw(thread.handle);
        if (std::exchange(thread.state, ThreadState::idle) == ThreadState::abandoned) {
            abandoned_keys.erase(abandoned_keys.find(thread.key));
        } else if (--unfinished == 0) {
            batch_ended.notify_one();
            // Idle threads end now, while the caller is still at work, so that the process need not wait for them
            // later.
            if (!keeps_threads) has_work.notify_all();
        }
    }
};

TaskPool::TaskPool(StuckReaders stuck) : state_(std::make_shared<PoolState>()) {
    state_->stuck = std::move(stuck);
}

TaskPool::~TaskPool() {
    abandon();
    const std::lock_guard lock(state_->mutex);
    state_->keeps_threads = false;
    state_->has_work.notify_all();
}

void TaskPool::begin(bool single_thread) {
    const std::lock_guard lock(state_->mutex);
    state_->wanted = single_thread ? 1 : std::min(usable_cores(), most_working_threads);
    state_->keeps_threads = single_thread;
    state_->stuck.look();
}

std::shared_ptr<ReadTurns> TaskPool::turns() const {
    const std::lock_guard lock(state_->mutex);
    return state_->stuck.turns();
}

void TaskPool::submit(std::string key, std::function<void()> task) {
    PoolState& pool = *state_;
    const auto lock = lock_eagerly(pool.mutex);
    if (pool.abandoned_keys.contains(key) || pool.stuck.holds(key)) return;
    pool.queue.push_back({std::move(key), std::move(task)});
    ++pool.unfinished;
    pool.has_work.notify_one();
    if (pool.sleeping < pool.queue.size() && pool.usable_threads() < pool.wanted) pool.add_thread();
}

bool TaskPool::wait(Deadline deadline) {
    PoolState& pool = *state_;
    std::unique_lock lock(pool.mutex);
    // The first task is about to submit others, and the caller has time to get a second thread ready for them.
    if (pool.threads.size() == 1 && pool.wanted > 1 && pool.unfinished > 0) pool.add_thread();
    while (pool.unfinished > 0 && Clock::now() < deadline) {
        pool.batch_ended.wait_until(lock, std::min(deadline, Clock::now() + stalled_after));
        if (pool.unfinished > 0) pool.replace_stalled_threads();
    }
    return pool.unfinished == 0;
}

void TaskPool::abandon() {
    PoolState& pool = *state_;
    std::deque<PoolState::QueuedTask> dropped; // what these own is destroyed outside the lock
    const std::lock_guard lock(pool.mutex);
    dropped.swap(pool.queue);
    pool.unfinished = 0;
    for (PoolState::PoolThread& thread : pool.threads) {
        if (thread.state != PoolState::ThreadState::busy) continue;
        thread.state = PoolState::ThreadState::abandoned;
        pool.abandoned_keys.insert(thread.key);
    }
    if (pool.abandoned_keys.empty()) pool.stuck.rest();
}

} // namespace gpuward::os
