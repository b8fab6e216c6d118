// One case as a card, for the report and the server's page. Users' text only ever becomes text nodes.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

// Offsets count code points, which JavaScript's strings do not.
function marked(text, ranges, makeMark) {
  const points = Array.from(text), nodes = [];
  let done = 0;
  for (const range of ranges) {
    nodes.push(points.slice(done, range.start).join(""), makeMark(points.slice(range.start, range.end).join(""), range));
    done = range.end;
  }
  return [...nodes, points.slice(done).join("")];
}

function showContext(box, passages, evidence) {
  const lines = document.createDocumentFragment();
  passages.forEach((passage, index) => {
    const isField = "path" in passage;
    const holds = evidence && (isField ? passage.path === evidence.path : index === evidence.passage);
    const text = holds ? marked(passage.text, [evidence], (words) => element("mark", "", words)) : [passage.text];
    lines.append(element("p", isField ? "passage field" : "passage", isField ? element("code", "", passage.path) : "", ...text));
  });
  box.replaceChildren(lines);
  const mark = box.querySelector("mark");
  if (mark) box.scrollTop = mark.offsetTop - box.clientHeight / 3;
}

function explanation(span) {
  const finding = span.kind === "contradicted" ? "Contradicted by the marked part of the context."
    : span.evidence ? "No basis in the context. The nearest part is marked." : "No basis in the context.";
  return `${span.reason ?? finding} Risk ${span.risk.toFixed(2)}.`;
}

function criteriaList(item) {
  if (item.score == null) return "";
  const spread = item.spread == null ? "" : ` ± ${item.spread.toFixed(1)}`;
  const lines = item.criteria.map((c) => `${c.score}/10 for ${c.name} (${c.general}, ${Math.round(100 * c.weight)}%): ${c.reason}`);
  return element("ul", "criteria soft", ...[`Score ${item.score.toFixed(1)}${spread} of 10`, ...lines].map((line) => element("li", "", line)));
}

function caseCard(item, loadPassages) {
  const box = element("div", "passages"), finding = element("p", "finding");
  const details = element("details", "", element("summary", "soft", "Context"), box);
  box.tabIndex = 0;
  finding.setAttribute("aria-live", "polite");
  details.addEventListener("toggle", () => box.hasChildNodes() || showContext(box, loadPassages(), null));

  function spanMark(words, span) {
    const mark = element("mark", span.kind, words);
    const choose = () => {
      for (const other of answer.children) other.setAttribute("aria-pressed", other === mark);
      finding.textContent = explanation(span);
      details.open = true;
      showContext(box, loadPassages(), span.evidence);
    };
    Object.assign(mark, { tabIndex: 0, title: span.kind, onclick: choose });
    mark.setAttribute("role", "button");
    mark.setAttribute("aria-pressed", false);
    mark.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      choose();
    };
    return mark;
  }

  const answer = element("p", "answer", ...marked(item.answer, item.spans, spanMark));
  const heading = element("div", "heading", element("span", "verdict", item.error ? "Not checked" : item.verdict),
    element("span", "soft", item.error ? "" : `risk ${item.risk.toFixed(2)}`), element("span", "soft id", String(item.id ?? "")));
  if (item.error) finding.textContent = item.error.message;
  details.hidden = item.has_context === false || (Boolean(item.error) && !item.answer);
  return element("article", `card case ${item.verdict}`, heading,
    item.question ? element("p", "question", item.question) : "", answer, finding, criteriaList(item), details);
}
