#include "base/reading.hpp"

namespace gpuward {

std::string_view name_of(Missing reason) {
    switch (reason) {
    case Missing::unsupported: return "unsupported";
    case Missing::denied: return "denied";
    case Missing::asleep: return "asleep";
    case Missing::resetting: return "resetting";
    case Missing::timeout: return "timeout";
    case Missing::invalid: return "invalid";
    case Missing::gone: return "gone";
    case Missing::unread: return "unread";
    }
    return "invalid";
}

} // namespace gpuward
