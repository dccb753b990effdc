#pragma once

// These steps of advance.hpp are for a disk that the coordinator has copied nearly all of. An
// overlay takes the guest's writes while the agent copies the rest.

#include "agents/host/cutover/disk.hpp"

namespace poolshift::agent {

void sweep_copy(CutoverDisk& disk);
/// Fences the sources, and then puts their overlays on. `current` is the disk that a failure is
/// about, if it is about one.
void add_overlays(const std::vector<CutoverDisk*>& disks, CutoverDisk*& current);
/// Throws unless the disk is on its source as planned, and nothing stands in an overlay's way.
void require_fit_for_overlay(CutoverDisk& disk);
/// The guest must be suspended. libvirt puts an overlay on whatever the disk has by then, and a
/// snapshot that someone has slipped under it must hold no write that a rescuer would miss.
void put_overlays_on(const std::vector<CutoverDisk*>& disks);
void check_overlay(CutoverDisk& disk);
/// Ends a job that has brought the source up to the overlay. The guest must be suspended.
void pivot_to_source(CutoverDisk& disk);
void copy_rest(CutoverDisk& disk);

}  // namespace poolshift::agent
