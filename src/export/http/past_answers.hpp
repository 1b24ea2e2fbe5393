#pragma once

#include <vector>

#include "export/http/past_request.hpp"
#include "model/snapshot.hpp"

namespace gpuward::exporter {

/// The JSON that answers a request, which only a worker may make, since it opens the store. `node` gives the GPUs their
/// numbers. With `watched`, nothing is told of other GPUs. The error is ENOENT for a job that is not known, and EPERM
/// for one that also had other GPUs.
Result<std::string> answer_about_the_past(const sources::Origin& origin, const PastRequest& request,
                                          const Snapshot& node, const std::optional<std::vector<int>>& watched);

} // namespace gpuward::exporter
