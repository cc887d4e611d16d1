// Sends pi's model requests to the gateway. `gateway run` defines two constants above this line:
// GATEWAY, its own URL, and KEPT, the base URLs that lead to a standing gateway already.
const MODEL_REQUEST = /^((?:http|ws)s?:\/\/[^?#]+?)(\/chat\/completions|(?<=\/v1)\/messages|\/responses)(\?.*)?$/;

function redirected(url) {
  const plain = url.replace(/^ws/, "http");
  const isPointed = plain.startsWith(GATEWAY) || KEPT.some((base) => plain.startsWith(`${base}/`));
  const found = !isPointed && MODEL_REQUEST.exec(url);
  return found && GATEWAY + encodeURIComponent(found[1].replace(/^ws/, "http")) + found[2] + (found[3] ?? "");
}

export default function () {
  const direct = globalThis.fetch;
  globalThis.fetch = (input, options) => {
    const url = options?.method?.toUpperCase() === "POST" && redirected(String(input));
    return direct(url || input, options);
  };
  // A ChatGPT login tries a WebSocket first. The gateway declines it, and pi goes on over HTTP.
  if (globalThis.WebSocket) {
    globalThis.WebSocket = new Proxy(globalThis.WebSocket, {
      construct: (Socket, [url, ...rest]) => new Socket((redirected(String(url)) || String(url)).replace(/^http/, "ws"), ...rest),
    });
  }
}
