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

constexpr auto waiting_after = 250us;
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
bool start_detached_thread(void* (*run)(void*), void* argument) {
    pthread_t handle{};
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

/// Every member is used under `mutex`, which is released only while a task runs or a thread is started.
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
        TaskKind kind = TaskKind::working;
        std::string key{};
        Clock::time_point task_began{};
        bool announced = false; // to later commands, as a stuck reader
    };

    std::mutex mutex;
    std::condition_variable has_work, wakes_caller;
    std::deque<QueuedTask> working_tasks, waiting_tasks;
    std::list<PoolThread> threads;
    std::multiset<std::string> abandoned_keys; // one for each abandoned thread
    StuckReaders stuck;
    std::size_t wanted = 1;
    std::size_t unfinished = 0; // tasks of this batch, queued or running
    std::size_t sleeping = 0;   // threads that wait for work
    bool a_task_ended = false;  // since stalled threads were last looked for
    bool in_batch = false;
    bool keeps_threads = false;   // from one batch to the next
    bool watches_waiting = false; // the caller is looking for waiting threads at short intervals

    std::size_t usable_threads() const { return threads.size() - abandoned_keys.size(); }
    std::size_t queued() const { return working_tasks.size() + waiting_tasks.size(); }

    /// Those that the queued tasks could use, up to one for each core.
    std::size_t threads_lacking() const {
        if (usable_threads() >= wanted) return 0;
        const auto idle = static_cast<std::size_t>(std::ranges::count(threads, ThreadState::idle, &PoolThread::state));
        return std::min(queued() - std::min(queued(), idle), wanted - usable_threads());
    }

    /// Starting a thread takes longer than most tasks, so the others go on meanwhile. Says whether it started any.
    bool add_threads(std::size_t count, std::unique_lock<std::mutex>& lock) {
        bool started_any = false;
        for (; count > 0 && unfinished > 0 && threads.size() < most_threads; --count) {
            const auto thread = threads.insert(threads.end(), PoolThread{shared_from_this()});
            lock.unlock();
            const bool started = start_detached_thread(thread_main, &*thread);
            lock = lock_eagerly(mutex);
            if (!started) threads.erase(thread);
            started_any = started_any || started;
        }
        return started_any;
    }

    /// Also decides whether to look again soon.
    std::size_t threads_for_waiting_tasks() {
        const auto now = Clock::now();
        WaitingLoad load{
            .wanted = wanted, .queued_waiting = waiting_tasks.size(), .queued_working = working_tasks.size()};
        watches_waiting = !waiting_tasks.empty();
        for (const PoolThread& thread : threads) {
            if (thread.state == ThreadState::idle) ++load.idle;
            if (thread.state != ThreadState::busy) continue;
            const bool may_wait = thread.kind == TaskKind::waiting;
            const bool waits = may_wait && now - thread.task_began >= waiting_after;
            ++(waits ? load.waiting : load.working);
            watches_waiting = watches_waiting || (may_wait && !waits);
        }
        return threads_beside_waiting(load);
    }

    std::size_t replacements_for_stalled_threads() {
        const auto now = Clock::now();
        PoolLoad load{.wanted = wanted, .queued = queued(), .a_task_ended = std::exchange(a_task_ended, false)};
        for (PoolThread& thread : threads) {
            const auto in_task_for = thread.state == ThreadState::idle ? Clock::duration() : now - thread.task_began;
            if (thread.state != ThreadState::abandoned) ++(in_task_for < stalled_after ? load.working : load.stalled);
            if (in_task_for > announced_after && !std::exchange(thread.announced, true)) {
                stuck.announce(thread.handle, thread.key);
            }
        }
        if (stuck.turns()) stuck.turns()->vouch_for_slow_reads();
        return threads_to_add(load);
    }

private:
    static void* thread_main(void* argument) {
        auto& thread = *static_cast<PoolThread*>(argument);
        const std::shared_ptr<PoolState> pool = std::move(thread.pool);
        auto lock = lock_eagerly(pool->mutex);
        thread.handle = ::pthread_self();
        while (pool->wait_for_task(lock)) pool->run_next_task(thread, lock);
        pool->threads.remove_if([&](const PoolThread& each) { return &each == &thread; });
        return nullptr;
    }

    /// False where the thread should end, because no more tasks can come or enough others are waiting for them.
    bool wait_for_task(std::unique_lock<std::mutex>& lock) {
        while (queued() == 0) {
            if ((!in_batch && !keeps_threads) || sleeping >= wanted) return false;
            ++sleeping;
            has_work.wait(lock);
            --sleeping;
        }
        return true;
    }

    void run_next_task(PoolThread& thread, std::unique_lock<std::mutex>& lock) {
        thread.kind = waiting_tasks.empty() ? TaskKind::working : TaskKind::waiting;
        std::deque<QueuedTask>& queue = waiting_tasks.empty() ? working_tasks : waiting_tasks;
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
            wakes_caller.notify_one();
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
    begin_on(single_thread ? 1 : std::min(usable_cores(), most_working_threads), single_thread);
}

void TaskPool::begin_on(std::size_t threads, bool keeps_threads) {
    const std::lock_guard lock(state_->mutex);
    state_->wanted = threads;
    state_->in_batch = true;
    state_->keeps_threads = keeps_threads;
    state_->stuck.look();
}

std::shared_ptr<ReadTurns> TaskPool::turns() const {
    const std::lock_guard lock(state_->mutex);
    return state_->stuck.turns();
}

bool TaskPool::submit(std::string key, std::function<void()> task, TaskKind kind) {
    PoolState& pool = *state_;
    auto lock = lock_eagerly(pool.mutex);
    if (pool.abandoned_keys.contains(key) || pool.stuck.holds(key)) return false;
    // A caller that asks for a single thread would rather wait than spend CPU time.
    const bool may_wait = kind == TaskKind::waiting && !pool.keeps_threads;
    (may_wait ? pool.waiting_tasks : pool.working_tasks).push_back({std::move(key), std::move(task)});
    ++pool.unfinished;
    pool.has_work.notify_one();
    if (pool.usable_threads() == 0) {
        pool.add_threads(1, lock);
    } else if ((may_wait && !std::exchange(pool.watches_waiting, true)) || pool.threads_lacking() > 0) {
        pool.wakes_caller.notify_one();
    }
    return true;
}

bool TaskPool::wait(Deadline deadline) {
    PoolState& pool = *state_;
    auto lock = lock_eagerly(pool.mutex);
    // The first task is about to submit others, and the caller has time to get a second thread ready for them.
    if (pool.threads.size() == 1 && pool.wanted > 1) pool.add_threads(1, lock);
    Deadline next_look = Clock::now() + stalled_after; // for stalled threads
    while (pool.unfinished > 0 && Clock::now() < deadline) {
        const std::size_t needed = std::max(pool.threads_lacking(), pool.threads_for_waiting_tasks());
        if (pool.add_threads(needed, lock) || pool.unfinished == 0) continue;
        const Deadline until = std::min(deadline, next_look);
        pool.wakes_caller.wait_until(lock,
                                     pool.watches_waiting ? std::min(until, Clock::now() + waiting_after) : until);
        if (pool.unfinished == 0 || Clock::now() < until) continue;
        pool.add_threads(pool.replacements_for_stalled_threads(), lock);
        next_look = Clock::now() + stalled_after;
    }
    return pool.unfinished == 0;
}

void TaskPool::abandon() {
    PoolState& pool = *state_;
    std::deque<PoolState::QueuedTask> dropped[2]; // what these own is destroyed outside the lock
    const auto lock = lock_eagerly(pool.mutex);
    dropped[0].swap(pool.working_tasks);
    dropped[1].swap(pool.waiting_tasks);
    pool.in_batch = pool.watches_waiting = false;
    // Idle threads end now, while the caller is still at work, so that the process need not wait for them later.
    if (!pool.keeps_threads) pool.has_work.notify_all();
    pool.unfinished = 0;
    for (PoolState::PoolThread& thread : pool.threads) {
        if (thread.state != PoolState::ThreadState::busy) continue;
        thread.state = PoolState::ThreadState::abandoned;
        pool.abandoned_keys.insert(thread.key);
    }
    if (pool.abandoned_keys.empty()) pool.stuck.rest();
}

} // namespace gpuward::os
