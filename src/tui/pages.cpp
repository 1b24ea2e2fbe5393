#include "tui/pages.hpp"

#include <algorithm>
#include <set>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "checks/occupants.hpp"
#include "checks/report.hpp"
#include "render/cells.hpp"
#include "render/holders.hpp"
#include "render/occupancy.hpp"
#include "render/remarks.hpp"
#include "render/table.hpp"
#include "render/visibility_view.hpp"
#include "timeline/slow_readings.hpp"
#include "tui/frame.hpp"

namespace gpuward::tui {
namespace {

constexpr std::size_t topic_width = 9;

void append(ScreenLines& lines, ScreenLines more) {
    std::ranges::move(more, std::back_inserter(lines));
}

render::Line topic(std::string_view text, render::Tone tone) {
    return render::Line(text, tone).add(" ").pad_to(topic_width);
}

render::Line verdict_topic(Verdict verdict) {
    return topic(name_of(verdict), render::verdict_tone(verdict));
}

std::vector<Finding> worst_first(const LiveData& live) {
    std::vector<Finding> findings = live.findings.value_or(std::vector<Finding>());
    sort_worst_first(findings);
    return findings;
}

/// Why GPUs are not free where no process or lease says so. Those with the same reason share a remark.
std::vector<render::Remark> remarks_on_memory(const LiveData& live) {
    const Snapshot& snapshot = *live.snapshot;
    std::set<int> explained;
    for (const ProcessRow& row : process_rows(snapshot)) explained.insert(row.use->gpu);
    for (const Lease& lease : snapshot.leases) explained.insert(lease.gpus.begin(), lease.gpus.end());
    std::map<std::string, std::vector<int>> reasons;
    for (const int index : live.gpus) {
        const Gpu& gpu = snapshot.gpus[index];
        if (const auto bytes = checks::unowned_memory(gpu)) {
            reasons["no visible process accounts for " + format_bytes(*bytes)].push_back(index);
        } else if (!explained.contains(index) && !timeline::is_silent(gpu)) {
            reasons[render::why_not_free(gpu, snapshot).text({})].push_back(index);
        }
    }
    reasons.erase("");
    return mapped(reasons, [](const auto& reason) {
        return render::Remark{"memory", render::Tone::caution,
                              fmt::format("GPU {}: {}", format_number_list(reason.second), reason.first)};
    });
}

/// All that `status` says beside its table.
std::vector<render::Remark> current_remarks(const LiveData& live) {
    std::vector<render::Remark> remarks;
    if (!live.failure.empty()) remarks.push_back({"error", render::Tone::bad, live.failure});
    for (const std::string& error : live.snapshot->errors) remarks.push_back({"error", render::Tone::bad, error});
    std::ranges::move(remarks_on_memory(live), std::back_inserter(remarks));
    if (auto queue = render::queue_remark(*live.snapshot)) remarks.push_back(std::move(*queue));
    std::ranges::move(render::remarks_on(*live.snapshot, live.gpus), std::back_inserter(remarks));
    return remarks;
}

std::vector<render::Remark> remarks_on_findings(const LiveData& live) {
    std::vector<render::Remark> remarks;
    std::vector<Finding> findings = worst_first(live);
    while (!findings.empty() && findings.front().verdict > Verdict::pass) {
        // Several checks can be unable to read a GPU for one reason.
        Finding first = findings.front();
        const std::size_t alike = std::erase_if(findings, [&](const Finding& other) {
            return other.verdict == first.verdict && other.gpus == first.gpus && other.message == first.message;
        });
        if (alike > 1) first.check = counted(alike, "check");
        remarks.push_back(
            {std::string(name_of(first.verdict)), render::verdict_tone(first.verdict), checks::one_line(first)});
    }
    return remarks;
}

ScreenLines findings_page(const LiveData& live, const Display& display) {
    ScreenLines lines{ruled(render::Line("Findings", render::Tone::heading), display)};
    std::vector<render::Remark> remarks = current_remarks(live);
    for (const Lease& lease : live.snapshot->leases) {
        remarks.push_back(
            {"lease", render::Tone::accent,
             fmt::format("GPU {}: {}", format_number_list(lease.gpus), render::lease_line(lease).text({}))});
    }
    if (!live.past_failure.empty()) remarks.push_back({"history", render::Tone::dim, live.past_failure});
    for (const std::string& note : live.snapshot->notes) remarks.push_back({"note", render::Tone::dim, note});
    for (const render::Remark& remark : remarks) {
        append(lines, render::wrapped(topic(remark.topic, remark.tone), remark.text, render::Tone::plain, display));
    }
    for (const Finding& finding : worst_first(live)) {
        append(lines, render::wrapped(verdict_topic(finding.verdict), checks::one_line(finding), render::Tone::plain,
                                      display));
        if (finding.action.empty()) continue;
        append(lines, render::wrapped(topic("", render::Tone::plain), finding.action, render::Tone::dim, display));
    }
    if (!live.findings) lines.emplace_back("The checks have not run yet.", render::Tone::dim);
    return lines;
}

ScreenLines process_facts(const Process& process, const Display& display) {
    constexpr std::size_t label_width = 12;
    ScreenLines lines;
    for (const std::string_view name :
         {"user", "command", "local_pid", "container_pid", "holder_pid", "parent_pid", "state", "age_s", "cpu_time_s",
          "resident_bytes", "slurm_job", "slurm_step", "rank", "slurm_sluid", "pod_namespace", "pod_name", "pod_uid",
          "container_id"}) {
        const ProcessField& field = **find_process_field(name);
        const Value value = field.get({&process});
        if (is_none(value) || (name == "local_pid" && process.local_pid == process.pid)) continue;
        append(lines, render::wrapped(render::Line(field.heading, render::Tone::dim).pad_to(label_width),
                                      render::value_cell(value, field.unit).text({}), render::Tone::plain, display));
    }
    return lines;
}

ScreenLines process_uses(const Snapshot& snapshot, const Process& process, const Display& display) {
    render::Table table({{"GPU", true}, {"ID"}, {"MEMORY", true}, {"GTT", true}, {"QUEUES", true}, {}});
    for (const GpuUse& use : process.gpus) {
        const ProcessRow row{&process, &use, &snapshot.gpus[use.gpu]};
        table.add_row({std::to_string(use.gpu), row.gpu->id(), render::bytes_cell(use.memory_bytes),
                       render::bytes_cell(use.gtt_bytes), render::number_cell(use.queues),
                       render::marks_cell(row, snapshot)});
    }
    return table.lines(display);
}

ScreenLines visibility_lines(const ViewState& state, Display display) {
    if (!state.visibility) return {render::Line("reading...", render::Tone::dim)};
    if (!*state.visibility) return render::wrapped({}, state.visibility->error().message, render::Tone::dim, display);
    display.color = false;
    const std::string text = render::visibility_text(**state.visibility, display);
    ScreenLines lines;
    for (const std::string_view line : split_lines(text)) lines.emplace_back(line);
    return lines;
}

ScreenLines details_page(const LiveData& live, const ViewState& state, const Display& display) {
    const auto& living = live.snapshot->processes;
    const auto current = std::ranges::find(living, ProcessKey::of(*state.chosen.process), ProcessKey::of);
    const bool gone = current == living.end();
    const Process& process = gone ? *state.chosen.process : *current;

    render::Line title("Process " + render::pid_text(process) + " ", render::Tone::heading);
    title.add(render::process_name_cell(process)).add(gone ? " has left the GPUs" : "", render::Tone::caution);
    ScreenLines lines{ruled(std::move(title), display)};
    append(lines, process_facts(process, display));
    lines.emplace_back();
    append(lines, process_uses(gone ? *state.chosen.snapshot : *live.snapshot, process, display));
    lines.emplace_back();
    lines.push_back(ruled(render::Line("What it can see", render::Tone::heading), display));
    append(lines, visibility_lines(state, display));
    return lines;
}

ScreenLines help_page(const Display& display) {
    constexpr std::size_t key_width = 14;
    constexpr auto keys = std::to_array<std::pair<std::string_view, std::string_view>>({
        {"Up Down", "move in the list; also PgUp, PgDn, Home and End"},
        {"Left Right", "one device at a time, with its charts and partitions"},
        {"Enter", "the process's details, and which GPUs it can see"},
        {"s S r", "sort by the next or the previous column; reverse"},
        {"/", "filter by words: PID, user, name, command, job, pod, stray"},
        {"g", "group by job, by user, or not at all"},
        {"k", "send the process a signal, after confirmation"},
        {"f", "every finding of the health checks, and what to do"},
        {"t T", "show a longer or a shorter time in the charts"},
        {"+ -", "refresh less or more often"},
        {"Space", "pause"},
        {"Esc", "go back; clear the filter and the device"},
        {"q", "quit"},
        {"", ""},
        {"USE", "free, held or unknown; a free GPU that fails a check is unfit"},
        {"PARTS", "each partition: a dot if free, a bar of its memory if held, ? if unknown, x if unfit"},
        {"MEMBUSY", "the load of the memory controller"},
        {"PCIE, LINK", "traffic over PCIe in both directions, and over XGMI or NVLink"},
        {"LOAD", "the process's load on that GPU; with ~, the share of the compute units at one instant"},
        {"stray", "a small context here, while the work is on another GPU"},
        {"dead", "the process has ended, and its memory is still held"},
        {"host PID", "a process of another PID namespace"},
    });
    ScreenLines lines{ruled(render::Line("Keys and marks", render::Tone::heading), display)};
    for (const auto& [key, meaning] : keys) {
        append(lines, render::wrapped(render::Line(key, render::Tone::accent).pad_to(key_width), meaning,
                                      render::Tone::plain, display));
    }
    return lines;
}

} // namespace

bool is_page(Mode mode) {
    return mode == Mode::details || mode == Mode::findings || mode == Mode::help;
}

ScreenLines page_lines(const LiveData& live, const ViewState& state, const Display& display) {
    if (state.mode == Mode::help || !live.snapshot) return help_page(display);
    return state.mode == Mode::details ? details_page(live, state, display) : findings_page(live, display);
}

ScreenLines problem_lines(const LiveData& live, std::size_t height, const Display& display) {
    std::vector<render::Remark> remarks = remarks_on_findings(live);
    std::ranges::move(current_remarks(live), std::back_inserter(remarks));
    // What keeps a GPU from the reader goes before mere warnings, and why no sample comes goes before all.
    std::ranges::stable_sort(remarks, {}, [&](const render::Remark& remark) {
        if (remark.text == live.failure) return 0;
        if (remark.tone == render::Tone::bad) return 1;
        return remark.topic == "memory" || remark.topic == "queue" ? 2 : 3;
    });
    ScreenLines whole, brief;
    for (const render::Remark& remark : remarks) {
        const render::Tone tone = remark.tone == render::Tone::dim ? remark.tone : render::Tone::plain;
        if (whole.size() <= height)
            append(whole, render::wrapped(topic(remark.topic, remark.tone), remark.text, tone, display));
        brief.push_back(topic(remark.topic, remark.tone).add(remark.text, tone));
    }
    if (whole.size() <= height) return whole;
    if (brief.size() > height) {
        brief.resize(height - 1);
        brief.emplace_back(fmt::format("and {} more: f shows them all", remarks.size() - brief.size()),
                           render::Tone::dim);
    }
    return brief;
}

} // namespace gpuward::tui
