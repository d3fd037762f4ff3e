"""Which code counts as the user's own."""

import importlib
import sys
from pathlib import Path

import pytest

from twingym.core import own_code
from twingym.core.own_code import code_digest


@pytest.fixture
def load(monkeypatch):
    """Write a module into the working folder, and import it."""

    def write_and_import(source):
        Path("my_own.py").write_text(source)
        monkeypatch.syspath_prepend(Path.cwd())
        return importlib.import_module("my_own")

    yield write_and_import
    sys.modules.pop("my_own", None)


@pytest.mark.parametrize(
    ("folder", "is_own"), [("site-packages", False), ("dist-packages", False), ("src", True)]
)
def test_another_environments_packages_are_not_the_users(load, monkeypatch, folder, is_own):
    library = Path("other", "lib", folder, "a_library.py").resolve()
    library.parent.mkdir(parents=True)
    library.write_text("VERSION = 1")
    monkeypatch.syspath_prepend(library.parent)
    module = load("def act():\n    import a_library")
    before = code_digest(module)
    library.write_text("VERSION = 2")
    assert (code_digest(module) != before) == is_own


def test_twingyms_own_modules_are_never_parsed(load, monkeypatch):
    parsed, parse = [], own_code._parsed
    monkeypatch.setattr(own_code, "_parsed", lambda *given: parsed.append(given) or parse(*given))
    source = "from twingym.simulators import Twin\nclass Mine(Twin): ..."
    assert code_digest(load(source).Mine) and len(parsed) == 1


@pytest.mark.parametrize("terms", [900, 100_000])
def test_an_edit_to_deeply_nested_code_is_noticed(load, terms):
    module = load("def act():\n    import my_table")
    digests = set()
    for last in "12":
        Path("my_table.py").write_text("TOTAL = " + "1 + " * terms + last)
        importlib.invalidate_caches()
        digests.add(code_digest(module))
    assert len(digests) == 2
