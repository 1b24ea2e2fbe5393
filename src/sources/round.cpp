#include "sources/round.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "model/gpu_fields.hpp"
#include "os/task_pool.hpp"
#include "os/worker.hpp"

namespace gpuward::sources {
namespace {

constexpr Seconds follow_up_interval{0.05};

void add_once(std::vector<std::string>& messages, std::string message) {
    if (std::ranges::count(messages, message) == 0) messages.push_back(std::move(message));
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
    std::ranges::stable_sort(order, [](const Gpu* left, const Gpu* right) {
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
      request_(std::move(request)),
      deadline_(deadline_after(request_.timeout)),
      start_deadline_(deadline_after(request_.start_timeout())),
      choice_deadline_(deadline_after(request_.timeout / 2)) {
    snapshot_.needs = request_.needs;
    if (request_.gpus.empty()) gpu_needs_.emplace(request_.needs);
    pool_.begin(request_.single_thread);
    turns_ = pool_.turns();
}

void Round::run(std::string key, Task task, Edit if_late, os::TaskKind kind) {
    const auto lock = os::lock_eagerly(mutex_);
    if (over_) return;
    ++tasks_started_;
    const std::optional<std::size_t> slot = if_late ? std::optional(if_late_.size()) : std::nullopt;
    if (slot) if_late_.push_back(std::move(if_late));
    auto whole = [self = shared_from_this(), task = std::move(task), slot] {
        task(*self);
        if (slot) self->update([&](Snapshot&) { self->if_late_[*slot] = nullptr; });
        ++self->tasks_ended_;
    };
    if (!pool_.submit(std::move(key), std::move(whole), kind)) ++tasks_ended_;
}

void Round::run_if_quick(std::string key, Task task) {
    const auto lock = os::lock_eagerly(mutex_);
    if (over_) return;
    quick_deadline_ = deadline_after(request_.timeout / 10);
    pool_.submit(std::move(key), [self = shared_from_this(), task = std::move(task)] { task(*self); });
}

void Round::while_starting(const std::function<void()>& start) {
    update([&](Snapshot&) { ++starting_; });
    const Deadline quick = deadline_after(request_.timeout / 10); // a start that ends by then extends nothing
    start();
    update([&](Snapshot&) {
        --starting_;
        if (Clock::now() > quick) deadline_after_starts_ = deadline_after(request_.timeout);
    });
}

os::ReadTurns::Turn Round::take_turn(const std::string& name) const {
    return turns_ ? turns_->take(name) : nullptr;
}

os::ReadTurns::Turn Round::take_turn(const Gpu& gpu, Needs needs) const {
    return turns_ && gpu.pci && needs != GpuNeeds::for_listing(request_) ? take_turn(gpu.device_id()) : nullptr;
}

void Round::read_device(std::vector<Gpu> announced, DeviceRead read, std::string key) {
    if (announced.empty()) return;
    if (key.empty()) key = announced.front().device_id();
    std::size_t slot = 0;
    update([&](Snapshot&) {
        slot = devices_.size();
        devices_.push_back(std::move(announced));
    });
    if (request_.gpus.empty()) return start_read(slot, std::move(key), std::move(read), GpuNeeds(request_.needs));

    const Needs identity = GpuNeeds::for_listing(request_);
    const auto read_the_rest = [=](Round& round, const GpuNeeds& needs) {
        bool has_more = false;
        round.update([&](Snapshot&) { has_more = needs.of_device(round.devices_[slot]) != identity; });
        if (has_more) round.start_read(slot, key, read, needs);
    };
    start_read(slot, key, read, GpuNeeds(identity),
               [read_the_rest](Round& round) { round.once_chosen(read_the_rest); });
}

void Round::start_read(std::size_t slot, std::string key, DeviceRead read, GpuNeeds needs, Task then) {
    const auto task = [slot, read = std::move(read), needs = std::move(needs), then = std::move(then)](Round& round) {
        std::vector<Gpu> gpus;
        round.update([&](Snapshot&) { gpus = round.devices_[slot]; });
        if (gpus.empty()) return;
        read(round, needs, gpus, [&] { round.update([&](Snapshot&) { round.devices_[slot] = gpus; }); });
        round.update([&](Snapshot&) { round.devices_[slot].swap(gpus); });
        if (then) then(round);
    };
    const auto if_late = [this, slot](Snapshot& snapshot) {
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
    };
    run(std::move(key), task, if_late, os::TaskKind::waiting);
}

void Round::add_gpus(std::vector<Gpu> gpus) {
    update([&](Snapshot&) { devices_.push_back(std::move(gpus)); });
}

void Round::once_chosen(const WithNeeds& start) {
    const GpuNeeds* needs = nullptr;
    update([&](Snapshot&) {
        if (gpu_needs_) needs = &*gpu_needs_;
        if (!needs) once_chosen_.push_back(start);
    });
    if (needs) start(*this, *needs);
}

void Round::follow_up(Task phase) {
    update([&](Snapshot&) { follow_ups_.push_back(std::move(phase)); });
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

/// Selectors can only be applied to the whole list. While a source or a device may still add to it they wait, and if
/// that takes half of the time, every GPU is read.
void Round::choose_gpus(bool tasks_ended) {
    std::unique_lock lock(mutex_);
    if (gpu_needs_) return;
    const bool all_listed = std::ranges::none_of(if_late_, [](const Edit& edit) { return edit != nullptr; });
    if (all_listed) {
        auto listed = devices_;
        gpu_needs_.emplace(request_, in_index_order(listed), root_);
    } else if (tasks_ended || Clock::now() >= choice_deadline_) {
        gpu_needs_.emplace(request_.needs);
    } else {
        return;
    }
    const std::vector<WithNeeds> waiting = std::move(once_chosen_);
    lock.unlock();
    for (const WithNeeds& start : waiting) once_chosen(start);
}

bool Round::waits_only_for_extras() {
    const std::lock_guard lock(mutex_);
    return tasks_ended_ == tasks_started_ && Clock::now() >= quick_deadline_;
}

/// Returns whether every task has ended and no later phase has any more to start.
bool Round::run_phases(Deadline until) {
    while (true) {
        const bool tasks_ended =
            pool_.wait(std::min(until, deadline_after(follow_up_interval))) || waits_only_for_extras();
        std::size_t started_before = 0;
        std::vector<Task> phases;
        update([&](Snapshot&) {
            started_before = tasks_started_;
            phases = follow_ups_;
        });
        choose_gpus(tasks_ended);
        for (const Task& phase : phases) phase(*this);
        const std::lock_guard lock(mutex_);
        if (tasks_ended && tasks_started_ == started_before) return true;
        if (Clock::now() >= until) return false;
    }
}

void Round::wait_for_tasks() {
    for (Deadline until = deadline_; !run_phases(until); os::ask_for_more_time()) {
        update(
            [&](Snapshot&) { until = std::max(deadline_after_starts_, starting_ > 0 ? start_deadline_ : deadline_); });
        if (until <= Clock::now()) return;
        // The program waits for its worker one timeout at a time, so more time must be asked for before that is over.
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
    for (Gpu& gpu : snapshot_.gpus) {
        if (gpu_needs_) gpu_needs_->mark_left_out(gpu);
    }
    for (const Edit& edit : std::exchange(at_end_, {})) edit(snapshot_);
    return std::move(snapshot_);
}

} // namespace gpuward::sources
