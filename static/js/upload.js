// Uploads a file as soon as it is selected or dropped, and shows the progress.
const form = document.getElementById("upload");
const input = form.querySelector("input[type=file]");
const progressBar = form.querySelector("progress");
const status = document.getElementById("file-status");

function showStatus(message, isError = false) {
  status.textContent = message;
  status.className = isError ? "errorlist" : "muted";
  progressBar.hidden = isError;
  if (isError) input.value = "";
}

function uploadFile() {
  const [file] = input.files;
  if (!file) return;
  if (file.size > Number(form.dataset.maxBytes)) {
    return showStatus(`${file.name} is larger than the limit of ${form.dataset.limit}.`, true);
  }
  const request = new XMLHttpRequest();
  request.upload.onprogress = ({ loaded, total }) => (progressBar.value = loaded / total);
  request.upload.onload = () => {
    progressBar.removeAttribute("value");
    showStatus(`Reading ${file.name}…`);
  };
  request.onerror = () => showStatus("The upload was interrupted. Please try again.", true);
  request.onload = () => {
    const errorMessage = request.response?.querySelector("#file-status, #failure")?.textContent;
    if (request.status >= 400 || errorMessage)
      showStatus(errorMessage || `The upload failed (error ${request.status}).`, true);
    else location.assign(request.responseURL);
  };
  request.open("POST", form.action);
  request.responseType = "document";
  request.send(new FormData(form));
  showStatus(`Uploading ${file.name}…`);
}

input.addEventListener("change", uploadFile);
uploadFile(); // a file may have been chosen before this script had loaded

for (const name of ["dragenter", "dragleave", "drop"]) {
  input.addEventListener(name, () => form.classList.toggle("dragging", name === "dragenter"));
}
