
const PAGE = 50, BINS = 20;
const contexts = document.querySelectorAll("script.context");
const cases = Array.from(document.querySelectorAll("script.case"), (node) => JSON.parse(node.textContent));
const checked = cases.filter((item) => !item.error);
const judged = cases.some((item) => item.has_context === false);
const count = (number) => number.toLocaleString("en");
// What was not checked may hold anything, so it comes straight after what was flagged.
const rank = (item) => item.risk ?? item.threshold - 1e-9;
cases.sort((a, b) => rank(b) - rank(a));

function showRates() {
  const clean = judged ? { plausible: "Plausible" } : { supported: "Supported" };
  const names = { hallucinated: "Hallucinated", ...clean, abstained: "Abstained", error: "Not checked" };
  for (const [verdict, name] of Object.entries(names)) {
    const part = cases.filter((item) => item.verdict === verdict).length;
    const [whole, of] = verdict === "error" ? [cases.length, "in all"] : [checked.length, "checked"];
    byId("rates").append(element("div", `card ${verdict}`, element("h2", "", name),
      element("b", "", whole ? `${(100 * part / whole).toFixed(1)}%` : "–"),
      element("span", "soft", `${count(part)} of ${count(whole)} ${of}`)));
  }
}

function showHistogram(threshold) {
  const bins = Array(BINS).fill(0);
  for (const item of checked) bins[Math.min(BINS - 1, Math.floor(item.risk * BINS))]++;
  const bars = bins.map((size, index) => {
    const bar = element("div", (index + 0.5) / BINS >= threshold ? "over" : "");
    bar.style.height = size ? `max(2px, ${88 * size / Math.max(...bins)}%)` : 0;
    bar.title = `Risk ${(index / BINS).toFixed(2)} to ${((index + 1) / BINS).toFixed(2)}: ${count(size)}`;
    return bar;
  });
  const line = element("i", "", "threshold");
  line.style.left = `${100 * threshold}%`;
  byId("bars").append(...bars, line);
  byId("bars").setAttribute("aria-label", bars.map((bar) => bar.title).join("; "));
}

let matching = [];

function showMore() {
  const shown = byId("cases").children.length;
  const cards = matching.slice(shown, shown + PAGE)
    .map((item) => caseCard(item, () => JSON.parse(contexts[item.context].textContent)));
  byId("cases").append(...cards);
  byId("more").hidden = shown + cards.length >= matching.length;
  return cards[0];
}

function showMatching() {
  const wanted = byId("filter").value, words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const searched = (item) => item.searched ??= [item.id, item.question, item.answer, item.error?.message].join("\n").toLowerCase();
  matching = cases.filter((item) => (!wanted || item.verdict === wanted || item.spans.some((span) => span.kind === wanted))
    && words.every((word) => searched(item).includes(word)));
  byId("count").textContent = `${count(matching.length)} of ${count(cases.length)} cases, riskiest first`;
  byId("cases").replaceChildren();
  showMore();
}

const { model, threshold } = cases[0];
byId("about").textContent = `${count(cases.length)} cases · model ${model} · flagged from risk ${threshold}`;
if (judged) {
  Object.assign(document.querySelector("option[value=supported]"), { value: "plausible", textContent: "Plausible" });
  for (const node of document.querySelectorAll(".grounded")) node.remove();
}
showRates();
showHistogram(threshold);
showMatching();
byId("search").oninput = byId("filter").onchange = showMatching;
byId("more").onclick = () => Object.assign(showMore(), { tabIndex: -1 }).focus();
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
};
