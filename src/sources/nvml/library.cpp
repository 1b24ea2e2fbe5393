#include <dlfcn.h>

#include <atomic>

#include "sources/nvml/backend.hpp"
#include "sources/nvml/calls.hpp"

namespace gpuward::sources::nvml {
namespace {

/// A library may export a version that its driver does not implement.
bool older_version_may_work(int code) {
    return code == status::function_not_found || code == status::argument_version_mismatch ||
           code == status::not_supported || code == status::deprecated;
}

// The library is never unloaded: it starts threads of its own.
class Library final : public Backend {
public:
    ~Library() override { stop(); }

    Answer ask(const Target& target, Question question) override {
        if (question.topic == Topic::start) return start();
        Answer answer = call_newest(target, question);
        // The driver was unloaded under us, so the next round starts afresh.
        if (answer.status == status::uninitialized || answer.status == status::driver_not_loaded) stale_ = true;
        return answer;
    }

private:
    Answer start() {
        if (stale_.exchange(false)) stop();
        if (started_) return {status::success};
        if (!library_) library_ = ::dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
        if (!library_) return {status::library_not_found};
        Answer answer = call_newest({}, {Topic::start});
        started_ = answer.status == status::success;
        return answer;
    }

    void stop() {
        if (!started_.exchange(false)) return;
        if (void* shutdown = ::dlsym(library_, "nvmlShutdown")) reinterpret_cast<int (*)()>(shutdown)();
    }

    Answer call_newest(const Target& target, Question question) const {
        Answer answer{status::function_not_found};
        for (const Call& candidate : calls()) {
            void* function = candidate.topic == question.topic ? ::dlsym(library_, candidate.symbol) : nullptr;
            if (!function) continue;
            answer = candidate.invoke(function, target, question);
            if (!older_version_may_work(answer.status)) break;
        }
        return answer ? answer : Answer{answer.status};
    }

    std::atomic<void*> library_ = nullptr;
    std::atomic<bool> started_ = false;
    std::atomic<bool> stale_ = false;
};

} // namespace

std::shared_ptr<Backend> make_library() {
    return std::make_shared<Library>();
}

} // namespace gpuward::sources::nvml
