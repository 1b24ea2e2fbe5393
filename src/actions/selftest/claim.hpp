#pragma once

#include <map>

#include "actions/pin/outlook.hpp"
#include "model/selftest.hpp"

namespace gpuward::selftest {

/// The GPUs that were asked for, of which those that can be tested are leased for as long as this lives.
class Claim {
public:
    /// What the node must have been read with.
    static pin::PinRequest pin_request(const std::string& selectors);

    explicit Claim(const sources::Origin& origin) : origin_(origin) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { leases_.release(); }

    /// It fails where the request is wrong, or for GPUs outside the set that `environment` allows.
    Result<> make(const pin::PinRequest& request, const pin::NodeWatch& node, const visibility::Machine& machine,
                  const Environment& environment);

    std::vector<int> asked; // ascending
    std::vector<int> leased;
    std::map<int, TrialStop> refused;

private:
    const sources::Origin& origin_;
    pin::LeaseClient leases_{std::nullopt};
};

} // namespace gpuward::selftest
