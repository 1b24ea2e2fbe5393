#include "sources/environment_reader.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "os/task_pool.hpp"

namespace gpuward::sources {
namespace {

/// Without this, a job that is stuck in the driver would cost a whole timeout for each rank.
constexpr Seconds timeout_after_a_hang{0.1};

} // namespace

std::string_view whole_entries(std::string_view head) {
    if (head.size() < os::kernel_file_limit) return head;
    const std::size_t last_end = head.rfind('\0');
    return last_end == std::string_view::npos ? std::string_view() : head.substr(0, last_end + 1);
}

bool looks_overwritten(std::string_view entries) {
    if (entries.ends_with('\0')) entries.remove_suffix(1);
    const auto each = split(entries, '\0');
    return each.empty() || !contains(each.front(), "=") || each.back().empty();
}

os::Io<std::string> read_environment_file(const os::Folder& folder, std::string_view path) {
    auto entries = folder.read(path, os::ReadMode::head);
    if (entries) entries->resize(whole_entries(*entries).size());
    return entries;
}

EnvironmentReader::EnvironmentReader(const os::Folder& root, Seconds timeout) : timeout_(timeout) {
    os::TaskPool pool; // only the worker's copy gets threads
    const auto read = [&](std::string_view pid) {
        const auto entries =
            pool.read_in_time(std::string(pid), timeout, true, [root, path = fmt::format("proc/{}/environ", pid)] {
                return read_environment_file(root, path).value_or("");
            });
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
