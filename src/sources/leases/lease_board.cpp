#include "sources/leases/lease_board.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <vector>

namespace gpuward::sources {
namespace {

constexpr off_t kind_span = off_t{1} << 60;
constexpr int most_marks_in_a_search = 256; // so that a user's flood of locks cannot stall others
constexpr int out_of_the_way_descriptor = 700;

off_t start_of(MarkKind kind) {
    return static_cast<off_t>(kind) * kind_span;
}

off_t start_of(MarkKind kind, std::string_view gpu_id) {
    std::uint32_t hash = 2166136261U; // FNV-1a
    for (const char letter : gpu_id) hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619U;
    return start_of(kind) + static_cast<off_t>(hash) * LeaseBoard::details;
}

struct flock byte_range(short type, off_t start, off_t length) {
    return {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
}

/// Any one lock of another process in the range.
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

} // namespace

Result<LeaseBoard> LeaseBoard::open_to_look(const std::string& folder) {
    static std::atomic<int> shared_fd{-1};
    struct stat held{};
    struct stat named{};
    if (const int fd = shared_fd; fd >= 0 && ::fstat(fd, &held) == 0 && ::stat(folder.c_str(), &named) == 0 &&
                                  held.st_dev == named.st_dev && held.st_ino == named.st_ino) {
        return LeaseBoard(fd);
    }
    return open_lease_folder(folder).map([](int fd) { return LeaseBoard(shared_fd = fd); });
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

Result<> LeaseBoard::put(MarkKind kind, std::string_view gpu_id, std::uint32_t detail) const {
    struct flock lock = byte_range(F_RDLCK, start_of(kind, gpu_id) + detail % details, 1);
    if (::fcntl(fd_, F_SETLK, &lock) == 0) return {};
    return fail_system(errno, "cannot lease a GPU (GPUWARD_STATE_DIR moves leases to a folder that takes locks)");
}

void LeaseBoard::remove(MarkKind kind) const {
    struct flock lock = byte_range(F_UNLCK, start_of(kind), kind_span);
    ::fcntl(fd_, F_SETLK, &lock);
}

bool LeaseBoard::any() const {
    return lock_within(fd_, start_of(MarkKind::claimed), 4 * kind_span).has_value();
}

bool LeaseBoard::search(MarkKind kind, std::string_view gpu_id, const Visit& visit, std::uint32_t first,
                        std::uint32_t end) const {
    // The kernel names one lock at a time, so each splits its range in two that are left to search.
    const off_t base = start_of(kind, gpu_id);
    std::vector<std::pair<off_t, off_t>> ranges{{base + first, base + end}};
    for (int found = 0; !ranges.empty() && found < most_marks_in_a_search;) {
        const auto [from, to] = ranges.back();
        ranges.pop_back();
        const auto lock = from < to ? lock_within(fd_, from, to - from) : std::nullopt;
        if (!lock) continue;
        ++found;
        Mark mark{std::max(lock->l_pid, 0)};
        if (lock->l_len == 1) mark.detail = static_cast<std::uint32_t>(lock->l_start - base);
        if (visit(mark)) return true;
        if (lock->l_len > 0 && lock->l_len < to - lock->l_start) ranges.emplace_back(lock->l_start + lock->l_len, to);
        ranges.emplace_back(from, lock->l_start);
    }
    return false;
}

} // namespace gpuward::sources
