#include "render/visibility_view.hpp"

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "render/cells.hpp"

namespace gpuward::render {
namespace {

using visibility::Explanation;
using visibility::FileAccess;

std::string layer_title(std::string_view name) {
    if (name == "rocr") return "ROCr";
    if (name == "opencl") return "OpenCL";
    return name == "hip" ? "HIP" : name == "cuda" ? "CUDA" : "Access";
}

std::string without_maker(std::string_view name) {
    for (const std::string_view maker : {"AMD ", "Instinct ", "NVIDIA ", "Hygon "}) {
        if (name.starts_with(maker)) name.remove_prefix(maker.size());
    }
    return std::string(name);
}

Cell access_cell(const Explanation& view, int gpu) {
    switch (view.machine[gpu].file.access) {
    case FileAccess::absent: return {"no file", Tone::dim};
    case FileAccess::forbidden: return {"cgroup", Tone::dim};
    case FileAccess::no_permission: return {"denied", Tone::bad};
    case FileAccess::no_compute: return {"no compute", Tone::dim};
    case FileAccess::open: break;
    }
    return view.machine.controls_open(view.machine[gpu].stack) ? Cell("yes") : Cell("denied", Tone::bad);
}

Cell layer_cell(const Explanation& view, const visibility::Layer& layer, int gpu) {
    if (layer.name == "access") return access_cell(view, gpu);
    if ((layer.name == "cuda") != (view.machine[gpu].stack == visibility::Stack::cuda)) return {};
    if (!layer.gpus) return {"?", Tone::dim};
    const auto number = visibility::position_in(*layer.gpus, gpu);
    if (!number) return {"-", Tone::dim};
    if (!layer.order_known) return {fmt::format("{}?", *number), Tone::caution};
    return {std::to_string(*number), layer.name == "hip" || layer.name == "cuda" ? Tone::good : Tone::plain};
}

std::string layer_table(const Explanation& view, const Display& display) {
    const bool has_rocm = !view.machine.all_of(visibility::Stack::rocm).empty();
    std::vector<Column> columns{{"GPU", true}, {"Id", false, 0, 1}, {"Model", false, 12, 3}, {"File", false, 0, 2}};
    if (has_rocm) columns.push_back({"Node", true, 0, 2});
    for (const visibility::Layer& layer : view.layers)
        columns.push_back({layer_title(layer.name), layer.name != "access"});

    Table table(std::move(columns));
    for (int gpu = 0; gpu < std::ssize(view.machine.devices); ++gpu) {
        const visibility::RuntimeGpu& device = view.machine[gpu];
        std::vector<Cell> cells{std::to_string(gpu), device.id, without_maker(device.name),
                                std::string(last_name(device.file.path))};
        if (has_rocm) cells.emplace_back(device.kfd_node ? std::to_string(*device.kfd_node) : "");
        for (const visibility::Layer& layer : view.layers) cells.push_back(layer_cell(view, layer, gpu));
        table.add_row(std::move(cells));
    }
    return table.text(display);
}

std::string variable_lines(const Explanation& view, const Display& display) {
    if (!view.variables) return {};
    if (view.variables->empty()) return paint("No visibility variable is set.", Tone::dim, display) + "\n\n";
    std::vector<Line> lines;
    for (const auto& [name, value] : *view.variables) {
        lines.push_back(Line(name, Tone::accent).add("=" + shell_word(value)).cut_to(4 * display.width, display));
    }
    return text_of(lines, display) + "\n";
}

std::string outcome_lines(const Explanation& view, std::string_view verb, const Display& display) {
    std::vector<Line> lines;
    for (const visibility::Layer& layer : view.layers) {
        if (!layer.gpus || (layer.name != "hip" && layer.name != "cuda")) continue;
        const std::size_t count = layer.gpus->size();
        const std::string numbers = count == 0   ? ""
                                    : count == 1 ? " as device 0"
                                                 : fmt::format(" as devices 0 to {}", count - 1);
        const std::string sentence =
            fmt::format("{} {} {}{}.", layer_title(layer.name), verb, visibility::gpus_text(*layer.gpus), numbers);
        for (Line& line : wrapped({}, sentence, view.usable.empty() ? Tone::bad : Tone::plain, display)) {
            lines.push_back(std::move(line));
        }
    }
    return lines.empty() ? "" : "\n" + text_of(lines, display);
}

/// A fix that several remarks share is given once, after the last of them. It is never wrapped, so it can be pasted.
std::string remark_lines(const std::vector<visibility::Advice>& remarks, std::string_view kind, Tone tone,
                         const Display& display) {
    std::string text;
    for (auto remark = remarks.begin(); remark != remarks.end(); ++remark) {
        const std::string subject = remark->variable.empty() ? "" : remark->variable + ": ";
        text += "\n" + text_of(wrapped(Line(kind, tone), subject + remark->message, Tone::plain, display), display);
        if (remark->fix.empty() || (remark + 1 != remarks.end() && (remark + 1)->fix == remark->fix)) continue;
        Line fix;
        fix.pad_to(kind.size()).add(tone == Tone::bad ? "fix: " : "then: ", Tone::dim).add(remark->fix, Tone::accent);
        text += fix.text(display) + "\n";
    }
    return text;
}

std::string all_remarks(const Explanation& view, const Display& display) {
    return remark_lines(view.problems, "problem: ", Tone::bad, display) +
           remark_lines(view.notes, "note: ", Tone::caution, display);
}

std::string use_lines(const ProcessView& process, const Display& display) {
    if (process.uses.missing_as(Missing::denied))
        return "Unknown: the driver's list of processes is not all in sight.\n";
    if (!process.uses) return "Unknown: the driver's PIDs cannot be matched with those of this PID namespace.\n";
    if (process.uses->empty()) return "No GPU: it has no memory and no queue on any.\n";
    Table table({{"GPU", true}, {"Id"}, {"Memory", true}, {"Queues", true}});
    for (const GpuUse& use : *process.uses) {
        table.add_row({std::to_string(use.gpu), process.view.machine[use.gpu].id, bytes_cell(use.memory_bytes),
                       number_cell(use.queues)});
    }
    return table.text(display);
}

} // namespace

std::string visibility_text(const Explanation& view, const Display& display) {
    return variable_lines(view, display) + layer_table(view, display) + outcome_lines(view, "sees", display) +
           all_remarks(view, display);
}

std::string visibility_text(const ProcessView& process, const Display& display) {
    const auto heading = [&](std::string_view what) {
        const std::string text = fmt::format("PID {} ({}) {}", process.pid, process.name.value_or("?"), what);
        return Line(text, Tone::heading).text(display) + "\n";
    };
    return heading("can see, by the environment that it started with:") + variable_lines(process.view, display) +
           layer_table(process.view, display) + outcome_lines(process.view, "can see", display) + "\n" +
           heading("is using:") + use_lines(process, display) + all_remarks(process.view, display);
}

} // namespace gpuward::render
