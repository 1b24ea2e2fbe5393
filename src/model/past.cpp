#include "model/past.hpp"

#include <algorithm>
#include <array>

namespace gpuward {
namespace {

constexpr std::array<std::string_view, 10> event_kind_names{"uncorrectable", "loss",           "hang",  "reset",
                                                            "page_fault",    "oom_kill",       "fault", "finding",
                                                            "reboot",        "acknowledgement"};

enum class Likeness : std::uint8_t { different, unknown, same };

Likeness likeness_of(const Board& board, const Gpu& gpu) {
    const std::string uuid = uuid_of_device(gpu), serial = gpu.serial.value_or("");
    const bool has_uuids = !uuid.empty() && !board.uuid.empty(), has_serials = !serial.empty() && !board.serial.empty();
    if ((has_uuids && uuid != board.uuid) || (has_serials && serial != board.serial)) return Likeness::different;
    return has_uuids || has_serials ? Likeness::same : Likeness::unknown;
}

} // namespace

std::string_view name_of(EventKind kind) {
    return event_kind_names[static_cast<std::size_t>(kind)];
}

EventKind parse_event_kind(std::string_view name) {
    const auto* found = std::ranges::find(event_kind_names, name);
    return found == event_kind_names.end() ? EventKind::fault
                                           : static_cast<EventKind>(found - event_kind_names.begin());
}

Seconds Incident::time_since(const Incident& earlier) const {
    if (boot == earlier.boot && uptime_s && earlier.uptime_s) return Seconds(std::abs(*uptime_s - *earlier.uptime_s));
    return std::chrono::abs(time - earlier.time);
}

std::string Board::name() const {
    return !serial.empty() ? "serial " + serial : !uuid.empty() ? uuid : "the board in " + slot;
}

std::string uuid_of_device(const Gpu& gpu) {
    return gpu.partition ? gpu.device_uuid.value_or("") : gpu.device_uuid.or_else(gpu.uuid).value_or("");
}

const Board* board_of(const std::vector<Board>& boards, const Gpu& gpu, const std::vector<Gpu>& gpus) {
    const std::string slot = gpu.device_id();
    for (const Board& board : boards) {
        if (board.slot == slot && likeness_of(board, gpu) == Likeness::same) return &board;
    }
    for (const Board& board : boards) {
        if (likeness_of(board, gpu) != Likeness::same) continue;
        // Two devices on one module can have the same serial, so a board that is still in its slot has not moved.
        const auto has_stayed = [&](const Gpu& other) {
            return likeness_of(board, other) == Likeness::same && other.device_id() == board.slot;
        };
        if (std::ranges::none_of(gpus, has_stayed)) return &board;
    }
    // A GPU that hangs may not say who it is, and is then taken for the board that was last in its slot.
    const Board* last_there = board_in(boards, slot);
    return last_there != nullptr && likeness_of(*last_there, gpu) == Likeness::unknown ? last_there : nullptr;
}

const Board* board_in(const std::vector<Board>& boards, std::string_view slot) {
    const Board* found = nullptr;
    for (const Board& board : boards) {
        if (board.is_expected && board.slot == slot && (found == nullptr || found->is_lost)) found = &board;
    }
    return found;
}

} // namespace gpuward
