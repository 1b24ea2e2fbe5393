#pragma once

#include <string>
#include <string_view>

#include "sources/smi/report.hpp"

// How the vendors' programs spell values, and spell that there is none.
namespace gpuward::sources::smi {

Reading<std::string> text_in(std::string_view value);
/// The number in "41.0c", "(500Mhz)" or "631.95 W". Outside `least` to `most` it is `invalid`.
Reading<double> number_in(std::string_view value, double least, double most);
Reading<std::uint64_t> count_in(std::string_view value);
/// "Enabled" or "Yes", and "Disabled" or "No".
Reading<bool> switch_in(std::string_view value);
Reading<int> index_in(std::string_view value);
/// "2566 MiB", or a bare number of `unit`.
Reading<std::uint64_t> bytes_in(std::string_view value, std::string_view unit);
Reading<std::uint32_t> hex_in(std::string_view value);

template <class T>
void offer(Reading<T>& reading, const Reading<T>& more) {
    reading = reading.or_else(more);
}

/// One of a program's names for a reading, and how to take its value.
struct ReadingKey {
    std::string_view name;
    void (*take)(Gpu&, std::string_view value);
};

template <auto member, int least, int most>
void take_number(Gpu& gpu, std::string_view value) {
    offer(gpu.*member, number_in(value, least, most));
}
template <auto member>
constexpr auto take_percent = take_number<member, 0, 100>;
template <auto member>
constexpr auto take_celsius = take_number<member, -60, 250>;
/// Watts, MHz and so on. Drivers give 65535 where there is no value.
template <auto member>
constexpr auto take_measure = take_number<member, 0, 65534>;

/// Drivers give 0 where there is no limit.
template <auto member>
void take_limit(Gpu& gpu, std::string_view value) {
    if (const auto limit = number_in(value, 0, 65534); limit != Reading(0.0)) offer(gpu.*member, limit);
}
template <auto member>
void take_count(Gpu& gpu, std::string_view value) {
    offer(gpu.*member, count_in(value));
}
template <auto member>
void take_index(Gpu& gpu, std::string_view value) {
    offer(gpu.*member, index_in(value));
}
template <auto member>
void take_text(Gpu& gpu, std::string_view value) {
    offer(gpu.*member, text_in(value));
}
template <auto member>
void take_hex(Gpu& gpu, std::string_view value) {
    offer(gpu.*member, hex_in(value));
}
template <auto member>
void take_mebibytes(Gpu& gpu, std::string_view value) {
    offer(gpu.*member, bytes_in(value, "MiB"));
}

void take_name(Gpu& gpu, std::string_view value);
void take_serial(Gpu& gpu, std::string_view value);
void take_address(Gpu& gpu, std::string_view value);
void take_unique_id(Gpu& gpu, std::string_view value);
void take_architecture(Gpu& gpu, std::string_view value);
void take_kfd_gpu_id(Gpu& gpu, std::string_view value);
void take_millivolts(Gpu& gpu, std::string_view value);
void take_partition(Gpu& gpu, std::string_view value);

/// The GPU with this number, added if it is new. Null where `number` is not one below the limit of GPUs.
Gpu* numbered_gpu(VendorReport& report, std::string_view number);
/// Likewise, by PID.
ListedProcess* numbered_process(VendorReport& report, std::string_view pid);
/// For an entry of a list of processes that could not be read: it may stand for one, so the list is not whole.
void note_unreadable_process(VendorReport& report, std::string_view entry);

} // namespace gpuward::sources::smi
