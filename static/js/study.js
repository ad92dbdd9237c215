// Shared by all study pages: opens a clicked trial, closes menus, and notifies when the study ends or pauses.
import { navigate } from "./polling.js";

const header = document.getElementById("study-header");

document.addEventListener("trialclick", ({ target, detail: number }) => {
  if (!header) return;
  if (!target.closest("[data-selects-trial]")) return location.assign(`${header.dataset.trials}${number}/`);
  const query = new URLSearchParams(location.search);
  query.set("pick", number);
  navigate(`?${query}`);
});

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]"))
    menu.open = menu.contains(target) && !target.closest("a");
});
document.addEventListener("keydown", ({ key }) => {
  const menu = document.querySelector(".menu[open]");
  if (key !== "Escape" || !menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

const canNotify = "Notification" in window;
const isNotificationEnabled = () => localStorage.notify === "yes" && Notification.permission === "granted";
let state = header?.dataset.state;

function renderNotificationToggle() {
  const container = document.getElementById("notify");
  if (!container || container.firstChild || !canNotify) return;
  const label = Object.assign(document.createElement("label"), { className: "muted" });
  const checkbox = Object.assign(document.createElement("input"), {
    type: "checkbox",
    checked: isNotificationEnabled(),
  });
  label.append(checkbox, " Notify me when it ends");
  container.append(label);
  checkbox.addEventListener("change", async () => {
    localStorage.notify = checkbox.checked ? "yes" : "";
    if (!checkbox.checked || (await Notification.requestPermission()) === "granted") return;
    checkbox.checked = false;
    label.lastChild.textContent = " The browser blocks notifications from this site";
  });
}

document.addEventListener("liveupdate", () => {
  if (!header) return;
  const { state: newState, name, note } = header.dataset;
  if (newState !== state && ["finished", "paused"].includes(newState) && canNotify && isNotificationEnabled()) {
    new Notification(`${name}: ${newState}`, { body: note, tag: header.dataset.trials });
  }
  state = newState;
  renderNotificationToggle();
});
renderNotificationToggle();
