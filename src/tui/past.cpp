#include "tui/past.hpp"

#include <algorithm>

#include "history/reading.hpp"
#include "history/series.hpp"
#include "render/devices.hpp"

namespace gpuward::tui {

struct DeviceParts {
    std::string id;
    std::vector<std::string> gpu_ids{};
    Gpu::Count memory_total_bytes{};
};

struct TraceQuestion {
    ChartPeriod period;
    std::vector<DeviceParts> devices{};
};

static void carry_members(Wire& wire, DeviceParts& device) {
    wire(device.id, device.gpu_ids, device.memory_total_bytes);
}

static void carry_members(Wire& wire, TraceQuestion& question) {
    wire(question.period, question.devices);
}

static void carry_members(Wire& wire, DeviceTraces& traces) {
    wire(traces.busy, traces.memory);
}

namespace {

constexpr std::size_t past_steps = 900;

/// The store has each partition apart. A step is known for the device only where it is for all of them.
DeviceTraces traces_of_device(const DeviceParts& device, std::span<const history::GpuSeries> parts,
                              ChartPeriod period) {
    std::uint64_t recorded_total = 0;
    for (const history::GpuSeries& part : parts) recorded_total += part.memory_total_bytes.value_or(0);
    const auto total = static_cast<double>(device.memory_total_bytes.value_or(recorded_total));
    const auto time_of = [&](std::size_t step) {
        return shifted(period.end, period.span * step / past_steps - period.span);
    };
    DeviceTraces traces;
    for (std::size_t step = 0; step < past_steps; ++step) {
        const auto add = [&](Trace& trace, auto series, double whole) {
            double sum = 0;
            for (const history::GpuSeries& part : parts) {
                if (!(part.*series)[step]) return;
                sum += static_cast<double>(*(part.*series)[step]);
            }
            if (whole > 0) trace.push_back({time_of(step), time_of(step + 1), sum / whole});
        };
        add(traces.busy, &history::GpuSeries::busy_percent, 100.0 * parts.size());
        add(traces.memory, &history::GpuSeries::memory_used_bytes, total);
    }
    return traces;
}

Result<NodeTraces> read_past(const sources::Origin& origin, const TraceQuestion& question) {
    std::vector<NamedGpu> gpus;
    for (const DeviceParts& device : question.devices) {
        for (const std::string& id : device.gpu_ids) gpus.push_back({id});
    }
    const ChartPeriod& period = question.period;
    const auto series = history::read_series(origin, gpus, shifted(period.end, -period.span), period.end, past_steps);
    if (!series) return pass_on(series);
    NodeTraces node;
    std::span rest(*series);
    for (const DeviceParts& device : question.devices) {
        DeviceTraces traces = traces_of_device(device, rest.first(device.gpu_ids.size()), period);
        rest = rest.subspan(device.gpu_ids.size());
        if (!traces.busy.empty() || !traces.memory.empty()) node.emplace(device.id, std::move(traces));
    }
    return node;
}

} // namespace

PastReader::PastReader(const sources::Origin& origin, Seconds read_timeout)
    : patience_(history::time_to_answer(read_timeout)) {
    auto started = os::Worker::start(
        [&](std::string_view question) { return to_wire(read_past(origin, from_wire<TraceQuestion>(question))); }, {},
        "reads the history");
    if (started) {
        worker_.emplace(std::move(*started));
    } else {
        failure_ = started.error();
    }
}

void PastReader::ask(const Snapshot& snapshot, ChartPeriod period) {
    TraceQuestion question{period};
    for (const render::Device& device : render::devices_of(snapshot, all_indexes(snapshot))) {
        DeviceParts parts{.id = device.lead().device_id(), .memory_total_bytes = device.memory_total()};
        for (auto gpu = device.gpus.begin(); gpu != device.gpus.end(); ++gpu) {
            const auto shares_it = [&](const Gpu* other) { return share_memory(**gpu, *other); };
            if (std::none_of(device.gpus.begin(), gpu, shares_it)) parts.gpu_ids.push_back((*gpu)->id());
        }
        question.devices.push_back(std::move(parts));
    }
    due_ = deadline_after(patience_);
    if (worker_) (void)worker_->send(to_wire(question)); // a worker that has ended shows in its answer
}

std::optional<Result<NodeTraces>> PastReader::take_answer() {
    if (!due_) return std::nullopt;
    const bool has_begun = worker_ && worker_->has_answered(Clock::now());
    if (worker_ && !has_begun && Clock::now() < *due_) return std::nullopt;
    due_.reset();
    if (worker_) {
        // Once an answer has begun, the rest of it waits for nothing but the processor.
        const auto answer = worker_->receive(deadline_after(has_begun ? os::reply_allowance : Seconds(0)));
        if (answer) return from_wire<Result<NodeTraces>>(*answer);
        failure_ = answer.error();
        worker_.reset();
    }
    return Result<NodeTraces>(Failure(failure_));
}

} // namespace gpuward::tui
