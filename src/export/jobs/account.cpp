#include "export/jobs/account.hpp"

#include <algorithm>

#include "base/rounding.hpp"
#include "export/workload.hpp"

namespace gpuward::exporter {
namespace {

/// Energy that was measured for less of the time than this would mislead.
constexpr double least_metered_share = 0.9;

AttributeValue text_or_null(const std::string& text) {
    return text.empty() ? AttributeValue() : text;
}

AttributeValue rounded_if(bool known, double number) {
    return known ? rounded(number * 1000) / 1000 : AttributeValue();
}

AttributeValue list_of(const std::set<std::string>& items) {
    return std::vector<std::string>(items.begin(), items.end());
}

} // namespace

void Account::add(const Sighting& sighting, WallTime time, Clock::time_point now) {
    if (!start_) {
        start_ = time;
        first_seen_ = last_seen_ = now;
    }
    const double elapsed = Seconds(now - last_seen_).count();
    std::set<std::string> held, devices;
    for (const auto& [index, gpu] : sighting.gpus) {
        const std::string& id = *held.insert(gpu->id()).first;
        all_gpus_.insert(id);
        if (held_.contains(id)) gpu_seconds_ += elapsed;
        add_load(*gpu);
        const auto [device, is_first_of_device] = devices.insert(gpu->device_id());
        if (!is_first_of_device) continue;
        if (meters_.contains(*device)) device_seconds_ += elapsed;
        add_energy(*gpu, now);
    }
    std::erase_if(meters_, [&](const auto& meter) { return !devices.contains(meter.first); });
    for (const Process* process : sighting.processes) add_owner(*process);
    if (sighting.memory_bytes) peak_memory_ = std::max(peak_memory_.value_or(0), *sighting.memory_bytes);
    sharing_ = std::max(sharing_, sighting.sharing);
    held_ = std::move(held);
    end_ = time;
    last_seen_ = now;
}

void Account::add_owner(const Process& process) {
    if (std::string user = user_of(process); !user.empty()) users_.insert(std::move(user));
    const auto learn = [&](std::string Ownership::* member) {
        if ((owner_.*member).empty()) owner_.*member = process.owner.*member;
    };
    if (owner_.slurm_job.empty()) owner_.slurm_job = Workload::of(process.owner).job_number();
    for (const auto member : {&Ownership::slurm_sluid, &Ownership::pod_uid, &Ownership::pod_name,
                              &Ownership::pod_namespace, &Ownership::container_id}) {
        learn(member);
    }
}

void Account::add_load(const Gpu& gpu) {
    const Reading<double> load = gpu.partition_busy_percent.or_else(gpu.busy_percent);
    if (!load) return;
    load_sum_ += *load;
    peak_load_ = std::max(peak_load_, *load);
    ++load_readings_;
}

/// By the device's counter. Where it has none, or it did not rise (a reset), by the mean of the two power readings.
void Account::add_energy(const Gpu& gpu, Clock::time_point now) {
    std::optional<Meter>& last = meters_[gpu.device_id()];
    if (!gpu.energy_j && !gpu.power_w) return;
    if (last) {
        const double seconds = Seconds(now - last->time).count();
        const bool counted = last->energy_j && gpu.energy_j && *gpu.energy_j > *last->energy_j;
        if (counted || (last->power_w && gpu.power_w)) {
            energy_j_ += counted ? *gpu.energy_j - *last->energy_j : (*last->power_w + *gpu.power_w) / 2 * seconds;
            metered_seconds_ += seconds;
        }
    }
    last = Meter{now, gpu.energy_j, gpu.power_w};
}

Attributes Account::identity() const {
    const bool is_job = Workload::of(owner_).is_trusted_job();
    const bool is_pod = !is_job && !owner_.pod_uid.empty();
    return {{"kind", std::string(is_job   ? "slurm_job"
                                 : is_pod ? "pod"
                                          : "container")},
            {"slurm_job", text_or_null(owner_.slurm_job)},
            {"slurm_sluid", text_or_null(owner_.slurm_sluid)},
            {"pod_uid", text_or_null(owner_.pod_uid)},
            {"pod_name", text_or_null(owner_.pod_name)},
            {"pod_namespace", text_or_null(owner_.pod_namespace)},
            {"container_id", is_job || is_pod ? AttributeValue() : owner_.container_id},
            {"users", list_of(users_)}};
}

LogRecord Account::summary(bool finished) const {
    const bool has_load = sharing_ != Sharing::shared && load_readings_ > 0;
    const bool has_energy = sharing_ != Sharing::shared && metered_seconds_ > 0 &&
                            metered_seconds_ >= least_metered_share * device_seconds_;
    const Attributes figures{
        {"ids", list_of(all_gpus_)},
        {"start", format_time(start_.value_or(end_))},
        {"end", format_time(end_)},
        {"duration_s", rounded_if(true, Seconds(last_seen_ - first_seen_).count())},
        {"gpu_seconds", rounded_if(true, gpu_seconds_)},
        {"mean_busy_percent", rounded_if(has_load, has_load ? load_sum_ / static_cast<double>(load_readings_) : 0)},
        {"peak_busy_percent", rounded_if(has_load, peak_load_)},
        {"peak_memory_bytes", peak_memory_ ? static_cast<std::int64_t>(*peak_memory_) : AttributeValue()},
        {"energy_j", rounded_if(has_energy, energy_j_)},
        {"shared", sharing_ == Sharing::unsure ? AttributeValue() : sharing_ == Sharing::shared},
        {"seen_from_start", seen_from_start_},
        {"finished", finished}};

    const std::string name = Workload::of(owner_).is_trusted_job() ? "job " + Workload::of(owner_).job_id()
                             : !owner_.pod_name.empty() ? "pod " + owner_.pod_namespace + "/" + owner_.pod_name
                             : !owner_.pod_uid.empty()  ? "pod " + owner_.pod_uid
                                                        : "container " + owner_.container_id;
    LogRecord record{.time = end_,
                     .event = "job",
                     .body = fmt::format("{} {} {:.0f} GPU-seconds", name,
                                         finished ? "left the GPUs after" : "has so far used", gpu_seconds_),
                     .attributes = identity()};
    record.attributes.insert(record.attributes.end(), figures.begin(), figures.end());
    return record;
}

} // namespace gpuward::exporter
