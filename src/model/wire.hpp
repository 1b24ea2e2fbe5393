#pragma once

#include <string>
#include <string_view>

#include "base/wire.hpp"
#include "model/recording.hpp"
#include "model/snapshot.hpp"
#include "model/stretch.hpp"

// A snapshot as bytes, for the way from the worker to the program that forked it. Not a stored format.
namespace gpuward {

std::string encode_snapshot(const Snapshot& snapshot);
Snapshot decode_snapshot(std::string_view bytes);

// These also travel to and from the process that writes the history.
void carry_members(Wire& wire, PastEvent& event);
void carry_members(Wire& wire, TrialResult& result);
void carry_members(Wire& wire, Stretch& one);
void carry_members(Wire& wire, Recording& recording);
void carry_members(Wire& wire, Frame& frame);

} // namespace gpuward
