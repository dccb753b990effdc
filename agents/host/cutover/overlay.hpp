#pragma once

// These steps of advance.hpp are for a disk that the coordinator has copied nearly all of. An
// overlay takes the guest's writes while the agent copies the rest.

#include "agents/host/cutover/disk.hpp"

namespace poolshift::agent {

void sweep_copy(CutoverDisk& disk);
/// Fences the sources, and puts their overlays on in one call. `current` is the disk that a failure
/// is about, if it is about one.
void add_overlays(const std::vector<CutoverDisk*>& disks, CutoverDisk*& current);
void check_overlay(CutoverDisk& disk);
void copy_rest(CutoverDisk& disk);

}  // namespace poolshift::agent
