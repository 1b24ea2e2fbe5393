#include "tui/frame.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "render/devices.hpp"
#include "tui/chart.hpp"
#include "tui/controls.hpp"
#include "tui/gpu_panel.hpp"

namespace gpuward::tui {
namespace {

/// Each device has `partitions` GPUs, and each PID is on one of them in turn.
LiveData live_data_of(int devices, int partitions, const std::vector<int>& pids) {
    const auto sample = std::make_shared<timeline::Sample>();
    sample->time = from_unix_milliseconds(1'800'000'000'000);
    Snapshot* snapshot = &sample->report.snapshot;
    for (int index = 0; index < devices * partitions; ++index) {
        Gpu& gpu = snapshot->gpus.emplace_back();
        gpu.index = index;
        gpu.pci = PciAddress{.bus = static_cast<std::uint8_t>(index / partitions)};
        if (partitions > 1) gpu.partition = index % partitions;
        gpu.memory_total_bytes = gpu.device_memory_total_bytes = 64 * GiB;
        gpu.memory_used_bytes = gpu.device_memory_used_bytes = index * GiB;
        gpu.busy_percent = index * 10.0;
    }
    for (const int pid : pids) {
        Process& process = snapshot->processes.emplace_back();
        process.pid = process.local_pid = pid;
        process.name = std::string("\x1b[2J模型\n");
        process.gpus = {{.gpu = pid % (devices * partitions), .memory_bytes = pid * MiB}};
    }
    sample->gpus = all_indexes(*snapshot);
    LiveData live;
    live.record(*sample);
    live.show(sample);
    return live;
}

KeyPress typed(char letter) {
    return {KeyKind::text, std::string(1, letter)};
}

TEST(ScreenFrame, FillsAnyScreenExactlyAfterAnyKeys) {
    EXPECT_TRUE(rc::check([] {
        const auto within = [](int least, int most) {
            return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
        };
        const LiveData live =
            within(0, 9) == 0 ? LiveData() : live_data_of(within(1, 16), within(1, 8), {1, 2, 3, 4, 5, 6, 7, 8, 9});
        const Screen screen{{.width = static_cast<std::size_t>(within(1, 220)), .unicode = within(0, 1) == 1},
                            static_cast<std::size_t>(within(1, 60))};
        ViewState state;
        for (int step = 0; step < 8; ++step) {
            const auto kind = static_cast<KeyKind>(within(1, static_cast<int>(KeyKind::erase)));
            press(within(0, 1) == 0 ? KeyPress{kind} : typed("sSrg/kf?y 1tT"[within(0, 12)]), state, live, screen);
            const ScreenFrame frame = compose(live, state, screen);
            RC_ASSERT(frame.lines.size() == screen.height);
            RC_ASSERT(frame.highlighted.value_or(0) < screen.height);
            for (const render::Line& line : frame.lines)
                RC_ASSERT(display_width(line.text({})) <= screen.display.width);
        }
    }));
}

TEST(ScreenFrame, AGroupsUnknownMemoryIsNotZero) {
    LiveData live = live_data_of(1, 1, {10});
    Snapshot unread = *live.snapshot;
    unread.processes[0].gpus[0].memory_bytes = Missing::denied;
    live.snapshot = std::make_shared<Snapshot>(std::move(unread));
    const std::string text = render::text_of(compose(live, {.grouping = ProcessGrouping::job}, {}).lines, {});
    EXPECT_TRUE(contains(text, "no job: 1 process, unknown memory on GPU 0")) << text;
}

TEST(ScreenFrame, ALeaseIsShownWithTheDevicesThatItHolds) {
    LiveData live = live_data_of(3, 1, {});
    Snapshot leased = *live.snapshot;
    leased.leases = {{{.pid = 4242, .user = std::string("alice")}, {1, 2}}};
    live.snapshot = std::make_shared<Snapshot>(leased);
    const auto text_with_focus = [&](const std::string& device) {
        return render::text_of(compose(live, {.focus = device}, {}).lines, {});
    };
    EXPECT_TRUE(contains(text_with_focus(""), "1-2  leased by alice, PID 4242")) << text_with_focus("");
    EXPECT_TRUE(contains(text_with_focus(leased.gpus[1].device_id()), "leased"));
    EXPECT_FALSE(contains(text_with_focus(leased.gpus[0].device_id()), "leased"));
}

template <class Change>
LiveData with_snapshot_changed(LiveData live, const Change& change) {
    Snapshot snapshot = *live.snapshot;
    change(snapshot);
    live.snapshot = std::make_shared<Snapshot>(std::move(snapshot));
    return live;
}

std::string screen_text(const LiveData& live, const ViewState& state = {}) {
    return render::text_of(compose(live, state, {}).lines, {});
}

TEST(ScreenFrame, EachPartitionIsFreeHeldOrUnknownWhateverItsMemory) {
    const LiveData live = with_snapshot_changed(live_data_of(2, 4, {}), [](Snapshot& snapshot) {
        snapshot.gpus[0].idle = false; // leased, and still empty
        snapshot.gpus[1].idle = snapshot.gpus[2].idle = true;
        for (Gpu& gpu : std::span(snapshot.gpus).subspan(4)) {
            gpu.state = GpuState::unresponsive;
            gpu.memory_used_bytes = 0;
        }
    });
    const std::string text = screen_text(live);
    EXPECT_TRUE(contains(text, "2 free   _--?")) << text;
    EXPECT_TRUE(contains(text, "unknown  ????   unresponsive")) << text;
    EXPECT_TRUE(contains(text, "\nfree: 1-2; held: 0; unknown: 3-7\n")) << text;
}

TEST(ScreenFrame, ALongListOfFreeGpusIsWrappedAndNotCut) {
    const LiveData live = with_snapshot_changed(live_data_of(8, 8, {}), [](Snapshot& snapshot) {
        for (Gpu& gpu : snapshot.gpus) gpu.idle = gpu.index % 2 == 0;
    });
    std::string text = screen_text(live);
    std::erase(text, '\n');
    std::vector<int> even, odd;
    for (const int index : live.gpus) (index % 2 == 0 ? even : odd).push_back(index);
    EXPECT_TRUE(contains(text, "free: " + format_number_list(even))) << text;
    EXPECT_TRUE(contains(text, "held: " + format_number_list(odd))) << text;
}

TEST(ScreenFrame, OldFiguresSayHowOldTheyAre) {
    LiveData live = live_data_of(1, 1, {10});
    live.age = Seconds(2);
    EXPECT_FALSE(contains(screen_text(live), " old"));
    EXPECT_TRUE(contains(screen_text(live, {.paused = true}), "paused, 2s old"));
    live.failure = "the reader ended";
    EXPECT_TRUE(contains(screen_text(live), "no new sample, 2s old"));
    live.failure.clear();
    live.age = Seconds(30);
    EXPECT_TRUE(contains(screen_text(live), "30s ago: free: none"));
    const ScreenFrame frame = compose(live, {}, {});
    for (const render::Span& span : frame.lines[3].spans()) EXPECT_EQ(span.tone, render::Tone::dim) << span.text;
}

using Columns = std::vector<std::optional<double>>;

WallTime second_number(double seconds) {
    return shifted(from_unix_milliseconds(1'800'000'000'000), Seconds(seconds));
}

TEST(Chart, TheTimeWithoutSamplesIsAGapOfItsOwnLength) {
    LiveData live;
    timeline::Sample sample{.report = {*live_data_of(1, 1, {}).snapshot}};
    sample.report.snapshot.gpus[0].busy_percent = 50.0;
    for (int second = 1; second <= 60; ++second) {
        sample.time = second_number(second);
        if (second <= 20 || second > 50) live.record(sample);
    }
    const Trace& busy = live.traces.begin()->second.busy;
    EXPECT_EQ(columns_of({}, busy, {second_number(60), Seconds(60)}, 6), (Columns{0.5, 0.5, {}, {}, {}, 0.5}));
    EXPECT_EQ(columns_of({}, busy, {second_number(80), Seconds(60)}, 6), (Columns{{}, {}, {}, 0.5, {}, {}}));
}

TEST(Chart, WhatWasRecordedGivesWayToOurOwnSamples) {
    const Trace recorded{{second_number(10), second_number(40), 1}}, own{{second_number(30), second_number(40), 0}};
    EXPECT_EQ(columns_of(recorded, own, {second_number(40), Seconds(40)}, 4), (Columns{{}, 1.0, 1.0, 0.0}));
}

TEST(Chart, ADayOfSamplesTakesLittleRoomAndKeepsItsShape) {
    constexpr int day = 24 * 3600;
    Trace trace;
    for (int second = 0; second < day; ++second) {
        const int quarter = second / (day / 4);
        if (quarter != 1) extend(trace, {second_number(second), second_number(second + 1), quarter == 0 ? 1.0 : 0.0});
    }
    EXPECT_LT(trace.size(), 5000U);
    // The first of these seconds is 8 hours into a day, and columns begin at whole multiples of their length.
    EXPECT_EQ(columns_of({}, trace, {second_number(day), Seconds(day)}, 12),
              (Columns{1.0, 1.0, 1.0, {}, {}, {}, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0}));
}

TEST(LoadMeters, ALoadIsTheRiseOfItsCounterAndUnknownWithoutOne) {
    timeline::Sample sample{.report = {*live_data_of(1, 1, {10}).snapshot}};
    Snapshot& snapshot = sample.report.snapshot;
    const ProcessRow row{&snapshot.processes[0], &snapshot.processes[0].gpus[0], &snapshot.gpus[0]};
    LoadMeters meters;
    const auto add = [&](CpuTicks ticks, std::uint64_t engine_ns) {
        sample.taken += std::chrono::seconds(2);
        snapshot.host_load.cpu_ticks = ticks;
        snapshot.processes[0].gpus[0].engine_ns = engine_ns;
        meters.add(sample);
    };
    add({100, 1000}, 7'000'000'000);
    EXPECT_FALSE(meters.host_percent() || meters.of(row).percent);
    add({400, 1400}, 7'500'000'000);
    EXPECT_EQ(meters.host_percent(), 75);
    EXPECT_EQ(meters.of(row).percent, Reading(25.0));
    snapshot.processes[0].gpus[0].compute = true;
    EXPECT_FALSE(meters.of(row).percent);
    snapshot.processes[0].gpus[0].compute = false;
    add({400, 1400}, 1);
    EXPECT_FALSE(meters.host_percent() || meters.of(row).percent);
}

TEST(Controls, TheCursorFollowsItsProcessWhenTheListMoves) {
    ViewState state{.order = Order::pid};
    press({KeyKind::down}, state, live_data_of(1, 1, {10, 20}), {});
    press(typed('k'), state, live_data_of(1, 1, {5, 10, 15, 20}), {});
    EXPECT_EQ(state.chosen.process->pid, 20);
}

TEST(Controls, AYesMeansTheProcessThatWasAskedAbout) {
    ViewState state;
    EXPECT_EQ(press(typed('k'), state, live_data_of(1, 1, {10}), {}), Effect::none);
    EXPECT_EQ(press(typed('y'), state, live_data_of(1, 1, {30}), {}), Effect::send_signal);
    EXPECT_EQ(state.chosen.process->pid, 10);
    EXPECT_EQ(press(typed('y'), state, live_data_of(1, 1, {30}), {}), Effect::none);
}

TEST(Chart, AGapDiffersFromZero) {
    const Display display{.unicode = true};
    const std::vector<std::optional<double>> columns{std::nullopt, 0.0, std::nullopt, 0.5, 1.0};
    const ScreenLines chart = area_chart(columns, 2, render::Tone::plain, display);
    EXPECT_EQ(render::text_of(chart, display), "    ▇\n ▁ ██\n");
}

} // namespace
} // namespace gpuward::tui
