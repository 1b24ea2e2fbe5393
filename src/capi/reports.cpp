#include "base/text.hpp"
#include "capi/boundary.hpp"
#include "capi/handle.hpp"
#include "health/checker.hpp"
#include "render/check_views.hpp"
#include "render/visibility_view.hpp"
#include "sources/process_view.hpp"

using namespace gpuward;

static Result<health::CheckRequest> check_request_for(const char* checks, unsigned flags) {
    if ((flags & ~unsigned{GPUWARD_CHECK_IDLE}) != 0) return fail_usage("unknown flags {:#x}", flags);
    std::vector<std::string> names;
    for (const std::string_view name : split(checks != nullptr ? checks : "", ',')) names.emplace_back(trim(name));
    const auto named = checks::find_checks(names);
    if (!named) return pass_on(named);
    return health::CheckRequest{checks::checks_to_run(*named, (flags & GPUWARD_CHECK_IDLE) != 0), *named};
}

gpuward_status gpuward_visible_json(gpuward_handle* handle, int pid, char** json) {
    return capi::guarded(handle != nullptr && json != nullptr, [&]() -> Result<> {
        const auto snapshot = handle->collect(pid != 0 ? sources::process_view_needs : sources::visibility_needs);
        if (!snapshot) return pass_on(snapshot);
        const os::Folder& root = handle->origin.root;
        if (pid == 0) {
            const auto view = visibility::explain(sources::describe_machine(*snapshot, root), own_environment());
            return capi::hand_over(render::visibility_json(view), json);
        }
        const auto process = sources::view_process(*snapshot, root, pid);
        return process ? capi::hand_over(render::visibility_json(*process), json) : pass_on(process);
    });
}

gpuward_status gpuward_check_json(gpuward_handle* handle, const char* checks, const char* selectors, unsigned flags,
                                  char** json) {
    return capi::guarded(handle != nullptr && json != nullptr, [&]() -> Result<> {
        auto request = check_request_for(checks, flags);
        if (!request) return pass_on(request);
        auto settings = config::load_settings(std::nullopt);
        if (!settings) return pass_on(settings);
        settings->read_timeout = Seconds(handle->timeout_s.load());
        health::Checker checker(std::move(*settings), std::move(*request));
        const auto report = handle->with_collector([&](sources::Collector& collector) {
            return checker.run(collector, selectors != nullptr ? selectors : "");
        });
        return report ? capi::hand_over(render::report_json(*report), json) : pass_on(report);
    });
}
