#pragma once

#include <span>

#include "sim/node.hpp"

namespace gpuward::sim {

struct User {
    std::string_view name;
    std::uint32_t uid;
};

std::span<const User> users();

/// Two Slurm jobs, a pod, a container and a notebook, as far as there are GPUs for them. The last GPU stays free.
void add_cluster_work(SimNode& node);
/// A compositor, a browser, a video player and a local model, all on the first GPU.
void add_desktop_work(SimNode& node);

/// A Slurm job with one rank on each of these GPUs, each taking `percent` of its memory.
void add_training_job(SimNode& node, int job, std::uint32_t uid, std::span<const Place> gpus, int percent);
/// One process of a Slurm job that is confined to one GPU. The result is valid until the next task is added.
SimProcess& add_single_gpu_job(SimNode& node, int job, std::uint32_t uid, Place gpu, int percent, int load_percent);

/// Replaces the node's work with `count` ranks, dealt out over the GPUs that are awake.
void replace_work(SimNode& node, int count);
/// Processes that use no GPU.
void add_bystanders(SimNode& node, int count);

} // namespace gpuward::sim
