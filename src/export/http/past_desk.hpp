#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "export/http/past_request.hpp"
#include "export/http/server.hpp"
#include "os/worker.hpp"
#include "timeline/sample.hpp"

namespace gpuward::exporter {

/// Takes requests for the past to a worker, one at a time, so that a store that hangs holds up nothing else.
/// Its thread starts with the first request.
class PastDesk {
public:
    PastDesk(sources::Origin origin, bool is_selective) : origin_(std::move(origin)), is_selective_(is_selective) {}
    ~PastDesk();

    /// Forks the worker. Call it before any thread starts, so that the worker inherits no lock that one of them holds.
    void prepare();
    /// Returns a refusal where too many are waiting. Otherwise `reply` is called within 8 s. `sample` gives the GPUs
    /// their numbers, and is null where there has been none.
    std::optional<HttpResponse> ask(PastRequest request, std::shared_ptr<const timeline::Sample> sample,
                                    HttpServer::Reply reply);

private:
    struct Errand {
        PastRequest request;
        std::shared_ptr<const timeline::Sample> sample;
        HttpServer::Reply reply;
        Deadline deadline;
    };

    void serve();
    std::optional<Errand> next_errand();
    Result<std::string> ask_worker(const Errand& errand);
    Result<> ready_worker();

    const sources::Origin origin_;
    const bool is_selective_;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<Errand> waiting_;
    std::atomic<bool> is_closing_ = false;
    std::optional<os::Worker> worker_; // once the thread runs, only it uses this and the next
    bool is_worker_dismissed_ = false;
    std::thread thread_;
};

} // namespace gpuward::exporter
