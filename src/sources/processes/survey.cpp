#include "sources/processes/survey.hpp"

namespace gpuward::sources {

Survey::Survey(const Request& request, std::shared_ptr<UserNames> names, std::shared_ptr<const ProcessCache> earlier)
    : needs(request.needs),
      cache_lifetime(request.cache_lifetime),
      users(std::move(names)),
      cache(std::move(earlier)) {}

void Survey::open_proc(const os::Folder& root) {
    std::call_once(proc_opened_, [&] {
        if (!wants(all_process_needs)) return;
        proc = look_at_proc(root);
        if (wants_identity()) uptime_s = proc.uptime_s();
        with_evidence([&](ProcessEvidence& evidence) {
            evidence.shows_host_pids = proc.shows_host_pids;
            evidence.shows_our_pids = proc.shows_our_pids;
        });
    });
}

bool Survey::claim(const std::string& work) {
    const auto lock = os::lock_eagerly(mutex_);
    return claimed_.insert(work).second;
}

ProcessEvidence Survey::take_evidence() {
    const std::lock_guard lock(mutex_);
    is_over_ = true;
    return std::move(evidence_);
}

} // namespace gpuward::sources
