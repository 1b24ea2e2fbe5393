#pragma once

#include <span>
#include <string>

// What runs when the program is called by one of GCM's names. Each returns the exit code.
namespace gpuward::gcm {

int health_checks_main(std::span<const std::string> words);
int gcm_main(std::span<const std::string> words);

} // namespace gpuward::gcm
