// The server parses and validates every space. The editor stores only the raw input text.
export const urls = document.getElementById("space-editor-script").dataset;

export async function fetchJson(url, body) {
  const headers = { "X-CSRFToken": document.querySelector("[name=csrfmiddlewaretoken]").value };
  const response = await fetch(url, { method: body ? "POST" : "GET", headers, body, redirect: "error" });
  if (!response.ok) throw new Error(`error ${response.status}`);
  return response.json();
}
