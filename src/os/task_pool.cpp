#include "os/task_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <list>
#include <mutex>

#include "os/eager_lock.hpp"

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

} // namespace

struct TaskPool::Shared : std::enable_shared_from_this<Shared> {
    struct Task {
        std::string key;
        std::function<void()> run;
    };
    struct Thread {
        std::shared_ptr<Shared> pool;
        pthread_t handle{};
        std::string key;
        Clock::time_point since;
        bool busy = false;
        bool left_over = false;
        bool announced = false;
    };

    std::mutex mutex;
    std::condition_variable has_work, batch_ended;
    std::deque<Task> queue;
    std::list<Thread> threads;
    std::size_t unfinished = 0; // of this batch
    std::size_t waiting = 0;
    std::size_t stalled = 0;
    std::size_t left_over = 0;
    std::size_t wanted = 1;
    bool a_task_ended = false;  // since stalled threads were last looked for
    bool keeps_threads = false; // from one batch to the next
    bool closing = false;
    StuckReaders stuck;

    std::size_t working() const { return threads.size() - std::min(stalled, threads.size()); }

    bool has_use_for_thread() const {
        if (closing) return false;
        return !queue.empty() || (working() <= wanted && (unfinished > 0 || keeps_threads));
    }

    bool add_thread() {
        if (threads.size() >= most_threads) return false;
        Thread& thread = threads.emplace_back(Thread{shared_from_this()});
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, stack_bytes);
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
        // A host program's signals are for its own threads.
        sigset_t every;
        sigset_t before;
        sigfillset(&every);
        ::pthread_sigmask(SIG_SETMASK, &every, &before);
        const bool started = ::pthread_create(&thread.handle, &attributes, thread_main, &thread) == 0;
        ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
        pthread_attr_destroy(&attributes);
        if (!started) threads.pop_back();
        return started;
    }

    static void* thread_main(void* argument) {
        auto& thread = *static_cast<Thread*>(argument);
        const std::shared_ptr<Shared> pool = std::move(thread.pool);
        auto lock = lock_eagerly(pool->mutex);
        while (pool->has_use_for_thread()) {
            if (pool->queue.empty()) {
                ++pool->waiting;
                pool->has_work.wait(lock);
                --pool->waiting;
            } else {
                pool->run_next(thread, lock);
            }
        }
        pool->threads.remove_if([&](const Thread& each) { return &each == &thread; });
        return nullptr;
    }

    void run_next(Thread& thread, std::unique_lock<std::mutex>& lock) {
        std::function<void()> task = std::move(queue.front().run);
        thread.key = std::move(queue.front().key);
        thread.since = Clock::now();
        thread.busy = true;
        queue.pop_front();
        lock.unlock();
        task();
        task = nullptr;
        lock = lock_eagerly(mutex);
        thread.busy = false;
        a_task_ended = true;
        if (std::exchange(thread.announced, false)) StuckReaders::withdraw(thread.handle);
        if (std::exchange(thread.left_over, false)) {
            --left_over;
        } else if (--unfinished == 0) {
            // Idle threads leave now, beside the caller's work, so that the process need not wait for them at its end.
            const bool dismisses_idle = !keeps_threads;
            lock.unlock();
            batch_ended.notify_one();
            if (dismisses_idle) has_work.notify_all();
            lock.lock();
        }
    }

    void replace_stalled_threads() {
        const auto now = Clock::now();
        stalled = 0;
        for (Thread& thread : threads) {
            if (!thread.busy || now - thread.since < stalled_after) continue;
            ++stalled;
            if (now - thread.since > announced_after && !std::exchange(thread.announced, true)) {
                stuck.announce(thread.handle, thread.key);
            }
        }
        // While tasks still end, a slow thread is waiting for a core or a disk, and many more would only slow it.
        if (std::exchange(a_task_ended, false) && threads.size() >= left_over + 2 * wanted) {
            stalled = std::min(stalled, threads.size() - wanted);
            return;
        }
        // Doubling gets past a node whose GPUs all hang in a few steps.
        const std::size_t target = std::max(wanted, working() == 0 ? stalled : 0);
        for (std::size_t added = 0; added < queue.size() && working() < target && add_thread();) ++added;
    }

    bool is_stuck(const std::string& key) const {
        const auto holds_key = [&](const Thread& thread) { return thread.left_over && thread.key == key; };
        return stuck.holds(key) || (left_over > 0 && std::any_of(threads.begin(), threads.end(), holds_key));
    }
};

TaskPool::TaskPool(StuckReaders stuck) : shared_(std::make_shared<Shared>()) {
    shared_->stuck = std::move(stuck);
}

TaskPool::~TaskPool() {
    const std::lock_guard lock(shared_->mutex);
    shared_->closing = true;
    shared_->has_work.notify_all();
}

void TaskPool::begin(bool thrifty) {
    const std::lock_guard lock(shared_->mutex);
    shared_->wanted = thrifty ? 1 : std::min(usable_cores(), most_working_threads);
    shared_->keeps_threads = thrifty;
    shared_->stuck.look();
    shared_->stalled = shared_->left_over;
}

void TaskPool::submit(std::string key, std::function<void()> task) {
    Shared& pool = *shared_;
    const auto lock = lock_eagerly(pool.mutex);
    if (pool.is_stuck(key)) return;
    pool.queue.push_back({std::move(key), std::move(task)});
    ++pool.unfinished;
    if (pool.waiting > 0) pool.has_work.notify_one();
    if (pool.waiting < pool.queue.size() && pool.working() < pool.wanted) pool.add_thread();
}

bool TaskPool::wait(Deadline deadline) {
    Shared& pool = *shared_;
    auto lock = lock_eagerly(pool.mutex);
    // The first task is about to make others, and this thread has time to get a second one ready for them.
    if (pool.threads.size() == 1 && pool.wanted > 1 && pool.unfinished > 0) pool.add_thread();
    while (pool.unfinished > 0 && Clock::now() < deadline) {
        pool.batch_ended.wait_until(lock, std::min(deadline, Clock::now() + stalled_after));
        if (pool.unfinished > 0) pool.replace_stalled_threads();
    }
    return pool.unfinished == 0;
}

void TaskPool::abandon() {
    Shared& pool = *shared_;
    std::deque<Shared::Task> dropped; // outlives the lock, since a task may own anything
    const std::lock_guard lock(pool.mutex);
    dropped.swap(pool.queue);
    pool.unfinished = 0;
    for (Shared::Thread& thread : pool.threads) {
        if (thread.busy && !std::exchange(thread.left_over, true)) ++pool.left_over;
    }
}

} // namespace gpuward::os
