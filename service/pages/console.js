// Keeps the console fresh, and says plainly when it is not.
//
// If the service answers with an error, the figures are removed, since they may be of data that is lost.
// If it does not answer, they stay, greyed out, with the time that they are from.
const REFRESH_MS = 2000;
const PATIENCE_MS = 5000; // then the page says that no answer has come, and goes on waiting
const GIVE_UP_MS = 20000;
const NOT_ANSWERING = "The service is not answering. It may be hung or overloaded.";
const WRONG_TOKEN = "That token is wrong. Check it, and try again.";

class NoAnswer extends Error {}

class Refused extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

async function call(path, body) {
  const options = { headers: tokenHeaders(), signal: AbortSignal.timeout(GIVE_UP_MS) };
  if (body) Object.assign(options, { method: "POST", body: JSON.stringify(body) });
  let reply, fields;
  try {
    reply = await fetch(path, options);
    fields = await reply.json();
  } catch (error) {
    if (error.name === "TimeoutError") throw new NoAnswer(NOT_ANSWERING);
    const proxy = reply && !reply.ok ? ` A proxy answered with status ${reply.status}.` : "";
    throw new NoAnswer(`The service cannot be reached. It may have stopped.${proxy}`);
  }
  if (!reply.ok) throw new Refused(reply.status, fields.detail ?? `The service answered with status ${reply.status}.`);
  return fields;
}

let shownAt = null; // when the figures on the page were read

function setStatus(text, tone) {
  say("status", text);
  byId("status").className = `note ${tone}`;
}

function showAnswers({ title, body, slots }) {
  const wanted = document.createElement("template");
  wanted.innerHTML = body; // the service has escaped all text in it
  const isHeld = patch(byId("answers"), wanted.content);
  byId("answers").classList.remove("stale");
  drawCharts();
  fitTables();
  offerSlots(slots);
  document.title = `${title} - fidstore`;
  shownAt = new Date();
  if (!byId("problem").hidden) say("refusal", ""); // it had the same cause
  say("problem", "");
  setStatus(isHeld ? "Live, except selected text" : "Live", "good");
}

function clearAnswers() {
  byId("answers").replaceChildren();
  drawCharts();
  byId("explain").hidden = true;
  showExplanations([]);
  document.title = "fidstore";
  shownAt = null;
}

function showNoAnswer(reason) {
  const figures = shownAt ? ` The figures below are old: they are from ${shownAt.toLocaleString()}.` : "";
  byId("answers").classList.add("stale");
  say("problem", `${reason}${figures} This page keeps trying.`);
  setStatus("Not live", "bad");
}

function askForToken(rejection) {
  forgetToken();
  clearAnswers();
  offerSlots([]);
  say("problem", "");
  say("rejected", rejection);
  setStatus("Signed out", "neutral");
  byId("sign-out").hidden = true;
  byId("login").hidden = false;
  byId("token").focus();
  byId("token").select();
}

function showFailure(error) {
  if (error instanceof NoAnswer) {
    showNoAnswer(error.message);
  } else if (error.status === 401) {
    askForToken(savedToken() ? WRONG_TOKEN : "");
  } else {
    clearAnswers();
    say("problem", `There are no figures to show. ${error.message}`);
    setStatus("Not live", "bad");
  }
}

let newestRefresh = 0; // signing in or out starts a new one, and what an older one brings is then ignored

async function refresh() {
  const own = ++newestRefresh;
  const ifNewest = (action) => (given) => own === newestRefresh && action(given);
  const waiting = setTimeout(ifNewest(showNoAnswer), PATIENCE_MS, NOT_ANSWERING);
  await call("v1/console").then(ifNewest(showAnswers)).catch(ifNewest(showFailure));
  clearTimeout(waiting);
  if (byId("login").hidden) setTimeout(ifNewest(refresh), REFRESH_MS);
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  if (!canBeToken(byId("token").value)) return askForToken(WRONG_TOKEN);
  saveToken(byId("token").value);
  byId("token").value = "";
  byId("login").hidden = true;
  byId("sign-out").hidden = false;
  refresh();
};

byId("sign-out").onclick = () => {
  newestRefresh++;
  askForToken("");
};

byId("ask").onsubmit = (event) => {
  event.preventDefault();
  explain(call).catch((error) => {
    showExplanations([], error.message);
    if (error instanceof NoAnswer || error.status === 401 || error.status >= 500) showFailure(error);
  });
};

byId("sign-out").hidden = !savedToken();
refresh();
