// Calls to the server. The token travels in the cookie that the first page has set.

export class Refusal extends Error {
  /**
   * @param {number} status 0 if no answer came
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const GONE = "The server does not answer. Start the same command again, and keep this tab open.";
const RESTARTED =
  "The server has started anew. Open the address that it printed in this browser, and this tab " +
  "goes on.";
const PATIENCE = 60_000; // milliseconds

/**
 * Returns the server's answer, or throws a `Refusal` that says why there is none.
 * @param {string} path under /api/
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
export async function call(path, body, method = body === undefined ? "GET" : "POST") {
  let response;
  let answer;
  try {
    response = await fetch(`/api/${path}`, {
      method,
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE),
    });
    answer = await response.json();
  } catch {
    throw new Refusal(0, GONE);
  }
  if (response.ok) return answer;
  throw new Refusal(response.status, response.status === 401 ? RESTARTED : answer.detail);
}
