// The token of the console and of the API's page. It lasts as long as the tab, and is kept apart for each path prefix.
const TOKEN_KEY = `fidstore token ${new URL(".", location).pathname}`;

const savedToken = () => sessionStorage.getItem(TOKEN_KEY);
const saveToken = (token) => sessionStorage.setItem(TOKEN_KEY, token.trim());
const forgetToken = () => sessionStorage.removeItem(TOKEN_KEY);

// Any other character cannot be sent in a header, and is in no token.
const canBeToken = (text) => /^[ -~]+$/.test(text);
const tokenHeaders = () => (savedToken() ? { authorization: `Bearer ${savedToken()}` } : {});
