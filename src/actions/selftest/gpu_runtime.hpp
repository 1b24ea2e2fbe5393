#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actions/selftest/kernels/host.hpp"
#include "model/gpu.hpp"
#include "model/selftest.hpp"

namespace gpuward::selftest {

using abi::Address;

inline TrialStop doubt_since(const std::string& why) {
    return {
        .message = "the test itself is in doubt, since " + why,
        .action =
            "See whether another program can use this GPU with the same runtime, and try the vendor's diagnostics."};
}

struct OpenedGpu {
    unsigned units = 1;
    std::string why_no_matrix_units{}; // empty where it has them
    std::uint64_t free_bytes = 0;
};

/// The GPUs that one process tests, numbered from 0. After its first trouble every call does nothing, so a caller
/// need only look at `trouble` before it believes a result.
class GpuRuntime {
public:
    virtual ~GpuRuntime() = default;

    /// Loads the kernels on it, and selects it.
    virtual OpenedGpu open(int gpu) = 0;
    /// For the calls that follow.
    virtual void select(int gpu) = 0;

    /// Having no room is no trouble.
    virtual std::optional<Address> allocate(std::size_t bytes) = 0;
    virtual std::shared_ptr<void> allocate_pinned(std::size_t bytes) = 0;

    // A launch or a copy is sure to be over only after `finish`.
    virtual void launch(const kernels::KernelCall& call) = 0;
    virtual void copy_to_gpu(Address to, const void* from, std::size_t bytes) = 0;
    virtual void copy_from_gpu(void* to, Address from, std::size_t bytes) = 0;
    /// False where the selected GPU cannot reach that one's memory, so that a copy would pass through the host.
    virtual bool reach(int peer) = 0;
    virtual void copy_to_peer(int peer, Address to, Address from, std::size_t bytes) = 0;
    virtual void finish() = 0;

    /// Speeds go by this.
    virtual Seconds clock() const { return Clock::now().time_since_epoch(); }

    const std::optional<TrialStop>& trouble() const { return trouble_; }
    void give_up(TrialStop why) {
        if (!trouble_) trouble_ = std::move(why);
    }
    void doubt(const std::string& why) { give_up(doubt_since(why)); }

private:
    std::optional<TrialStop> trouble_;
};

/// HIP or CUDA's driver, for a process whose environment shows it exactly `gpus`. It cannot be unloaded, and may crash.
std::unique_ptr<GpuRuntime> load_vendor_runtime(std::vector<Gpu> gpus, const std::string& folder);

/// Runs the kernels on the CPU, in a few MiB, by a clock of its own. `flaws` is the text of simulated_flaws_file.
std::unique_ptr<GpuRuntime> make_simulated_runtime(const std::vector<Gpu>& gpus, std::string_view flaws);

} // namespace gpuward::selftest
