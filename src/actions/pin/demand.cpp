#include "actions/pin/demand.hpp"

#include <algorithm>
#include <utility>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "checks/occupants.hpp"
#include "checks/readiness.hpp"
#include "model/selector.hpp"
#include "visibility/explanation.hpp"
#include "visibility/layers.hpp"

namespace gpuward::pin {
namespace {

using visibility::FileAccess;
using visibility::gpus_text;
using visibility::position_in;

bool names_word(const std::optional<std::string>& selectors, std::string_view word) {
    if (!selectors) return false;
    const auto each = split(*selectors, ',');
    return std::ranges::any_of(each, [&](auto selector) { return equal_ignoring_case(trim(selector), word); });
}

std::string sorted_text(Gpus gpus) {
    std::sort(gpus.begin(), gpus.end());
    return gpus_text(gpus);
}

Failure no_own_gpu(const visibility::Machine& machine, const Environment& environment) {
    const visibility::Explanation view = visibility::explain(machine, environment);
    std::string cause;
    if (!view.problems.empty()) {
        const visibility::Advice& first = view.problems.front();
        cause = fmt::format("{}{}{} ", first.variable, first.variable.empty() ? "" : ": ", first.message);
    }
    return fail("no GPU is available to this process. {}`gpuward visible` has the details.", cause);
}

/// What HIP and CUDA would show the caller, in their order.
Result<Gpus> own_gpus(const PinRequest& request, const visibility::Machine& machine, const Environment& environment) {
    // One render node that may not be opened stops ROCr, but not where it is going to be hidden.
    visibility::Machine lenient = machine;
    const auto allow = [](visibility::DeviceFile& file) {
        if (file.access == FileAccess::no_permission) file.access = FileAccess::open;
    };
    if (request.isolate || request.for_container) {
        for (visibility::RuntimeGpu& device : lenient.devices) allow(device.file);
    }
    if (request.for_container) std::ranges::for_each(lenient.rocm_controls, allow);

    const visibility::Layers layers = visibility::work_out_layers(lenient, environment);
    if (!layers.cuda_set_known) {
        return fail(
            "CUDA_VISIBLE_DEVICES picks by number among GPUs of different models, so which ones it allows "
            "cannot be known; set CUDA_DEVICE_ORDER=PCI_BUS_ID, or use UUIDs");
    }
    Gpus own = layers.own_set();
    if (!request.for_container)
        std::erase_if(own, [&](int gpu) { return machine[gpu].file.access != FileAccess::open; });
    if (own.empty()) return no_own_gpu(machine, environment);
    return own;
}

Result<Gpus> named_gpus(const PinRequest& request, const Snapshot& snapshot, const Gpus& own) {
    if (!request.selectors) return own;
    auto named = select_gpus(*request.selectors, snapshot.gpus);
    if (!named) return named;
    const auto is_own = [&](int gpu) { return position_in(own, gpu).has_value(); };
    if (names_word(request.selectors, "all")) std::erase_if(*named, std::not_fn(is_own));
    Gpus outside = *named;
    std::erase_if(outside, is_own);
    if (outside.empty()) return named;
    return fail(
        "{} {} outside this process's own set, which is {}. `gpuward visible` shows why, and --gpus {}:0 "
        "names the first of the set",
        gpus_text(outside), outside.size() == 1 ? "is" : "are", sorted_text(own),
        snapshot.gpus[own.front()].vendor == Vendor::nvidia ? "cuda" : "hip");
}

Result<> narrow_to_rank(Demand& demand, PerRank form, const Environment& environment) {
    const auto rank = find_local_rank(environment);
    if (!rank) return pass_on(rank);
    const Gpus all = demand.candidates;
    const bool dealt_out = rank->from_slurm && slurm_bound_gpus(environment, all.size());
    const std::size_t ranks = std::max(rank->rank + 1, rank->count.value_or(0));
    if (!dealt_out && !demand.share && (rank->rank >= all.size() || ranks > all.size())) {
        return fail(
            "{} is {}, but there is not a GPU for each of {} local ranks: this process has {}. Start fewer "
            "ranks on a node, or let them --share",
            rank->variable, rank->rank, ranks, gpus_text(all));
    }
    demand.rank = *rank;
    const int own = all[rank->rank % all.size()];
    demand.candidates = Gpus(1, own); // g++ 12.4 warns falsely of assigning a braced list
    if (form == PerRank::first) {
        demand.peers = all;
        std::erase(demand.peers, own);
    }
    return {};
}

/// A driver keeps some memory for itself, which shows on a GPU that has no process.
std::optional<std::uint64_t> most_free_bytes(const Gpu& gpu, const Snapshot& snapshot) {
    const auto is_on_it = [&](const Process& process) { return process.use_of(gpu.index) != nullptr; };
    const bool is_empty = gpu.memory_unattributed_bytes && !checks::unowned_memory(gpu) &&
                          std::ranges::none_of(snapshot.processes, is_on_it);
    return is_empty && gpu.memory_free_bytes() ? *gpu.memory_free_bytes() : capacity_of(gpu);
}

bool is_too_small(const Gpu& gpu, const Snapshot& snapshot, const Demand& demand) {
    return demand.min_free_bytes && most_free_bytes(gpu, snapshot).value_or(UINT64_MAX) < *demand.min_free_bytes;
}

/// With more digits where it would look like the size that was asked for.
std::string size_text(const Gpu& gpu, const Snapshot& snapshot, const Demand& demand) {
    const auto bytes = most_free_bytes(gpu, snapshot);
    if (!bytes) return "an unknown size";
    const bool looks_alike = demand.min_free_bytes && format_bytes(*bytes) == format_bytes(*demand.min_free_bytes);
    return looks_alike ? fmt::format("{} MiB", *bytes / MiB) : format_bytes(*bytes);
}

/// Unlike heat or a hang, these do not pass by waiting.
bool needs_repair(const Finding& finding, const config::CheckSettings& limits) {
    const bool stays_logged = finding.check == "kernel-log" && !limits.kernel_log.max_age;
    return finding.verdict == Verdict::fail && (finding.check == "ecc" || finding.check == "retired-pages" ||
                                                stays_logged || checks::is_selftest_check(finding.check));
}

/// Leaves the candidates that could ever be part of an answer.
Result<> keep_possible(Demand& demand, const Snapshot& snapshot, const config::Settings& settings) {
    const auto unfit = objections_to(checks::Readiness::fit, snapshot, demand.candidates, settings);
    std::map<std::string, Gpus> by_model;
    std::map<std::string, Gpus> by_description;
    for (const int index : demand.candidates) {
        const Gpu& gpu = snapshot.gpus[index];
        const bool faulty = unfit[index] && needs_repair(*unfit[index], config::checks_for(settings, gpu));
        if (faulty) {
            demand.ruled_out[index] = printable(unfit[index]->message);
        } else if (is_too_small(gpu, snapshot, demand)) {
            demand.ruled_out[index] = "too small, with " + size_text(gpu, snapshot, demand);
        } else {
            by_model[model_of(gpu)].push_back(index);
        }
        const std::string description = gpu.name.value_or("unknown model") + " with " +
                                        size_text(gpu, snapshot, demand) +
                                        (faulty ? ", " + demand.ruled_out[index] : "");
        by_description[description].push_back(index);
    }
    for (const auto& [model, alike] : by_model) {
        if (alike.size() >= *demand.count) continue;
        for (const int index : alike) demand.ruled_out[index] = "too few of its model";
    }
    std::erase_if(demand.candidates, [&](int index) { return demand.ruled_out.contains(index); });
    if (!demand.candidates.empty()) return {};

    std::string available;
    for (const auto& [description, gpus] : by_description) {
        available += fmt::format("\n{}: {} x {}", sorted_text(gpus), gpus.size(), description);
    }
    return fail("this process can never have {}{}{}. Available to it:{}", counted(*demand.count, "healthy GPU"),
                *demand.count > 1 ? " of one model" : "",
                demand.min_free_bytes ? " with " + format_bytes(*demand.min_free_bytes) + " free" : "", available);
}

Result<> check_sizes(const Demand& demand, const Snapshot& snapshot) {
    for (const int index : demand.candidates) {
        const Gpu& gpu = snapshot.gpus[index];
        if (!is_too_small(gpu, snapshot, demand)) continue;
        return fail("GPU {} has {} in all, so it can never have {} free", index, size_text(gpu, snapshot, demand),
                    format_bytes(*demand.min_free_bytes));
    }
    return {};
}

} // namespace

Result<std::uint64_t> parse_min_free(std::string_view text) {
    // Taken as bytes, 20 or 20000 would accept a GPU that is full.
    if (const auto bare = parse_unsigned(text); bare && *bare > 0 && *bare < MiB)
        return fail_usage("{0} would be {0} bytes; give it a unit, as in 20G or 512M", *bare);
    return parse_size(text);
}

bool surveys_node(const PinRequest& request) {
    return !names_word(request.selectors, "none") && (request.count || request.min_free_bytes || request.wait);
}

sources::Request reading_for(const PinRequest& request, const config::Settings& settings) {
    using checks::Readiness;
    sources::Request reading{.needs = Needs::runtime_index | selector_needs(request.selectors.value_or("")),
                             .timeout = settings.read_timeout};
    if (request.bind) reading.needs |= Needs::topology;
    if (surveys_node(request)) {
        // The default checks compare each GPU with its twins, so all are read. Those that are missing are no
        // candidates.
        reading.needs |= without(needs_of(Readiness::fit, settings), Needs::gres) |
                         needs_of(Readiness::idle, settings) | Needs::topology;
    } else if (!names_word(request.selectors, "none")) {
        reading.needs |= needs_of(Readiness::working, settings);
        reading.gpus = request.selectors.value_or("");
    }
    return reading;
}

Result<Demand> make_demand(const PinRequest& request, const Snapshot& snapshot, const visibility::Machine& machine,
                           const Environment& environment, const config::Settings& settings) {
    if (request.selectors && equal_ignoring_case(trim(*request.selectors), "none")) {
        if (request.count) return fail_usage("--gpus none leaves no GPU to choose from");
        return Demand();
    }
    if (snapshot.gpus.empty()) return fail("{}", explain_no_gpus(snapshot));
    auto candidates = own_gpus(request, machine, environment).and_then([&](const Gpus& own) {
        return named_gpus(request, snapshot, own);
    });
    if (!candidates) return pass_on(candidates);

    Demand demand{{std::move(*candidates), request.count, request.min_free_bytes, request.share}};
    // --min-free alone asks for one GPU with room, unless only one is named, which need not be fit.
    const bool has_choice = request.per_rank == PerRank::no && (!request.selectors || demand.candidates.size() > 1);
    if (demand.min_free_bytes && !demand.count && has_choice) demand.count = 1;
    Result<> possible;
    if (request.per_rank != PerRank::no) possible = narrow_to_rank(demand, request.per_rank, environment);
    if (possible) possible = demand.count ? keep_possible(demand, snapshot, settings) : check_sizes(demand, snapshot);
    if (!possible) return pass_on(possible);
    return demand;
}

Result<Demand> renumbered(Demand demand, const std::vector<std::string>& ids_before, const Snapshot& snapshot) {
    std::vector<std::string> gone;
    const auto renumber = [&](const Gpus& before) {
        Gpus now;
        for (const int gpu : before) {
            const Gpus found = indexes_of(snapshot, {ids_before[gpu]});
            if (found.empty()) gone.push_back(ids_before[gpu]);
            now.insert(now.end(), found.begin(), found.end());
        }
        return now;
    };
    const std::size_t needed = demand.needed();
    demand.candidates = renumber(demand.candidates);
    std::map<std::string, std::size_t> alike;
    std::size_t most = 0;
    for (const int gpu : demand.candidates)
        most = std::max(most, ++alike[demand.count ? model_of(snapshot.gpus[gpu]) : ""]);
    if (most < needed) {
        return fail("{} left the node, so this request can no longer be met; see `gpuward status`", join(gone, ", "));
    }
    demand.peers = renumber(demand.peers);
    for (auto& [gpu, reason] : std::exchange(demand.ruled_out, {})) {
        for (const int now : renumber({gpu})) demand.ruled_out[now] = reason;
    }
    return demand;
}

std::optional<std::uint64_t> capacity_of(const Gpu& gpu) {
    if (!gpu.memory_total_bytes) return std::nullopt;
    return *gpu.memory_total_bytes - std::min(*gpu.memory_total_bytes, gpu.memory_reserved_bytes.value_or(0));
}

std::string model_of(const Gpu& gpu) {
    const bool is_instance = gpu.vendor == Vendor::nvidia && gpu.partition;
    return fmt::format("{} {} {} {}", name_of(gpu.vendor), gpu.name.value_or(""), gpu.compute_units.value_or(0),
                       is_instance ? gpu.memory_total_bytes.value_or(0) / GiB : 0);
}

} // namespace gpuward::pin
