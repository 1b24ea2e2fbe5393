#include <fmt/core.h>
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "base/text.hpp"
#include "visibility/explanation.hpp"
#include "visibility/layers.hpp"
#include "visibility/pin.hpp"

namespace gpuward::visibility {
namespace {

using ::testing::ElementsAre;

/// The runtime's order is the reverse of ours. The first two are partitions with one UUID.
Machine four_amd_gpus() {
    Machine machine;
    for (int index = 0; index < 4; ++index) {
        machine.devices.push_back({.uuid = fmt::format("GPU-{0}{0}{0}{0}456789abcdef", std::max(index, 1)),
                                   .smi_index = index,
                                   .kfd_node = 5 - index,
                                   .render_minor = 131 - index});
    }
    return machine;
}

Machine with_nvidia(Machine machine, const std::vector<std::string>& models) {
    for (const std::string& model : models) {
        const auto index = machine.devices.size();
        machine.devices.push_back({.stack = Stack::cuda,
                                   .pci = std::to_string(index),
                                   .name = model,
                                   .uuid = fmt::format("GPU-{}-ab", index)});
    }
    return machine;
}

/// Two compute instances of GPU instance 1, and one of GPU instance 2.
Machine mig_instances(int driver) {
    Machine machine{.nvidia_driver = driver};
    for (const auto& [outer, inner] : {std::pair(1, 0), std::pair(1, 1), std::pair(2, 0)}) {
        machine.devices.push_back({.stack = Stack::cuda,
                                   .uuid = fmt::format("MIG-{}{}", outer, inner),
                                   .parent_uuid = "GPU-ab",
                                   .gpu_instance = outer,
                                   .compute_instance = inner});
    }
    return machine;
}

Environment cuda_set_to(std::string value) {
    return {{std::string(cuda_variable), std::move(value)}};
}

std::size_t any_below(std::size_t end) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<std::size_t>(0, end));
}

constexpr std::string_view list_values[] = {"",     "0",   "1",     "3",    "5",        "0,1",      "1,0",      "2,3",
                                            "0,1,", "0,0", "0-2",   "\"\"", "\"1,2\"",  "0, 1",     "0,,1",     "all",
                                            "-1",   "130", "0,1,2", "x",    "GPU-1111", "GPU-3333", "0,1,2,3,0"};
constexpr std::size_t choices_per_variable = 32; // those beyond the values leave it unset
constexpr std::size_t environments = 32 * 32 * 32 * 32;

Environment environment_number(std::size_t number) {
    Environment environment;
    for (const auto name : {rocr_variable, hip_variable, cuda_variable, ordinal_variable}) {
        const std::size_t choice = number % choices_per_variable;
        if (choice < std::size(list_values)) environment.emplace(name, list_values[choice]);
        number /= choices_per_variable;
    }
    return environment;
}

/// Carries out "export A=1; unset B C".
Environment after_fix(Environment environment, std::string_view fix) {
    for (const std::string_view command : split(fix, ';')) {
        const auto words = split_words(command);
        for (std::string_view word : std::span(words).subspan(1)) {
            const std::string name(take_until(word, '='));
            environment.erase(name);
            if (words.front() == "export") environment[name] = word == "''" ? "" : word;
        }
    }
    return environment;
}

RC_GTEST_PROP(Pin, ShowsExactlyTheChosenGpusWhateverWasInherited, ()) {
    Machine machine = with_nvidia(four_amd_gpus(),
                                  any_below(2) == 0 ? std::vector<std::string>{"A", "B"} : std::vector<std::string>());
    machine.devices[any_below(machine.devices.size())].file.access =
        any_below(2) == 0 ? FileAccess::absent : FileAccess::open;
    Gpus chosen;
    for (const Stack stack : {Stack::rocm, Stack::cuda}) {
        Gpus left = machine.reachable(stack);
        for (std::size_t count = any_below(left.size() + 1); count > 0; --count) {
            chosen.push_back(left[any_below(left.size())]);
            std::erase(left, chosen.back());
        }
    }
    const Changes changes = pin(machine, chosen, static_cast<PinStyle>(any_below(4)));
    const Layers layers = work_out_layers(machine, with_changes(environment_number(any_below(environments)), changes));
    RC_ASSERT(layers.own_set() == chosen);
    RC_ASSERT(layers.cuda_order_known);
}

TEST(Explain, OneFixCuresEveryProblem) {
    for (std::size_t number = 0; number < environments; number += 251) {
        const Environment environment = environment_number(number);
        const Explanation view = explain(four_amd_gpus(), environment);
        ASSERT_TRUE(!view.usable.empty() || !view.problems.empty());
        if (view.problems.empty()) continue;
        const Environment repaired = after_fix(environment, view.problems.front().fix);
        // An empty list hides every GPU on purpose, so nothing behind it is looked at.
        if (find_variable(environment, rocr_variable) == "" || find_variable(repaired, rocr_variable) == "") continue;
        EXPECT_TRUE(explain(four_amd_gpus(), repaired).problems.empty())
            << ::testing::PrintToString(environment) << view.problems.front().fix;
    }
}

TEST(Cuda, UnlikeGpusHaveNoKnownOrderUnlessByBusOrUuid) {
    const Machine machine = with_nvidia({}, {"T4", "A100"});
    EXPECT_FALSE(work_out_layers(machine, {}).cuda_order_known);
    EXPECT_TRUE(work_out_layers(machine, {}).cuda_set_known);
    EXPECT_FALSE(work_out_layers(machine, cuda_set_to("1")).cuda_set_known);
    EXPECT_TRUE(work_out_layers(machine, cuda_set_to("GPU-1")).cuda_order_known);
    EXPECT_TRUE(work_out_layers(with_nvidia({}, {"T4", "T4"}), {}).cuda_order_known);

    const Explanation view = explain(machine, cuda_set_to("1"));
    ASSERT_EQ(view.problems.size(), 1U);
    EXPECT_THAT(explain(machine, after_fix(cuda_set_to("1"), view.problems[0].fix)).problems, ElementsAre());
}

TEST(Cuda, TheDriverLimitsMigInstancesInOneProcess) {
    EXPECT_THAT(work_out_layers(mig_instances(535), cuda_set_to("MIG-20,MIG-10")).cuda, ElementsAre(2));
    EXPECT_THAT(work_out_layers(mig_instances(570), {}).cuda, ElementsAre(0, 2));
    EXPECT_THAT(work_out_layers(mig_instances(535), {}).own_set(), ElementsAre(0, 1, 2));
}

TEST(Cuda, OtherNamesOfMigInstances) {
    for (const auto& [value, gpu] : {std::pair("MIG-GPU-ab/1/1", 1), std::pair("GPU-ab", 0), std::pair("0", 0)}) {
        EXPECT_THAT(work_out_layers(mig_instances(570), cuda_set_to(value)).cuda, ElementsAre(gpu)) << value;
    }
    EXPECT_THAT(work_out_layers(mig_instances(570), cuda_set_to("MIG-1")).cuda, ElementsAre());
}

} // namespace
} // namespace gpuward::visibility
