#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>

#include "model/snapshot.hpp"
#include "os/folder.hpp"

namespace gpuward::sources {

struct Request {
    Needs needs = Needs::nothing;
    Seconds timeout{5};
    /// How long a run of samples may reuse who each process is, and which processes hold descriptors of a GPU.
    Seconds cache_lifetime{0};
    /// Slower, but it takes less CPU time. For samples that nobody is waiting for.
    bool single_thread = false;

    /// Selectors, as --gpus takes them, of the GPUs that `needs` is for; empty for all. `needs` must include their
    /// selector_needs. The other GPUs are listed with their identity, and their readings are Missing::unread.
    std::string gpus{};
    /// The part of `needs` that is read of the other GPUs too, so that devices can be compared. Of their partitions,
    /// only each device's first has its peers read.
    Needs needs_of_others = Needs::nothing;

    /// For Needs::gres; empty for Slurm's usual places.
    std::string gres_file{};
    /// False leaves every driver alone, and reads only what is about the node as a whole.
    bool lists_gpus = true;

    /// With Needs::past, whether what the snapshot newly shows is also written to the store, if the caller may.
    bool remembers = false;

    /// For a driver that first has to start its GPUs. By default it is 40 s, which fits within a Slurm hook's minute.
    Seconds start_timeout() const { return 8 * timeout; }
};

/// What is to be read of each GPU.
class GpuNeeds {
public:
    /// The same of every GPU.
    explicit GpuNeeds(Needs of_all) : of_chosen_(of_all) {}
    /// Applies the request's selectors to a complete list of GPUs. Where they are wrong, every GPU counts as chosen,
    /// and it is for the caller to report that.
    GpuNeeds(const Request& request, std::vector<Gpu> listed, const os::Folder& root);

    /// What must be read of every GPU before the selectors can be applied.
    static Needs for_listing(const Request& request);

    bool is_chosen(const GpuIdentity& gpu) const { return !chosen_ids_ || chosen_ids_->contains(gpu.id()); }
    Needs of(const GpuIdentity& gpu) const;
    /// All that any of a device's GPUs needs.
    Needs of_device(std::span<const Gpu> gpus) const;

    /// Gives Missing::unread to what was left out because this GPU was not chosen.
    void mark_left_out(Gpu& gpu) const;

private:
    Needs of_chosen_;
    Needs of_others_ = Needs::nothing;
    std::optional<std::set<std::string>> chosen_ids_;
};

} // namespace gpuward::sources
