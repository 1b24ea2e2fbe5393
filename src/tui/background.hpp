#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "config/settings.hpp"
#include "sources/origin.hpp"
#include "tui/state.hpp"

namespace gpuward::tui {

struct TopRequest {
    sources::Origin origin;
    config::Settings settings;
    std::string selectors; // empty for all GPUs
    Seconds interval{1};
};

/// What the background thread has learnt since it was last asked.
struct Updates {
    std::vector<Result<std::shared_ptr<const timeline::Sample>>> samples;
    std::optional<std::vector<Finding>> findings;
    std::optional<std::pair<ProcessKey, Result<ProcessView>>> visibility;
    std::optional<Notice> notice;
};

/// Does everything that could wait on a GPU or a process, on a thread of its own, so that keys always answer.
class Background {
public:
    /// Forks the collector's worker, so make it before any thread.
    explicit Background(TopRequest request);
    Background(const Background&) = delete;
    Background& operator=(const Background&) = delete;
    /// Does not wait for a reading that hangs.
    ~Background();

    /// Readable while there are updates.
    int descriptor() const;
    Updates take_updates();

    void set_interval(Seconds interval);
    void read_visibility(ChosenProcess chosen);
    void send_signal(ChosenProcess chosen, SignalChoice signal);

private:
    struct Shared;

    std::shared_ptr<Shared> shared_;
    std::thread thread_;
};

} // namespace gpuward::tui
