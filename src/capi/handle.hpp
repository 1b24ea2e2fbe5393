#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "config/settings.hpp"
#include "gpuward/gpuward.h"
#include "sources/collector.hpp"

struct gpuward_handle {
    explicit gpuward_handle(gpuward::sources::Origin from);
    gpuward_handle(const gpuward_handle&) = delete;
    gpuward_handle& operator=(const gpuward_handle&) = delete;
    ~gpuward_handle();

    /// Calls take turns at the collector, so that a hung GPU never has more than one read outstanding.
    template <class Use>
    auto with_collector(Use use) {
        Reader& current = reader();
        const std::lock_guard lock(current.turn);
        return use(current.collector);
    }

    gpuward::Result<gpuward::Snapshot> collect(gpuward::Needs needs);
    /// A user cannot mend the node's config file, so a fault in it must not keep them from every GPU.
    gpuward::config::Settings settings_or_defaults() const;

    const gpuward::sources::Origin origin;
    std::atomic<double> timeout_s{gpuward::sources::Request().timeout.count()};

private:
    /// Belongs to one process. A child that the host forked has none of its threads, and so makes its own.
    struct Reader {
        gpuward::sources::Collector collector;
        std::mutex turn{};
        int pid = ::getpid();
    };

    Reader& reader();

    std::atomic<Reader*> reader_{nullptr};
};
