
async function requestCheck(body) {
  try {
    const headers = { "Content-Type": "application/json", Authorization: `Bearer ${byId("key").value}` };
    const response = await fetch("v1/check", { method: "POST", headers, body: JSON.stringify(body) });
    if (response.status === 401) byId("key-label").hidden = false;
    return await response.json();
  } catch (error) {
    return { error: { message: `The server gave no usable answer (${error.message}).` } };
  }
}

byId("form").onsubmit = async (event) => {
  event.preventDefault();
  const [answer, context, question] = ["answer", "context", "question"].map((id) => byId(id).value);
  byId("result").replaceChildren(element("p", "soft", "Checking…"));
  byId("submit").disabled = true;
  const report = await requestCheck({ answer, context, question });
  byId("submit").disabled = false;
  const item = { verdict: "error", spans: [], ...report, answer, question };
  byId("result").replaceChildren(caseCard(item, () => [{ text: context }]));
  byId("result").querySelector("mark")?.click();
};
