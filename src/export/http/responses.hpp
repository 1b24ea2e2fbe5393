#pragma once

#include "export/http/server.hpp"

namespace gpuward::exporter {

/// The whole page, with its style and script.
HttpResponse page_response();
/// The reason as one printable line.
HttpResponse refusal(int status, std::string_view reason);
HttpResponse json_response(std::string body);

} // namespace gpuward::exporter
