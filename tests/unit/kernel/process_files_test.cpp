#include <gtest/gtest.h>

#include <algorithm>

#include "kernel/cgroup.hpp"
#include "kernel/command_line.hpp"
#include "kernel/fdinfo.hpp"
#include "kernel/proc_stat.hpp"
#include "shared_files.hpp"

namespace gpuward::kernel {
namespace {

/// Only what is there, with containers cut to eight characters.
std::string owner_summary(const std::optional<CgroupOwner>& owner) {
    if (!owner) return "not a cgroup file";
    std::string text;
    const auto add = [&](std::string_view label, std::string_view value) {
        if (!value.empty()) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", label, value);
    };
    add("job", owner->slurm_job);
    add("sluid", owner->slurm_sluid);
    add("step", owner->slurm_step);
    add("pod", owner->pod_uid);
    add(owner->container_is_claim ? "rootless" : "container",
        owner->container_id.substr(0, owner->container_id.size() == 64 ? 8 : 64));
    add("uid", owner->login_uid ? std::to_string(*owner->login_uid) : "");
    return text;
}

TEST(Cgroup, ReadsEveryRealSample) {
    SKIP_WITHOUT_SHARED_FILES();
    const std::pair<std::string_view, std::string_view> samples[] = {
        {"slurm-v2-jobid", "job 1392969, step 0"},
        {"slurm-v1-interactive", "job 280678, step interactive"},
        {"slurm21-v1-freezer-only", "job 748468, step 0"},
        {"slurm26.05-v2-sluid", "sluid sQ4HR26FE80M00, step 0"},
        {"slurm26.05-v2-sluid-tree", "not a cgroup file"},
        {"slurmd-daemon-v2", ""},
        {"docker-systemd-v2", "container b1eba9df"},
        {"k8s-containerd-systemd-v2", "pod 4c9f1974-5c46-44c2-b42f-3bbf0e98eef9, container bacb9204"},
        {"k8s-cgroupfs-v2", "pod 05e102bf-8744-4942-a241-9b6f07983a53, container f52a2125"},
        {"k8s-crio-cgroupfs-v2", "pod 897277d4-5e6f-4999-a976-b8340e8d075e, container a4d6b686"},
        {"k8s-crio-namespaced-v2", "container 09bc3d7a"},
        {"k8s-docker-systemd-v1", "pod 2c48913c-b29f-11e7-9350-020968147796, container 9bca8d63"},
        {"podman-root-v2", "container f1c6b44c"},
        {"podman-unshare-v2", "uid 1000"},
        {"apptainer-rootless-v2", "rootless apptainer-2017830, uid 1000"},
        {"systemd-user-terminal-v2", "uid 1000"},
        {"systemd-user-session-v1", "uid 1000"},
    };
    for (const auto& [name, expected] : samples) {
        EXPECT_EQ(owner_summary(parse_cgroup(testing::shared_file(fmt::format("samples/cgroup/{}.txt", name)))),
                  expected)
            << name;
    }
}

TEST(Cgroup, TakesOnlyWhatNoUserCouldHaveNamed) {
    const std::string box(64, 'a');
    const std::string pod = "pod11111111-2222-3333-4444-555555555555";
    const std::string mine = "/user.slice/user-7.slice/user@7.service";
    const std::pair<std::string, std::string_view> paths[] = {
        {"/system.slice/slurmstepd.scope/system", ""},
        {"/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_extern/slurm", "sluid s5K1KKYAYG5D00, step extern"},
        {"/system.slice/n1_slurmstepd.scope/job_5/step_batch/user/task_0", "job 5, step batch"},
        {"/slurm_n1/uid_7/job_5", "job 5"},
        {"/system.slice/job_5/step_0", ""},
        {"/slurm/uid_7/job_5/step_0/job_6/step_1/kubepods/" + pod, "job 5, step 0"},
        {"/slurm/uid_7/job_5/step_0/libpod-" + box, "job 5, step 0, rootless aaaaaaaa"},
        {mine + "/slurmstepd.scope/job_5/step_0", "uid 7"},
        {mine + "/user-0.slice/kubepods/" + pod, "uid 7"},
        {mine + "/user.slice/libpod-" + box + ".scope", "rootless aaaaaaaa, uid 7"},
        {"/docker/" + box + "/slurm/uid_0/job_5/docker-" + std::string(64, 'b'), "container aaaaaaaa"},
        {"/lxc.payload.guest/system.slice/slurmstepd.scope/job_5", ""},
        {"/machine.slice/libpod-conmon-" + box + ".scope", ""},
        {"/system.slice/containerd.service/kubepods-burstable-" + pod + ".slice:cri-containerd:" + box,
         "pod 11111111-2222-3333-4444-555555555555, container aaaaaaaa"},
    };
    for (const auto& [path, expected] : paths)
        EXPECT_EQ(owner_summary(parse_cgroup("0::" + path + "\n")), expected) << path;
}

TEST(Fdinfo, ReadsEveryRealSample) {
    SKIP_WITHOUT_SHARED_FILES();
    struct Sample {
        std::string_view name, pci;
        std::uint64_t client, vram_kib, gtt_kib, engine_ns;
    };
    for (const Sample& sample : {Sample{"legacy-memory-keys", "0000:08:00.0", 217, 2068, 8192, 107322799},
                                 Sample{"legacy-with-amd-keys", "0000:83:00.0", 1203108, 76, 44, 0},
                                 Sample{"standard-keys-2024-patch", "0000:04:00.0", 4, 44564, 2392, 46464671},
                                 Sample{"standard-keys-evicted-mib", "0000:03:00.0", 26, 0, 2060, 0},
                                 Sample{"linux7.0-rocm-r9700", "", 35220, 1193664, 8240, 0}}) {
        SCOPED_TRACE(sample.name);
        const auto client = parse_drm_fdinfo(testing::shared_file(fmt::format("samples/fdinfo/{}.txt", sample.name)));
        ASSERT_TRUE(client);
        EXPECT_EQ(client->pci, PciAddress::parse(sample.pci));
        EXPECT_EQ(client->client_id, sample.client);
        EXPECT_EQ(client->vram_bytes, Reading(sample.vram_kib * KiB));
        EXPECT_EQ(client->gtt_bytes, Reading(sample.gtt_kib * KiB));
        EXPECT_EQ(client->engine_ns, sample.engine_ns);
    }
}

TEST(Fdinfo, PrefersTheNewestKeyAndKnowsEachUnit) {
    const std::pair<std::string_view, Reading<std::uint64_t>> cases[] = {
        {"drm-memory-vram:\t1 KiB\ndrm-resident-vram:\t3 MiB\nvram mem:\t9 kB\n", 3 * MiB},
        {"drm-resident-vram:\t512\n", 512},
        {"vram mem:\t9 kB\n", 9 * KiB},
        {"drm-memory-vram:\t12 Ki", Missing::invalid},
        {"drm-memory-vram:\t18014398509481984 KiB\n", Missing::invalid},
        {"drm-driver:\tamdgpu\n", Missing::unsupported},
    };
    for (const auto& [text, expected] : cases) EXPECT_EQ(parse_drm_fdinfo(text)->vram_bytes, expected) << text;
    EXPECT_FALSE(parse_drm_fdinfo("pos:\t0\nflags:\t02\n"));
}

TEST(Fdinfo, KnowsGpuNodesByTheirLinks) {
    EXPECT_EQ(parse_gpu_node("/dev/kfd")->kind, GpuNode::Kind::kfd);
    EXPECT_EQ(parse_gpu_node("/srv/jail/dev/dri/renderD130 (deleted)")->minor, 130);
    EXPECT_EQ(parse_gpu_node("/dev/dri/card10")->kind, GpuNode::Kind::card);
    for (const char* other : {"socket:[5]", "/dev/dri/renderD", "/dev/dri/card1x", "/dev/kfd2", "/dev/null"}) {
        EXPECT_FALSE(parse_gpu_node(other)) << other;
    }
}

TEST(ProcStat, ReadsThisProcess) {
    const auto self = os::Folder::machine().open("proc/self");
    const auto stat = parse_proc_stat(*self->read("stat"));
    const auto status = parse_proc_status(*self->read("status"));
    ASSERT_TRUE(stat && status);
    EXPECT_EQ(stat->name, status->name);
    EXPECT_EQ(stat->parent_pid, ::getppid());
    EXPECT_EQ(status->uid, ::getuid());
    EXPECT_EQ(status->namespace_pids.back(), ::getpid());
    EXPECT_GT(status->resident_bytes, MiB);
}

TEST(ProcStat, RefusesALineCutShortOfItsLastUsefulField) {
    const std::string_view line = "7 (a) b) Z 3 7 7 0 -1 2097152 0 0 0 0 10 5 0 0 20 0 4 0 900 1 1234 0";
    const auto stat = parse_proc_stat(line);
    ASSERT_TRUE(stat);
    EXPECT_EQ(std::tuple(stat->name, stat->cpu_ticks, stat->start_ticks, stat->resident_pages),
              std::tuple("a) b", 15U, 900U, 1234U));
    EXPECT_TRUE(stat->kernel_thread);
    EXPECT_FALSE(stat->has_ended()); // three of its threads still run
    for (std::size_t size = 0; size < line.size(); ++size) EXPECT_FALSE(parse_proc_stat(line.substr(0, size))) << size;
}

TEST(CommandLine, GivesPythonsScriptAndNoOtherArgument) {
    constexpr std::pair<std::string_view, std::string_view> cases[] = {
        {"python3|train.py|--lr|0.1|", "train.py"},
        {"/opt/env/bin/python3.12|-u|-W|ignore|-Xdev|/home/al/my run.py|", "my run.py"},
        {"python|-um|torch.distributed.run|train.py|", "torch.distributed.run"},
        {"python|-mipykernel_launcher|-f|kernel.json|", "ipykernel_launcher"},
        {"python|--check-hash-based-pycs|never|--|-odd.py|", "-odd.py"},
        {"pypy3|app/|", "app"},
        {"python|-Bc|secret|", ""},
        {"python|-|secret|", ""},
        {"python|-X|", ""},
        {"python worker: secret|secret|", ""},
        {"gmx|secret|", ""},
        {"", ""},
    };
    for (const auto& [typed, script] : cases) {
        std::string command_line(typed);
        std::ranges::replace(command_line, '|', '\0');
        EXPECT_EQ(parse_script_name(command_line), script) << typed;
    }
}

} // namespace
} // namespace gpuward::kernel
