#include "sources/round.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "model/gpu_fields.hpp"
#include "os/eager_lock.hpp"
#include "os/task_pool.hpp"
#include "os/worker.hpp"

namespace gpuward::sources {
namespace {

void add_once(std::vector<std::string>& messages, std::string message) {
    if (std::find(messages.begin(), messages.end(), message) == messages.end()) messages.push_back(std::move(message));
}

/// NVML counts in PCI order too, so a GPU that would not tell its address still has its place among the others.
void place_by_nvml_index(std::vector<Gpu*>& order) {
    for (auto unplaced = order.begin(); unplaced != order.end(); ++unplaced) {
        if ((*unplaced)->pci || (*unplaced)->source != GpuSource::nvml) continue;
        const auto comes_after = [&](const Gpu* other) {
            return other->source == GpuSource::nvml && *other->vendor_index > *(*unplaced)->vendor_index;
        };
        std::rotate(std::find_if(order.begin(), unplaced, comes_after), unplaced, unplaced + 1);
    }
}

/// PCI order, then by partition; GPUs without an address follow, as their source listed them.
std::vector<Gpu> in_index_order(std::vector<std::vector<Gpu>>& devices) {
    std::vector<Gpu*> order;
    for (auto& device : devices) {
        for (Gpu& gpu : device) order.push_back(&gpu);
    }
    std::stable_sort(order.begin(), order.end(), [](const Gpu* left, const Gpu* right) {
        if (!left->pci || !right->pci) return left->pci.has_value() && !right->pci;
        return std::tie(*left->pci, left->partition) < std::tie(*right->pci, right->partition);
    });
    place_by_nvml_index(order);
    std::vector<Gpu> gpus;
    gpus.reserve(order.size());
    std::array<int, 3> of_vendor{};
    for (Gpu* gpu : order) {
        gpu->index = static_cast<int>(gpus.size());
        gpu->vendor_index = gpu->vendor_index.value_or(of_vendor[static_cast<int>(gpu->vendor)]++);
        gpus.push_back(std::move(*gpu));
    }
    return gpus;
}

} // namespace

Round::Round(os::TaskPool& pool, os::Folder root, Request request)
    : pool_(pool),
      root_(std::move(root)),
      request_(request),
      deadline_(deadline_after(request.timeout)),
      start_deadline_(deadline_after(request.start_timeout())) {
    snapshot_.needs = request.needs;
    // Nobody waits for one sample of a long run, but its cost adds up.
    pool_.begin(request.remember_for > Seconds(0));
}

void Round::run(std::string key, Task task, Edit if_late) {
    const auto lock = os::lock_eagerly(mutex_);
    if (over_) return;
    const std::optional<std::size_t> slot = if_late ? std::optional(if_late_.size()) : std::nullopt;
    if (slot) if_late_.push_back(std::move(if_late));
    pool_.submit(std::move(key), [self = shared_from_this(), task = std::move(task), slot] {
        task(*self);
        if (slot) self->update([&](Snapshot&) { self->if_late_[*slot] = nullptr; });
    });
}

void Round::while_starting(const std::function<void()>& start) {
    update([&](Snapshot&) { ++starting_; });
    start();
    update([&](Snapshot&) {
        --starting_;
        deadline_after_starts_ = deadline_after(request_.timeout);
    });
}

void Round::read_device(std::vector<Gpu> announced, DeviceRead read, std::string key) {
    if (announced.empty()) return;
    if (key.empty()) key = announced.front().device_id();
    std::size_t slot = 0;
    update([&](Snapshot&) {
        slot = devices_.size();
        devices_.push_back(std::move(announced));
    });
    const auto task = [slot, read = std::move(read)](Round& round) {
        std::vector<Gpu> gpus;
        round.update([&](Snapshot&) { gpus = round.devices_[slot]; });
        if (gpus.empty()) return;
        read(round, gpus, [&] { round.update([&](Snapshot&) { round.devices_[slot] = gpus; }); });
        round.update([&](Snapshot&) { round.devices_[slot].swap(gpus); });
    };
    run(std::move(key), task, [this, slot](Snapshot& snapshot) {
        const std::string id = devices_[slot].front().device_id();
        const std::string trouble = devices_[slot].front().trouble;
        snapshot.errors.push_back(trouble.empty()
                                      ? fmt::format("GPU {} did not answer within {} s", id, request_.timeout.count())
                                      : fmt::format("GPU {}: {}", id, trouble));
        for (Gpu& gpu : devices_[slot]) {
            gpu.state = GpuState::unresponsive;
            if (trouble.empty()) gpu.trouble = fmt::format("no answer within {:g} s", request_.timeout.count());
            mark_unread(gpu, without(all_gpu_needs, Needs::runtime_index), Missing::timeout);
        }
    });
}

void Round::add_gpus(std::vector<Gpu> gpus) {
    update([&](Snapshot&) { devices_.push_back(std::move(gpus)); });
}

void Round::update(const Edit& edit) {
    const auto lock = os::lock_eagerly(mutex_);
    if (!over_) edit(snapshot_);
}

void Round::at_end(Edit edit) {
    update([&](Snapshot&) { at_end_.push_back(std::move(edit)); });
}

void Round::report_error(std::string message) {
    update([&](Snapshot& snapshot) { add_once(snapshot.errors, std::move(message)); });
}

void Round::report_failure(std::string message) {
    update([&](Snapshot& snapshot) {
        snapshot.gpus_complete = false;
        add_once(snapshot.errors, std::move(message));
    });
}

void Round::report_fault(const std::string& message) {
    report_failure(message);
    update([&](Snapshot& snapshot) { add_once(snapshot.faults, message); });
}

void Round::note(std::string message) {
    update([&](Snapshot& snapshot) { add_once(snapshot.notes, std::move(message)); });
}

void Round::wait_for_tasks() {
    for (Deadline until = deadline_; !pool_.wait(until); os::ask_for_more_time()) {
        update(
            [&](Snapshot&) { until = std::max(deadline_after_starts_, starting_ > 0 ? start_deadline_ : deadline_); });
        if (until <= Clock::now()) return;
        // Whoever waits for this worker allows it one timeout at a time.
        until = std::min(until, deadline_after(request_.timeout));
    }
}

Snapshot Round::finish() {
    wait_for_tasks();
    update([&](Snapshot&) { over_ = true; });
    pool_.abandon();
    for (const Edit& edit : std::exchange(if_late_, {})) {
        if (edit) edit(snapshot_);
    }
    devices_.push_back(std::move(snapshot_.gpus));
    snapshot_.gpus = in_index_order(devices_);
    for (const Edit& edit : std::exchange(at_end_, {})) edit(snapshot_);
    return std::move(snapshot_);
}

} // namespace gpuward::sources
