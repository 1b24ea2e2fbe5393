#pragma once

#include "actions/pin/admission.hpp"
#include "actions/pin/plan.hpp"
#include "cli/command.hpp"

// What `run` and `env` share.
namespace gpuward::cli {

constexpr args::Option pinned_gpus_option{
    "gpus", 'g', "SELECTORS", "these GPUs, in this order: 3, 0-3, hip:2, cuda:2, renderD130, GPU-4344e78b, all, none",
    "gpu"};
constexpr args::Option idle_count_option{"count", 'n', "N",
                                         "any N idle GPUs of one model, from --gpus if that is given"};
constexpr args::Option min_free_option{"min-free", 0, "SIZE",
                                       "accept a GPU in use that has this much free, such as 20G"};
constexpr args::Option pin_style_option{
    "pin", 0, "rocr|both|hip|index",
    "set ROCR_VISIBLE_DEVICES alone (the default), HIP_VISIBLE_DEVICES too (Ray), HIP's alone (older Ray), or "
    "numbers in place of UUIDs (vLLM on CUDA)"};

/// From the four options above.
Result<pin::PinRequest> pin_request(const args::Arguments& arguments);

struct Pinned {
    visibility::Machine machine;
    pin::Gpus gpus;
    pin::PinPlan plan;
};

/// Reads the node, gets the GPUs and plans the pin. No reader is left running afterwards.
Result<Pinned> plan_pin(const Context& context, const pin::PinRequest& request, pin::LeaseClient& leases,
                        pin::Commitment commitment);

} // namespace gpuward::cli
