#include <algorithm>
#include <array>
#include <cstring>

#include "actions/selftest/gpu_runtime.hpp"
#include "base/text.hpp"

namespace gpuward::selftest {
namespace {

using kernels::Bits;
using kernels::Kernel;

constexpr std::size_t simulated_memory = 4 * MiB;
constexpr std::size_t smallest_corrupted_copy = 256 * KiB;
constexpr Bits stuck_word = 0x54981, stuck_bit = 1U << 17;
constexpr unsigned faulty_unit = 2;

// Made-up speeds, in bytes or operations a second.
constexpr std::array<double, kernels::kernel_count> kernel_speeds{1.3e12, 1.3e12, 9e12, 20e12, 19e12, 160e12};
constexpr double host_link_speed = 26e9, peer_link_speed = 40e9;

class SimulatedRuntime final : public GpuRuntime {
public:
    SimulatedRuntime(const std::vector<Gpu>& gpus, std::string_view flaws) {
        for (const Gpu& gpu : gpus) {
            SimulatedGpu& simulated = gpus_.emplace_back(SimulatedGpu{.index = gpu.index});
            for (std::string_view line : split_lines(flaws)) {
                if (take_word(line) == gpu.device_id()) simulated.flaws.emplace_back(take_word(line));
            }
        }
    }

    OpenedGpu open(int gpu) override {
        select(gpu);
        return {.units = kernels::host_units, .free_bytes = simulated_memory};
    }

    void select(int gpu) override { selected_ = &gpus_[gpu]; }

    std::optional<Address> allocate(std::size_t bytes) override {
        return address_of(memory_.emplace_back(allocate_pinned(bytes)).get());
    }

    std::shared_ptr<void> allocate_pinned(std::size_t bytes) override {
        return std::shared_ptr<kernels::Pair[]>(new kernels::Pair[bytes / sizeof(kernels::Pair) + 1]());
    }

    void launch(const kernels::KernelCall& call) override {
        const bool computes = call.kernel != Kernel::fill && call.kernel != Kernel::verify;
        if (computes && !was_computing_) ++load_steps_;
        was_computing_ = computes;
        // Its power supply gives way only where the load keeps changing.
        const bool errs = computes && (selected_->has("compute-test") || (selected_->has("stress") && load_steps_ > 1));
        kernels::KernelCall mistaken = call;
        mistaken.seed ^= 1;
        for (unsigned group = 0; group < call.groups; ++group) {
            for (unsigned lane = 0; lane < kernels::group_size; ++lane) {
                const bool is_faulty = errs && kernels::own_unit(group) == faulty_unit && lane == selected_->place();
                kernels::run_lane(is_faulty ? mistaken : call, group, lane);
            }
        }
        const Bits word = stuck_word + selected_->place() - call.first;
        if (call.kernel == Kernel::fill && selected_->has("memory-test") &&
            word < Bits{call.groups} * kernels::tile_words)
            pointer_to<Bits>(call.data)[word] |= stuck_bit;
        spend(kernels::work_of_group(call.kernel) * call.groups * static_cast<double>(computes ? call.form : 1),
              kernel_speeds[static_cast<std::size_t>(call.kernel)]);
    }

    void copy_to_gpu(Address to, const void* from, std::size_t bytes) override {
        copy(pointer_to<char>(to), from, bytes, host_link_speed, selected_->has("host-copy"));
    }

    void copy_from_gpu(void* to, Address from, std::size_t bytes) override {
        copy(static_cast<char*>(to), pointer_to<char>(from), bytes, host_link_speed, false);
    }

    bool reach(int /*peer*/) override { return true; }

    void copy_to_peer(int peer, Address to, Address from, std::size_t bytes) override {
        copy(pointer_to<char>(to), pointer_to<char>(from), bytes, peer_link_speed,
             selected_->has("peer-copy") || gpus_[peer].has("peer-copy"));
    }

    void finish() override {}

    Seconds clock() const override { return clock_; }

private:
    struct SimulatedGpu {
        int index = 0;
        std::vector<std::string> flaws{};

        bool has(std::string_view flaw) const { return std::ranges::count(flaws, flaw) > 0; }
        /// No two GPUs break in just the same place.
        unsigned place() const { return index % kernels::group_size; }
    };

    void copy(char* to, const void* from, std::size_t bytes, double speed, bool corrupts) {
        std::memcpy(to, from, bytes);
        if (corrupts && bytes >= smallest_corrupted_copy) to[bytes / 2 + selected_->place()] ^= 4;
        spend(static_cast<double>(bytes), speed);
    }

    void spend(double work, double speed) {
        const double variation = 1 + 0.005 * static_cast<double>(kernels::scrambled(selected_->index) % 5);
        clock_ += Seconds(work / speed * (selected_->has("slow") ? 2 : variation));
    }

    std::vector<SimulatedGpu> gpus_;
    SimulatedGpu* selected_ = nullptr;
    std::vector<std::shared_ptr<void>> memory_;
    Seconds clock_{0};
    bool was_computing_ = false;
    int load_steps_ = 0;
};

} // namespace

std::unique_ptr<GpuRuntime> make_simulated_runtime(const std::vector<Gpu>& gpus, std::string_view flaws) {
    return std::make_unique<SimulatedRuntime>(gpus, flaws);
}

} // namespace gpuward::selftest
