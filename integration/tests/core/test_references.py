"""That the manual's lists are whole, and that what points into the manual finds its place."""
import re

from harness.lab import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def sources(*suffixes):
    return [path.read_text() for folder in ("agents", "coordinator", "include", "lib")
            for path in (ROOT / folder).rglob("*") if path.suffix in suffixes]


def headings(page):
    return re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))


def test_every_error_code_can_be_looked_up_with_its_cause_and_its_remedy():
    header = (ROOT / "include/poolshift/support/codes.hpp").read_text()
    codes = re.findall(r'constexpr Code \w+\{\s*"([\w-]+)"', header)
    assert len(codes) == header.count("constexpr Code ")
    of_drivers = re.findall(r'(?:refusal\(|(?:\.stayed|tell_user)\(.*, )"([a-z-]+)"', "".join(sources(".py")))
    listed = re.findall(r"(?m)^\| `([\w-]+)` \| [^|]+ \| [^|]+ \|$", (ROOT / "docs/errors.md").read_text())
    assert sorted(listed) == sorted({*codes, *of_drivers})


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
                                            for title in headings(target)], (page.name, file, anchor)


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(re.findall(r"docs/[\w-]+\.md", PAGES[0].read_text()))


def test_the_pages_and_headings_that_messages_name_are_there():
    text = re.sub(r'"\s+"', "", "".join(sources(".cpp", ".hpp", ".py", ".toml")))
    named = re.findall(r'(?:\\"([^"]+)\\" in )?(docs/[\w-]+\.md)', text)
    assert any(title for title, _ in named)
    for title, page in named:
        assert (ROOT / page).exists() and (not title or title in headings(ROOT / page)), (title, page)
