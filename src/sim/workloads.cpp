#include "sim/workloads.hpp"

#include <algorithm>
#include <array>

namespace gpuward::sim {
namespace {

constexpr std::uint32_t alice = 1001;
constexpr std::uint32_t bob = 1002;
constexpr std::uint32_t carol = 1003;
constexpr int ranks_per_job = 8;

std::uint64_t share_of(const SimNode& node, Place gpu, int percent) {
    const SimDevice& device = node.devices[gpu.device];
    return device.model->compute_bytes() / device.partitions / 100 * percent / (2 * MiB) * (2 * MiB);
}

std::string container_id(std::uint64_t seed) {
    std::string id;
    for (std::uint64_t part = 0; part < 4; ++part) id += fmt::format("{:016x}", hash_bits(seed * 4 + part));
    return id;
}

std::string session_cgroup(std::uint32_t uid) {
    return fmt::format("/user.slice/user-{}.slice/session-7.scope", uid);
}

int next_pid(const SimNode& node) {
    if (node.tasks.empty()) return 20417;
    const SimProcess& last = node.tasks.back();
    const int highest = std::max(last.pid, last.holder_pid.value_or(0));
    return highest + 1 + static_cast<int>(hash_bits(highest) % 3);
}

SimProcess& add_task(SimNode& node, SimProcess task) {
    task.pid = next_pid(node);
    task.environment.emplace("PATH", "/usr/local/bin:/usr/bin:/bin");
    return node.tasks.emplace_back(std::move(task));
}

SimProcess slurm_rank(int job, std::uint32_t uid, int rank) {
    return {.uid = uid,
            .name = "python3",
            .arguments = {"python3", "train.py", "--config", "configs/llama-70b.yaml"},
            .cgroup = fmt::format("/system.slice/slurmstepd.scope/job_{}/step_0/user/task_{}", job, rank),
            .environment = {{"SLURM_JOB_ID", std::to_string(job)},
                            {"SLURM_STEP_ID", "0"},
                            {"SLURM_PROCID", std::to_string(rank)},
                            {"LOCAL_RANK", std::to_string(rank)}},
            .age_s = 5 * 3600 + 12 * 60};
}

void add_pod(SimNode& node, Place gpu) {
    const std::string_view pod = "6f1c2a9e_52d4_4b7a_9c3e_81d0f4a7b265";
    add_task(node, {.name = "vllm",
                    .arguments = {"/usr/bin/python3", "/usr/local/bin/vllm", "serve", "/models/chat-32b"},
                    .cgroup = fmt::format("/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{}.slice/"
                                          "cri-containerd-{}.scope",
                                          pod, container_id(1)),
                    .environment = {{"HOSTNAME", "chat-7d9f6c5b8-x2x4q"}},
                    .container_pid = 1,
                    .age_s = 3 * 24 * 3600 + 4 * 3600,
                    .uses = {{gpu, share_of(node, gpu, 90), 4, 38}},
                    .permitted = {gpu}});
}

void add_container(SimNode& node, Place gpu) {
    add_task(node, {.name = "llama-server",
                    .arguments = {"/app/llama-server", "--model", "/models/coder-14b.gguf"},
                    .cgroup = fmt::format("/system.slice/docker-{}.scope", container_id(2)),
                    .container_pid = 7,
                    .age_s = 26 * 3600,
                    .uses = {{gpu, share_of(node, gpu, 22), 2, 0}},
                    .permitted = {gpu}});
}

void add_notebook(SimNode& node, Place gpu) {
    add_task(node, {.uid = carol,
                    .name = "python3",
                    .arguments = {"python3", "-m", "ipykernel_launcher"},
                    .cgroup = session_cgroup(carol),
                    .age_s = 2 * 24 * 3600 + 7 * 3600,
                    .uses = {{gpu, share_of(node, gpu, 9), 2, 0}}});
}

void add_graphics_client(SimNode& node, std::string_view name, std::uint64_t bytes, int load_percent, int age_s) {
    add_task(node, {.uid = alice,
                    .role = SimProcess::ClientKind::graphics,
                    .name = std::string(name),
                    .arguments = {fmt::format("/usr/bin/{}", name)},
                    .cgroup = session_cgroup(alice),
                    .age_s = age_s,
                    .uses = {{Place{}, bytes, 0, load_percent}}});
}

} // namespace

std::span<const User> users() {
    static constexpr std::array<User, 4> all{{{"root", 0}, {"alice", alice}, {"bob", bob}, {"carol", carol}}};
    return all;
}

void add_training_job(SimNode& node, int job, std::uint32_t uid, std::span<const Place> gpus, int percent) {
    for (int rank = 0; const Place gpu : gpus) {
        SimProcess& task = add_task(node, slurm_rank(job, uid, rank));
        task.uses = {{gpu, share_of(node, gpu, percent) - 64 * MiB * (rank % 3), 4, 94 - rank % 4}};
        task.permitted.assign(gpus.begin(), gpus.end());
        ++rank;
    }
}

SimProcess& add_single_gpu_job(SimNode& node, int job, std::uint32_t uid, Place gpu, int percent, int load_percent) {
    SimProcess& task = add_task(node, slurm_rank(job, uid, 0));
    task.name = "gmx";
    task.arguments = {"gmx", "mdrun", "-deffnm", "membrane"};
    task.age_s = 47 * 60;
    task.uses = {{gpu, share_of(node, gpu, percent), 3, load_percent}};
    task.permitted = {gpu};
    return task;
}

void add_cluster_work(SimNode& node) {
    const std::vector<Place> gpus = places_of(node);
    const std::size_t ranks = std::clamp<std::size_t>(gpus.size() / 2, 1, 16);
    add_training_job(node, 41207, alice, std::span(gpus).first(ranks), 81);
    const auto has_room = [&](std::size_t offset) { return ranks + offset + 1 < gpus.size(); };
    if (has_room(0)) add_single_gpu_job(node, 41213, bob, gpus[ranks], 14, 71);
    if (has_room(1)) add_pod(node, gpus[ranks + 1]);
    if (has_room(2)) {
        add_container(node, gpus[ranks + 2]);
        add_notebook(node, gpus[ranks + 2]);
    }
}

void add_desktop_work(SimNode& node) {
    add_graphics_client(node, "gnome-shell", 412 * MiB, 3, 9 * 3600);
    add_graphics_client(node, "firefox", 655 * MiB, 6, 8 * 3600);
    add_graphics_client(node, "mpv", 188 * MiB, 8, 23 * 60);
    add_task(node, {.uid = alice,
                    .name = "ollama",
                    .arguments = {"/usr/bin/ollama", "runner"},
                    .cgroup = session_cgroup(alice),
                    .age_s = 11 * 60,
                    .uses = {{Place{}, share_of(node, Place{}, 38), 3, 41}}});
}

void replace_work(SimNode& node, int count) {
    node.tasks.clear();
    std::vector<Place> gpus = places_of(node);
    std::erase_if(gpus, [&](Place gpu) { return node.devices[gpu.device].asleep; });
    const int per_gpu = std::max(1, (count + static_cast<int>(gpus.size()) - 1) / static_cast<int>(gpus.size()));
    for (int number = 0; number < count; ++number) {
        const int job = number / ranks_per_job;
        const Place gpu = gpus[number % gpus.size()];
        SimProcess& task = add_task(node, slurm_rank(41000 + job, alice + job % 3, number % ranks_per_job));
        task.uses = {{gpu, share_of(node, gpu, 80) / per_gpu / 4096 * 4096, 3, std::max(1, 90 / per_gpu)}};
    }
}

void add_bystanders(SimNode& node, int count) {
    for (int number = 0; number < count; ++number) {
        add_task(node, {.role = SimProcess::ClientKind::bystander,
                        .name = "sleep",
                        .arguments = {"sleep", "infinity"},
                        .cgroup = "/system.slice/cron.service",
                        .age_s = 600});
    }
}

} // namespace gpuward::sim
