#include "sources/processes/kfd_record.hpp"

#include <algorithm>
#include <iterator>
#include <limits>

#include "base/text.hpp"

namespace gpuward::sources {
namespace {

/// The counter is printed unsigned, and goes below zero on APUs.
constexpr std::uint64_t wrapped_counter = 1ULL << 63U;

bool went_away(Missing reason) {
    return reason == Missing::unsupported || reason == Missing::gone;
}

/// Adds up a process's contexts.
class KfdTally {
public:
    KfdTally(KfdRecord& record, const WatchedGpus& gpus, bool with_queues)
        : record_(record), gpus_(gpus), with_queues_(with_queues) {}

    void add_context(const os::Folder& context, const std::vector<int>& permitted) {
        for (const int gpu : permitted) add_memory(gpu, context.read_unsigned(gpus_[gpu].vram_file));
        record_.permitted_gpus = std::max(record_.permitted_gpus, permitted.size());
        if (with_queues_) add_queues(context);
    }

    void finish() {
        for (GpuUse& use : record_.uses) {
            if (!with_queues_ || queues_unknown_) use.queues = queues_unknown_.value_or(Missing::unsupported);
        }
    }

    bool saw_files_vanish() const { return saw_files_vanish_; }

private:
    GpuUse& use_on(int gpu) {
        const auto found = std::ranges::find(record_.uses, gpu, &GpuUse::gpu);
        if (found != record_.uses.end()) return *found;
        return record_.uses.emplace_back(GpuUse{.gpu = gpu, .memory_bytes = 0, .queues = 0, .compute = true});
    }

    void add_memory(int gpu, const Reading<std::uint64_t>& bytes) {
        if (bytes && *bytes == 0) return;
        if (!bytes && went_away(bytes.reason())) {
            saw_files_vanish_ = true;
            return;
        }
        auto& sum = use_on(gpu).memory_bytes;
        if (!bytes) {
            sum = bytes.reason();
        } else if (sum) {
            sum = *bytes < wrapped_counter - *sum ? Reading(*sum + *bytes) : Missing::invalid;
        }
    }

    void add_queues(const os::Folder& context) {
        const auto queues = context.open_for_listing("queues");
        const auto names = queues ? queues->list() : tl::unexpected(queues.error());
        if (!names) {
            queues_unknown_ = os::missing_for(names.error());
            saw_files_vanish_ = saw_files_vanish_ || went_away(*queues_unknown_);
            return;
        }
        for (const std::string& name : *names) {
            const auto gpu_id = queues->read_unsigned(name + "/gpuid");
            if (!gpu_id) {
                if (!went_away(gpu_id.reason())) queues_unknown_ = gpu_id.reason();
            } else if (const auto gpu = gpus_.by_kfd_id(*gpu_id)) {
                auto& count = use_on(*gpu).queues;
                count = *count + 1;
            }
        }
    }

    KfdRecord& record_;
    const WatchedGpus& gpus_;
    bool with_queues_;
    std::optional<Missing> queues_unknown_;
    bool saw_files_vanish_ = false;
};

Missing reason_for_no_record(int error) {
    const Missing reason = os::missing_for(error);
    return went_away(reason) ? Missing::gone : reason;
}

std::vector<int> permitted_by(const std::vector<std::string>& names, const WatchedGpus& gpus) {
    std::vector<int> permitted;
    for (const std::string_view name : names) {
        const auto gpu_id = name.starts_with("vram_") ? parse_unsigned(name.substr(5)) : std::nullopt;
        if (const auto gpu = gpu_id ? gpus.by_kfd_id(*gpu_id) : std::nullopt) permitted.push_back(*gpu);
    }
    return permitted;
}

std::uint32_t read_pasid(const os::Folder& folder) {
    const std::uint64_t pasid = folder.read_unsigned("pasid").value_or(0);
    return pasid <= std::numeric_limits<std::uint32_t>::max() ? static_cast<std::uint32_t>(pasid) : 0;
}

} // namespace

Reading<KfdRecord> read_kfd_record(const os::Folder& kfd_proc, int pid, const WatchedGpus& gpus, Needs needs) {
    const std::string name = std::to_string(pid);
    const auto folder = kfd_proc.open_for_listing(name);
    if (!folder) return reason_for_no_record(folder.error());

    KfdRecord record{.pid = pid};
    KfdTally tally(record, gpus, wants_any(needs, Needs::process_queues | Needs::process_occupancy));
    const auto entries = folder->list();
    if (!entries) return reason_for_no_record(entries.error());
    tally.add_context(*folder, permitted_by(*entries, gpus));
    std::ranges::copy_if(*entries, std::back_inserter(record.contexts),
                         [](const std::string& inner) { return inner.starts_with("context_"); });
    for (const std::string& inner : record.contexts) {
        const auto context = folder->open_for_listing(inner);
        if (const auto names = context ? context->list() : tl::unexpected(context.error())) {
            tally.add_context(*context, permitted_by(*names, gpus));
        }
    }
    tally.finish();
    if (wants_any(needs, Needs::process_identity | Needs::graphics_clients)) record.pasid = read_pasid(*folder);
    if (tally.saw_files_vanish() && !kfd_proc.exists(name)) return Missing::gone;
    return record;
}

Reading<std::uint32_t> read_cu_occupancy(const os::Folder& kfd_proc, int pid, const std::vector<std::string>& contexts,
                                         std::uint32_t gpu_id) {
    constexpr std::uint64_t plausible = 1U << 20U;
    auto units = kfd_proc.read_unsigned(fmt::format("{}/stats_{}/cu_occupancy", pid, gpu_id));
    if (!units) return units.reason();
    std::uint64_t sum = std::min(*units, plausible);
    for (const std::string& context : contexts) {
        units = kfd_proc.read_unsigned(fmt::format("{}/{}/stats_{}/cu_occupancy", pid, context, gpu_id));
        sum += std::min(units.value_or(0), plausible);
    }
    if (sum >= plausible) return Missing::invalid;
    return static_cast<std::uint32_t>(sum);
}

} // namespace gpuward::sources
