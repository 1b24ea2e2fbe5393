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
#include "timeline/meters.hpp"
#include "timeline/sample.hpp"
#include "tui/loads.hpp"
#include "tui/trace.hpp"

// A frame is a function of these two: what is known, and how the user has asked to see it.
namespace gpuward::tui {

struct LiveData {
    std::shared_ptr<const Snapshot> snapshot; // null until the first one comes
    std::vector<int> gpus;                    // those that --gpus selects
    WallTime time;                            // of the snapshot
    Seconds age{0};
    std::optional<WallTime> captured; // where the node is a capture, which never changes
    timeline::CpuMeter cpu;
    LoadMeters loads;
    std::optional<std::vector<Finding>> findings; // one for each cause; absent until the checks have run
    std::string failure;                          // why the last attempt gave no snapshot
    Seconds interval{1};

    NodeTraces traces; // of every sample, also while the view is paused
    WallTime recorded_until;
    Seconds interval_when_recorded{0};
    NodeTraces past;          // from the history store
    std::string past_failure; // why that could not be read

    void record(const timeline::Sample& sample);
    void show(const std::shared_ptr<const timeline::Sample>& sample);
    /// Whether a newer sample should have come.
    bool is_late() const;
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
enum class Order : std::uint8_t { gpu, memory, load, cpu, age, pid, user, name };

constexpr std::array<std::string_view, 3> grouping_names{"none", "job", "user"};
constexpr std::array<std::string_view, 8> order_names{"gpu", "memory", "load", "cpu", "age", "pid", "user", "name"};

struct ViewState {
    Mode mode = Mode::list;
    Order order = Order::gpu;
    bool reversed = false;
    ProcessGrouping grouping = ProcessGrouping::none;
    std::string filter;
    std::string focus;           // the one device that is shown, by its id; empty for all
    std::optional<Seconds> span; // of the charts, once the user has chosen one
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

constexpr Seconds span_without_past{60}, span_with_past{900};

/// It ends with the snapshot. While a sample is late it goes on to the present, and so shows a gap.
ChartPeriod chart_period(const LiveData& live, const ViewState& state);

struct Screen {
    Display display;
    std::size_t height = 24;
};

using ScreenLines = std::vector<render::Line>;

} // namespace gpuward::tui
