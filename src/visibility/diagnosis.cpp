#include "visibility/diagnosis.hpp"

#include <fmt/core.h>

#include "base/pci_address.hpp"
#include "base/text.hpp"

namespace gpuward::visibility {
namespace {

constexpr std::size_t longest_quotation = 60;

std::string why_malformed(std::string_view entry, std::string_view runtime) {
    const auto holds = [&](std::string_view any) { return entry.find_first_of(any) != std::string_view::npos; };
    const std::string word = to_lower(trim(entry));
    if (holds("\"'")) return "has quotes in it, which became part of the value";
    if (holds("[]()")) return "has brackets in it";
    if (word == "all" || word == "none") return fmt::format("is a word that {} does not know", runtime);
    if (PciAddress::parse(word)) return "is a PCI address, where an index or a UUID is needed";
    if (contains(word, "renderd") || contains(word, "card")) return "is a device file, not an index or a UUID";
    if (word.starts_with("gpu-"))
        return "is not a UUID as the runtime writes them, with GPU- in capitals and no spaces";
    if (word.size() == 36 && holds("-")) return "is a dashed UUID as amd-smi prints it, which no runtime accepts";
    if (word.size() > 1 && contains(word.substr(1), "-"))
        return fmt::format("is a range, which {} cannot read", runtime);
    if (holds("\r\n")) return "has a line ending in it, perhaps from a file saved with CRLF";
    if (holds(";:")) return "is not separated by commas";
    if (holds(" \t")) return "has white space in it";
    if (parse_signed(word)) return "has a sign or a leading zero";
    return "is neither an index nor a GPU- UUID";
}

std::string why_dropped(const FaultyEntry& entry, std::string_view runtime, std::size_t offered) {
    switch (entry.fault) {
    case EntryFault::empty: return "is empty";
    case EntryFault::malformed: return why_malformed(entry.text, runtime);
    case EntryFault::out_of_range:
        return fmt::format("is out of range: {} has {} to choose from, numbered {}", runtime, counted(offered, "GPU"),
                           offered > 1 ? fmt::format("0 to {}", offered - 1) : "0");
    case EntryFault::repeated: return "repeats a GPU";
    case EntryFault::unknown_uuid:
        return fmt::format("is not the UUID of any GPU that {} has{}", runtime,
                           runtime == "ROCr" ? "" : " (letter case counts)");
    case EntryFault::ambiguous_uuid: return "is ambiguous: several GPUs or partitions have that UUID or prefix";
    case EntryFault::other_kind: return "is not of the first entry's kind: indexes, GPU- and MIG- UUIDs do not mix";
    case EntryFault::surplus:
        return fmt::format("is not read: {} has only {}, and reads no more entries", runtime, counted(offered, "GPU"));
    case EntryFault::first_of_several: return "fits several GPUs or partitions, and only the first is taken";
    case EntryFault::odd_number:
        return runtime == "CUDA" ? "counts only as far as its digits go"
                                 : "is read as a 32-bit C literal, in which a leading 0 means octal";
    }
    return {};
}

} // namespace

void DiagnosisContext::problem(std::string_view variable, std::string message, const Changes& fix) const {
    problems.push_back({std::string(variable), std::move(message), join(shell_commands(fix), "; ")});
}

void DiagnosisContext::note(std::string_view variable, std::string message, const Changes& fix) const {
    notes.push_back({std::string(variable), std::move(message), join(shell_commands(fix), "; ")});
}

std::string in_quotes(std::string_view text) {
    return fmt::format("'{}{}'", text.substr(0, longest_quotation), text.size() > longest_quotation ? "..." : "");
}

std::string label_of(const Machine& machine, int gpu) {
    const RuntimeGpu& device = machine[gpu];
    return fmt::format("GPU {} ({})", gpu, device.name.empty() ? device.id : device.name);
}

std::string describe_faults(const Filtered& list, std::string_view runtime, std::size_t offered) {
    std::vector<std::string> sentences;
    for (const FaultyEntry& entry : list.faults) {
        const bool skipped = entry.fault == EntryFault::repeated && (!list.stopped || &entry != &list.faults.back());
        sentences.push_back(fmt::format("{} {}{}.", entry.text.empty() ? "An entry" : "Entry " + in_quotes(entry.text),
                                        why_dropped(entry, runtime, offered), skipped ? " and is skipped" : ""));
    }
    if (list.fatal) {
        sentences.push_back(fmt::format("{} then fails to start, so that no GPU is visible.", runtime));
    } else if (!list.unread.empty()) {
        sentences.push_back(fmt::format("The list ends there, so {} is ignored too.", in_quotes(list.unread)));
    }
    return join(sentences, " ");
}

std::string describe_miscount(const Machine& machine, const Intent& intent, const Gpus& offered) {
    if (intent.numbering.empty()) return {};
    const bool one = intent.gpus.size() == 1;
    return fmt::format(" Taken as {}, the value names {}, whose {} {} here.", intent.numbering,
                       one ? label_of(machine, intent.gpus.front()) : gpus_text(intent.gpus),
                       one ? "index is" : "indexes are", positions_text(intent.gpus, offered));
}

void diagnose_unread_variables(const DiagnosisContext& diagnosis) {
    const bool has_rocm = !diagnosis.machine.all_of(Stack::rocm).empty();
    const std::string_view real = has_rocm ? rocr_variable : cuda_variable;
    const auto tell_unread = [&](std::string_view name, std::string message) {
        const auto value = diagnosis.value_of(name);
        if (!value) return;
        Changes fix{{name, std::nullopt}};
        const Gpus offered = diagnosis.machine.reachable(has_rocm ? Stack::rocm : Stack::cuda);
        const Gpus gpus = guess_intent(*value, diagnosis.machine, offered, offered).gpus;
        if (!gpus.empty() && !diagnosis.value_of(real)) fix.push_back({real, positions_text(gpus, offered)});
        diagnosis.problem(name, std::move(message), fix);
    };
    for (const auto name : misspelt_variables) {
        tell_unread(name, fmt::format("No runtime reads a variable of this name; {} is the one.", real));
    }
    if (!has_rocm && !diagnosis.value_of(cuda_variable)) {
        for (const auto name : {rocr_variable, hip_variable, ordinal_variable}) {
            tell_unread(name, "CUDA ignores this variable, and the node has no AMD or Hygon GPU.");
        }
    }
    for (const auto name : container_variables) {
        if (!diagnosis.value_of(name)) continue;
        diagnosis.note(name,
                       "Only a container runtime reads this, when it starts the container. Setting it "
                       "afterwards changes nothing.");
    }
}

} // namespace gpuward::visibility
