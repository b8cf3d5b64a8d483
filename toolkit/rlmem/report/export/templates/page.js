// A link to something folded unfolds it.
function unfold() {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (target instanceof HTMLDetailsElement) target.open = true;
}
addEventListener("hashchange", unfold);
unfold();

// Paper cannot be clicked, so each result prints unfolded.
let unfoldedForPrint = [];
addEventListener("beforeprint", () => {
  unfoldedForPrint = [...document.querySelectorAll("details.item:not([open])")];
  unfoldedForPrint.forEach((item) => (item.open = true));
});
addEventListener("afterprint", () => unfoldedForPrint.forEach((item) => (item.open = false)));

document.getElementById("find")?.addEventListener("input", (event) => {
  const words = event.target.value.toLowerCase().replace(/[−–]/g, "-").split(/\s+/).filter(Boolean);
  const list = document.getElementById("all-values");
  const rows = [...list.querySelectorAll("tbody tr")];
  for (const row of rows) {
    const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  list.open = words.length > 0;
  document.getElementById("found").textContent = words.length ? `${rows.filter((row) => !row.hidden).length} found` : "";
});
