#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <vector>

#include "actions/selftest/abi.hpp"

// The kernels as the host has them: to run, to work out answers with, and as text for a GPU's compiler.
namespace gpuward::selftest {

template <class T>
T* pointer_to(abi::Address address) {
    return std::bit_cast<T*>(address);
}

inline abi::Address address_of(const void* memory) {
    return std::bit_cast<abi::Address>(memory);
}

} // namespace gpuward::selftest

namespace gpuward::selftest::kernels {

constexpr unsigned host_units = 4;
#define HOST_UNITS host_units
#include "actions/selftest/kernels/dialect.h"
#include "actions/selftest/kernels/kernels.h"

enum class Kernel : std::uint8_t { fill, verify, integer, fp32, fp64, matrix };
constexpr std::size_t kernel_count = 6;

const char* name_of(Kernel kernel);

struct KernelCall {
    Kernel kernel;
    unsigned groups;
    abi::Address data, tally;
    Bits first, seed, form;
};

/// The addresses are the host's own.
void run_lane(const KernelCall& call, unsigned group, unsigned lane);
void run_on_host(const KernelCall& call);

std::vector<Bits> answers_for(Kernel kernel, Bits seed);
/// What one group does: bytes moved, or operations in each round.
double work_of_group(Kernel kernel);

const char* hip_source();
const char* general_ptx();
const char* matrix_ptx();

} // namespace gpuward::selftest::kernels
