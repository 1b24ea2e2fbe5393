#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace gpuward::os {

/// Lets one of a user's commands go first to a device while the others wait for its answer, so that a hung device
/// keeps one of their threads and not all of them.
///
/// A turn is a robust mutex in a file that only that user can open, so nobody else can forge one. The kernel frees it
/// when the very thread that holds it ends, in whichever PID namespace.
class ReadTurns : public std::enable_shared_from_this<ReadTurns> {
public:
    struct TurnSlot;
    /// It must end on the thread that took it. An empty one keeps nobody waiting.
    using Turn = std::shared_ptr<TurnSlot>;

    /// Null where the user's file cannot be had or trusted. `root` is the folder given to --root, or empty.
    static std::shared_ptr<ReadTurns> open(const std::string& root);
    explicit ReadTurns(TurnSlot* slots) : slots_(slots) {}

    /// Waits for at most one other read of what `name` names. That may be for ever, but the thread can be killed.
    Turn take(const std::string& name);
    /// Call it often while reads are under way. A turn that is not vouched for is soon passed over, since its process
    /// may be stopped or frozen.
    void vouch_for_slow_reads();

private:
    Turn hold(TurnSlot& slot, std::uint64_t key);

    TurnSlot* slots_; // mapped for the life of the process, because the kernel writes there as a thread ends
    std::mutex mutex_;
    std::vector<TurnSlot*> held_;
};

} // namespace gpuward::os
