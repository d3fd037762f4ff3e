"""WebShop's pages, score, experts and files, on a small shop and on the official products."""

import gzip
import json
import pickle
import random
import re
import shutil
from collections import Counter

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st
from thefuzz import fuzz

from twingym.core import InputError
from twingym.core.hashing import digest
from twingym.envs.rollout import following, rollout
from twingym.envs.webshop import catalogue
from twingym.envs.webshop.actions import parse, search
from twingym.envs.webshop.goals import stated_cap, stated_options
from twingym.envs.webshop.scoring import COLOURS, score_purchase, similarity, type_match

ID = "twingym/WebShop-v0"
SHIRT, MUG = "B00000SHRT", "B000000MUG"
OPEN_SHIRT = ["search[Linen SHIRT]", f"click[{SHIRT}]"]


def listing(asin, name, pricing="", options="", **more):
    plain = {"full_description": "", "small_description": "", "product_category": f"All › {name}"}
    given = {"asin": asin, "name": name, "query": name, "pricing": pricing}
    return plain | given | {"customization_options": options} | more


def values(*names):
    return [{"value": name, "image": None} for name in names]


PRODUCTS = [
    listing(
        SHIRT,
        "Acme Linen Shirt",
        "$10.00 - $19.50",
        {"Size": values("S", "M [new]"), "Color": values(" Red/White", "Navy Blue"), "Fit": None},
        full_description="Cool to wear.",
        small_description=["Machine wash ", "Two pockets"],
    ),
    listing(MUG, "Acme Mug", "$1,200.00"),
    *(listing(f"B0000000{n:02d}", f"Acme Sock {n}") for n in range(11)),
]
ATTRIBUTES = {
    SHIRT: {
        "attributes": ["slim fit"],
        "instruction": "Find me shirts",
        "instruction_attributes": ["slim fit", "machine wash"],
    },
    MUG: {
        "attributes": ["tall"],
        "instruction": "Find me mugs",
        "instruction_attributes": ["tall"],
    },
}
HUMAN = {
    SHIRT: [
        {"instruction": "any.", "instruction_attributes": [], "instruction_options": []},
        {
            "instruction": "i want a blue shirt.",
            "instruction_attributes": ["slim fit"],
            "instruction_options": ["blue"],
        },
    ]
}


@pytest.fixture
def shop(tmp_path):
    folder = tmp_path / "shop"
    folder.mkdir()
    for name, value in (("shuffle", PRODUCTS), ("ins_v2", ATTRIBUTES), ("human_ins", HUMAN)):
        (folder / f"items_{name}.json").write_text(json.dumps(value, indent=1))
    return folder


def play(shop, actions, task=f"{SHIRT}/3", **settings):
    return rollout(gym.make(ID, data=shop, max_steps=50, **settings), following(actions), task)


def expert_episodes(env):
    return [rollout(env, lambda *_: env.expert_action(), task) for task in env.tasks]


def test_each_page_reads_as_upstreams(shop):
    details = ["click[features]", "click[< Prev]", "click[Description]", "click[< prev]"]
    episode = play(shop, [*OPEN_SHIRT, *details, "click[reviews]", "click[Back to Search]"])
    goal = episode.start.observation.split(" [SEP] ")[2]
    assert re.fullmatch(
        r"Find me shirts with color: navy blue, and size: m \[new\], "
        r"and price lower than [345]0\.00 dollars",
        goal,
    )
    top = f"Instruction: [SEP] {goal} [SEP] Back to Search [SEP] "
    item = (
        "< Prev [SEP] size [SEP] s [SEP] m [new] [SEP] color [SEP] red | white [SEP] navy blue "
        "[SEP] Acme Linen Shirt [SEP] Price: $10.0 to $19.5 [SEP] Rating: N.A. [SEP] Description "
        "[SEP] Features [SEP] Reviews [SEP] Buy Now"
    )
    assert [step.observation.removeprefix(top) for step in episode.steps] == [
        f"Page 1 (Total results: 1) [SEP] Next > [SEP] {SHIRT} [SEP] Acme Linen Shirt [SEP] "
        "$10.0 to $19.5",
        item,
        "< Prev [SEP] Machine wash [SEP] Two pockets",
        item,
        "< Prev [SEP] Cool to wear.",
        item,
        "< Prev",
        f"WebShop [SEP] Instruction: [SEP] {goal} [SEP] Search",
    ]


def test_paging_and_the_verl_agent_dialect(shop):
    actions = ["search[sock]", "click[next >]", "click[b000000010]", "click[< prev]"]
    episode = play(shop, [*actions, "click[next >]"], dialect="verl-agent")
    assert episode.start.observation.startswith("WebShop [SEP] Instruction: [SEP] Find me")
    second = (
        "'Back to Search' [SEP] 'Page 2 (Total results: 11)' [SEP] '< Prev' [SEP] 'Next >' [SEP] "
        "'B000000010' [SEP] 'Acme Sock 10' [SEP] '$100.0'"
    )
    assert episode.steps[1].observation == episode.steps[3].observation == second
    assert episode.steps[4].admissible == (
        "click[back to search]",
        "click[< prev]",
        "click[next >]",
    )


@pytest.mark.parametrize(
    ("clicks", "reward"),
    [
        (["navy blue", "M [new]"], 1),
        ([], 3 / 5),
        (["navy blue", "red | white", "m [new]"], 4 / 5),
        (["navy blue", "features", "< prev"], 4 / 5),
        (["navy blue", "< prev", SHIRT], 3 / 5),
    ],
)
def test_the_reward_is_the_graded_score(shop, clicks, reward):
    last = play(shop, [*OPEN_SHIRT, *(f"click[{c}]" for c in (*clicks, "Buy Now"))]).steps[-1]
    assert (last.reward, last.terminated, last.success) == (reward, True, reward == 1)
    assert f"max 1.0) [SEP] {float(reward)} [SEP] Reward Details" in last.observation


def test_upstreams_scoring_misses_a_colour_within_a_longer_value(shop):
    actions = [*OPEN_SHIRT, "click[s]", "click[lightblue]", "click[buy now]"]
    products = shop / "items_shuffle.json"
    products.write_text(products.read_text().replace("Navy Blue", "LightBlue"))
    episodes = (play(shop, actions, f"{SHIRT}/2", upstream_scoring=each) for each in (False, True))
    assert [episode.steps[-1].reward for episode in episodes] == [1, 4 / 5]


def test_another_kind_of_product_scores_less_and_pays_once(shop):
    env = gym.make(ID, data=shop)
    assert env.reset(options={"task": f"{MUG}/0"})[0].endswith("Find me mugs [SEP] Search")
    _, reward, _, _, info = [env.step(action) for action in (*OPEN_SHIRT, "click[buy now]")][-1]
    assert (reward, info["details"]) == (
        0.5,
        {"type": 1, "attributes": 0, "options": 1, "price": 1},
    )
    assert env.step("click[buy now]")[1:3] == (0, True)


@pytest.mark.parametrize(
    ("shared", "nouns", "alike", "factor"),
    [
        (0, 5, {"query": "q"}, 0),
        (1, 11, {"query": "q"}, 0.1),
        (1, 5, {}, 0.5),
        (1, 5, {"query": "q"}, 1),
        (1, 5, {"category_path": "b › a › z"}, 1),
        (2, 5, {}, 1),
        (0, 0, {}, 0.5),
    ],
)
def test_the_type_factor(shop, shared, nouns, alike, factor):
    bought = gym.make(ID, data=shop).unwrapped.benchmark.goal(f"{MUG}/0").target
    target = bought._replace(nouns=tuple(map(str, range(nouns))), query="q", category_path="a › b")
    assert type_match(target, bought._replace(nouns=target.nouns[:shared], **alike)) == factor


def test_refused_actions_repeat_the_page(shop):
    refused = ["click[search]", "click[buy now]", "Search[shirt]", "search[]", f"click[{SHIRT}]"]
    episode = play(shop, refused)
    assert {(s.observation, bool(s.reason)) for s in episode.steps} == {
        (episode.start.observation, True)
    }


@given(st.text("ab[]\n", max_size=9))
def test_actions_are_read_as_by_upstreams_pattern(action):
    match = re.match(r"(.+)\[(.+)\]", action)
    assert parse(action) == (match.groups() if match else ("", ""))


@given(*[st.text("abcX 1|-é日\xa0", max_size=14)] * 2)
def test_similarity_equals_thefuzzs(first, second):
    assert similarity(first, second) == fuzz.token_set_ratio(first, second)


def test_human_goals(shop):
    env = gym.make(ID, data=shop, goals="human").unwrapped
    (episode,) = expert_episodes(env)
    assert "[SEP] i want a blue shirt, and price lower than " in episode.start.observation
    assert episode.success and episode.actions[2:] == ("click[navy blue]", "click[buy now]")


def test_the_expert_recovers_from_anywhere_and_pages_to_a_common_title(shop):
    twins = [listing(f"B1000000{n:02d}", "Acme Mug") for n in range(25)]
    (shop / "items_shuffle.json").write_text(json.dumps(twins + PRODUCTS))
    env, rng = gym.make(ID, data=shop, max_steps=50).unwrapped, random.Random(0)
    assert expert_episodes(env)[0].actions.count("click[next >]") == 2
    for task in env.tasks * 10:
        env.reset(options={"task": task})
        for _ in range(rng.randrange(9)):
            action = env.benchmark.parts.actions.sample_action(env.snapshot().state, rng)
            env.step(action.replace("buy", "no"))
        wins = [env.step(action)[4]["success"] for action in iter(env.expert_action, None)]
        assert wins[-1] and len(wins) <= 7


def test_the_embedded_tasks_hold_products_out_and_have_not_changed():
    envs = [gym.make(ID, split=split).unwrapped for split in ("train", "validation", "test")]
    products = [{task.partition("/")[0] for task in env.tasks} for env in envs]
    assert sum(map(len, products)) == len(set().union(*products)) == 1000
    openings = [envs[2].benchmark.start(task).observation for task in envs[2].tasks]
    assert (
        digest(openings, envs[2].benchmark.provenance(None).hash)
        == "c70bedcea5ae8a0bf59f46d4f35683c1"
    )


def test_other_forms_of_the_same_files_hash_alike(shop, tmp_path):
    def hash_of(data):
        return gym.make(ID, data=data).unwrapped.benchmark.provenance(None).hash

    wanted, products = hash_of(shop), shop / "items_shuffle.json"
    assert hash_of(products) == hash_of(shutil.make_archive("packed", "zip", shop)) == wanted
    products.write_text(products.read_text(), "utf-8-sig", newline="\r\n")
    assert hash_of(shop) == wanted
    lines = "\n".join(map(json.dumps, PRODUCTS))
    (shop / "items_shuffle_13.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    assert hash_of(shop / "items_shuffle_13.jsonl.gz") == wanted
    with pytest.raises(InputError, match="Pass the product file itself"):
        hash_of(shop)


def test_skipped_products_are_counted(shop):
    extra = [listing(asin, "Other") for asin in (SHIRT, "nan", "B0123456789")]
    (shop / "items_shuffle.json").write_text(json.dumps(PRODUCTS + extra))
    source = gym.make(ID, data=shop).unwrapped.benchmark.provenance(None).source
    assert all(note in source for note in ("13 products", "3 skipped", "11 not in the attribute"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("shuffle", "", r"items_shuffle\.json is empty"),
        ("shuffle", json.dumps(PRODUCTS)[:-40], r"items_shuffle\.json .* line 1.* cut off"),
        ("shuffle", json.dumps(ATTRIBUTES), r"record 1 .* no `asin`"),
        ("shuffle", json.dumps([listing(MUG, "Mug", "9,99 EUR")]), r"record 1 .* `pricing`"),
        ("shuffle", json.dumps([listing(MUG, "Mug", "", {"Size": ["s"]})]), "option `Size`"),
        ("shuffle", json.dumps(PRODUCTS[2:]), "No product .* has a synthetic goal"),
        ("shuffle", None, "no product file"),
        ("ins_v2", None, r"no items_ins\*\.json beside it"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_wrong_file_is_named(shop, name, content, cause):
    path = shop / f"items_{name}.json"
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(InputError, match=cause):
        gym.make(ID, data=shop)


def test_a_product_with_a_bad_record_is_skipped_and_named(shop, caplog):
    (shop / "items_human_ins.json").write_text(json.dumps({MUG: "x"}))
    source = gym.make(ID, data=shop).unwrapped.benchmark.provenance(None).source
    assert "skipped for a bad record" in source and f"has 'x' for {MUG}" in caplog.text


@pytest.mark.parametrize(
    "settings",
    [
        {"goals": "human"},
        {"goals": "robot"},
        {"split_by": 1},
        {"dialect": "react"},
        {"upstream_scoring": "false"},
        {"index": 3},
        {"generator_seed": -1},
    ],
)
def test_a_wrong_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        gym.make(ID, **settings)


def test_a_saved_index_spares_the_parsing_until_a_file_changes(shop, monkeypatch):
    episode = play(shop, OPEN_SHIRT, index="saved")
    copy = pickle.dumps(gym.make(ID, data=shop, index="saved").unwrapped.benchmark)
    with monkeypatch.context() as patch:
        patch.setattr(catalogue, "_opened", {})
        patch.setattr(catalogue, "join", None)
        assert play(shop, OPEN_SHIRT, index="saved") == episode
        assert pickle.loads(copy).start(f"{SHIRT}/3").observation == episode.start.observation
    products = shop / "items_shuffle.json"
    products.write_text(products.read_text().replace("Acme", "Apex"))
    assert "Apex Linen" in play(shop, OPEN_SHIRT, index="saved").steps[0].observation


def test_the_official_split_is_upstreams_shuffle(data):
    folder = data / "webshop"
    env = gym.make(ID, data=folder, split="all").unwrapped
    asins = [each["asin"] for each in json.loads((folder / "items_shuffle_1000.json").read_bytes())]
    place = {asin: number for number, asin in enumerate(asins)}
    goals = sorted(env.tasks, key=lambda task: (place[task[:10]], int(task[11:])))
    random.Random(233).shuffle(goals)
    splits = [set(env.benchmark.tasks(split)) for split in ("test", "validation", "train")]
    assert splits == [set(goals[:500]), set(goals[500:1500]), set(goals[1500:])]
    assert len(goals) == 6910 and json.loads((folder / "colors.json").read_text()) == COLOURS


def test_first_hits_are_lucenes(data):
    products = catalogue.open_catalogue(data / "webshop", None, 0)
    rows = map(json.loads, (data / "webshop" / "lucene_top50.jsonl").read_bytes().splitlines())
    same = [
        products.asins[products.search(row["query"])[0]] == row["hits"][0]
        for row in rows
        if row["query"].startswith("find me")
    ]
    assert len(same) == 415 and sum(same) >= 0.94 * 415


@pytest.mark.slow
def test_the_expert_wins_every_official_goal_and_upstreams_scorer_denies_some(data):
    env = gym.make(ID, data=data / "webshop", split="all").unwrapped
    assert sum(episode.success for episode in expert_episodes(env)) == 6910
    denied = 0
    for goal in map(env.benchmark.goal, env.tasks):
        assert (stated_options(goal.text), stated_cap(goal.text)) == (goal.options, goal.cap)
        chosen = [value for _, value in goal.options]
        denied += score_purchase(goal, goal.target, chosen, upstream=True).total < 1
    assert denied == 458


def test_the_attribute_file_is_not_taken_for_the_products(shop):
    with pytest.raises(InputError, match=r"ins_v2\.json is not the product file"):
        gym.make(ID, data=shop / "items_ins_v2.json")


def test_caveats_on_the_official_splits_and_the_mean_score(data):
    def products(benchmark, split):
        return Counter(task.partition("/")[0] for task in benchmark.tasks(split))

    by_goal, by_product = (
        gym.make(ID, data=data / "webshop", split_by=way).unwrapped.benchmark
        for way in ("goal", "product")
    )
    test, train = products(by_goal, "test"), products(by_goal, "train")
    assert sum(count for product, count in test.items() if product in train) == 479
    held_out = products(by_product, "test")
    assert (len(held_out), sum(count for _, count in held_out.most_common(3))) == (70, 583)
    scores = []
    for task in by_goal.tasks("test"):
        state = by_goal.start(task).state
        results = by_goal.step(state, search(state.goal.text))
        item = by_goal.step(results.state, results.admissible[2])  # after the two buttons
        scores.append(by_goal.step(item.state, "click[buy now]").reward)
    assert (round(sum(scores) / len(scores), 2), scores.count(1)) == (0.58, 11)
