// The menu of saved spaces: load one into the editor, or save what it holds.
import { renderButton, formatCount, h } from "./dom.js";
import { urls, fetchJson } from "./api.js";

export function renderSavedSpacesMenu(editor) {
  const list = h("ul");
  const error = h("p.errorlist", { role: "alert" });
  const name = h("input", {
    "aria-label": "Name to save this space under",
    placeholder: "Save this space as…",
    maxLength: 200,
  });
  const summary = h("summary.button.small", {}, "Saved spaces");
  const manageLink = h("a.small", { href: urls.manageUrl, target: "_blank" }, "Rename or delete saved spaces");
  const panel = h(
    "div.card.stack",
    {},
    list,
    h("div.se-inline", {}, name, renderButton("Save", saveSpace)),
    error,
    manageLink,
  );
  const menu = h("details.se-saved-spaces", { ontoggle: () => menu.open && requestSavedSpaces() }, summary, panel);

  function closeMenu() {
    menu.open = false;
    summary.focus();
  }

  function renderItem(space) {
    const loadSpace = () => {
      closeMenu();
      editor.replaceText(space.text, `Loaded ${space.name}.`);
    };
    return h(
      "li",
      {},
      renderButton(
        [space.name, h("span.muted.small", {}, formatCount(space.size, "hyperparameter"))],
        loadSpace,
        {},
        ".ghost",
      ),
    );
  }

  async function requestSavedSpaces(body) {
    const response = await fetchJson(urls.savedSpacesUrl, body).catch(() => ({
      error: "The server cannot be reached.",
    }));
    error.textContent = response.error;
    if (response.spaces)
      list.replaceChildren(
        ...(response.spaces.length ? response.spaces.map(renderItem) : [h("li.muted.small", {}, "You have no saved spaces yet.")]),
      );
    return !response.error;
  }

  async function saveSpace() {
    const space = await editor.getValidatedText();
    if (!name.value.trim()) error.textContent = "Give the space a name.";
    else if (!space) error.textContent = "Only a space with hyperparameters and no errors can be saved.";
    else if (await requestSavedSpaces(new URLSearchParams({ name: name.value, space }))) {
      editor.showStatus(`Saved as ${name.value}.`, false);
      name.value = "";
      closeMenu();
    }
  }

  name.onkeydown = ({ key }) => void (key === "Enter" && saveSpace());
  menu.onkeydown = ({ key }) => void (key === "Escape" && closeMenu());
  document.addEventListener("pointerdown", ({ target }) => menu.contains(target) || (menu.open = false));
  return menu;
}
