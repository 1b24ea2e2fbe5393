#pragma once

#include <pthread.h>

#include <memory>
#include <string>
#include <vector>

#include "os/fd.hpp"
#include "os/read_turns.hpp"

namespace gpuward::os {

/// Keeps one command after another from each leaving a thread in a hung driver.
///
/// A reader that stalls names its thread after what it reads, and takes a lock that lasts until its last thread ends.
/// Anyone can take that lock, so it only says that /proc is worth a look. What counts is a thread of that name in
/// state D, in a reader of root's or ours that has already been killed.
///
/// That misses readers that are still running, and those in other PID namespaces. So a second lock says that a command
/// is reading, and one that meets it takes turns. A command that is alone needs no file for that, and makes none.
class StuckReaders {
public:
    /// Knows of none, and tells nobody.
    StuckReaders() = default;
    /// `root` is the folder given to --root, or empty for this machine.
    explicit StuckReaders(const std::string& root) : root_(root), meeting_place_(root + "/sys/class") {}

    /// Begins a spell of reading, and refreshes what `holds` and `turns` say.
    void look();
    /// Ends the spell. Call it only once no read is under way.
    void rest();
    /// Null until another command has been met.
    const std::shared_ptr<ReadTurns>& turns() const { return turns_; }
    bool holds(const std::string& key) const;

    void announce(pthread_t thread, const std::string& key);
    static void withdraw(pthread_t thread);

private:
    std::string thread_name(const std::string& key) const;

    std::string root_, meeting_place_;
    Fd place_;
    std::vector<std::string> stuck_names_;
    std::shared_ptr<ReadTurns> turns_;
};

} // namespace gpuward::os
