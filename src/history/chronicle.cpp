#include "history/chronicle.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "checks/readiness.hpp"
#include "history/moment.hpp"

namespace gpuward::history {
namespace {

/// A GPU that hangs delays one sample by this much, and that is no gap.
constexpr Seconds usual_delay{10};

std::vector<RecordedGpu> recorded_gpus(const timeline::Sample& sample, const std::optional<Recording>& before) {
    return mapped(sample.snapshot().gpus, [&](const Gpu& gpu) {
        RecordedGpu recorded{gpu.id(), gpu.index};
        if (gpu.memory_total_bytes) {
            recorded.memory_total_bytes = *gpu.memory_total_bytes;
        } else if (before && std::cmp_less(gpu.index, before->gpus.size()) &&
                   before->gpus[gpu.index].id == recorded.id) {
            recorded.memory_total_bytes = before->gpus[gpu.index].memory_total_bytes;
        }
        recorded.sees_all = std::ranges::binary_search(sample.gpus, gpu.index) &&
                            checks::compute_processes_known(sample.snapshot(), gpu, {});
        return recorded;
    });
}

void put_recording(Batch& batch, const Recording& recording) {
    if (!batch.recordings.empty() && batch.recordings.back().id == recording.id) batch.recordings.pop_back();
    batch.recordings.push_back(recording);
}

void append(std::vector<Stretch>& list, std::vector<Stretch> more) {
    std::ranges::move(more, std::back_inserter(list));
}

} // namespace

bool Chronicle::add(const timeline::Sample& sample, Seconds interval, Seconds next_within, Batch& batch) {
    const Seconds since_last = recording_ ? Seconds(sample.time - recording_->end) : interval;
    const bool follows = recording_ && !std::exchange(is_broken_, false) && !sample.clock_was_set &&
                         since_last <= 2 * std::max(interval, interval_) + usual_delay;
    interval_ = interval;
    std::vector<RecordedGpu> gpus = recorded_gpus(sample, recording_);
    if (!follows || gpus != recording_->gpus) {
        // What the time since the last sample held is known as well as it was then.
        if (follows) recording_->end = sample.time;
        end_recording(batch);
        recording_ = {.id = new_stretch_id(sample.time), .start = sample.time, .gpus = std::move(gpus)};
    }
    recording_->end = sample.time;
    recording_->next_within = next_within;
    put_recording(batch, *recording_);

    const std::size_t closed_before = batch.closed.size();
    append(batch.closed, ledger_.observe(sample));
    append(batch.closed, allocations_.observe(sample));
    batch.open = ledger_.open_stretches();
    append(batch.open, allocations_.open_stretches());

    Frame frame{recording_->id, sample.time, sample.time, follows ? since_last : std::min(interval, usual_delay)};
    frame.gpus.resize(recording_->gpus.size());
    for (const Gpu* gpu : sample.selected_gpus()) frame.gpus[gpu->index] = frame_of(*gpu);
    frame.shares = ledger_.shares();
    batch.frames.push_back(std::move(frame));
    return batch.closed.size() > closed_before || std::ranges::count(batch.open, sample.time, &Stretch::start) > 0;
}

void Chronicle::note_failed_sample() {
    ledger_.note_failed_sample();
    is_broken_ = recording_.has_value();
}

void Chronicle::end_recording(Batch& batch) {
    if (!recording_) return;
    recording_->next_within = {};
    put_recording(batch, *std::exchange(recording_, std::nullopt));
}

void Chronicle::end(Batch& batch) {
    end_recording(batch);
    append(batch.closed, ledger_.close_all());
    append(batch.closed, allocations_.close_all());
    ledger_.note_failed_sample();
    batch.open.clear();
}

} // namespace gpuward::history
