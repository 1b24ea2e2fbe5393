#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace gpuward {

/// What `convert`, a function or a member, gives for each item. It stands in for C++23's ranges::to.
template <class Items, class Convert>
auto mapped(const Items& items, Convert convert) {
    std::vector<std::decay_t<std::invoke_result_t<Convert&, decltype(*std::begin(items))>>> results;
    results.reserve(std::size(items));
    for (const auto& item : items) results.push_back(std::invoke(convert, item));
    return results;
}

/// Where the place falls between two items, the higher one. There must be at least one.
template <class T>
T upper_quantile(std::vector<T> items, int quarters) {
    const auto place = items.begin() + (quarters * (std::ssize(items) - 1) + 3) / 4;
    std::nth_element(items.begin(), place, items.end());
    return *place;
}

template <class T>
T upper_median(std::vector<T> items) {
    return upper_quantile(std::move(items), 2);
}

/// Ascending, each once.
template <class T>
std::vector<T> sorted_set(std::vector<T> items) {
    std::ranges::sort(items);
    items.erase(std::unique(items.begin(), items.end()), items.end());
    return items;
}

} // namespace gpuward
