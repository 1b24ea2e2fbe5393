#include "sources/processes/proc_view.hpp"

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "kernel/proc_stat.hpp"

namespace gpuward::sources {
namespace {

/// Kernel threads exist only in the host's namespace, where their parent is PID 2.
bool shows_kernel_threads(const os::Folder& proc) {
    const auto stat = kernel::parse_proc_stat(proc.read("2/stat").value_or(""));
    return stat && stat->kernel_thread;
}

bool belongs_to_host(const os::Folder& proc) {
    const auto first = proc.read_link("1/ns/pid");
    return first ? *first == kernel::host_pid_namespace : shows_kernel_threads(proc);
}

/// A `self` that leads out of the folder belongs to another /proc, and says nothing about this one.
bool self_leads_elsewhere(const os::Folder& proc) {
    return proc.read_link("self").value_or("").starts_with('/');
}

std::vector<int> sorted_kernel_threads(const os::Folder& proc) {
    std::vector<int> pids;
    const auto children = proc.read("2/task/2/children", os::ReadMode::to_end);
    if (!children || !shows_kernel_threads(proc)) return pids;
    for (const auto word : split_words(*children)) pids.push_back(kernel::parse_pid(word).value_or(0));
    pids.push_back(2);
    std::ranges::sort(pids);
    return pids;
}

} // namespace

ProcView look_at_proc(const os::Folder& root) {
    ProcView view{.folder = root.open("proc")};
    if (!view.folder) return view;
    const os::Folder& proc = *view.folder;

    view.our_namespace = proc.read_link("self/ns/pid").value_or("");
    if (view.our_namespace == kernel::host_pid_namespace || self_leads_elsewhere(proc)) return view;
    if (view.our_namespace.empty()) {
        // A copied tree is the host's unless it says otherwise. A real /proc that lacks our own process belongs to
        // another namespace.
        const auto first = proc.read_link("1/ns/pid");
        view.shows_host_pids = !first || *first == kernel::host_pid_namespace;
        view.shows_our_pids = !root.is_machine() || !proc.status("self", false) || proc.exists("self");
        if (!view.shows_our_pids) view.shows_host_pids = belongs_to_host(proc);
        return view;
    }
    const auto status = kernel::parse_proc_status(proc.read("self/status").value_or(""));
    view.shows_our_pids = !status || status->namespace_pids.size() <= 1;
    view.shows_host_pids = !view.shows_our_pids && belongs_to_host(proc);
    return view;
}

bool ProcView::hides_processes() const {
    if (!folder) return true;
    const auto first = folder->status("1");
    return !first && (folder->is_machine() || first.error() == EACCES); // a capture records hidepid as EACCES
}

os::Io<std::vector<int>> ProcView::user_processes() const {
    if (!folder) return tl::unexpected(folder.error());
    auto pids = list_pids(*folder);
    if (!pids || !shows_host_pids) return pids;
    const auto threads = sorted_kernel_threads(*folder);
    std::erase_if(*pids, [&](int pid) { return std::ranges::binary_search(threads, pid); });
    return pids;
}

Reading<double> ProcView::uptime_s() const {
    if (!folder) return os::missing_for(folder.error());
    const auto text = folder->read_text("uptime");
    if (!text) return text.reason();
    std::string_view words = *text;
    return Reading<double>::from(parse_decimal(take_word(words)));
}

os::Io<std::vector<int>> list_pids(const os::Folder& folder) {
    const auto names = folder.list();
    if (!names) return tl::unexpected(names.error());
    std::vector<int> pids;
    pids.reserve(names->size());
    for (const std::string& name : *names) {
        if (const auto pid = kernel::parse_pid(name)) pids.push_back(*pid);
    }
    return pids;
}

std::optional<char> living_state(const os::Io<std::string>& stat_file, std::optional<std::uint64_t> start_ticks) {
    if (!stat_file && (stat_file.error() == ESRCH || stat_file.error() == ENOENT)) return std::nullopt;
    const auto stat = kernel::parse_proc_stat(stat_file.value_or(""));
    if (!stat) return unread_state;
    if (stat->has_ended() || (start_ticks && stat->start_ticks != *start_ticks)) return std::nullopt;
    return stat->state;
}

} // namespace gpuward::sources
