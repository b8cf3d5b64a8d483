// Finding a printed number, by verdict and by what the paper says of it.
const SPELT = { "α": "alpha", "β": "beta", "ρ": "rho", "θ": "theta", "σ": "sigma", "δ": "delta ", "×": " x ", "*": " x " };
const STATISTICS = { b: "estimate", m: "mean", mdn: "median", beta: "estimate" };
const VERDICTS = /\b(match|close|explained|differs|no data|not computed)\b/g;
const PLACE = /\b(table|figure|fig\.?|appendix|experiment|exp\.?) ?(s?\d+)\b/g;
const STATED = /\b([a-z]\w*) ?(?:\([\d., ]+\))? ?([=<>]) ?(-?\d*\.?\d+)/g;
const NUMBER = /^[<>]?-?\d*\.?\d+$/;

function plain(text) {
  const spelt = text.normalize("NFKC").toLowerCase().replace(/[αβρθσδ×*]/g, (sign) => SPELT[sign]);
  return spelt.replace(/[−–]/g, "-").replace(/_/g, " ").replace(/\s+/g, " ");
}

function placesIn(text) {
  return [...text.matchAll(PLACE)].map(([, kind, number]) => kind.slice(0, 3) + number);
}

// A number without a sign finds both signs, and one with decimals finds those that go on: 3.45 finds -3.452.
function isNumber(wanted, shown) {
  const bare = (text) => text.replace(/^[<>] ?/, "").replace(/^(-?)0\./, "$1.");
  if (/^[<>]/.test(wanted) && wanted[0] !== shown[0]) return false;
  const [number, value] = [bare(wanted), wanted.includes("-") ? bare(shown) : bare(shown).replace(/^-/, "")];
  return value !== "" && (Number(value) === Number(number) || (number.includes(".") && value.startsWith(number)));
}

// Each part of a query becomes a test, and a row must pass them all.
function testsOf(query) {
  const tests = [];
  const take = (text, pattern, test) => text.replace(pattern, (...found) => (tests.push(test(...found)), " "));
  let rest = take(plain(query), STATED, (_, name, relation, number) => (row) =>
    [name, STATISTICS[name]].includes(row.statistic) &&
    row.numbers.some((shown) => isNumber(relation.replace("=", "") + number, shown)));
  rest = take(rest, PLACE, (place) => (row) => row.places.includes(placesIn(place)[0]));
  rest = take(rest, VERDICTS, (verdict) => (row) => row.verdict === verdict.replace(" ", "_"));
  for (const word of rest.replace(/([<>]) /g, "$1").match(/[<>]?-?\d*\.?\d+|\p{L}[\p{L}\d]*/gu) ?? []) {
    if (NUMBER.test(word)) tests.push((row) => row.words.includes(word) || row.numbers.some((shown) => isNumber(word, shown)));
    else tests.push((row) => row.words.some((own) => (word.length > 2 ? own.startsWith(word) : own === word)));
  }
  return tests;
}

const values = [...document.querySelectorAll("#all-values tbody tr")].map((element) => {
  const text = (selector) => plain(element.querySelector(selector)?.textContent ?? "");
  return {
    element,
    verdict: element.dataset.verdict,
    statistic: element.dataset.statistic.toLowerCase(),
    numbers: [...element.querySelectorAll(".n")].map((cell) => plain(cell.textContent)),
    // A result's own title may name a table that prints only some of its values.
    places: [...placesIn(text(".where")), ...placesIn(text("a")).filter((place) => place.startsWith("exp"))],
    words: `${text(".what")} ${text(".where")} ${text("a")}`.match(/[\p{L}\d]+/gu) ?? [],
  };
});
const finder = document.getElementById("find");
const filters = [...document.querySelectorAll(".filters button")];

function showValues(verdict) {
  const tests = testsOf(finder.value);
  const chosen = filters.find((button) => button.dataset.verdict === verdict);
  filters.forEach((button) => button.setAttribute("aria-pressed", button === chosen));
  if (chosen) tests.push((row) => row.verdict === verdict);
  for (const row of values) row.element.hidden = !tests.every((test) => test(row));
  const found = values.filter((row) => !row.element.hidden).length;
  const meaning = chosen ? `: ${chosen.dataset.meaning}` : "";
  document.getElementById("all-values").open = tests.length > 0;
  document.getElementById("found").textContent = tests.length ? `${found} of ${values.length} found${meaning}` : "";
}

function showVerdict(verdict) {
  finder.value = "";
  showValues(verdict);
}

finder?.addEventListener("input", () => showValues());
for (const button of filters) {
  button.addEventListener("click", () => showVerdict(button.getAttribute("aria-pressed") === "true" ? null : button.dataset.verdict));
}
