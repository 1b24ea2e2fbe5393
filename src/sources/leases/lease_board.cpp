#include "sources/leases/lease_board.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <ctime>
#include <vector>

namespace gpuward::sources {
namespace {

constexpr int out_of_the_way_descriptor = 700;
constexpr std::uint64_t mark_times_per_second = 100;

off_t offset_of(MarkKind kind, std::uint64_t value) {
    return static_cast<off_t>(static_cast<std::uint64_t>(kind) * MarkRange().end + value);
}

struct flock byte_range(short type, off_t start, off_t length) {
    return {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
}

/// Any one lock of another owner in the range.
std::optional<struct flock> lock_within(int fd, off_t start, off_t length) {
    struct flock lock = byte_range(F_WRLCK, start, length);
    if (::fcntl(fd, F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return std::nullopt;
    return lock;
}

Result<int> open_lease_folder(const std::string& folder) {
    const int fd = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return fail_system(errno, fmt::format("cannot keep leases on {} (GPUWARD_STATE_DIR moves them)", folder));
    return fd;
}

/// Opens the folder unless `remembered` is a descriptor of it.
Result<int> open_lease_folder_once(const std::string& folder, std::atomic<int>& remembered) {
    struct stat held{};
    struct stat named{};
    if (const int fd = remembered; fd >= 0 && ::fstat(fd, &held) == 0 && ::stat(folder.c_str(), &named) == 0 &&
                                   held.st_dev == named.st_dev && held.st_ino == named.st_ino) {
        return fd;
    }
    return open_lease_folder(folder).map([&](int fd) { return remembered = fd; });
}

} // namespace

std::uint32_t mark_hash(std::string_view text) {
    std::uint32_t hash = 2166136261U; // FNV-1a
    for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619U;
    return hash;
}

std::uint64_t mark_time_now() {
    timespec now{};
    ::clock_gettime(CLOCK_BOOTTIME, &now);
    return static_cast<std::uint64_t>(now.tv_sec) * mark_times_per_second +
           static_cast<std::uint64_t>(now.tv_nsec) * mark_times_per_second / 1'000'000'000;
}

double seconds_since(std::uint64_t mark_time) {
    const std::uint64_t now = mark_time_now();
    return static_cast<double>(now - std::min(now, mark_time)) / mark_times_per_second;
}

Result<LeaseBoard> LeaseBoard::open_to_look(const std::string& folder) {
    static std::atomic<int> shared_fd{-1};
    return open_lease_folder_once(folder, shared_fd).map([](int fd) { return LeaseBoard(fd); });
}

Result<LeaseBoard> LeaseBoard::open_for_command(const std::string& folder) {
    const auto opened = open_lease_folder(folder);
    if (!opened) return pass_on(opened);
    const os::Fd original(*opened);
    for (const int lowest : {out_of_the_way_descriptor, STDERR_FILENO + 1}) {
        if (const int copy = ::fcntl(original.get(), F_DUPFD, lowest); copy >= 0) return LeaseBoard(copy);
    }
    return fail_system(errno, "cannot keep leases");
}

Result<LeaseBoard> LeaseBoard::open_for_host(const std::string& folder) {
    static std::atomic<int> own_fd{-1};
    static std::atomic<int> opened_by{0};
    // Locks on an inherited descriptor would last as long as the parent.
    if (opened_by.exchange(::getpid()) != ::getpid()) own_fd = -1;
    return open_lease_folder_once(folder, own_fd).map([](int fd) { return LeaseBoard(fd, true); });
}

Result<> LeaseBoard::put(MarkKind kind, std::uint64_t value) const {
    struct flock lock = byte_range(F_RDLCK, offset_of(kind, value), 1);
    if (::fcntl(fd_, F_SETLK, &lock) == 0 && (!is_of_host_ || ::fcntl(fd_, F_OFD_SETLK, &lock) == 0)) return {};
    return fail_system(errno, "cannot lease a GPU (GPUWARD_STATE_DIR moves leases to a folder that takes locks)");
}

void LeaseBoard::remove(MarkKind kind, MarkRange range) const {
    struct flock lock = byte_range(F_UNLCK, offset_of(kind, range.first), static_cast<off_t>(range.end - range.first));
    if (is_of_host_) ::fcntl(fd_, F_OFD_SETLK, &lock);
    ::fcntl(fd_, F_SETLK, &lock);
}

bool LeaseBoard::any() const {
    return lock_within(fd_, offset_of(MarkKind::claimed, 0), 0).has_value();
}

bool LeaseBoard::search(MarkKind kind, MarkRange range, const Visit& visit) const {
    // The kernel names one lock at a time, so each splits its range in two that are left to search.
    const off_t base = offset_of(kind, 0);
    std::vector<std::pair<off_t, off_t>> ranges{{offset_of(kind, range.first), offset_of(kind, range.end)}};
    for (int found = 0; !ranges.empty() && found < most_marks_in_a_search;) {
        const auto [from, to] = ranges.back();
        ranges.pop_back();
        const auto lock = from < to ? lock_within(fd_, from, to - from) : std::nullopt;
        if (!lock) continue;
        ++found;
        Mark mark{std::max(lock->l_pid, 0)};
        if (lock->l_len == 1) mark.value = static_cast<std::uint64_t>(lock->l_start - base);
        if (visit(mark)) return true;
        if (lock->l_len > 0 && lock->l_len < to - lock->l_start) ranges.emplace_back(lock->l_start + lock->l_len, to);
        ranges.emplace_back(from, lock->l_start);
    }
    return false;
}

bool LeaseBoard::has(MarkKind kind, MarkRange range) const {
    return search(kind, range, [](const Mark&) { return true; });
}

} // namespace gpuward::sources
