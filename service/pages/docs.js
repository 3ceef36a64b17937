// Starts Swagger UI. Behind a token, the OpenAPI document has this namespace's own examples only for those who give
// the token. So it is fetched again whenever the reader authorizes, or logs out.
const problem = document.getElementById("problem");

async function loadDocument() {
  try {
    const reply = await fetch("openapi.json", { headers: tokenHeaders() });
    const api = await reply.json();
    if (!reply.ok) throw new Error(api.detail);
    // The calls are beside this page, whatever prefix a proxy has put before it.
    api.servers = [{ url: new URL(".", location).href.slice(0, -1) }];
    ui.specActions.updateSpec(JSON.stringify(api));
    problem.hidden = true;
  } catch (error) {
    problem.textContent = `The API's description could not be loaded. Is the service running? ${error.message}`;
    problem.hidden = false;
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
