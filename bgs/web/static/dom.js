// Building the document. Text only ever goes in as text, so no name can become markup.

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null && child !== undefined));
  return node;
}

export function notify(node, message) {
  node.textContent = message ?? "";
  node.hidden = !message;
}

export const count = (value) => Math.round(value).toLocaleString("en");
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** Replaces only the cells that differ, so that a click or the focus survives an update. */
export function patch(node, children) {
  if (node.children.length !== children.length) return node.replaceChildren(...children);
  children.forEach((child, index) => {
    const old = node.children[index];
    if (child.tagName === "TR") patch(old, [...child.children]);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
}

/** `columns` are [title, class, a function from a row to its cell's content]. */
export function fillTable(table, columns, rows) {
  const line = (tag, content) =>
    element("tr", {}, ...columns.map((column) => element(tag, { className: column[1] }, content(column))));
  patch(table, [line("th", ([title]) => title), ...rows.map((row) => line("td", ([, , cell]) => cell(row)))]);
}

export function fillPager(nav, { total, page, size }, turnTo) {
  const last = Math.ceil(total / size) - 1;
  const button = (text, ariaLabel, target) =>
    element("button", { ariaLabel, disabled: clamp(target, 0, last) === page, onclick: () => turnTo(target) }, text);
  const focused = [...nav.children].indexOf(document.activeElement);
  nav.replaceChildren();
  if (last < 1) return;
  nav.append(
    `${count(page * size + 1)}–${count(Math.min(total, (page + 1) * size))} of ${count(total)}`,
    button("‹", "Previous page", page - 1),
    button("›", "Next page", page + 1),
  );
  if (focused >= 0) nav.children[nav.children[focused].disabled ? 1 - focused : focused].focus();
}

/** Gives a .stage the proportions of a picture, and its drawing that picture's coordinates. */
export function fitStage(stage, [width, height], pixelAspect) {
  stage.style.setProperty("--aspect", (pixelAspect * width) / height);
  stage.querySelector("svg").setAttribute("viewBox", `0 0 ${width} ${height}`);
}
