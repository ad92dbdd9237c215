// Copy buttons. This script loads asynchronously, so that the buttons work before plotly.js has loaded.
document.addEventListener("click", async ({ target }) => {
  if (!("copy" in target.dataset)) return;
  const code = target.closest(".snippet").querySelector("code");
  // The Clipboard API needs a secure context: HTTPS or localhost.
  if (navigator.clipboard) await navigator.clipboard.writeText(code.textContent);
  else getSelection().selectAllChildren(code);
  target.textContent = navigator.clipboard ? "Copied" : "Selected";
  setTimeout(() => (target.textContent = "Copy"), 1500);
});
