// Loaded synchronously before the first paint, so that the default theme does not flash.
const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const dispatchThemeChange = () => document.dispatchEvent(new Event("themechange"));
systemDark.addEventListener("change", dispatchThemeChange);

document.addEventListener("click", (event) => {
  if (!event.target.closest("[data-toggle-theme]")) return;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : systemDark.matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
  dispatchThemeChange();
});
