#include "sources/environment_reader.hpp"

#include <algorithm>
#include <atomic>

#include "os/task_pool.hpp"
#include "sources/environment_file.hpp"

namespace gpuward::sources {
namespace {

/// Without this, a job that is stuck in the driver would cost a whole timeout for each rank.
constexpr Seconds timeout_after_a_hang{0.1};

/// Gives nothing where the read hangs.
std::optional<std::string> environment_entries(os::TaskPool& pool, const os::Folder& root, std::string_view pid,
                                               Seconds timeout) {
    struct PendingRead {
        std::string entries;
        std::atomic<bool> ready{false};
    };
    const auto answer = std::make_shared<PendingRead>();
    pool.begin(true);
    pool.submit(std::string(pid), [answer, root, path = fmt::format("proc/{}/environ", pid)] {
        answer->entries = read_environment_file(root, path).value_or("");
        answer->ready = true;
    });
    pool.wait(deadline_after(timeout));
    pool.abandon();
    return answer->ready ? std::optional(answer->entries) : std::nullopt;
}

} // namespace

EnvironmentReader::EnvironmentReader(const os::Folder& root, Seconds timeout) : timeout_(timeout) {
    os::TaskPool pool; // only the worker's copy gets threads
    const auto read = [&](std::string_view pid) {
        const auto entries = environment_entries(pool, root, pid, timeout);
        if (!entries) timeout = std::min(timeout, timeout_after_a_hang);
        return entries.value_or("");
    };
    if (auto worker = os::Worker::start(read, {root.tree_descriptor()})) worker_.emplace(std::move(*worker));
}

Environment EnvironmentReader::of(int pid) {
    if (!worker_) return {};
    const auto entries = worker_->ask(std::to_string(pid), deadline_after(timeout_ + os::reply_allowance));
    if (!entries) worker_.reset();
    return parse_environment(entries.value_or(""));
}

} // namespace gpuward::sources
