#include <atomic>

#include "actions/pin/admission.hpp"
#include "base/json_writer.hpp"
#include "capi/boundary.hpp"
#include "capi/handle.hpp"

using namespace gpuward;

namespace {

/// The process that has a lease or a request. A process does not see its own marks, so it can have only one.
std::atomic<int> process_with_lease{0};

Result<pin::PinRequest> pin_request_for(const gpuward_lease_request& asked) {
    if (asked.count > gpu_limit)
        return fail_usage("{} GPUs are asked for, and the limit is {}", asked.count, gpu_limit);
    pin::PinRequest request{.share = asked.share != 0, .wait = asked.wait != nullptr};
    if (asked.gpus != nullptr) request.selectors = asked.gpus;
    if (asked.count > 0) request.count = asked.count;
    if (asked.min_free != nullptr) {
        const auto bytes = pin::parse_min_free(asked.min_free);
        if (!bytes) return fail_usage("min_free {}", bytes.error().message);
        request.min_free_bytes = *bytes;
    }
    if (request.wait && *asked.wait != '\0') {
        const auto limit = parse_duration(asked.wait);
        if (!limit) return fail_usage("wait {}", limit.error().message);
        request.wait_limit = *limit;
    }
    return request;
}

} // namespace

struct gpuward_lease {
    gpuward_lease(gpuward_handle& handle, const pin::PinRequest& request)
        : node(request, handle.settings_or_defaults(), [&handle](const sources::Request& reading, bool) {
              return handle.with_collector([&](sources::Collector& collector) { return collector.collect(reading); });
          }) {}
    gpuward_lease(const gpuward_lease&) = delete;
    gpuward_lease& operator=(const gpuward_lease&) = delete;

    ~gpuward_lease() {
        admission.reset();
        leases.release();
        if (owner == ::getpid()) process_with_lease = 0;
    }

    Result<> begin(const pin::PinRequest& request, const sources::Origin& origin) {
        auto opened = pin::LeaseClient::open(origin, pin::LeaseClient::Role::host);
        if (!opened) return pass_on(opened);
        leases = std::move(*opened);
        auto begun =
            node.read_afresh().and_then([&] { return pin::Admission::begin(request, node, leases, origin.root); });
        if (!begun) return pass_on(begun);
        admission = std::move(*begun);
        if (auto kept = keep(admission->take()); !kept || plan) return kept;
        if (!request.wait) return admission->refuse();
        return admission->begin_waiting().map([&](std::string line) { waiting_for = std::move(line); });
    }

    Result<> keep(pin::Admission::Step step) {
        if (!step) return pass_on(step);
        if (*step) plan = std::move((*step)->plan);
        return {};
    }

    const int owner = ::getpid();
    pin::NodeWatch node;
    pin::LeaseClient leases{std::nullopt};
    std::unique_ptr<pin::Admission> admission;
    std::string waiting_for;
    std::optional<pin::PinPlan> plan;
};

gpuward_status gpuward_lease_begin(gpuward_handle* handle, const gpuward_lease_request* request,
                                   gpuward_lease** lease) {
    return capi::guarded(handle != nullptr && request != nullptr && lease != nullptr, [&]() -> Result<> {
        *lease = nullptr;
        const auto asked = pin_request_for(*request);
        if (!asked) return pass_on(asked);
        if (const char* runtime = gpuward_started_runtime()) {
            return fail(
                "{} has already started in this process, and has chosen its GPUs for good. Acquire them before "
                "anything uses a GPU, even torch.cuda.is_available(); in a notebook, restart the kernel",
                runtime);
        }
        if (process_with_lease.exchange(::getpid()) == ::getpid())
            return fail("this process already holds or waits for GPUs; release those first");
        auto made = std::make_unique<gpuward_lease>(*handle, *asked);
        return made->begin(*asked, handle->origin).map([&] { *lease = made.release(); });
    });
}

gpuward_status gpuward_lease_wait(gpuward_lease* lease, double seconds, char** json) {
    return capi::guarded(lease != nullptr && json != nullptr, [&]() -> Result<> {
        if (!lease->plan && seconds > 0) {
            const auto kept = lease->keep(lease->admission->wait_until(deadline_after(Seconds(seconds))));
            if (!kept) return kept;
        }
        if (lease->plan) return capi::hand_over(pin::plan_json(*lease->plan, {}), json);
        JsonWriter waiting;
        waiting.begin_object().member("schema", 1).member("waiting", lease->waiting_for);
        return capi::hand_over(waiting.end_object().finish(), json);
    });
}

void gpuward_lease_end(gpuward_lease* lease) {
    delete lease;
}
