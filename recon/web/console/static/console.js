// Conveniences only: every page works without this script.

addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.closest("input, select") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    document.getElementById("find")?.focus();
  }
});

// A refused form comes back with its ticks and its reason.
const fieldsOf = (form) => [...form.querySelectorAll("[name=ticket][type=checkbox], [name=why], select[name=move]")];
const nameOf = (field) => field.id || (field.type === "checkbox" ? field.value : field.name);
addEventListener("submit", ({ target }) => {
  const entries = fieldsOf(target).map((field) => [nameOf(field), field.type === "checkbox" ? field.checked : field.value]);
  sessionStorage.typed = JSON.stringify(Object.fromEntries(entries));
});
const typed = document.querySelector("main > [role=alert]") ? JSON.parse(sessionStorage.typed ?? "{}") : {};
sessionStorage.removeItem("typed");
for (const field of fieldsOf(document).filter((field) => nameOf(field) in typed)) {
  field[field.type === "checkbox" ? "checked" : "value"] = typed[nameOf(field)];
  field.closest("details")?.setAttribute("open", "");
}

// A calendar is one stop for the tab key, and the arrows move within it.
for (const table of document.querySelectorAll("[data-arrows]")) {
  const links = [...table.querySelectorAll("td a")];
  let current = table.tBodies[0].rows[0]?.querySelector("td:last-child a") ?? links[0];
  links.forEach((link) => (link.tabIndex = link === current ? 0 : -1));
  table.parentElement.scrollLeft = table.scrollWidth;
  table.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
    if (!step) return;
    event.preventDefault();
    let cell = event.target.closest("td");
    do cell = table.rows[cell.parentElement.rowIndex + step[0]]?.cells[cell.cellIndex + step[1]];
    while (cell && !cell.querySelector("a"));
    if (!cell) return;
    current.tabIndex = -1;
    current = cell.querySelector("a");
    current.tabIndex = 0;
    current.focus();
  });
}

for (const form of document.querySelectorAll("[data-selection]")) {
  const boxes = [...form.querySelectorAll("[name=ticket]")];
  const { everything, move, why } = form.elements;
  const show = (event) => {
    if (event?.target.matches("[data-all], [name=everything]")) boxes.forEach((box) => (box.checked = event.target.checked));
    const count = boxes.filter((box) => box.checked).length;
    if (everything && count < boxes.length) everything.checked = false;
    form.querySelector("[data-all]").checked = count === boxes.length;
    if (!move) return;
    form.querySelector("[data-count]").textContent = count && !everything?.checked ? `(${count})` : "";
    form.querySelector("[data-needs-selection]").disabled = !count;
    why.required = move.value !== "assign";
    form.querySelector("[data-for-assign]").hidden = why.required;
    form.querySelector("[data-for-others]").hidden = !why.required;
  };
  if (boxes.length) {
    form.addEventListener("change", show);
    show();
  }
}

for (const input of document.querySelectorAll("[data-megabytes]")) {
  input.addEventListener("change", () => {
    input.setCustomValidity(input.files[0]?.size > input.dataset.megabytes * 2 ** 20 ? input.dataset.refusal : "");
  });
}

// A second click would be refused, and that refusal would hide the first one's success.
addEventListener("submit", (event) => {
  if (event.target.method !== "post" || event.submitter?.matches("[data-again]")) return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => [...document.forms].forEach((form) => (form.ariaBusy = null)));
