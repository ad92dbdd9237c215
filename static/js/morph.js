// Patches an element in place to match a target element, preserving focus, scroll position and input values.
const USER_CONTROLLED_ATTRIBUTES = { DETAILS: "open", DIALOG: "open" };

const getId = (node) => node.getAttribute?.("id") ?? null; // `form.id` can be shadowed by a field named "id"
const isSameNode = (first, second) => first.nodeName === second.nodeName && getId(first) === getId(second);

function copyAttributes(current, target) {
  const names = new Set([...current.getAttributeNames(), ...target.getAttributeNames()]);
  names.delete(USER_CONTROLLED_ATTRIBUTES[current.nodeName]);
  for (const name of names) {
    const value = target.getAttribute(name);
    if (value === null) current.removeAttribute(name);
    else if (value !== current.getAttribute(name)) current.setAttribute(name, value);
  }
}

export function morph(current, target) {
  if (current.nodeType !== Node.ELEMENT_NODE) {
    if (current.nodeValue !== target.nodeValue) current.nodeValue = target.nodeValue;
    return;
  }
  if (current.hasAttribute("data-preserve")) return;
  copyAttributes(current, target);

  const unmatched = [...current.childNodes];
  const children = [...target.childNodes].map((child) => {
    const index = unmatched.findIndex((candidate) => isSameNode(candidate, child));
    if (index < 0) return document.importNode(child, true);
    const [match] = unmatched.splice(index, 1);
    morph(match, child);
    return match;
  });
  for (const node of unmatched) node.remove();
  // Moving an element resets its focus and scroll position, so move the text nodes around it instead.
  let next = current.firstChild;
  for (const child of children) {
    while (child.nodeType === Node.ELEMENT_NODE && next && next.nodeType !== Node.ELEMENT_NODE) {
      next = next.nextSibling;
    }
    if (child === next) next = next.nextSibling;
    else current.insertBefore(child, next);
  }
}
