// Every element is made here, and a string only ever becomes a text node.

export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.flat().filter(Boolean));
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// show fills an element, or hides it if there is nothing to show. One that holds
// a selection is left alone, so that a key or a command can be copied.
export function show(id, children) {
  const target = document.getElementById(id);
  const selection = getSelection();
  const held = !selection.isCollapsed && target.contains(selection.anchorNode);
  target.classList.toggle("held", held);
  if (held) return;
  target.replaceChildren(...children);
  target.hidden = children.length === 0;
}

// A tone is "good", "warn", "bad" or "idle".
export const badge = (tone, text) => el("span", `badge ${tone}`, text);
export const note = (text) => text && el("div", "note", text);
export const code = (text) => el("code", "", text);

// bar draws shares of a whole, each given as [class, share].
export function bar(...parts) {
  return el("div", "bar", parts.map(([className, share]) => {
    const part = el("span", className);
    part.style.width = `${100 * Math.min(share || 0, 1)}%`;
    return part;
  }));
}

// table returns a section's contents, or none without rows. A column is [heading, cell(row), class].
export function table(title, aside, rows, columns) {
  if (!rows?.length) return [];
  const cells = (row) => columns.map(([heading, cell, className]) => {
    const td = el("td", className, el("div", "", cell(row)));
    td.dataset.label = heading; // a phone shows it in the cell
    return td;
  });
  return [
    el("div", "title", el("h2", "", title), aside),
    el("table", columns.length > 3 ? "wide" : "",
      el("thead", "", el("tr", "", columns.map(([heading, , className]) => el("th", className, heading)))),
      el("tbody", "", rows.map((row) => el("tr", "", cells(row))))),
  ];
}
