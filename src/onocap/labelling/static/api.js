const TIMEOUT_MS = 20_000;

export async function callApi(endpoint, body) {
  const request = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  let response, payload;
  try {
    response = await fetch(`/api/${endpoint}`, { ...request, signal: AbortSignal.timeout(TIMEOUT_MS) });
    payload = await response.json();
  } catch {
    throw new Error("The server does not answer. Your entry is still here: try again when it is back.");
  }
  if (!response.ok) {
    const { status } = response;
    throw Object.assign(new Error(payload.error), { isInvalid: status === 400, isStale: status === 409 });
  }
  return payload;
}

// Returns a function that validates input on the server. Out-of-order responses are discarded.
export function createLiveValidator(endpoint, onResult) {
  let latestRequestId = 0;
  return async (rawInput) => {
    const requestId = ++latestRequestId;
    const result = await callApi(endpoint, { raw_input: rawInput }).catch((error) => ({
      text: "",
      errors: [error.message],
      warnings: [],
    }));
    if (requestId === latestRequestId) onResult(result);
  };
}
