"""The manual's links lead somewhere, and its lists are those of the product."""

import re
from itertools import pairwise

import pytest
from manual import PAGES, ROOT, each_page, text_of, tokens_of
from onnx_models import tool

FLAG = r"(?<![\w-])(?:--[a-z][a-z-]*|-[A-Za-z])"
SUBCOMMANDS = re.findall(r"^  ([a-z]+)  ", tool("mir", "--help").stdout, re.M)


def links_of(page):
    inline = [child for token in tokens_of(page) for child in token.children or []]
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in inline]
    return [target for target in targets if target and "://" not in target]


def anchors_of(page):
    """As GitHub makes them."""
    pairs = pairwise(tokens_of(page))
    titles = [title.content for opening, title in pairs if opening.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def section(page, title):
    return text_of(page).split(f"\n## {title}\n")[1].split("\n## ")[0]


def flags_in_table(text):
    return set(re.findall(FLAG, " ".join(re.findall(r"^\| `.*?` \|", text, re.M))))


def expect_the_flags(documented, *command, shared=frozenset()):
    """A flag may go by either of its names. Those in `shared` need not apply to this command."""
    rows = re.findall(r"^  (-\S+)", tool(*command, "--help").stdout, re.M)
    flags = [set(row.split(",")) for row in rows if row not in ("-h,--help", "--version")]
    assert [names for names in flags if not names & (documented | shared)] == []
    assert documented <= set().union(*flags)


@each_page
def test_links_resolve(page):
    for link in links_of(page):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


@each_page
def test_the_paths_that_a_page_names_exist(page):
    folders = "bench|compiler|examples|python|scripts|tests"
    for path in re.findall(rf"`((?:{folders})/[\w./-]+)", text_of(page)):
        assert (ROOT / path).exists(), path


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= set(links_of("README.md"))


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_the_flags_of_mir_are_listed(name):
    (row,) = re.findall(rf"^\| `mir {name}\b.*", text_of("docs/commands.md"), re.M)
    documented = flags_in_table(row) | ({"-i", "--inputs"} if "INPUTS" in row else set())
    common = flags_in_table(section("docs/commands.md", "Common flags"))
    if name == "run":
        documented |= common
    expect_the_flags(documented, "mir", name, shared=common)


def test_the_flags_of_onnx2mir_are_listed():
    expect_the_flags(flags_in_table(text_of("docs/converting.md")), "onnx2mir")


def test_the_dev_commands_are_listed():
    def named(text):
        return set(re.findall(r"\./dev ([a-z][\w-]*)", text))

    commands = {script.stem for script in ROOT.glob("scripts/commands/*.sh")}
    assert named(section("docs/commands.md", "./dev")) == commands
    assert named("".join(map(text_of, PAGES))) == commands


def test_the_rules_are_listed():
    model = ROOT / "docs/images/refusion.txt"
    refusal = tool("mir", "info", model, "--disable-pass", "?", status=2).stderr
    cells = re.findall(r"^\|[^|]*\|([^|]*)\|", section("docs/passes.md", "The rules"), re.M)
    listed = re.findall(r"`([a-z-]+)`", "".join(cells))
    assert sorted(listed) == sorted(re.findall(r"'([a-z-]+)'", refusal))
