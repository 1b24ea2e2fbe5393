#include "actions/pin/node_watch.hpp"

#include <utility>

#include "base/lists.hpp"
#include "checks/readiness.hpp"

namespace gpuward::pin {
namespace {

Gpus first_of_each_device(const Snapshot& snapshot) {
    Gpus first = all_indexes(snapshot);
    std::erase_if(first, [&](int gpu) { return !leads_device(snapshot.gpus, gpu); });
    return first;
}

/// A partition's own figure is the sum over its processes, which is what costs.
std::vector<std::uint64_t> devices_used_bytes(const Snapshot& snapshot) {
    return mapped(first_of_each_device(snapshot), [&](int index) {
        const Gpu& gpu = snapshot.gpus[index];
        return gpu.device_memory_used_bytes.or_else(gpu.memory_used_bytes).value_or(0);
    });
}

} // namespace

NodeWatch::NodeWatch(const PinRequest& request, config::Settings settings, Collect collect)
    : settings_(std::move(settings)),
      collect_(std::move(collect)),
      reading_(reading_for(request, settings_)),
      is_survey_(surveys_node(request)) {}

sources::Request NodeWatch::thrifty(Needs needs) const {
    return {.needs = needs, .timeout = reading_.timeout, .cache_lifetime = Seconds(10), .single_thread = true};
}

Result<> NodeWatch::read_afresh(Needs more) {
    reading_.needs |= more;
    return adopt(collect_(reading_, true));
}

Result<> NodeWatch::read_health() {
    return adopt(collect_(thrifty(reading_.needs), false));
}

Result<> NodeWatch::read_use(bool is_urgent) {
    sources::Request reading = thrifty(needs_of(checks::Readiness::idle, settings_));
    reading.single_thread = !is_urgent;
    auto snapshot = collect_(reading, false);
    if (!snapshot) return pass_on(snapshot);
    if (ids_of(*snapshot, all_indexes(*snapshot)) != gpu_ids_) return read_health();
    snapshot_ = std::move(*snapshot);
    used_bytes_ = devices_used_bytes(snapshot_);
    assess_use(offers_, snapshot_, settings_);
    return {};
}

bool NodeWatch::has_memory_been_freed() {
    sources::Request glance = thrifty(Needs::device_memory);
    glance.gpus = format_number_list(first_of_each_device(snapshot_));
    const auto snapshot = collect_(glance, false);
    if (!snapshot) return false;
    const std::vector<std::uint64_t> before = std::exchange(used_bytes_, devices_used_bytes(*snapshot));
    return !std::ranges::equal(before, used_bytes_, std::less_equal<>());
}

Result<> NodeWatch::adopt(Result<Snapshot> snapshot) {
    if (!snapshot) return pass_on(snapshot);
    std::vector<std::string> ids = ids_of(*snapshot, all_indexes(*snapshot));
    if (!gpu_ids_.empty() && ids != gpu_ids_ && !snapshot->gpus_complete)
        return fail("the GPUs could not all be listed");
    snapshot_ = std::move(*snapshot);
    used_bytes_ = devices_used_bytes(snapshot_);
    gpu_ids_ = std::move(ids);
    offers_ = assess(snapshot_, settings_, is_survey_);
    return {};
}

} // namespace gpuward::pin
