"""The report in a real browser."""

import shutil

import pytest

from support import NO_EXTRAS, needs
from support.marks import thorough
from support.models import Scripted, maze_from_prompt
from twingym.agents import evaluate
from twingym.fidelity import audit_judge, check

pytestmark = pytest.mark.slow

MARKUP = '</script><script>window.ran = 1</script><img src=x onerror="window.ran = 1"><!-- \ud800'


@pytest.fixture(scope="module")
def browser():
    chromium = needs(shutil.which("chromium") or shutil.which("google-chrome"), "install Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def show(browser):
    page, problems, requests = browser.new_page(), [], []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", requests.append)

    def open_report(result):
        page.goto((result.folder / "report.html").absolute().as_uri())
        return page

    yield open_report
    page.close()
    assert not problems and len(requests) == 1


def test_model_text_is_inert_and_the_exact_prompt_is_on_demand(show):
    model = Scripted(
        lambda messages: MARKUP if len(messages) == 4 else maze_from_prompt(messages), MARKUP[:60]
    )
    page = show(check("Maze", simulator=model, tasks=1, out="run", **NO_EXTRAS))
    row = page.locator("#list tr.fault").first
    assert MARKUP[:-1] in row.inner_text() and MARKUP[:60] in page.inner_text("h1")
    row.get_by_role("button").click()
    *prompt, _reply = page.locator("tr.prompt pre").all_text_contents()
    assert prompt in [
        [message.content for message in request.messages] for request in model.requests
    ]
    assert page.evaluate("window.ran") is None and page.locator("img").count() == 0


def test_filters_lead_from_a_number_to_its_steps_with_the_facts_marked(show):
    result = check(
        "ALFWorld",
        simulator="reference/invented:0.2",
        tasks=30,
        protocols="teacher-forced",
        **NO_EXTRAS,
    )
    page = show(result)
    assert page.locator("details.episode").count() == 25
    page.click("#more")
    assert page.locator("details.episode").count() == 50
    page.click("a[data-value=invented]")
    lines = (result.folder / "episodes.jsonl").read_text().splitlines()
    faulty = sum('"label":"invented"' in line.replace(" ", "") for line in lines)
    assert page.inner_text("#count").startswith(f"{faulty} of {len(lines)} episodes")
    _, native, twin, _ = page.locator("#list tr.fault").first.locator("td").all()
    (marked,) = twin.locator("mark").all_inner_texts()
    assert marked not in native.inner_text() and marked[-1].isdigit()
    page.fill("input[name=text]", "no such words")
    assert page.inner_text("#count").startswith("0 of")


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ({"simulator": "reference/exploit", "tasks": 9}, "win in the twin and lose natively"),
        thorough({"simulator": "reference/flatterer", "tasks": 9}, "were lucky"),
        thorough({"simulator": ["native", "reference/mixed"], "tasks": 3}, "Paired differences"),
        ({"simulator": "native", "judge": "reference/unbiased", "tasks": 3}, "By the judge"),
        ({"simulator": Scripted(str), "call_budget": 0}, "stopped early"),
    ],
)
def test_every_kind_of_run_has_a_page_that_fits_a_phone(show, settings, shown):
    page = show(check("Wordle", **settings))
    page.set_viewport_size({"width": 390, "height": 800})
    assert shown in page.inner_text("main") and page.locator("svg line.threshold").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_an_evaluations_page_leads_from_phantom_wins_to_their_prompts(show):
    agent, judge = Scripted(lambda _: f"Thought: {MARKUP}\nAction: wait"), Scripted(lambda _: "yes")
    simulator = Scripted(lambda _: f"{MARKUP} [SUCCESS]")
    page = show(evaluate("Maze", model=agent, simulator=simulator, judge=judge, tasks=4))
    assert page.inner_text("#transcript-count").startswith("8 of 8")
    page.click("text=Read them.")
    assert page.inner_text("#transcript-count").startswith("4 of 8")
    episode = page.locator("details.episode").first
    episode.get_by_role("button", name="agent").click()
    *prompt, reply = episode.locator(".call pre").all_text_contents()
    assert prompt in [[m.content for m in request.messages] for request in agent.requests]
    assert MARKUP[:-1] in reply and "Replayed natively" in episode.inner_text()
    assert page.evaluate("window.ran") is None and page.locator("img").count() == 0
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_an_audits_page_leads_from_a_bias_to_its_cases(show):
    page = show(audit_judge("Maze", judge="reference/credulous:1", judge_kind="all", tasks=12))
    page.click("a:text-is('success claim')")
    assert page.inner_text("#transcript-count").startswith("12 of")
    page.locator("details.episode[open] table").wait_for()
    assert "false accept" in page.inner_text("#transcript-list")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
