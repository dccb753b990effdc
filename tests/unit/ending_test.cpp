// The endings that need an operator's hand to come about; the simulation covers the others.

#include "agents/host/cutover/ending.hpp"

#include "tests/unit/expect.hpp"

namespace poolshift::agent {
namespace {

TEST(Ending, AnXmlThatNamesAnUnprovedDestinationIsNotOverruled) {
    EXPECT_EQ(next_step({.data = DataIn::overlay, .defined = Side::destination}),
              Step::cannot_tell);
    EXPECT_EQ(next_step({.data = DataIn::switching, .defined = Side::destination}), Step::rescue);
}

TEST(Ending, AQemuThatARescuerHasBlocklistedIsNotSavedAndRestored) {
    DiskView view{.holder = Holder::nobody, .live = Side::overlay};
    EXPECT_EQ(next_step(view), Step::write_definitions);
    view.definitions_written = true;
    EXPECT_EQ(next_step(view), Step::restart_guest);
    view.rescued = true;
    EXPECT_EQ(next_step(view), Step::done);
}

TEST(Ending, SomeoneElsesBlockJobIsAwaitedAndKeepsNoStrayOpen) {
    DiskView view{.data = DataIn::overlay,
                  .live = Side::overlay,
                  .job = JobKind::someone_elses,
                  .libvirt_in_doubt = true};
    EXPECT_EQ(next_step(view), Step::close_unused_images);
    view.unused_images_closed = true;
    EXPECT_EQ(next_step(view), Step::ask_qemu);
    view.qemu = Side::overlay;
    EXPECT_EQ(next_step(view), Step::wait);
}

TEST(Ending, AnOverlayUnderSomeonesSnapshotIsCommittedOutOfTheChain) {
    DiskView view{.data = DataIn::overlay, .live = Side::overlay, .covered = true};
    EXPECT_EQ(next_step(view), Step::commit_layer);
    view.job = JobKind::someone_elses;
    EXPECT_EQ(next_step(view), Step::wait);
    view.live = Side::source;
    EXPECT_EQ(next_step(view), Step::note_backed_out);
}

}  // namespace
}  // namespace poolshift::agent
