#include <map>

#include "base/text.hpp"
#include "checks/hardware.hpp"
#include "checks/inspection.hpp"

namespace gpuward::checks {
namespace {

using VersionOf = std::function<std::optional<std::string>(const Gpu&)>;

/// Another version that at least as many devices of the model have. In a tie there is no telling which is right.
std::optional<std::string> rival_version(const Subject& subject, const std::string& own, const VersionOf& version_of) {
    std::map<std::string, std::size_t> votes{{own, 1}};
    for (const Gpu* twin : subject.twins()) {
        if (const auto version = version_of(*twin)) ++votes[*version];
    }
    std::size_t most = votes[own];
    std::optional<std::string> rival;
    for (const auto& [version, count] : votes) {
        if (version == own || count < most) continue;
        rival = version;
        most = count;
    }
    return rival;
}

std::string update_action(const Gpu& gpu) {
    return "Bring it to the same version as the others." + details_advice(gpu, "firmware", "-q");
}

void judge_required(Subject& subject, std::string_view rule, std::string_view what, const Gpu::Text& version,
                    const std::string& required) {
    if (!subject.has(version, rule, fmt::format("{} version", what), true)) return;
    const bool matches = equal_ignoring_case(*version, trim(required));
    subject.add(matches ? Verdict::pass : Verdict::fail, {rule},
                fmt::format("{} is {}{}", what, *version, matches ? "" : ", not " + required),
                "Install the required version, or correct the config file.");
}

void judge_vbios(Subject& subject) {
    if (!subject.has(&Gpu::vbios_version, "vbios", "firmware versions")) return;
    const std::string& own = *subject.gpu.vbios_version;
    const auto rival = rival_version(subject, own, [](const Gpu& gpu) {
        return gpu.vbios_version ? std::optional(*gpu.vbios_version) : std::nullopt;
    });
    subject.add(rival ? Verdict::warn : Verdict::pass, {"vbios"},
                fmt::format("VBIOS is {}{}", own, rival ? ", where others of its model have " + *rival : ""),
                update_action(subject.gpu));
}

std::span<const FirmwareVersion> blocks_of(const Gpu& gpu) {
    return gpu.firmware ? *gpu.firmware : std::span<const FirmwareVersion>();
}

std::optional<std::string> block_version(const Gpu& gpu, std::string_view block) {
    for (const FirmwareVersion& entry : blocks_of(gpu)) {
        if (entry.block == block) return entry.version;
    }
    return std::nullopt;
}

void judge_blocks(Subject& subject) {
    if (!subject.has(&Gpu::firmware, "blocks", "firmware versions")) return;
    for (const FirmwareVersion& entry : blocks_of(*subject.twins().front())) {
        if (block_version(subject.gpu, entry.block)) continue;
        return subject.lacks(Missing::unsupported, "blocks", entry.block + " firmware version", true);
    }
    std::vector<std::string> differences;
    for (const FirmwareVersion& entry : blocks_of(subject.gpu)) {
        const auto rival =
            rival_version(subject, entry.version, [&](const Gpu& gpu) { return block_version(gpu, entry.block); });
        if (rival) differences.push_back(fmt::format("{} {} (others {})", entry.block, entry.version, *rival));
    }
    subject.add(differences.empty() ? Verdict::pass : Verdict::warn, {"blocks", differences.size(), 0},
                differences.empty() ? "firmware is the same on all of its model"
                                    : "firmware differs: " + join(differences, ", "),
                update_action(subject.gpu));
}

void judge_firmware(Subject& subject) {
    const config::FirmwareSettings& settings = subject.limits.firmware;
    if (settings.vbios.empty()) {
        judge_vbios(subject);
    } else {
        judge_required(subject, "vbios", "VBIOS", subject.gpu.vbios_version, settings.vbios);
    }
    if (!settings.driver.empty())
        judge_required(subject, "driver", "driver", subject.gpu.driver_version, settings.driver);
    if (!subject.twins().empty()) judge_blocks(subject);
}

} // namespace

extern const Check firmware_check{
    "firmware",
    "GPUs of one model have the same firmware",
    "Warns about a GPU whose VBIOS or firmware differs from what most GPUs of its model on this node have. With vbios "
    "or driver set, any other version fails. To compare nodes with each other, use gpuward fleet.",
    CheckSet::standard,
    Needs::firmware,
    switched_on<&config::CheckSettings::firmware>,
    [](Inspection& inspection) { inspection.each_device(judge_firmware); },
};

} // namespace gpuward::checks
