#include <algorithm>

#include "base/text.hpp"
#include "sources/smi/rocm_smi.hpp"

namespace gpuward::sources::smi {
namespace {

void add_sum(VendorReport& report, std::string_view pid, std::string_view name, std::string_view gpus,
             std::string_view bytes) {
    ListedProcess* process = numbered_process(report, pid);
    if (process == nullptr) return note_unreadable_process(report, fmt::format("PID {}", pid));
    offer(process->name, text_in(name));
    offer(process->total_bytes, count_in(bytes));
    if (const auto count = index_in(gpus)) process->gpu_count = *count;
}

void add_places(VendorReport& report, ListedProcess& process, std::span<const std::string_view> numbers) {
    for (const std::string_view number : numbers) {
        if (const Gpu* gpu = numbered_gpu(report, number)) process.uses[*gpu->vendor_index].compute = true;
    }
}

/// The name may have spaces, so the columns after it are counted from the right.
bool read_process_table(OutputLines lines, VendorReport& report) {
    std::size_t figures = 0;
    for (const std::string_view line : lines) {
        const std::vector<std::string_view> words = split_words(line);
        if (words.size() >= 6 && words[0] == "PID" && words[1] == "PROCESS" && words[3].starts_with("GPU") &&
            words[4] == "VRAM") {
            figures = 1 + (words.size() - 4) / 2; // the count of GPUs, then headings of two words each
            continue;
        }
        if (figures == 0 || words.empty() || !parse_unsigned(words[0])) continue;
        if (words.size() <= figures || index_in(words[words.size() - figures]).missing_as(Missing::invalid)) {
            note_unreadable_process(report, line);
            continue;
        }
        const std::size_t first = words.size() - figures;
        add_sum(report, words[0], join(std::span(words).subspan(1, first - 1), " "), words[first], words[first + 1]);
    }
    return figures > 0;
}

/// A long list is wrapped over several lines.
std::vector<std::string_view> leading_numbers(OutputLines lines) {
    std::vector<std::string_view> numbers;
    for (const std::string_view line : lines) {
        const std::vector<std::string_view> words = split_words(line);
        if (words.empty() || !parse_unsigned(words[0])) break;
        numbers.insert(numbers.end(), words.begin(), words.end());
    }
    return numbers;
}

/// "PID 2903704 is using 2 DRM device(s):", and their numbers below it.
bool read_process_places(OutputLines lines, VendorReport& report) {
    bool found = false;
    for (std::size_t position = 0; position < lines.size(); ++position) {
        const std::vector<std::string_view> words = split_words(lines[position]);
        if (words.size() < 6 || words[0] != "PID" || words[2] != "is" || words[3] != "using") continue;
        ListedProcess* process = numbered_process(report, words[1]);
        const auto count = index_in(words[4]);
        if (process == nullptr || !count) continue;
        found = true;
        process->gpu_count = *count;
        const std::vector<std::string_view> numbers = leading_numbers(lines.subspan(position + 1));
        if (std::ssize(numbers) == *count) add_places(report, *process, numbers);
    }
    return found;
}

/// The items of "['1', '2']".
std::vector<std::string_view> quoted_items(std::string_view list) {
    std::vector<std::string_view> items;
    for (take_until(list, '\''); !list.empty(); take_until(list, '\'')) items.push_back(take_until(list, '\''));
    return items;
}

struct ProcessBlock {
    ListedProcess* process = nullptr;
    std::vector<std::string_view> numbers{}, nodes{}, gpu_ids{}, addresses{};
};

void finish_block(const ProcessBlock& block, VendorReport& report) {
    if (block.process == nullptr) return;
    add_places(report, *block.process, block.numbers);
    block.process->gpu_count = static_cast<int>(block.numbers.size());
    // With several GPUs, nothing says that the lists are in one order.
    Gpu* gpu = block.numbers.size() == 1 ? numbered_gpu(report, block.numbers.front()) : nullptr;
    if (gpu == nullptr) return;
    if (block.nodes.size() == 1) take_index<&Gpu::kfd_node>(*gpu, block.nodes.front());
    if (block.gpu_ids.size() == 1) take_kfd_gpu_id(*gpu, block.gpu_ids.front());
    if (block.addresses.size() == 1) take_address(*gpu, block.addresses.front());
}

/// hy-smi's form: "PID: 2004092", then one indented line for each fact.
bool read_process_blocks(OutputLines lines, VendorReport& report) {
    bool found = false;
    bool has_ended = false; // what follows the closing rule may be a warning
    ProcessBlock block;
    for (const std::string_view line : lines) {
        std::string_view value = line;
        const std::string key = to_lower(trim(take_until(value, ':')));
        if (!found) {
            found = key == "pids for kfd processes";
            continue;
        }
        has_ended |= key.starts_with("==");
        if (key == "pid") finish_block(std::exchange(block, {numbered_process(report, value)}), report);
        if (block.process == nullptr) {
            if (key == "pid" || (!key.empty() && !has_ended)) note_unreadable_process(report, line);
            continue;
        }
        if (key.ends_with("cu index")) block.numbers = quoted_items(value);
        if (contains(key, "cu node")) block.nodes = quoted_items(value);
        if (key == "gpuid") block.gpu_ids = quoted_items(value);
        if (key == "pci bus") block.addresses = quoted_items(value);
        if (key == "vram used(mib)") offer(block.process->total_bytes, bytes_in(value, "MiB"));
        report.is_hygon |= !block.numbers.empty();
    }
    finish_block(block, report);
    return found;
}

} // namespace

void add_summed_process(VendorReport& report, std::string_view pid, std::string_view summary) {
    constexpr std::size_t figures = 4; // GPUs, memory, copy engine time, occupancy
    const std::vector<std::string_view> parts = split(summary, ',');
    if (parts.size() <= figures) return note_unreadable_process(report, summary);
    const std::size_t first = parts.size() - figures;
    add_sum(report, pid, join(std::span(parts).first(first), ","), parts[first], parts[first + 1]);
    report.lists_processes = true;
}

bool read_process_listings(OutputLines lines, VendorReport& report) {
    bool found = std::ranges::any_of(lines, [](std::string_view line) { return contains(line, "No KFD PIDs"); });
    found |= read_process_table(lines, report);
    found |= read_process_places(lines, report);
    found |= read_process_blocks(lines, report);
    report.lists_processes |= found;
    return found;
}

} // namespace gpuward::sources::smi
