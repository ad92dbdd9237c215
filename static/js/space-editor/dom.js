/** Create an element from "tag.class.class". String children become text nodes; falsy children are skipped. */
export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter(Boolean));
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-") || key === "role") element.setAttribute(key, value);
    else element[key] = value;
  }
  return element;
}

export const renderButton = (text, onclick, properties = {}, classes = "") =>
  h(`button.button.small${classes}`, { type: "button", onclick, ...properties }, text);

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
