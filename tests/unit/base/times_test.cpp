#include "base/times.hpp"

#include <gmock/gmock.h>

#include <cstdlib>
#include <ctime>

namespace gpuward {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

/// The zones are written as rules, so that no database of zones is needed.
class Times : public ::testing::Test {
protected:
    static constexpr const char* new_york = "EST5EDT,M3.2.0,M11.1.0";

    Times() {
        if (const char* zone = std::getenv("TZ")) earlier_zone_ = zone;
        use_zone(new_york);
    }
    ~Times() override { earlier_zone_ ? use_zone(earlier_zone_->c_str()) : (void)::unsetenv("TZ"); }

    static void use_zone(const char* zone) { ::setenv("TZ", zone, 1); }
    static WallTime utc(std::string_view text) { return parse_time(text, {}).value(); }

    /// The moment in UTC, or the message of a usage error.
    static std::string read(std::string_view text, std::string_view now = "2026-12-31T15:00Z") {
        const auto time = parse_time(text, utc(now));
        EXPECT_TRUE(time || time.error().is_usage) << text;
        return time ? format_time(*time) : time.error().message;
    }

private:
    std::optional<std::string> earlier_zone_;
};

TEST_F(Times, ReadsWhatPeopleType) {
    const std::pair<const char*, const char*> cases[] = {
        {" NOW ", "2026-12-31T15:00:00.000Z"},
        {"02:00", "2026-12-31T07:00:00.000Z"},
        {"2:00:30", "2026-12-31T07:00:30.000Z"},
        {"10:00", "2026-12-31T15:00:00.000Z"},
        {"10:01", "2026-12-30T15:01:00.000Z"},
        {"14:00 UTC", "2026-12-31T14:00:00.000Z"},
        {"00:00+09:00", "2026-12-31T15:00:00.000Z"},
        {"12am", "2026-12-31T05:00:00.000Z"},
        {"12 PM", "2026-12-30T17:00:00.000Z"},
        {"yesterday 2:30pm", "2026-12-30T19:30:00.000Z"},
        {"Yesterday   02:00", "2026-12-30T07:00:00.000Z"},
        {"today", "2026-12-31T05:00:00.000Z"},
        {"today 23:00", "2027-01-01T04:00:00.000Z"},
        {"today utc+10", "2026-12-31T14:00:00.000Z"},
        {"yesterday", "2026-12-30T05:00:00.000Z"},
        {"2026-12-30", "2026-12-30T05:00:00.000Z"},
        {"2026/7/4", "2026-07-04T04:00:00.000Z"},
        {"2024-02-29 02:00", "2024-02-29T07:00:00.000Z"},
        {"90m", "2026-12-31T13:30:00.000Z"},
        {"90m  ago", "2026-12-31T13:30:00.000Z"},
        {"2D", "2026-12-29T15:00:00.000Z"},
        {"1w", "2026-12-24T15:00:00.000Z"},
        {"3 hours ago", "2026-12-31T12:00:00.000Z"},
        {"2026-12-25T03:00:00.123Z", "2026-12-25T03:00:00.123Z"},
        {"2026-12-25t03:00:00,98765432109876z", "2026-12-25T03:00:00.987Z"},
        {"2026-12-25T03:00:00", "2026-12-25T08:00:00.000Z"},
        {"2026-12-25T03:00+05:30", "2026-12-24T21:30:00.000Z"},
        {"2026-12-25 03:00:00 -0800", "2026-12-25T11:00:00.000Z"},
        {"20261225T030000Z", "2026-12-25T03:00:00.000Z"},
        {"2026-12-25 UTC", "2026-12-25T00:00:00.000Z"},
        {"2200-12-31T23:59:59-23:59", "2201-01-01T23:58:59.000Z"},
    };
    for (const auto& [text, expected] : cases) EXPECT_EQ(read(text), expected) << text;
}

TEST_F(Times, RefusesWhatIsImpossibleOrUnclear) {
    for (const std::string text : {"",
                                   "ago",
                                   "90",
                                   "90 ago",
                                   "1767225600",
                                   "20261230",
                                   "-5m",
                                   "25:00",
                                   "24:00",
                                   "02:60",
                                   "02:0",
                                   "02:00:60",
                                   "13pm",
                                   "0am",
                                   "02:00-03:00",
                                   "02:00 EST",
                                   "02:00+25",
                                   "utc",
                                   "2026-02-30",
                                   "2026-13-01",
                                   "2026-12",
                                   "2026-12-30T",
                                   "2026-12-30 2",
                                   "2026-12-30-05",
                                   "01/02/2026",
                                   "30.12.2026",
                                   "26-12-30",
                                   "2026-12-30 25:00",
                                   "2026-12-3002:00",
                                   "1969-12-31",
                                   "2263-01-01",
                                   "9999-12-31",
                                   "99999-01-01",
                                   "1e300d",
                                   "99999999999w",
                                   "tomorrow"}) {
        EXPECT_THAT(read(text), AllOf(HasSubstr("'" + text + "' is not a time"), HasSubstr("like 02:00")));
    }
    EXPECT_THAT(read(std::string(1'000'000, '1')), AllOf(HasSubstr("too long"), ::testing::SizeIs(::testing::Lt(200))));
}

TEST_F(Times, FollowsClocksThatGoForward) {
    const char* now = "2026-03-08T16:00Z";
    EXPECT_THAT(read("2026-03-08 02:30"), HasSubstr("clocks went forward"));
    EXPECT_THAT(read("today 02:30", now), HasSubstr("clocks went forward"));
    EXPECT_EQ(read("02:30", now), "2026-03-07T07:30:00.000Z");
    EXPECT_EQ(read("02:30", "2026-03-09T05:00Z"), "2026-03-07T07:30:00.000Z");
    EXPECT_EQ(read("03:00", now), "2026-03-08T07:00:00.000Z");
    EXPECT_EQ(read("yesterday 12:00", now), "2026-03-07T17:00:00.000Z");
    EXPECT_EQ(read("yesterday", "2026-03-09T04:30Z"), "2026-03-08T05:00:00.000Z");
    use_zone("CST5CDT,M3.2.0/0,M11.1.0/1"); // Havana skips midnight
    EXPECT_EQ(format_local_time(utc("2026-03-08"), "%d %H:%M"), "08 01:00");
}

TEST_F(Times, FollowsClocksThatGoBack) {
    EXPECT_EQ(read("2026-11-01 01:30"), "2026-11-01T05:30:00.000Z");
    EXPECT_EQ(read("01:30", "2026-11-01T06:15Z"), "2026-11-01T05:30:00.000Z");
    EXPECT_EQ(read("01:30", "2026-11-01T12:00Z"), "2026-11-01T06:30:00.000Z");
}

TEST_F(Times, WritesInTheLocalZone) {
    EXPECT_EQ(format_local_time(utc("2026-07-01T02:00:59.9Z"), "%F %T %Z"), "2026-06-30 22:00:59 EDT");
    EXPECT_EQ(format_local_time(utc("2026-07-01"), ""), "");
}

} // namespace
} // namespace gpuward
