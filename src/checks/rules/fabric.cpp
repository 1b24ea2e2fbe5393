#include "checks/hardware.hpp"
#include "checks/inspection.hpp"

namespace gpuward::checks {
namespace {

std::string fabric_action(const Gpu& gpu) {
    return fmt::format(
        "See that the fabric manager runs (systemctl status nvidia-fabricmanager), and read its log. "
        "If it does, {}.{}",
        reset_advice(gpu), details_advice(gpu, "", "-q"));
}

void judge_fabric_health(Subject& subject) {
    const Gpu& gpu = subject.gpu;
    if (!subject.offers(gpu.fabric_health, "health", "fabric's health") || *gpu.fabric_health == "healthy") return;
    const std::string& health = *gpu.fabric_health;
    std::string message = "its NVLink fabric is " + health;
    if (health == "bad-route") message = "a route of its NVLink fabric is unhealthy";
    if (health == "degraded") message = "the bandwidth of its NVLink fabric is degraded";
    subject.add(health == "recovering" ? Verdict::warn : Verdict::fail, {"health"}, std::move(message),
                fabric_action(gpu));
}

void judge_fabric(Subject& subject) {
    const Gpu& gpu = subject.gpu;
    if (!subject.has(gpu.fabric_state, "state", "NVSwitch fabric")) return;
    const std::string& state = *gpu.fabric_state;
    if (state == "completed") {
        subject.add(Verdict::pass, {"state"}, "registered with the NVLink fabric");
        judge_fabric_health(subject);
    } else if (state == "in-progress") {
        subject.add(Verdict::warn, {"state"},
                    "its registration with the NVLink fabric is in progress, and CUDA cannot start until it ends",
                    "Check again in a minute. " + fabric_action(gpu));
    } else {
        subject.add(
            Verdict::fail, {"state"},
            fmt::format("its registration with the NVLink fabric has {}", state == "failed" ? state : "not started"),
            fabric_action(gpu));
    }
}

} // namespace

extern const Check fabric_check{
    "fabric",
    "each GPU on an NVSwitch has joined its fabric",
    "From Hopper on, a GPU behind an NVSwitch is of no use until the fabric manager has registered it. It fails where "
    "that has not started or has failed, and where the fabric has a bad route, reduced bandwidth or a wrong "
    "configuration. It warns while registration or a recovery is in progress. Other GPUs are skipped.",
    CheckSet::standard,
    Needs::topology,
    switched_on<&config::CheckSettings::fabric>,
    [](Inspection& inspection) { inspection.each_device(judge_fabric); },
};

} // namespace gpuward::checks
