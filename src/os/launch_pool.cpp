#include "os/launch_pool.hpp"

#include <poll.h>
#include <sys/resource.h>

#include <algorithm>

#include "os/interruption.hpp"

namespace gpuward::os {
namespace {

constexpr int pool_tick_ms = 250;

/// Each launch takes one descriptor of ours.
std::size_t launches_that_fit() {
    constexpr rlim_t spare = 32;
    rlimit files{};
    ::getrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur > spare ? files.rlim_cur - spare : 1;
}

} // namespace

LaunchPool::LaunchPool(std::size_t width) : width_(std::clamp<std::size_t>(width, 1, launches_that_fit())) {}

void LaunchPool::add(Prepare prepare, Finish finish) {
    waiting_.push_back({std::move(prepare), std::move(finish)});
}

void LaunchPool::add_first(Prepare prepare, Finish finish) {
    waiting_.push_front({std::move(prepare), std::move(finish)});
}

void LaunchPool::start_waiting() {
    while (!waiting_.empty() && running_.size() < width_ && !interrupted()) {
        Waiting next = std::move(waiting_.front());
        waiting_.pop_front();
        auto supervisor = Supervisor::start(next.prepare());
        if (supervisor) {
            running_.push_back({std::move(*supervisor), std::move(next.finish), Clock::now()});
        } else {
            next.finish(pass_on(supervisor), Seconds{0});
        }
    }
}

void LaunchPool::receive_results() {
    std::vector<pollfd> channels;
    channels.reserve(running_.size());
    for (const Running& one : running_) channels.push_back({one.supervisor.descriptor(), POLLIN, 0});
    if (channels.empty() || ::poll(channels.data(), channels.size(), pool_tick_ms) <= 0) return;
    for (std::size_t i = 0; i < channels.size(); ++i) {
        if (channels[i].revents == 0) continue;
        Running& one = running_[i];
        if (auto result = one.supervisor.receive()) one.finish(std::move(*result), Clock::now() - one.started);
    }
    std::erase_if(running_, [](const Running& one) { return one.supervisor.descriptor() < 0; });
}

void LaunchPool::run(const std::function<void()>& tick) {
    const InterruptionGuard guard;
    while (!running_.empty() || !waiting_.empty()) {
        start_waiting();
        if (interrupted()) {
            waiting_.clear();
            for (const Running& one : running_) one.supervisor.cancel();
        }
        if (tick) tick();
        receive_results();
    }
}

} // namespace gpuward::os
