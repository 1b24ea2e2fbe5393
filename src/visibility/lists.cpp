#include "visibility/lists.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.hpp"

namespace gpuward::visibility {
namespace {

constexpr std::size_t most_faults = 8;

/// What one entry names. If both a GPU and a fault are set, the entry is accepted and the fault only noted.
struct Match {
    std::optional<int> gpu{};
    std::optional<EntryFault> fault{};
    bool by_index = false;
};

Match refused(EntryFault fault) {
    return {std::nullopt, fault};
}

Match match_position(std::int64_t position, const Gpus& offered) {
    if (position < 0 || position >= std::ssize(offered)) return {std::nullopt, EntryFault::out_of_range, true};
    return {offered[static_cast<std::size_t>(position)], std::nullopt, true};
}

template <class Fits>
Gpus gpus_matching(const Machine& machine, const Gpus& offered, Fits fits) {
    Gpus found = offered;
    std::erase_if(found, [&](int gpu) { return !fits(machine[gpu]); });
    return found;
}

Match match_only(const Gpus& found) {
    if (found.size() == 1) return {found.front()};
    return refused(found.empty() ? EntryFault::unknown_uuid : EntryFault::ambiguous_uuid);
}

std::string_view without_outer_spaces(std::string_view text) {
    const auto first = text.find_first_not_of(' ');
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(' ') - first + 1);
}

Match match_as_rocr(std::string_view written, const Machine& machine, const Gpus& offered) {
    const std::string entry = to_lower(trim(written));
    if (entry.empty()) return refused(EntryFault::empty);
    if (entry.front() == 'g') {
        if (entry.size() < 5 || entry.size() > 20) return refused(EntryFault::malformed);
        return match_only(gpus_matching(
            machine, offered, [&](const RuntimeGpu& device) { return to_lower(device.uuid).starts_with(entry); }));
    }
    char* end = nullptr;
    const long long number = std::strtoll(entry.c_str(), &end, 0);
    if (*end != '\0') return refused(EntryFault::malformed);
    const auto position = static_cast<std::int32_t>(number);
    Match match = match_position(position, offered);
    const bool looks_decimal = !contains(entry, "x");
    if (match.gpu && looks_decimal && std::strtoll(entry.c_str(), nullptr, 10) != position) {
        match.fault = EntryFault::odd_number;
    }
    return match;
}

Match match_as_hip(std::string_view entry, const Machine& machine, const Gpus& offered) {
    if (entry.empty()) return refused(EntryFault::empty);
    if (entry.starts_with("GPU-")) {
        const Gpus found = gpus_matching(machine, offered, [&](const RuntimeGpu& device) {
            return (device.uuid.empty() ? std::string_view("GPU-XX") : device.uuid).starts_with(entry);
        });
        if (found.size() > 1) return {found.front(), EntryFault::first_of_several};
        return match_only(found);
    }
    const auto number = parse_signed(entry);
    if (!number || std::to_string(*number) != entry) return refused(EntryFault::malformed);
    return match_position(*number, offered);
}

Match match_as_cuda(std::string_view written, const Machine& machine, const Gpus& offered) {
    const std::string entry(trim(written));
    if (entry.empty()) return refused(EntryFault::empty);
    const Gpus numbered = cuda_numbered(machine, offered);
    if (entry.starts_with("GPU-")) {
        return match_only(gpus_matching(machine, numbered, [&](const RuntimeGpu& device) {
            return (device.is_mig() ? device.parent_uuid : device.uuid).starts_with(entry);
        }));
    }
    if (entry.starts_with("MIG-")) {
        return match_only(gpus_matching(machine, offered, [&](const RuntimeGpu& device) {
            return device.uuid.starts_with(entry) ||
                   entry == fmt::format("MIG-{}/{}/{}", device.parent_uuid, device.gpu_instance.value_or(-1),
                                        device.compute_instance.value_or(-1));
        }));
    }
    char* end = nullptr;
    const long long number = std::strtoll(entry.c_str(), &end, 10);
    if (end == entry.c_str()) return refused(EntryFault::malformed);
    Match match = match_position(number, numbered);
    if (match.gpu && *end != '\0') match.fault = EntryFault::odd_number;
    return match;
}

enum class OnRepeat : std::uint8_t { stop, skip, lose_all };

void add_fault(Filtered& list, std::string_view entry, EntryFault fault) {
    if (list.faults.size() < most_faults) list.faults.push_back({std::string(entry), fault});
}

/// The loop that the runtimes share. A trailing comma is harmless in each.
template <class MatchEntry>
Filtered read_list(std::string_view rest, OnRepeat on_repeat, MatchEntry match_entry) {
    Filtered list;
    while (!rest.empty()) {
        const std::string_view entry = take_until(rest, ',');
        Match match = match_entry(entry, list);
        list.by_index |= match.by_index;
        if (match.gpu && position_in(list.kept, *match.gpu)) match = refused(EntryFault::repeated);
        if (match.gpu || (match.fault == EntryFault::repeated && on_repeat == OnRepeat::skip)) {
            if (match.gpu) list.kept.push_back(*match.gpu);
            if (match.fault) add_fault(list, entry, *match.fault);
            continue;
        }
        list.faults.push_back({std::string(entry), *match.fault});
        list.stopped = true;
        list.fatal = match.fault == EntryFault::repeated && on_repeat == OnRepeat::lose_all;
        list.unread = rest;
        break;
    }
    return list;
}

} // namespace

Filtered filter_as_rocr(std::string_view value, const Machine& machine, const Gpus& offered) {
    Filtered list = read_list(value, OnRepeat::stop, [&](std::string_view entry, const Filtered& so_far) {
        return so_far.kept.size() == offered.size() ? refused(EntryFault::surplus)
                                                    : match_as_rocr(entry, machine, offered);
    });
    list.fatal = list.stopped && list.faults.back().fault == EntryFault::empty;
    if (list.fatal) list.kept.clear();
    return list;
}

std::optional<std::string_view> prepared_for_hip(const Environment& environment, std::string_view name) {
    const auto value = find_variable(environment, name);
    if (!value) return std::nullopt;
    if (value->empty()) return " ";
    const std::string_view bare = without_outer_spaces(*value);
    if (bare.size() < 2 || bare.front() != '"' || bare.back() != '"') return value;
    if (bare.size() == 2) return std::nullopt;
    return bare.substr(1, bare.size() - 2);
}

Filtered filter_as_hip(std::string_view value, const Machine& machine, const Gpus& offered) {
    return read_list(value, OnRepeat::skip,
                     [&](std::string_view entry, const Filtered&) { return match_as_hip(entry, machine, offered); });
}

Filtered filter_as_cuda(std::string_view value, const Machine& machine, const Gpus& offered) {
    const auto kind_of = [](std::string_view entry) {
        entry = trim(entry).substr(0, 4);
        return entry == "GPU-" || entry == "MIG-" ? entry : std::string_view();
    };
    Filtered list = read_list(value, OnRepeat::lose_all, [&](std::string_view entry, const Filtered&) {
        const Match match = match_as_cuda(entry, machine, offered);
        return match.gpu && kind_of(entry) != kind_of(value) ? refused(EntryFault::other_kind) : match;
    });
    if (list.fatal) list.kept.clear();
    return list;
}

Gpus cuda_numbered(const Machine& machine, const Gpus& offered) {
    Gpus numbered = offered;
    const auto same_device = [&](int left, int right) {
        return machine[left].is_mig() && machine[right].is_mig() && machine[left].pci == machine[right].pci;
    };
    numbered.erase(std::unique(numbered.begin(), numbered.end(), same_device), numbered.end());
    return numbered;
}

} // namespace gpuward::visibility
