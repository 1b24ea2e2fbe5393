#include "model/selector.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"

namespace gpuward {
namespace {

/// The GPUs' indexes, or why there are none.
using Matches = Result<std::vector<int>>;
using Numbering = Reading<int> (*)(const Gpu&);

std::string candidate_list(const std::vector<Gpu>& gpus, const std::vector<int>& indexes, bool by_uuid) {
    constexpr std::size_t most_shown = 16;
    std::vector<std::string> shown;
    for (const int index : indexes) {
        if (shown.size() == most_shown)
            return fmt::format("{} and {} more", join(shown, ", "), indexes.size() - most_shown);
        const Gpu& gpu = gpus[index];
        shown.push_back(fmt::format("{} ({}{})", index, gpu.id(), by_uuid && gpu.uuid ? ' ' + *gpu.uuid : ""));
    }
    return join(shown, ", ");
}

template <class Test>
std::vector<int> indexes_where(const std::vector<Gpu>& gpus, Test test) {
    std::vector<int> indexes;
    for (std::size_t i = 0; i < gpus.size(); ++i) {
        if (test(gpus[i])) indexes.push_back(static_cast<int>(i));
    }
    return indexes;
}

std::string every_candidate(const std::vector<Gpu>& gpus, bool by_uuid = false) {
    if (gpus.empty()) return "there is no GPU";
    return "the GPUs are " + candidate_list(gpus, indexes_where(gpus, [](const Gpu&) { return true; }), by_uuid);
}

Matches by_number(std::string_view prefix, std::string_view range, const std::vector<Gpu>& gpus, Numbering number_of) {
    const auto numbers = parse_number_list(range);
    std::vector<int> indexes;
    for (const int number : numbers.value_or(std::vector<int>())) {
        const auto found = indexes_where(gpus, [&](const Gpu& gpu) { return number_of(gpu) == Reading<int>(number); });
        if (found.empty()) break;
        indexes.push_back(found.front());
    }
    if (numbers && !indexes.empty() && indexes.size() == numbers->size()) return indexes;
    if (prefix.empty()) return fail("{}", every_candidate(gpus));
    std::vector<int> present;
    for (const int index : indexes_where(gpus, number_of)) present.push_back(*number_of(gpus[index]));
    if (present.empty()) return fail("no GPU has such a number here; {}", every_candidate(gpus));
    return fail("the numbers after '{}' are {}", prefix, format_number_list(present));
}

Matches by_address(std::string_view selector, const std::vector<Gpu>& gpus) {
    const bool names_partition = contains(selector, "/");
    const auto address = PciAddress::parse(take_until(selector, '/'));
    const auto partition = parse_signed(selector);
    auto indexes = indexes_where(gpus, [&](const Gpu& gpu) {
        return address && gpu.pci == address && (!names_partition || (partition && gpu.partition == partition));
    });
    if (indexes.empty()) return fail("{}", every_candidate(gpus));
    return indexes;
}

/// "03:00.0" leaves the domain out, so it means whichever domain has that device, if only one does.
Matches by_short_address(std::string_view selector, const std::vector<Gpu>& gpus) {
    Matches found = fail("{}", every_candidate(gpus));
    for (std::size_t i = 0; i < gpus.size(); ++i) {
        if (!gpus[i].pci || (i > 0 && gpus[i - 1].pci && gpus[i - 1].pci->domain == gpus[i].pci->domain)) continue;
        const Matches here = by_address(fmt::format("{:x}:{}", gpus[i].pci->domain, selector), gpus);
        if (here && found) return fail("several PCI domains have it; {}", every_candidate(gpus));
        if (here) found = here;
    }
    return found;
}

Matches by_uuid(std::string_view prefix, const std::vector<Gpu>& gpus) {
    auto indexes =
        indexes_where(gpus, [&](const Gpu& gpu) { return gpu.uuid && to_lower(*gpu.uuid).starts_with(prefix); });
    if (indexes.size() == 1) return indexes;
    if (indexes.empty()) return fail("{}", every_candidate(gpus, true));
    return fail("it fits several: {}; name one by its index or id", candidate_list(gpus, indexes, true));
}

Matches match_selector(std::string_view selector, const std::vector<Gpu>& gpus) {
    const bool has_cuda = std::ranges::any_of(gpus, [](const Gpu& gpu) { return gpu.vendor == Vendor::nvidia; });
    const bool has_hip = std::ranges::any_of(gpus, [](const Gpu& gpu) { return gpu.vendor != Vendor::nvidia; });
    const Numbering hip = [](const Gpu& gpu) { return gpu.hip_index; };
    const Numbering cuda = [](const Gpu& gpu) { return gpu.cuda_index; };
    // PyTorch calls AMD GPUs "cuda" too, so either name serves on a node with one runtime.
    const std::pair<std::string_view, Numbering> numberings[] = {
        {"hip:", has_hip ? hip : cuda},
        {"cuda:", has_cuda ? cuda : hip},
        {"node:", [](const Gpu& gpu) { return gpu.kfd_node; }},
        {"renderd", [](const Gpu& gpu) { return gpu.render_minor; }},
        {"/dev/dri/renderd", [](const Gpu& gpu) { return gpu.render_minor; }},
    };
    for (const auto& [prefix, numbering] : numberings) {
        if (selector.starts_with(prefix)) return by_number(prefix, selector.substr(prefix.size()), gpus, numbering);
    }
    if (selector.starts_with("gpu-") || selector.starts_with("mig-")) return by_uuid(selector, gpus);
    auto exact =
        indexes_where(gpus, [&](const Gpu& gpu) { return selector == "all" || (!gpu.pci && gpu.id() == selector); });
    if (!exact.empty()) return exact;
    const auto colons = std::count(selector.begin(), selector.end(), ':');
    if (colons > 0) return colons == 1 ? by_short_address(selector, gpus) : by_address(selector, gpus);
    return by_number("", selector, gpus, [](const Gpu& gpu) { return Reading<int>(gpu.index); });
}

/// The start of a selector that a bare number after it could be taken to continue: "cuda:" or "0000:05:00.0/".
std::string_view numbering_prefix(std::string_view selector) {
    const std::string lower = to_lower(selector);
    for (const std::string_view prefix : {"hip:", "cuda:", "node:"}) {
        if (lower.starts_with(prefix)) return selector.substr(0, prefix.size());
    }
    return selector.substr(0, contains(selector, ":") ? selector.find('/') + 1 : 0);
}

/// A selector that could be read in two ways would aim `reap` at somebody else's GPU.
Result<> confirm_one_meaning(std::string_view selector, std::string_view previous, const std::vector<Gpu>& gpus) {
    const std::string_view prefix = numbering_prefix(previous);
    if (!prefix.empty() && parse_number_list(selector)) {
        return fail_usage(
            "'{0},{1}' is ambiguous: write {0},{2}{1} for both in one numbering, or {1},{0} where {1} is "
            "gpuward's index",
            previous, selector, prefix);
    }
    constexpr std::size_t most_index_digits = 3;
    const std::string lower = to_lower(selector);
    if (!lower.starts_with("gpu-") && !lower.starts_with("mig-")) return {};
    const std::string_view rest = selector.substr(4);
    if (std::min(rest.find('-'), rest.size()) > most_index_digits || !parse_number_list(rest)) return {};
    const Matches by_start = by_uuid(lower, gpus);
    return fail_usage("'{}' is ambiguous: write {} for an index, or more of a UUID{}", selector, rest,
                      by_start ? ", such as " + *gpus[by_start->front()].uuid : "");
}

} // namespace

Needs selector_needs(std::string_view selectors) {
    const std::string lower = to_lower(selectors);
    return contains(lower, "hip:") || contains(lower, "cuda:") ? Needs::runtime_index : Needs::nothing;
}

Result<std::vector<int>> select_gpus(std::string_view selectors, const std::vector<Gpu>& gpus) {
    std::vector<int> chosen;
    std::vector<bool> taken(gpus.size());
    std::string_view previous;
    for (const std::string_view typed : split(selectors, ',')) {
        if (trim(typed).empty()) continue;
        if (const auto clear = confirm_one_meaning(trim(typed), previous, gpus); !clear) return pass_on(clear);
        previous = trim(typed);
        const Matches matches = match_selector(to_lower(trim(typed)), gpus);
        if (!matches) return fail_usage("'{}' does not name a GPU: {}", trim(typed), matches.error().message);
        for (const int index : *matches) {
            if (!taken[index]) chosen.push_back(index);
            taken[index] = true;
        }
    }
    if (chosen.empty()) return fail_usage("the list of GPUs is empty; {}", every_candidate(gpus));
    return chosen;
}

} // namespace gpuward
