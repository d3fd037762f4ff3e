import jinja2
import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment

from twingym.simulators.sandbox import Sandbox


def outcome(kind, source):
    turn = {"action": "go", "_hidden": 1, "pop": 2, "__class__": 3, "items": 4}
    try:
        return kind(undefined=jinja2.StrictUndefined).from_string(source).render(turns=[turn] * 2)
    except jinja2.TemplateError as error:
        return type(error)


@pytest.mark.parametrize(
    "value",
    "turn.action turn._hidden turn.missing turn.pop turn.__class__ turn.items()|list loop.first "
    "loop.last loop.index loop.length loop.revindex loop._iterator loop.__class__".split(),
)
def test_a_short_cut_gives_what_jinjas_own_sandbox_gives(value):
    source = f"{{% for turn in turns %}}{{{{ {value} }}}}{{% endfor %}}"
    assert outcome(Sandbox, source) == outcome(ImmutableSandboxedEnvironment, source)
