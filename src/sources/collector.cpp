#include "sources/collector.hpp"

#include "base/wire.hpp"
#include "model/wire.hpp"
#include "os/worker.hpp"
#include "sources/reader.hpp"
#include "sources/runtime_view.hpp"

namespace gpuward::sources {
namespace {

Result<Snapshot> within_limits(Snapshot snapshot) {
    if (snapshot.gpus.size() > gpu_limit) {
        return fail("this node has {} GPUs, and the limit is {}", snapshot.gpus.size(), gpu_limit);
    }
    if (snapshot.processes.size() > process_limit) {
        return fail("this node has {} GPU processes, and the limit is {}", snapshot.processes.size(), process_limit);
    }
    return snapshot;
}

} // namespace

static void carry_members(Wire& wire, Request& request) {
    wire(request.needs, request.timeout, request.cache_lifetime, request.single_thread, request.gpus,
         request.needs_of_others, request.gres_file, request.lists_gpus, request.remembers);
}

struct Collector::State {
    Origin origin;
    Isolation isolation;
    std::optional<Reader> reader; // in the worker, where there is one
    std::optional<os::Worker> worker;

    Snapshot read_here(const Request& request) {
        if (!reader) {
            const bool has_real_files = origin.root.is_machine() || !origin.folder.empty();
            const bool is_shared = isolation == Isolation::worker && has_real_files;
            reader.emplace(origin, is_shared ? os::StuckReaders(origin.folder) : os::StuckReaders());
        }
        return reader->read(request);
    }

    Result<> start_worker() {
        const auto answer = [this](std::string_view question) {
            return encode_snapshot(read_here(from_wire<Request>(question)));
        };
        auto started = os::Worker::start(answer, {origin.root.tree_descriptor()});
        if (!started) return pass_on(started);
        worker.emplace(std::move(*started));
        return {};
    }

    Result<Snapshot> read_in_worker(const Request& request, bool last) {
        if (const auto started = worker ? Result<>() : start_worker(); !started) return pass_on(started);
        const auto answer = worker->ask(to_wire(request), deadline_after(request.timeout + os::reply_allowance), last);
        if (answer) return decode_snapshot(*answer);
        worker.reset();
        return pass_on(answer);
    }
};

Collector::Collector(Origin origin, Isolation isolation) : state_(std::make_unique<State>()) {
    state_->origin = std::move(origin);
    state_->isolation = isolation;
    // A failure shows at the first sample, which tries again.
    if (isolation == Isolation::worker) (void)state_->start_worker();
}

Collector::Collector(Collector&&) noexcept = default;
Collector& Collector::operator=(Collector&&) noexcept = default;
Collector::~Collector() = default;

const Origin& Collector::origin() const {
    return state_->origin;
}

Result<Snapshot> Collector::collect(const Request& request, bool last) {
    Result<Snapshot> snapshot =
        state_->isolation == Isolation::worker ? state_->read_in_worker(request, last) : state_->read_here(request);
    if (!snapshot) return snapshot;
    if (wants_any(request.needs, Needs::runtime_index)) {
        number_for_runtimes(*snapshot, state_->origin.root, own_environment());
    }
    return within_limits(std::move(*snapshot));
}

} // namespace gpuward::sources
