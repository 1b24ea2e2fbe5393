#include "timeline/meters.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "generators.hpp"

namespace gpuward::timeline {
namespace {

constexpr Reading<double> no_counter = Missing::unsupported;
constexpr Reading<double> timed_out = Missing::timeout;

bool is_near(const Reading<double>& value, double expected) {
    return value && std::abs(*value - expected) <= 1e-9 * std::max(1.0, expected);
}

TEST(Mean, WeighsByTimeAndNotBySamples) {
    Mean mean;
    for (const int at : {0, 1, 2, 3}) mean.add(100.0, Seconds(at));
    mean.add(0.0, Seconds(3));
    mean.add(0.0, Seconds(12));
    EXPECT_EQ(mean.value(), Reading(25.0));
    EXPECT_EQ(mean.peak, Reading(100.0));
}

TEST(Mean, IsUnknownForItsReasonUntilAReadingIsKnown) {
    Mean mean;
    mean.add(Missing::denied, Seconds(0));
    mean.add(Missing::denied, Seconds(1));
    EXPECT_EQ(mean.value(), Reading<double>(Missing::denied));
    mean.add(40.0, Seconds(2));
    EXPECT_EQ(mean.value(), Reading(40.0));
}

TEST(Mean, LeavesOutAnInterruption) {
    Mean mean;
    mean.add(10.0, Seconds(0));
    mean.add(10.0, Seconds(3));
    mean.interrupt();
    mean.add(50.0, Seconds(1000));
    mean.add(50.0, Seconds(1001));
    EXPECT_EQ(mean.value(), Reading(20.0));
}

TEST(Mean, GivesBackAConstantExactlyWhateverTheGaps) {
    EXPECT_TRUE(rc::check([] {
        const double constant = any_within(1, 1000) / 7.0;
        Mean mean;
        Seconds at{0};
        mean.add(constant, at);
        for (int left = any_within(0, 50); left > 0; --left) {
            mean.add(any_within(0, 3) == 0 ? timed_out : constant, at += Seconds(any_within(0, 9999) / 1000.0));
        }
        RC_ASSERT(mean.value() == Reading(constant));
    }));
}

TEST(Mean, OfARampIsItsMiddleHoweverItIsSampledOrSplit) {
    EXPECT_TRUE(rc::check([] {
        Mean whole, first, second;
        int at = 0;
        for (Mean* part : {&first, &second}) {
            for (int step = 0, steps = any_within(1, 20); step <= steps; ++step) {
                if (step > 0) at += any_within(1, 100);
                for (Mean* mean : {part, &whole}) mean->add(2.0 * at, Seconds(at));
            }
        }
        RC_ASSERT(is_near(whole.value(), at));
        RC_ASSERT(is_near((first += second).value(), at));
        RC_ASSERT(first.peak == Reading(2.0 * at));
    }));
}

TEST(EnergyMeter, PrefersTheCounterToThePower) {
    EnergyMeter meter;
    meter.add(5000.0, 1.0, Seconds(0));
    EXPECT_FALSE(meter.total().joules());
    meter.add(no_counter, timed_out, Seconds(1));
    meter.add(5600.0, 1.0, Seconds(2));
    EXPECT_EQ(meter.total().joules(), Reading(600.0));
}

TEST(EnergyMeter, DoesNotCountTwiceWhileASlowCounterStandsStill) {
    EnergyMeter meter;
    int at = 0;
    for (const double counter : {700.0, 700.0, 700.0, 1000.0}) meter.add(counter, 100.0, Seconds(at++));
    EXPECT_EQ(meter.total().joules(), Reading(300.0));
}

TEST(EnergyMeter, CountsAShortGapAtTheMeanPowerAndGivesUpOnALongOne) {
    EnergyMeter meter;
    for (int at = 0; at <= 40; ++at) meter.add(no_counter, at == 20 ? timed_out : 100.0, Seconds(at));
    EXPECT_TRUE(is_near(meter.total().joules(), 4000));
    meter.add(no_counter, timed_out, Seconds(50));
    EXPECT_EQ(meter.total().joules(), timed_out);
}

TEST(EnergyMeter, LeavesOutWhatTheCounterRoseByDuringAnInterruption) {
    EnergyMeter meter;
    meter.add(100.0, 1.0, Seconds(0));
    meter.add(200.0, 1.0, Seconds(1));
    meter.interrupt();
    meter.add(9000.0, 1.0, Seconds(50));
    meter.add(9050.0, 1.0, Seconds(51));
    EXPECT_EQ(meter.total().joules(), Reading(150.0));
}

/// For a device that draws 100 W, and whose counter is read once a second.
Reading<double> joules_for(std::initializer_list<double> counters, Reading<double> cap, Reading<double> power = 100.0) {
    EnergyMeter meter;
    int at = 0;
    for (const double counter : counters) meter.add(counter, power, Seconds(at++), cap);
    return meter.total().joules();
}

TEST(EnergyMeter, GoesByThePowerAcrossAGlitchOrAWrapWithOrWithoutACap) {
    for (const Reading<double> cap : {Reading(300.0), Reading<double>()}) {
        EXPECT_EQ(joules_for({9e7, 1, 1, 9e7 + 300, 9e7 + 400}, cap), Reading(400.0));
        EXPECT_EQ(joules_for({9e7, 1, 2, 9e7 + 300, 9e7 + 400}, cap), Reading(301.0));
        EXPECT_EQ(joules_for({0, 9e7, 9e7 + 100}, cap), Reading(200.0));
        EXPECT_EQ(joules_for({1000, 1100, 600, 1300, 1400}, cap), Reading(400.0));
        EXPECT_EQ(joules_for({1000, 1100, 2.8e14, 1300, 1400}, cap), Reading(400.0));
        EXPECT_EQ(joules_for({1000, 1100, 2.8e14}, cap), Reading(200.0));
        EXPECT_EQ(joules_for({65400, 65500, 64, 164}, cap), Reading(300.0));
    }
}

TEST(EnergyMeter, TheCapDecidesWhetherAStepIsPossible) {
    EXPECT_EQ(joules_for({0, 2000}, 750.0), Reading(2000.0));
    EXPECT_EQ(joules_for({0, 2000}, 300.0), Reading(100.0));
    EXPECT_EQ(joules_for({0, 2000}, 300.0, timed_out), timed_out);
}

TEST(EnergyMeter, ASlowCountersStepIsBoundedByAllTheTimeAndTheHighestCapThatItCovers) {
    EnergyMeter meter;
    for (int at = 0; at < 60; ++at) meter.add(0.0, timed_out, Seconds(at), at < 50 ? 750.0 : 100.0);
    meter.add(38500.0, timed_out, Seconds(60), 100.0);
    EXPECT_EQ(meter.total().joules(), Reading(38500.0));
}

TEST(EnergyMeter, FindsTheTrueEnergyThroughRestartsAndSamplesWithoutTheCounter) {
    EXPECT_TRUE(rc::check([] {
        const double watts = any_within(1, 700);
        double counter = 1e9, restart_value = counter;
        int at = 0;
        EnergyMeter meter;
        meter.add(counter, watts, Seconds(at));
        for (int left = any_within(1, 50); left > 0; --left) {
            const int step = any_within(1, 60);
            const bool restarts = any_within(0, 9) == 0;
            // A restart shows only as a value below the last that was read.
            counter = restarts ? --restart_value : counter + watts * step;
            meter.add(restarts || any_within(0, 2) == 0 ? counter : no_counter, watts, Seconds(at += step));
        }
        RC_ASSERT(is_near(meter.total().joules(), watts * at));
    }));
}

} // namespace
} // namespace gpuward::timeline
