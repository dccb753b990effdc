#pragma once

// A manager is a program that keeps its own record of where a disk is, and would not follow a move.

#include <span>
#include <string_view>

#include "poolshift/model/attachment.hpp"

namespace poolshift {

/// A field is empty if the manager leaves no such mark. `domains` and `images` are fnmatch's
/// extended globs.
struct Manager {
    std::string_view name{};
    /// The XML namespace of the manager's <metadata> begins with this.
    std::string_view xml_namespace{};
    /// What the manager writes into <sysinfo> contains this.
    std::string_view sysinfo{};
    const char* domains = "";
    const char* images = "";
    /// This sentence tells the user what the manager's own record needs after a move.
    std::string_view needs{};
    /// `--behind-openstack` covers the manager's images.
    bool of_openstack = false;
};

inline constexpr std::string_view nova = "Nova";
inline constexpr std::string_view cinder = "Cinder";
inline constexpr std::string_view glance = "Glance or CloudStack";
/// Every image in Glance has a snapshot of this name, which its clones descend from.
inline constexpr auto glance_snapshot = "snap";

std::span<const Manager> managers();
/// Returns the manager that the marks in the domain's XML show, or else its name, or null.
const Manager* manager_of(const Domain& domain);
/// Returns the manager that an image's name suggests, or null.
const Manager* manager_of(const ImageSpec& image);

}  // namespace poolshift
