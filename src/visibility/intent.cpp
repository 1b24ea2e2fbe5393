#include "visibility/intent.hpp"

#include <algorithm>
#include <functional>

#include "base/pci_address.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace gpuward::visibility {
namespace {

constexpr std::size_t most_entries = 2048;

/// One entry of the user's list: a number in a numbering that is not known yet, or the GPUs that it names.
struct TypedEntry {
    std::optional<int> number{};
    Gpus named{};
};

using NumberOf = std::function<std::optional<int>(int gpu)>;

bool is_named_by(const RuntimeGpu& device, std::string_view word) {
    if (word == "all") return true;
    if (const auto address = PciAddress::parse(word)) return device.pci == address->text();
    if (device.render_minor && word.ends_with("renderd" + std::to_string(*device.render_minor))) return true;
    if (word == device.id || word == device.file.path) return true;
    const std::string uuid = to_lower(device.uuid);
    if (uuid.size() <= 4) return false;
    if (word.starts_with("0x")) word.remove_prefix(2);
    return (word.size() > 4 && uuid.starts_with(word)) || (word.size() >= 8 && uuid.substr(4).starts_with(word));
}

void add_entries(std::vector<TypedEntry>& entries, std::string_view word, const Machine& machine, const Gpus& offered) {
    for (const std::string_view prefix : {"cuda:", "hip:", "+"}) {
        if (word.starts_with(prefix)) word.remove_prefix(prefix.size());
    }
    Gpus named = offered;
    std::erase_if(named, [&](int gpu) { return !is_named_by(machine[gpu], word); });
    if (!named.empty()) return entries.push_back({std::nullopt, std::move(named)});
    for (const int number : parse_number_list(word).value_or(std::vector<int>())) {
        if (entries.size() < most_entries) entries.push_back({number});
    }
}

std::vector<TypedEntry> read_entries(std::string_view value, const Machine& machine, const Gpus& offered) {
    std::string plain = to_lower(value);
    std::replace_if(
        plain.begin(), plain.end(), [](char letter) { return contains(",;\"'[](){}", std::string_view(&letter, 1)); },
        ' ');
    std::vector<std::string_view> words = split_words(plain);
    words.resize(std::min(words.size(), most_entries));
    std::vector<TypedEntry> entries;
    for (const std::string_view word : words) add_entries(entries, word, machine, offered);
    return entries;
}

/// With `require_all`, the result is empty if any number names no GPU.
Gpus resolve_entries(const std::vector<TypedEntry>& entries, const Gpus& offered, const NumberOf& number_of,
                     bool require_all) {
    Gpus gpus;
    for (const TypedEntry& entry : entries) {
        Gpus named = entry.named;
        if (entry.number) {
            const auto found = std::ranges::find_if(offered, [&](int gpu) { return number_of(gpu) == entry.number; });
            if (found == offered.end() && require_all) return {};
            if (found != offered.end()) named = {*found};
        }
        for (const int gpu : named) {
            if (!position_in(gpus, gpu)) gpus.push_back(gpu);
        }
    }
    return gpus;
}

} // namespace

Intent guess_intent(std::string_view value, const Machine& machine, const Gpus& offered, const Gpus& before) {
    if (offered.empty()) return {};
    const Stack stack = machine[offered.front()].stack;
    const Gpus on_host = machine.all_of(stack);
    const bool host_order_known = stack == Stack::cuda || std::ranges::all_of(on_host, [&](int gpu) {
                                      return machine[gpu].kfd_node.has_value();
                                  });
    const NumberOf as_offered = [&](int gpu) { return position_in(offered, gpu); };
    const std::pair<std::string_view, NumberOf> numberings[] = {
        {"", as_offered},
        {"indexes from before ROCr's list was applied", [&](int gpu) { return position_in(before, gpu); }},
        {"indexes on the host, where more GPUs can be opened",
         [&](int gpu) { return host_order_known ? position_in(on_host, gpu) : std::nullopt; }},
        {"the numbers of rocm-smi or nvidia-smi", [&](int gpu) { return machine[gpu].smi_index; }},
        {"KFD node numbers, which count the CPUs too", [&](int gpu) { return machine[gpu].kfd_node; }},
        {"render node numbers", [&](int gpu) { return machine[gpu].render_minor; }},
        {"counting from 1", [&](int gpu) { return *position_in(offered, gpu) + 1; }},
    };
    const std::vector<TypedEntry> entries = read_entries(value, machine, offered);
    for (const auto& [name, number_of] : numberings) {
        if (Gpus gpus = resolve_entries(entries, offered, number_of, true); !gpus.empty())
            return {std::move(gpus), name};
    }
    return {resolve_entries(entries, offered, as_offered, false)};
}

Gpus read_as_smi_numbers(std::string_view value, const Machine& machine, const Gpus& offered) {
    const std::vector<TypedEntry> entries = read_entries(value, machine, offered);
    if (!std::ranges::all_of(entries, [](const TypedEntry& entry) { return entry.number.has_value(); })) return {};
    return resolve_entries(entries, offered, [&](int gpu) { return machine[gpu].smi_index; }, true);
}

} // namespace gpuward::visibility
