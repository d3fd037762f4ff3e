// A training run's saved turns, each token coloured by its weight. It shares the other scripts' helpers.
const TOKEN_KINDS = { a: "action", r: "reasoning" };

function tokenView(piece, kind, weight) {
  const token = element("span", TOKEN_KINDS[kind], piece.replaceAll("\n", "\u21b5\n") || "\u2423");
  token.title = `${weight ?? "no weight"}${TOKEN_KINDS[kind] ? `, ${TOKEN_KINDS[kind]}` : ""}`;
  const strength = Math.round(100 * Math.min(1, Math.abs(weight ?? 0) / data.weight_scale));
  if (strength) token.style.background = `color-mix(in srgb, var(${weight < 0 ? "--least" : "--most"}) ${strength}%, #fff)`;
  return token;
}

function turnRows(row) {
  const tokens = row.pieces.map((piece, n) => tokenView(piece, row.kinds[n], row.weights[n]));
  const reply = element("td", "", element("small", "", `${row.turn + 1}. ${row.role}`), element("div", "tokens", ...tokens));
  if (row.more) reply.append(element("small", "", `and ${row.more} more tokens`));
  const result = element("td", "");
  if (row.step) result.append(element("small", "", `${row.step.action}, reward ${row.step.reward}`), row.step.observation.trim());
  const buttons = [["prompt", row.prompt], ["teacher's context", row.context]].filter(([, id]) => id);
  const calls = element("td", "", ...buttons.map(([label, id]) => callButton({ label, prompt: id, reply: row.pieces.join("") })));
  calls.colSpan = 2;
  return [element("tr", "", reply, result), element("tr", "calls", calls)];
}

function weighedView(episode) {
  const about = ` update ${episode.update}, ${episode.mode}, ${episode.outcome}, reward ${episode.reward}`;
  const view = element("details", "episode", element("summary", "", episode.task, element("span", "quiet", about)));
  view.addEventListener("toggle", () => {
    const header = element("tr", "", ...["The policy's reply", "What came of it"].map((name) => element("th", "", name)));
    const table = element("table", "steps turns weighed", element("thead", "", header), element("tbody", "", ...episode.rows.flatMap(turnRows)));
    view.append(element("div", "scrolled", element("pre", "", episode.opening), table));
    if (episode.more) view.append(element("p", "quiet", `${episode.more} more turns are in turns.jsonl.`));
  }, { once: true });
  return view;
}

function startTokens(form) {
  const show = pager("token-", weighedView, data.turns.length, data.turn_total, "turns.jsonl");
  const selects = [...form.querySelectorAll("select")];
  for (const select of selects) {
    const values = [...new Set(data.turns.map((episode) => episode[select.name]))];
    select.append(new Option("all", ""), ...values.map((value) => new Option(value, value)));
    select.parentNode.hidden = values.length < 2;
  }
  form.oninput = () => show(data.turns.filter((episode) =>
    selects.every((select) => !select.value || String(episode[select.name]) === select.value)));
  form.oninput();
}

const tokenFilters = document.getElementById("token-filters");
if (tokenFilters) startTokens(tokenFilters);
