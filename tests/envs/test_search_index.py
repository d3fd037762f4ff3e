import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from twingym.core.errors import InputError
from twingym.envs.search_index import SearchIndex, terms

TEXTS = ["red running shoes", "blue shoe", "", "the women's red hat, 2.5 oz", "blue shoe"]
ENTRIES = [(text, {"text": text, "odd": "\ud800 é"}) for text in TEXTS]


def test_terms_are_lucenes():
    assert (
        terms("The Women's RUNNING shoes, 2.5 oz in the US") == "women run shoe 2.5 oz us".split()
    )


def test_scores_follow_bm25_and_ties_go_to_the_earlier_document():
    index = SearchIndex.build(iter(ENTRIES))
    idf, length_ratio = math.log(1 + (5 - 1 + 0.5) / (1 + 0.5)), 5 / (12 / 5)
    score = idf / (1 + 0.9 * (1 - 0.4 + 0.4 * length_ratio))
    assert index.search("hats", 9) == [(3, pytest.approx(score))]
    assert [number for number, _ in index.search("shoes", 9)] == [1, 4, 0]
    assert [number for number, _ in index.search("shoes", 1)] == [1]
    assert len(index) == 5 and index.document(3) == ENTRIES[3][1]
    with pytest.raises(IndexError):
        index.document(5)


@pytest.mark.parametrize("query", ["", "the", "zebra", "\ud800\0", "x" * 10**6 + " hat"], ids=len)
def test_a_query_with_no_known_term_finds_nothing(query):
    assert SearchIndex.build(ENTRIES).search(query, 3) == []


@pytest.mark.parametrize("entries", [[], [("the", 1)]])
def test_a_corpus_without_terms(entries):
    index = SearchIndex.cached("saved", "key", lambda: entries)
    assert len(index) == len(entries) and index.search("the hat", 3) == []


def test_a_saved_index_is_built_once_however_many_ask(tmp_path, capfd):
    builds = []

    def ask(_):
        index = SearchIndex.cached(
            tmp_path, "key", lambda: builds.append(1) or ENTRIES, lambda: [7]
        )
        return index.search("red shoes", 3), index.document(0), index.notes

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(ask, range(8)))
    assert answers == [(SearchIndex.build(ENTRIES).search("red shoes", 3), ENTRIES[0][1], [7])] * 8
    assert len(builds) == 1 and capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["weights.npy", "documents.npy", "index.json", "format"])
def test_a_damaged_or_old_index_is_rebuilt(tmp_path, name):
    SearchIndex.cached(tmp_path, "key", lambda: ENTRIES)
    if name == "format":
        path = tmp_path / "key" / "index.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 0}))
    else:
        path = tmp_path / "key" / name
        path.write_bytes(path.read_bytes()[:-3])
    assert SearchIndex.cached(tmp_path, "key", lambda: [("hat", "new")]).document(0) == "new"


def test_a_failed_build_leaves_no_index_and_a_bad_folder_is_named(tmp_path):
    def broken():
        yield ENTRIES[0]
        raise InputError("cut off")

    with pytest.raises(InputError, match="cut off"):
        SearchIndex.cached(tmp_path, "key", broken)
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot save the search index in .*file"):
        SearchIndex.cached(tmp_path / "file", "key", lambda: ENTRIES)
