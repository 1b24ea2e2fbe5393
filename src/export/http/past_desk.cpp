#include "export/http/past_desk.hpp"

#include <cerrno>

#include "export/http/past_answers.hpp"
#include "export/http/responses.hpp"
#include "model/wire.hpp"

namespace gpuward::exporter {
namespace {

constexpr std::size_t most_waiting_errands = 16;
constexpr Seconds time_for_the_past{8}; // less than a connection has, so that the client learns why
constexpr Seconds look_for_closing_every{0.1};

Failure too_late() {
    return fail("the history did not answer within {} s; its disk may hang, or the period may be too long",
                time_for_the_past.count());
}

int status_for(const Error& error) {
    if (error.is_usage) return 400;
    if (error.system_code == EPERM) return 403;
    return error.system_code == ENOENT ? 404 : 503;
}

} // namespace

struct PastQuestion {
    PastRequest request;
    std::string node; // a snapshot with nothing but GPUs
    std::optional<std::vector<int>> watched;
};

static void carry_members(Wire& wire, PastQuestion& question) {
    PastRequest& request = question.request;
    wire(request.route, request.since, request.until, request.job.kind, request.job.name, question.node,
         question.watched);
}

PastDesk::~PastDesk() {
    {
        const std::lock_guard lock(mutex_);
        is_closing_ = true;
    }
    changed_.notify_one();
    if (thread_.joinable()) thread_.join();
}

void PastDesk::prepare() {
    const std::lock_guard lock(mutex_);
    // A failure shows at the first request, which tries again.
    if (!thread_.joinable()) std::ignore = ready_worker();
}

std::optional<HttpResponse> PastDesk::ask(PastRequest request, std::shared_ptr<const timeline::Sample> sample,
                                          HttpServer::Reply reply) {
    const std::lock_guard lock(mutex_);
    if (waiting_.size() >= most_waiting_errands)
        return refusal(429, fmt::format("{} requests for the past are waiting; try again shortly", waiting_.size()));
    waiting_.push_back({std::move(request), std::move(sample), std::move(reply), deadline_after(time_for_the_past)});
    if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
    changed_.notify_one();
    return std::nullopt;
}

std::optional<PastDesk::Errand> PastDesk::next_errand() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return is_closing_ || !waiting_.empty(); });
    if (is_closing_) return std::nullopt;
    Errand errand = std::move(waiting_.front());
    waiting_.pop_front();
    return errand;
}

void PastDesk::serve() {
    while (const auto errand = next_errand()) {
        auto answer = ask_worker(*errand);
        errand->reply(answer ? json_response(std::move(*answer))
                             : refusal(status_for(answer.error()), answer.error().message));
    }
    worker_.reset();
}

/// A worker that a hung disk keeps from ending gets no successor, so that requests cannot pile them up.
Result<> PastDesk::ready_worker() {
    if (is_worker_dismissed_) {
        if (!worker_->wait_for_end(deadline_after(Seconds(0.25))))
            return fail("the history does not answer; an earlier read of it still hangs");
        worker_.reset();
        is_worker_dismissed_ = false;
    }
    if (worker_) return {};
    const auto answer = [this](std::string_view bytes) {
        const auto question = from_wire<PastQuestion>(bytes);
        return to_wire(
            answer_about_the_past(origin_, question.request, decode_snapshot(question.node), question.watched));
    };
    return os::Worker::start(answer, {}, "reads the history").map([this](os::Worker worker) {
        worker_.emplace(std::move(worker));
    });
}

Result<std::string> PastDesk::ask_worker(const Errand& errand) {
    if (Clock::now() >= errand.deadline) return too_late();
    if (const auto ready = ready_worker(); !ready) return pass_on(ready);
    Snapshot node;
    if (errand.sample) node.gpus = errand.sample->snapshot().gpus;
    PastQuestion question{errand.request, encode_snapshot(node), std::nullopt};
    if (is_selective_) question.watched = errand.sample ? errand.sample->gpus : std::vector<int>();

    const auto answer = worker_->send(to_wire(std::move(question))).and_then([&]() -> Result<std::string> {
        while (!worker_->has_answered(std::min(errand.deadline, deadline_after(look_for_closing_every)))) {
            if (is_closing_ || Clock::now() >= errand.deadline) return too_late();
        }
        return worker_->receive(errand.deadline);
    });
    if (answer) return from_wire<Result<std::string>>(*answer);
    worker_->dismiss();
    is_worker_dismissed_ = true;
    return pass_on(answer);
}

} // namespace gpuward::exporter
