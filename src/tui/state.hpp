#pragma once

#include <array>
#include <csignal>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/finding.hpp"
#include "render/styled_text.hpp"
#include "sources/process_view.hpp"
#include "timeline/history.hpp"
#include "timeline/meters.hpp"
#include "timeline/sample.hpp"

// A frame is a function of these two: what is known, and how the user has asked to see it.
namespace gpuward::tui {

struct LiveData {
    std::shared_ptr<const Snapshot> snapshot; // null until the first one comes
    std::vector<int> gpus;                    // those that --gpus selects
    timeline::History history{512};           // of each device, as fractions from 0 to 1
    timeline::CpuMeter cpu;
    std::optional<std::vector<Finding>> findings; // condensed; absent until the checks have run
    std::string failure;                          // why the last attempt gave no snapshot
    Seconds interval{1};
    Seconds age{0}; // of the snapshot

    void show(const std::shared_ptr<const timeline::Sample>& sample);
    /// The GPU must be in the snapshot.
    const timeline::Series& load_history(const Gpu& gpu) const { return history.devices().at(gpu.device_id())[0]; }
    const timeline::Series& memory_history(const Gpu& gpu) const { return history.devices().at(gpu.device_id())[1]; }
};

/// A process as it was when the user chose it, so that a list that moves cannot change who is meant.
struct ChosenProcess {
    std::shared_ptr<const Snapshot> snapshot;
    const Process* process = nullptr;
};

struct Notice {
    std::string text;
    render::Tone tone = render::Tone::plain;
};

struct SignalChoice {
    int number;
    std::string_view name;
};
constexpr std::array<SignalChoice, 3> signal_choices{{{SIGTERM, "SIGTERM"}, {SIGKILL, "SIGKILL"}, {SIGINT, "SIGINT"}}};

enum class Mode : std::uint8_t { list, filter, confirm, details, findings, help };
enum class ProcessGrouping : std::uint8_t { none, job, user };
enum class Order : std::uint8_t { gpu, memory, cpu, age, pid, user, name };

constexpr std::array<std::string_view, 3> grouping_names{"none", "job", "user"};
constexpr std::array<std::string_view, 7> order_names{"gpu", "memory", "cpu", "age", "pid", "user", "name"};

struct ViewState {
    Mode mode = Mode::list;
    Order order = Order::gpu;
    bool reversed = false;
    ProcessGrouping grouping = ProcessGrouping::none;
    std::string filter;
    std::string focus; // the one device that is shown, by its id; empty for all
    bool paused = false;

    // The cursor follows its process; the position stands in once that has gone.
    std::optional<ProcessKey> cursor_process;
    int cursor_gpu = 0;
    std::size_t cursor_position = 0;

    ChosenProcess chosen; // for details and confirm
    std::size_t signal = 0;
    std::optional<Result<ProcessView>> visibility; // of `chosen`, once it is known
    std::size_t page_scroll = 0;
    std::optional<Notice> notice; // covers the bottom line for a while, or until the next key
};

struct Screen {
    Display display;
    std::size_t height = 24;
};

using ScreenLines = std::vector<render::Line>;

} // namespace gpuward::tui
