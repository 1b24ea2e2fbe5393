#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "kernel/fault_patterns.hpp"
#include "kernel/proc_stat.hpp"

// The messages of amdgpu and amdkfd. Many faults are logged as mere information, so the level is no guide to these.
namespace gpuward::kernel {
namespace {

using enum Severity;

constexpr FaultKind hang(std::string_view name, std::string_view meaning, Severity severity = fatal) {
    return {name, meaning, severity, Remedy::reset, Part::hang, true};
}

constexpr FaultKind reset_step(std::string_view name, std::string_view meaning, Part part) {
    return {name, meaning, warning, Remedy::watch, part};
}

constexpr FaultKind programs_fault(std::string_view name, std::string_view meaning) {
    return {name, meaning, application, Remedy::none, Part::none, true};
}

constexpr FaultKind smu_silent{"smu-silent", "the power firmware did not answer", fatal_if_repeated, Remedy::reset,
                               Part::hang};

// These contain the words of a fault, but report none. Where a chip has no limit on bad pages, its limit is given as 0.
constexpr std::string_view look_alikes =
    "debug: |threshold:0|threshold value 0|reset end with ret = 0| 0 uncorrectable| 0 correctable| 0 deferred|"
    "}0 uncorrectable|}0 correctable|}0 deferred| 0 new |}0 new |no correctable|no uncorrectable|no deferred";

// The first match wins.
constexpr std::array amdgpu_patterns{
    FaultPattern{"page fault (src_id:|gpu fault detected", programs_fault("page-fault", "page fault")},
    FaultPattern{"sq_intr: error", programs_fault("shader-exception", "shader exception")},
    FaultPattern{"illegal * command stream", programs_fault("bad-command", "bad command stream")},

    FaultPattern{"timeout, but soft recovered",
                 {"soft-recovery", "hung work was ended without a reset", warning, Remedy::watch, Part::none, true}},
    FaultPattern{"ring * timeout, *signaled seq", hang("ring-timeout", "ring timeout")},
    FaultPattern{"qcm fence wait loop timeout expired|cp might be in an unrecoverable state|queue preemption failed",
                 hang("scheduler-hang", "the hardware scheduler hung")},
    FaultPattern{"mes failed to respon|mes(*) failed to respon|mes might be in unrecoverable state",
                 hang("mes-hang", "the scheduler firmware (MES) hung")},
    FaultPattern{"gpu recovery disabled|device wedged*needs recovery", hang("no-recovery", "a hang was left as it is")},
    FaultPattern{"cp queue preemption time|cp queue pipe * preemption failed",
                 hang("queue-stuck", "a queue did not stop", warning)},
    FaultPattern{"timeout waiting for * vm flush|timeout waiting for vm flush|timeout waiting for kiq fence|"
                 "tlb flush failed|failed to write reg * wait reg",
                 hang("flush-timeout", "a cache flush timed out", warning)},
    FaultPattern{"ib ring test failed", hang("ring-test", "a ring failed its test", warning), true},
    FaultPattern{"ib test failed on|ib test timed out|ring * test failed (|ring test fail",
                 hang("ring-test", "a ring failed its test", warning)},
    FaultPattern{"not responding, giving up", hang("video-hang", "a video engine did not start", warning)},
    FaultPattern{"smu: i'm not done with your previous command|smu: no response|smu: bus error|"
                 "smu: response:0xffffffff|smu is in hanged state|failed to send message 0x*, response 0x0",
                 smu_silent},
    FaultPattern{"smu: i'm very busy", {smu_silent.name, "the power firmware was busy", note, Remedy::none}},
    // This follows any of the above, so it does not show by itself that the firmware is silent.
    FaultPattern{"failed to export smu metrics table", {smu_silent.name, "the power firmware gave no readings"}, true},

    FaultPattern{"gpu reset(*) failed|gpu reset end with ret|asic reset failed|gpu recovery failed|"
                 "gpu mode* reset failed|gpu link reset failed|failed*after reset|failed*after mode2 reset",
                 {"reset-failed", "GPU reset failed", fatal, Remedy::reboot, Part::failure}},
    FaultPattern{"starting * ring reset", reset_step("ring-reset", "ring reset began", Part::ring_reset)},
    FaultPattern{"ring * reset fail", reset_step("ring-reset-failed", "ring reset failed", Part::failure)},
    FaultPattern{"ring * reset succe", reset_step("ring-reset-succeeded", "ring reset succeeded", Part::cure)},
    FaultPattern{"queue id * is reset", reset_step("queue-reset", "queue reset succeeded", Part::cure)},
    FaultPattern{"gpu reset begin", reset_step("reset", "GPU reset began", Part::gpu_reset)},
    FaultPattern{"trying to resume", reset_step("reset", "GPU resume began", Part::resume)},
    FaultPattern{"gpu reset(*) succe|gpu reset succe",
                 reset_step("reset-succeeded", "GPU reset succeeded", Part::cure)},
    FaultPattern{"vram is lost due to gpu reset", reset_step("vram-lost", "VRAM lost", Part::resumed)},

    FaultPattern{"uncorrectable hardware error|uncorrectable error detected|uncorrectable errors detected",
                 {"uncorrectable", "uncorrectable hardware error", fatal, Remedy::reset}},
    FaultPattern{"deferred hardware error", {"deferred", "deferred hardware error"}},
    FaultPattern{"correctable hardware error|correctable errors detected",
                 {"correctable", "corrected hardware error", note, Remedy::none}},
    FaultPattern{"poison is consumed|ras poison consumption",
                 {"poison-consumed", "corrupt data was used", fatal, Remedy::reset}},
    FaultPattern{"poison is created|poison detected in", {"poison", "corrupt data was found"}},
    FaultPattern{"exceeds 90% of threshold", {"bad-pages-near", "retired pages near their limit"}},
    FaultPattern{"reaches threshold value|exceed threshold|exceeds threshold",
                 {"bad-pages", "retired pages at their limit", fatal, Remedy::replace}},
    FaultPattern{"xgmi link training failed|wafl link training failed|"
                 "usr * link training failed|memory training failed|hbm * test failed|socket: *fw_status: 0x",
                 {"boot-test-failed", "failed its tests at power-on", fatal, Remedy::reboot}},

    FaultPattern{"runlist is getting oversubscribed", {"oversubscribed", "too many processes or queues"}},
    FaultPattern{"gpu is throttled|gpu thermal throttling|gpu over temperature range detected",
                 {"throttled", "throttled", warning, Remedy::cooling}},
    FaultPattern{"sw ctf|hw ctf|critical temperature fault",
                 {"overheated", "critical temperature", fatal, Remedy::cooling}},
    FaultPattern{"device lost from bus", off_bus},
    // In state 1 the link still works, and the driver carries on unless it is too old to do so in a hive.
    FaultPattern{"detected callback, state(2)|detected callback, state(3)|pci_channel_io_frozen|"
                 "pci_channel_io_perm_failure|no support for xgmi hive|pcie error recovery failed",
                 {"pci-error", "PCIe error recovery", fatal, Remedy::reboot}},
    FaultPattern{"pci error: detected callback", {"pci-non-fatal", "the driver was told of a PCIe error"}, true},
    FaultPattern{"vf is in an unrecoverable state",
                 {"guest-halted", "the host halted this GPU", fatal, Remedy::reboot}},
    FaultPattern{"fatal error during gpu init|_init of ip block|resume of ip block|amdgpu_device_ip_*failed|"
                 "asic reset on * failed|asic init failed|psp create ring failed|psp load sos failed|"
                 "psp firmware loading failed|psp resume failed",
                 {"start-failed", "failed to start or resume", fatal, Remedy::reboot, Part::failure}},
};

// Errors that say nothing of a GPU's fitness for a job.
constexpr std::string_view amdgpu_harmless =
    // The details of a fault, and the steps of a reset.
    "in page starting at|protection_fault_|faulty utcl2|more_faults|walker_error|permission_faults|mapping_error|"
    " rw: 0x|vm fault|cookie node_id|can't handle page fault| in process| for process|[hardware error]|"
    "error address(pa)|dumping ip state|coredump|device wedged|pci error: |error recovery succeeded|"
    // Displays.
    "[drm:dc|[drm:dm_|[drm:dp|[drm:*_dm_|[drm:*link*[amdgpu|[drm:*_aux|dc: |dc:fail|dm: |dm_irq| dc_|dcn|dce|dmub|"
    "dmcu|dpcd|dpia|edid|crtc|hdcp|hdmi|hpd|psr| mst| sst |dsc|edp| dp |lttpr|vblank|vupdate|flip|commit wait|"
    "reg_wait|backlight|display|connector| sink|mode validation|alt mode|enabling link|) training attempt|cursor|"
    "framebuffer|audio|clock recovery|channel eq|waiting for fences|"
    // Optional firmware and features, and what the platform lacks.
    "direct firmware load|firmware: failed to load|failed to load ucode|ta ucode|ta firmware|psp gfx command|"
    "psp command|load ras ta| rap |rap: |dtm|not supported|unsupported|not available|smu: unknown command| fru|"
    "vbios|bios header|rom bar|crat |acpi|atif|atcs|suspend-to-idle|lockup timeout|disabled by debug mask|"
    "soft ctf limit|overdrive| fan |i2c|resiz*bar|peerdirect|fallback to|get symbol|clockgating state|"
    // Requests of a program that the driver refused.
    "[drm:amdgpu_cs_|[drm:amdgpu_gem_|failed to initialize parser|buffer list|command submission|user pages|userptr|"
    "couldn't update bo_va|memory limit|out of memory|failed to map*bo|failed to map to gpu|failed to unmap from gpu|"
    "failed to validate|failed to pin|failed to copy*user|can't access|queue vital buffer|user queue buffers|"
    "cannot open more queues|no more sdma queue|create queue|create new*queue|queue p* must be|ring size must|"
    "event page|already allocated|ipc handle|criu|ptraced|debug enabled|xnack|syncobj|failed to restore*queues|"
    "failed to quiesce kfd|unhandled exception|sigsegv|sigterm|sigbus|kfd_svm|kfd_migrate|non-zero when fini|"
    "still active bo|is still alive|leaking bo va";

/// Removes the end of `text` from where a process's name can start, and returns the process if it is named.
std::optional<Culprit> take_culprit(std::string_view& text) {
    std::size_t start = text.size();
    for (const std::string_view word : {"process", "Process", "proc", "comm", "task"}) {
        // A saved log loses the space before a name that starts with a line break.
        for (const char blank : {' ', '\n'}) start = std::min(start, text.find(std::string(word) + blank));
    }
    std::string_view rest = text.substr(start);
    text = text.substr(0, start);
    if (rest.starts_with("Process information: ")) take_until(rest, ':');
    take_word(rest);
    if (!rest.empty()) rest.remove_prefix(1);
    // The name itself could contain the label, so the last one within a name's length is taken.
    const std::size_t end = rest.rfind(text.ends_with("Queues reset on ") ? " tid " : " pid ", longest_process_name);
    if (end == std::string_view::npos) return std::nullopt;
    const std::string_view after = rest.substr(end + 5);
    const auto pid = parse_pid(after.substr(0, after.find_first_not_of("0123456789")));
    return pid ? std::optional(Culprit{std::string(rest.substr(0, end)), *pid}) : std::nullopt;
}

/// A ring's name, or "queue" for the queues of compute processes, which the driver resets one by one.
std::string scope_of(std::string_view words, const FaultKind& kind) {
    if (has_fragment(words, "queue preemption failed|queue id * is reset")) return "queue";
    const bool names_a_ring = kind.name == "ring-timeout" || kind.name.starts_with("ring-reset");
    if (!names_a_ring) return "";
    const std::string_view label = kind.part == Part::ring_reset ? "starting " : "ring ";
    words.remove_prefix(words.find(label) + label.size());
    return std::string(take_word(words));
}

} // namespace

std::optional<DriverMessage> parse_amdgpu_message(const LogRecord& record) {
    std::string_view text = record.text;
    DriverMessage message;
    // Hygon's drivers descend from amdgpu.
    for (const std::string_view driver : {"amdgpu", "hycu", "hydcu"}) {
        if (!message.pci) message.pci = take_device_prefix(text, driver);
    }
    const bool is_any_drivers = text.starts_with("[drm] ");
    if (!message.pci) {
        const std::string_view place = text.substr(0, text.find("]]"));
        const bool is_ours = text.starts_with("amdgpu: ") || text.starts_with("kfd kfd: ") ||
                             (place.starts_with("[drm:") && has_fragment(place, " [amdgpu| [hycu| [hydcu"));
        if (!(is_ours || is_any_drivers) || is_about_a_program(text)) return std::nullopt;
    }
    const std::string_view whole = text;
    message.culprit = take_culprit(text);
    message.resets_quietly = whole.substr(text.size()).starts_with("Process information: ");
    const std::string words = to_lower(text);
    if (has_fragment(words, look_alikes)) return message;
    if (match_fault(words, amdgpu_patterns, message)) {
        message.scope = scope_of(words, *message.fault);
    } else if (!message.culprit && !is_any_drivers) {
        note_unclassified(whole, record.level, amdgpu_harmless, message);
    }
    return message;
}

} // namespace gpuward::kernel
