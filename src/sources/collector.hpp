#pragma once

#include <memory>

#include "base/result.hpp"
#include "model/snapshot.hpp"
#include "sources/origin.hpp"
#include "sources/round.hpp"

namespace gpuward::sources {

enum class Isolation : std::uint8_t {
    worker,  // a forked process, so that the program can end while a read hangs
    threads, // never forks: for the library
};

/// Takes snapshots, each by its deadline. Keep one for a run of samples: it remembers what is costly to learn again,
/// and never starts a second read on a device that hangs. Not thread-safe.
class Collector {
public:
    /// Forks the worker at once, so make it before starting threads.
    explicit Collector(Origin origin, Isolation isolation = Isolation::worker);
    Collector(Collector&&) noexcept;
    Collector& operator=(Collector&&) noexcept;
    ~Collector();

    /// A node with no GPU is a snapshot with none. It fails only where there is no answer at all.
    /// After the `last` one the worker ends while the caller is still busy with the answer.
    Result<Snapshot> collect(const Request& request, bool last = false);

    const Origin& origin() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace gpuward::sources
