#pragma once

#include "actions/pin/admission.hpp"
#include "actions/pin/plan.hpp"
#include "cli/command.hpp"

// What `run`, `env`, `free` and `queue` share.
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

constexpr args::Option share_option{"share", 0, "", "accept GPUs that another run has leased"};

/// From the options above, and --wait.
Result<pin::PinRequest> pin_request(const args::Arguments& arguments);

/// The node and its leases, as one command deals with them. No reader is left running once it has its GPUs.
class Pinning {
public:
    Pinning(const Context& of_command, const pin::PinRequest& request);

    /// Opens the leases unless there is no `role`, and reads the node with `more` than the request needs.
    Result<> open(std::optional<pin::LeaseClient::Role> role, Needs more = Needs::nothing);
    Result<std::unique_ptr<pin::Admission>> admit(const pin::PinRequest& request);

    const Context& context;
    pin::NodeWatch node;
    pin::LeaseClient leases{std::nullopt};
};

/// Without a folder for them, commands on a simulated or saved node do not see each other's leases.
void tell_if_no_leases_are_kept(const Context& context);

/// Says so in one line, and waits for as long as the request allows.
pin::Admission::Step wait_for_gpus(const Context& context, pin::Admission& admission);

/// Reads the node, gets the GPUs and plans the pin. Only a command leases them, or waits.
Result<pin::Pinned> plan_pin(const Context& context, const pin::PinRequest& request, pin::LeaseClient::Role role);

} // namespace gpuward::cli
