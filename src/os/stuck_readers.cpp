#include "os/stuck_readers.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <thread>

#include "base/text.hpp"
#include "os/folder.hpp"
#include "os/worker.hpp"

namespace gpuward::os {
namespace {

// These are far from any other use of the folder.
constexpr off_t stall_mark = 0x7374616c6c;
constexpr off_t reading_mark = stall_mark + 2;

void set_mark(const Fd& place, off_t offset, short type) {
    struct flock mark{.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
    ::fcntl(place.get(), F_OFD_SETLK, &mark);
}

bool another_has_mark(const Fd& place, off_t offset) {
    struct flock mark{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
    return ::fcntl(place.get(), F_OFD_GETLK, &mark) == 0 && mark.l_type != F_UNLCK;
}

std::string_view status_word(std::string_view status, std::string_view key) {
    while (!status.empty()) {
        std::string_view line = take_line(status);
        if (take_until(line, ':') == key) return take_word(line);
    }
    return {};
}

std::vector<std::string> names_of_stuck_threads() {
    std::vector<std::string> names;
    const auto proc = Folder::machine().open("proc/self/..");
    if (!proc) return names;
    for (const std::string& pid : proc->list().value_or(std::vector<std::string>())) {
        if (proc->read_text(pid + "/comm").value_or("") != worker_name) continue;
        const std::string status = proc->read(pid + "/status").value_or("");
        const auto uid = parse_unsigned(status_word(status, "Uid"));
        if (status_word(status, "State") != "Z" || (uid != 0U && uid != ::getuid())) continue;
        for (const std::string& thread : proc->list(pid + "/task").value_or(std::vector<std::string>())) {
            const std::string facts = proc->read(fmt::format("{}/task/{}/status", pid, thread)).value_or("");
            if (status_word(facts, "State") == "D") names.emplace_back(status_word(facts, "Name"));
        }
    }
    return names;
}

} // namespace

void StuckReaders::look() {
    stuck_names_.clear();
    if (!place_ && !meeting_place_.empty())
        place_ = Fd(::open(meeting_place_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!place_) return;
    // Each marks before it looks, so of any two at least one sees the other.
    set_mark(place_, reading_mark, F_RDLCK);
    if (!turns_ && another_has_mark(place_, reading_mark)) turns_ = ReadTurns::open(root_);
    if (!another_has_mark(place_, stall_mark) || names_of_stuck_threads().empty()) return;
    // A thread that is merely on its way out has gone by the second look.
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    stuck_names_ = names_of_stuck_threads();
}

void StuckReaders::rest() {
    if (place_) set_mark(place_, reading_mark, F_UNLCK);
}

bool StuckReaders::holds(const std::string& key) const {
    return !stuck_names_.empty() && std::count(stuck_names_.begin(), stuck_names_.end(), thread_name(key)) > 0;
}

void StuckReaders::announce(pthread_t thread, const std::string& key) {
    if (!place_) return;
    ::pthread_setname_np(thread, thread_name(key).c_str());
    set_mark(place_, stall_mark, F_RDLCK);
}

void StuckReaders::withdraw(pthread_t thread) {
    ::pthread_setname_np(thread, worker_name);
}

std::string StuckReaders::thread_name(const std::string& key) const {
    struct stat tree{};
    ::fstat(place_.get(), &tree);
    const std::size_t hash = std::hash<std::string>()(fmt::format("{}:{}:{}", tree.st_dev, tree.st_ino, key));
    return fmt::format("gw:{:012x}", hash & 0xFFFF'FFFF'FFFF);
}

} // namespace gpuward::os
