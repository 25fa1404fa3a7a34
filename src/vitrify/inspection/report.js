// A click lights up all that comes from the same source line, and scrolls the other panels to it.
const linked = [...document.querySelectorAll("[data-at]")];

function light(chosen, name) {
  const keys = chosen ? chosen.dataset.at.split(" ") : [];
  const wanted = chosen && "whole" in chosen.dataset ? keys : keys.slice(0, 1);
  for (const element of linked) {
    const matches = element.dataset.at.split(" ").some((key) => wanted.includes(key));
    element.classList.toggle(name, matches);
  }
}

function reveal(panel) {
  const first = panel.querySelector(".chosen");
  if (!first) return;
  const box = first.getBoundingClientRect();
  const view = panel.getBoundingClientRect();
  if (box.top < view.top || box.bottom > view.bottom - view.height / 4) {
    panel.scrollTop += box.top - view.top - view.height / 4;
  }
}

document.addEventListener("mouseover", (event) => {
  light(event.target.closest("[data-at]"), "hovered");
});

document.addEventListener("click", (event) => {
  const chosen = event.target.closest("[data-at]");
  light(chosen, "chosen");
  for (const panel of document.querySelectorAll(".scroll")) {
    if (!panel.contains(chosen)) reveal(panel);
  }
});
