// Following a link unfolds its target, each time: a second click on the same link does not change the address.
function reveal(hash) {
  const target = document.getElementById(decodeURIComponent(hash.slice(1)));
  if (target instanceof HTMLDetailsElement) target.open = true;
  if (target?.matches(".filters button")) showVerdict(target.dataset.verdict);
  return target;
}
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash)?.scrollIntoView();

const sheet = document.getElementById("contents-sheet");
sheet.append(document.querySelector("#contents ol").cloneNode(true));

addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link || event.target === sheet) sheet.close();
  if (link?.id === "to-contents") {
    event.preventDefault();
    sheet.showModal();
  } else if (link) {
    const target = reveal(link.hash);
    // Inside a notebook, following the link would load the notebook itself into the frame.
    if (location.href.startsWith("about:")) {
      event.preventDefault();
      target.scrollIntoView();
    }
  }
});

addEventListener("keydown", (event) => {
  if (event.key.toLowerCase() !== "c" || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input")) return;
  if (sheet.open) sheet.close();
  else sheet.showModal();
});

// Paper cannot be clicked, so each result prints unfolded.
let unfoldedForPrint = [];
addEventListener("beforeprint", () => {
  unfoldedForPrint = [...document.querySelectorAll("details.item:not([open])")];
  unfoldedForPrint.forEach((item) => (item.open = true));
});
addEventListener("afterprint", () => unfoldedForPrint.forEach((item) => (item.open = false)));
