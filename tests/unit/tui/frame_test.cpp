#include "tui/frame.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "render/devices.hpp"
#include "tui/controls.hpp"
#include "tui/gpu_panel.hpp"

namespace gpuward::tui {
namespace {

/// Each device has `partitions` GPUs, and each PID is on one of them in turn.
LiveData live_data_of(int devices, int partitions, const std::vector<int>& pids) {
    const auto sample = std::make_shared<timeline::Sample>();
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
            press(within(0, 1) == 0 ? KeyPress{kind} : typed("sSrg/kf?y 1"[within(0, 10)]), state, live, screen);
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
    const ScreenLines chart = area_chart({0.0, std::nullopt, 0.5, 1.0}, 5, 2, render::Tone::plain, display);
    EXPECT_EQ(render::text_of(chart, display), "    ▇\n ▁ ██\n");
}

} // namespace
} // namespace gpuward::tui
