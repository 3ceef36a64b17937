// Starts Swagger UI. Behind a token, the OpenAPI document has this namespace's own examples only for those who give
// the token. So it is fetched again whenever the reader authorizes, or logs out.
function say(problem) {
  Object.assign(document.getElementById("problem"), { textContent: problem, hidden: !problem });
}

async function loadDocument() {
  try {
    const reply = await fetch("openapi.json", { headers: tokenHeaders() });
    const api = await reply.json();
    if (!reply.ok) throw new Error(api.detail);
    // The calls are beside this page, whatever prefix a proxy has put before it.
    api.servers = [{ url: new URL(".", location).href.slice(0, -1) }];
    ui.specActions.updateSpec(JSON.stringify(api));
    // Only a reader without the right token is given a description, which tells her to authorize.
    say(savedToken() && api.info.description ? "That token is wrong. Press Authorize, log out, and try again." : "");
  } catch (error) {
    say(`The API's description could not be loaded. Is the service running? ${error.message}`);
  }
}

const wrapActions = {
  authorize: (original) => (given) => {
    original(given);
    if (canBeToken(given.token.value ?? "") && given.token.value !== savedToken()) {
      saveToken(given.token.value);
      loadDocument();
    }
  },
  logout: (original) => (given) => {
    original(given);
    forgetToken();
    loadDocument();
  },
};

const ui = SwaggerUIBundle({
  dom_id: "#swagger-ui",
  plugins: [() => ({ statePlugins: { auth: { wrapActions } } })],
  tryItOutEnabled: true,
  validatorUrl: null,
  defaultModelsExpandDepth: 0,
});

loadDocument().then(() => savedToken() && ui.preauthorizeApiKey("token", savedToken()));
