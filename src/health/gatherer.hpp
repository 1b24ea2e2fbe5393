#pragma once

#include <memory>

#include "checks/evidence.hpp"
#include "health/checker.hpp"
#include "os/task_pool.hpp"

namespace gpuward::health {

/// Reads the surroundings while the snapshot is being taken. These files can hang too, as on a network file system.
class Gatherer {
public:
    Gatherer(const sources::Origin& origin, const config::Settings& settings, const CheckRequest& request);

    void start();
    /// What has been read by the deadline; the rest says that it is late.
    checks::Surroundings finish();

private:
    struct Shared;
    void submit(std::string key, std::function<void(Shared&)> read);

    sources::Origin origin_;
    Seconds timeout_;
    std::optional<std::string> state_folder_;
    std::optional<std::string> gres_file_; // absent where gres.conf is not wanted
    bool wants_log_ = false;
    std::optional<checks::KernelEvents> saved_log_;

    Deadline deadline_;
    std::shared_ptr<Shared> shared_; // with tasks that may outlive us
    os::TaskPool pool_;
};

} // namespace gpuward::health
