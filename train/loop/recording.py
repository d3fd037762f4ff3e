"""What a run keeps of each update: its metrics, its phantom wins and a few of its turns."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate, zip_longest
from statistics import fmean

from ...core.hashing import stream
from ...core.records import JsonObject
from ...models.call_log import CallLog
from ...models.protocol import Message
from ..data.advantages import members
from ..data.batch import Batch
from ..data.rows import NATIVE, PLANNER, TWIN, Rollout, Row
from ..rollouts.context import TrainContext
from ..teachers.context import Context

ACTION, REASONING, NEITHER = "a", "r", "-"


def episode_metrics(rollouts: Sequence[Rollout]) -> JsonObject:
    """Return the counts, successes and rewards of an update's episodes."""
    kept = [each for each in rollouts if not each.failure]
    record: JsonObject = {
        "episodes": len(rollouts),
        "dropped": len(rollouts) - len(kept),
        "failures": dict(Counter(each.failure for each in rollouts if each.failure)),
    }
    for mode in (NATIVE, TWIN):
        played = (each.played.episode for each in rollouts if each.mode == mode)
        record[f"steps/{mode}"] = sum(len(episode.steps) for episode in played)
        if own := [each for each in kept if each.mode == mode]:
            # A judge may pay in either mode, but has no say in native success.
            wins = (e.played.episode.success if mode == NATIVE else e.success for e in own)
            record[f"success/{mode}"] = fmean(wins)
            record[f"reward/{mode}"] = fmean(each.reward for each in own)
    groups = [{kept[at].reward for at in group} for group in members(e.group for e in kept)]
    if len(groups) < len(kept):  # only where rewards differ is there anything to prefer
        record["groups_with_unequal_rewards/hits"] = sum(len(each) > 1 for each in groups)
        record["groups_with_unequal_rewards/trials"] = len(groups)
    for name in dict.fromkeys(name for each in kept for name in each.parts):
        record[f"part/{name}"] = fmean(each.parts[name] for each in kept if name in each.parts)
    return record


def replay_wins(
    context: TrainContext, rollouts: Sequence[Rollout], update: int
) -> tuple[JsonObject, list[JsonObject]]:
    """Plays a sample of the twin's wins natively. Gives the counts, and the wins that were none."""
    if context.settings.simulator is None:
        return {}, []
    wins = [each for each in rollouts if each.mode == TWIN and each.success and not each.failure]
    count = min(len(wins), context.settings.replay_wins)
    phantoms, replayed_steps = [], 0
    for win in stream(context.seed("replay", update)).sample(wins, count):
        episode = win.played.episode
        native = context.env_pairs[win.benchmark].replay(win.task, episode.actions).episode
        replayed_steps += len(native.steps)
        if not native.success:
            steps = [
                {"action": a.action, "twin": a.observation, "native": b.observation if b else None}
                for a, b in zip_longest(episode.steps, native.steps)
            ]
            claimed_by = "simulator" if episode.success else "judge"
            heading = {"update": update, "benchmark": win.benchmark, "task": win.task}
            phantoms.append(heading | {"claimed_by": claimed_by, "steps": steps})
    counts = {"replayed_wins": count, "phantom_wins": len(phantoms)}
    return counts | {"steps/replayed": replayed_steps}, phantoms


def token_kinds(pieces: Sequence[str], row: Row, rollout: Rollout) -> str:
    """A letter for each token: whether it is in the turn's action, its reasoning, or neither."""
    text, turn = "".join(pieces), rollout.played.turns[row.turn]
    if row.role == PLANNER:
        return REASONING * (len(pieces) - 1) + (NEITHER if row.ended else REASONING)
    spans, end = [], 0
    for line in filter(None, turn.thought.splitlines()):
        if (found := text.find(line, end)) >= 0:
            spans.append((found, end := found + len(line), REASONING))
    if turn.action and (found := text.find(turn.action, end)) >= 0:
        spans.append((found, found + len(turn.action), ACTION))
    ends = list(accumulate(map(len, pieces)))
    return "".join(
        next((kind for low, high, kind in reversed(spans) if first < high and last > low), NEITHER)
        for first, last in zip([0, *ends], ends, strict=False)
    )


def row_records(
    context: TrainContext,
    batch: Batch,
    token_weights: list[list[float]],
    contexts: Sequence[Context | None],
    log: CallLog,
) -> tuple[JsonObject, list[JsonObject]]:
    """Return the metrics over all rows, and the episodes to save."""
    episodes = list(dict.fromkeys(batch.rollouts))
    count = min(len(episodes), context.settings.saved_episodes)
    drawn = stream(context.seed("saved", batch.update)).sample(episodes, count)
    saved = {each: _episode_record(each, batch.update) for each in drawn}
    sums, counts = defaultdict[str, float](float), Counter[str]()
    for (row, rollout), weights, taught in zip(batch.turns(), token_weights, contexts, strict=True):
        pieces = [context.chat.piece(token) for token in row.response]
        # No teacher weighs a special token, so one in mid-reply would dilute its kind's mean.
        found = zip(row.response, token_kinds(pieces, row, rollout), strict=True)
        kinds = "".join(NEITHER if token in context.chat.special else kind for token, kind in found)
        counts.update(kinds)
        for kind, weight in zip(kinds, weights, strict=False):
            sums[kind] += weight
        if rollout in saved:
            saved[rollout]["rows"].append(
                {
                    "role": row.role,
                    "turn": row.turn,
                    "prompt": log.store(row.messages),
                    "response": row.response,
                    "pieces": pieces,
                    "kinds": kinds,
                    "weights": [round(weight, 5) for weight in weights[: len(pieces)]],
                    "context": log.store((Message("teacher", taught.text),)) if taught else None,
                }
            )
    record: JsonObject = {
        "rows": len(batch.rows),
        "tokens": counts.total(),
        "malformed": fmean(not rollout.is_well_formed(row) for row, rollout in batch.turns()),
        "cut_off": fmean(not row.ended for row in batch.rows),
    }
    for kind, name in ((ACTION, "action"), (REASONING, "reasoning")):
        if counts[kind]:
            record[f"weight/{name}"] = sums[kind] / counts[kind]
            record[f"weight/{name}_tokens"] = counts[kind]
    return record, list(saved.values())


def _episode_record(rollout: Rollout, update: int) -> JsonObject:
    episode = rollout.played.episode
    names = ("action", "observation", "reward", "admissible")
    return {
        "update": update,
        **{name: getattr(rollout, name) for name in ("benchmark", "task", "mode", "success")},
        "reward": rollout.reward,
        "opening": episode.start.observation,
        "admissible": episode.start.admissible,
        "steps": [{name: getattr(step, name) for name in names} for step in episode.steps],
        "rows": [],
    }
