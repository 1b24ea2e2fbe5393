#include "actions/pin/lease_board.hpp"

#include <fcntl.h>

#include <cerrno>
#include <vector>

namespace gpuward::pin {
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

} // namespace

Result<LeaseBoard> LeaseBoard::open(const std::string& folder) {
    os::Fd fd(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!fd) return fail_system(errno, fmt::format("cannot keep leases on {} (GPUWARD_STATE_DIR moves them)", folder));
    return LeaseBoard(std::move(fd));
}

Result<LeaseBoard> LeaseBoard::open_for_command(const std::string& folder) {
    const auto board = open(folder);
    if (!board) return pass_on(board);
    for (const int lowest : {out_of_the_way_descriptor, STDERR_FILENO + 1}) {
        if (os::Fd copy{::fcntl(board->descriptor(), F_DUPFD, lowest)}) return LeaseBoard(std::move(copy));
    }
    return fail_system(errno, "cannot keep leases");
}

Result<> LeaseBoard::put(MarkKind kind, std::string_view gpu_id, std::uint32_t detail) const {
    struct flock lock = byte_range(F_RDLCK, start_of(kind, gpu_id) + detail % details, 1);
    if (::fcntl(fd_.get(), F_SETLK, &lock) == 0) return {};
    return fail_system(errno, "cannot lease a GPU (GPUWARD_STATE_DIR moves leases to a folder that takes locks)");
}

void LeaseBoard::remove(MarkKind kind) const {
    struct flock lock = byte_range(F_UNLCK, start_of(kind), kind_span);
    ::fcntl(fd_.get(), F_SETLK, &lock);
}

bool LeaseBoard::any() const {
    return lock_within(fd_.get(), start_of(MarkKind::claimed), 4 * kind_span).has_value();
}

bool LeaseBoard::any(MarkKind kind) const {
    return lock_within(fd_.get(), start_of(kind), kind_span).has_value();
}

bool LeaseBoard::search(MarkKind kind, std::string_view gpu_id, const Visit& visit, std::uint32_t first,
                        std::uint32_t end) const {
    // The kernel names one lock at a time, so each splits its range in two that are left to search.
    const off_t base = start_of(kind, gpu_id);
    std::vector<std::pair<off_t, off_t>> ranges{{base + first, base + end}};
    for (int found = 0; !ranges.empty() && found < most_marks_in_a_search;) {
        const auto [from, to] = ranges.back();
        ranges.pop_back();
        const auto lock = from < to ? lock_within(fd_.get(), from, to - from) : std::nullopt;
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

} // namespace gpuward::pin
