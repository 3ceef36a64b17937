// Names and values are users' text, so they reach the page only as textContent.
const byId = (id) => document.getElementById(id);
const show = (id, text) => (byId(id).textContent = text);
const or = (value, format) => (value === null ? "-" : format(value));
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const milliseconds = (seconds) => `≤ ${1000 * seconds} ms`;
const bytes = (size) => {
  const power = Math.min(Math.floor(Math.log10(size || 1) / 3), 4);
  return `${(size / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
};

function fill(id, header, rows) {
  const line = (cells, tag) => {
    const row = document.createElement("tr");
    for (const cell of cells) row.appendChild(document.createElement(tag)).textContent = cell;
    return row;
  };
  byId(id).replaceChildren(line(header, "th"), ...rows.map((cells) => line(cells, "td")));
}

let token = "";
async function call(path, body) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const reply = await fetch(path, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) });
  byId("login").hidden = reply.status !== 401;
  if (!reply.ok) throw new Error((await reply.json()).detail);
  return reply;
}

let curveVersion = null;
async function refresh() {
  try {
    const facts = await (await call("v1/overview")).json();
    show("name", facts.name);
    show("rows", facts.stats.rows.toLocaleString());
    show("bytes", bytes(facts.stats.bytes));
    show("cache", or(facts.cache_hit_rate, percent));
    show("known", or(facts.row_hit_rate, percent));
    show("p50", or(facts.median_seconds, milliseconds));
    show("p99", or(facts.p99_seconds, milliseconds));
    const slots = facts.stats.regions.map((each) => [
      each.slots.join(", "),
      ...[each.rows, each.waiting, each.expired].map((count) => count.toLocaleString()),
      bytes(each.bytes),
    ]);
    fill("slots", ["Slot", "Rows", "Waiting", "Expired", "Memory"], slots);
    if (byId("column").length !== facts.columns.length) {
      byId("column").replaceChildren(...facts.columns.map((column) => new Option(column, column)));
    }
    if (facts.history_version !== null && facts.history_version !== curveVersion) {
      const picture = await (await call("v1/curve")).blob();
      URL.revokeObjectURL(byId("curve").src);
      Object.assign(byId("curve"), { src: URL.createObjectURL(picture), hidden: false });
      byId("untrained").hidden = true;
      curveVersion = facts.history_version;
    }
    show("problem", "");
  } catch (error) {
    show("problem", error.message);
  }
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token").value;
  refresh();
};

byId("ask").onsubmit = async (event) => {
  event.preventDefault();
  try {
    const found = await (await call("v1/explain", { row: { [byId("column").value]: byId("value").value } })).json();
    const rows = found.map((each) => [
      each.slot,
      JSON.stringify(each.text),
      each.fid,
      each.state,
      each.vector.map((weight) => weight.toFixed(3)).join(" "),
    ]);
    fill("explained", ["Slot", "Text", "FID", "State", "Vector"], rows);
    show("refusal", "");
  } catch (error) {
    byId("explained").replaceChildren();
    show("refusal", error.message);
  }
};

(async function keepFresh() {
  if (byId("login").hidden) await refresh();
  setTimeout(keepFresh, 2000);
})();
