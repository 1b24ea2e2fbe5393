#include "collectives/test_output.hpp"

#include <gtest/gtest.h>

namespace gpuward::collectives {
namespace {

struct Layout {
    const char* what;
    const char* heading;
    const char* row;
    bool wrong;
    bool validated = true;
};

TEST(TestOutput, TakesItsColumnsFromTheHeading) {
    const Layout layouts[] = {
        {"oldest", "# bytes N type op time algbw busbw res time algbw busbw res",
         "64 16 float sum 1 8 14 2e-07 1 9 15 2e-07", false},
        {"no redop", "# size count type time algbw busbw error time algbw busbw error",
         "64 16 float 1 8 14 0e+00 1 9 15 0e+00", false},
        {"starred", "# size count type redop time algbw busbw error time algbw busbw error",
         "64 16 float sum 1 8 14 0e+00 1 9 15 3e+01*", true},
        {"in place only", "# size count type redop root time algbw busbw #wrong",
         "64 16 float sum -1 1 9 15 1.57286e+06", true},
        {"algorithm named",
         "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong algo proto nchannels",
         "64 16 float sum -1 1 8 14 0 1 9 15 0 RING SIMPLE 64", false},
        {"timestamp", "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong timestamp",
         "64 16 float sum -1 1.2e+07 8 14 0 1 9 15 0 2026-01-02 03:04:05", false},
        {"iterations",
         "# size count type redop root time algbw busbw #wrong i_min i_max time algbw busbw #wrong i_min i_max",
         "64 16 float sum -1 1 8 14 0 70 80 1 9 15 0 70 80", false},
        {"unchecked", "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong",
         "64 16 float none -1 1 8 14 N/A 1 9 15 N/A", false, false},
    };
    for (const Layout& layout : layouts) {
        SCOPED_TRACE(layout.what);
        const TestOutput output = parse_test_output(std::string(layout.heading) + "\n" + layout.row + "\n").at(0);
        ASSERT_EQ(output.rows.size(), 1U);
        EXPECT_EQ(output.rows[0].bytes, 64U);
        EXPECT_EQ(output.rows[0].algbw, 9);
        EXPECT_EQ(output.peak(), 15);
        EXPECT_EQ(output.wrong_data, layout.wrong);
        EXPECT_EQ(output.validated, layout.validated);
    }
}

TEST(TestOutput, DropsAnUnfinishedRowAtANewHeading) {
    const TestOutput output = parse_test_output(
                                  "# size count type redop root time algbw busbw #wrong time algbw busbw\n"
                                  "32 8 float sum -1 1 8 14 0\n"
                                  "# size count type time algbw busbw\n"
                                  "1 70 80\n"
                                  "64 16 float 1 9 15\n")
                                  .at(0);
    ASSERT_EQ(output.rows.size(), 1U);
    EXPECT_EQ(output.rows[0].bytes, 64U);
    EXPECT_EQ(output.peak(), 15);
}

TEST(TestOutput, ReadsTheFooterAndFailures) {
    EXPECT_TRUE(parse_test_output("# Out of bounds values : 2 FAILED\n")[0].wrong_data);
    EXPECT_TRUE(parse_test_output("# Avg bus bandwidth    : 12.5 FAILED\n")[0].below_own_minimum);
    EXPECT_FALSE(parse_test_output("# Avg bus bandwidth    : -nan\n")[0].average);
    EXPECT_EQ(parse_test_output("[1,3]<stdout>:n7: Test HIP failure common.cu:9 'x'\n")[0].failures.at(0).host, "n7");
}

} // namespace
} // namespace gpuward::collectives
