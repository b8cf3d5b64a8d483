// Copying a sentence or a table with its formatting, and saving a whole figure.
const RULE = "1px solid #000";
const PNG_DPI = 300;

function element(tag, style, ...children) {
  const made = document.createElement(tag);
  if (style) made.setAttribute("style", style);
  made.append(...children);
  return made;
}

// Only text and italics travel, so that what is pasted takes the document's own font.
function bare(source) {
  return [...source.childNodes].flatMap((node) => {
    if (node.nodeName === "I") return [element("i", "", node.textContent)];
    if (node.nodeType !== Node.TEXT_NODE) return bare(node);
    return node.data.split("\n").flatMap((line, index) => (index ? [element("br", ""), line] : [line]));
  });
}

function copiedSentence(button) {
  const source = button.closest("li").querySelector(".sentence");
  return { source, html: element("span", "", ...bare(source)).outerHTML, text: source.textContent.trim() };
}

// A spreadsheet must read a number as a number, and must not run text as a formula.
function forSpreadsheet(cell) {
  const text = cell.textContent.replace(/\s+/g, " ");
  if (cell.matches("td.n")) return text.replaceAll("−", "-");
  return /^[=+\-@"]/.test(text) ? `'${text}` : text;
}

function copiedTable(button) {
  const holder = button.closest(".table");
  const source = holder.querySelector("table");
  const rows = [...source.rows].map((row) => {
    const cells = [...row.cells].map((cell) => {
      const style = ["padding: 2pt 6pt", "font-weight: normal", `text-align: ${cell.matches(".n") ? "right" : "left"}`];
      if (!cell.matches("td.n")) style.push("mso-number-format: '\\@'");
      if (row.rowIndex === 0) style.push(`border-top: ${RULE}`);
      if (row.rowIndex === 0 || row.rowIndex === source.rows.length - 1) style.push(`border-bottom: ${RULE}`);
      return element(cell.localName, style.join("; "), ...bare(cell));
    });
    return element("tr", "", ...cells);
  });
  const note = holder.querySelector(".note");
  const parts = [element("p", "", element("i", "", holder.dataset.title)), element("table", "border-collapse: collapse", ...rows)];
  if (note.textContent.trim()) parts.push(element("p", "", element("i", "", "Note. "), ...bare(note)));
  const text = [...source.rows].map((row) => [...row.cells].map(forSpreadsheet).join("\t")).join("\n");
  return { source, html: parts.map((part) => part.outerHTML).join(""), text };
}

// Unlike navigator.clipboard, the copy command also works in a notebook's frame and on a server without HTTPS.
function copy({ source, html, text }) {
  const fill = (event) => {
    event.clipboardData.setData("text/html", `<meta charset="utf-8">${html}`);
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  getSelection().selectAllChildren(source);
  addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  removeEventListener("copy", fill);
  if (copied) getSelection().removeAllRanges();
  return copied;
}

// The figure as the manuscript has it, with its size in points.
async function wholeFigure(tools) {
  const bytes = Uint8Array.from(atob(tools.dataset.figure.split(",")[1]), (letter) => letter.charCodeAt(0));
  const text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  const [width, height] = text.match(/viewBox="0 0 (\S+) (\S+)"/).slice(1).map(Number);
  return { text, width, height };
}

async function asPng({ text, width, height }) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(text)}`;
  await image.decode();
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [width, height].map((points) => Math.round((points * PNG_DPI) / 72));
  const pen = canvas.getContext("2d");
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((done) => canvas.toBlob(done, "image/png"));
}

async function save(tools, format) {
  const whole = await wholeFigure(tools);
  const file = format === "png" ? await asPng(whole) : new Blob([whole.text], { type: "image/svg+xml" });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(file);
  link.download = `${tools.dataset.name}.${format}`;
  link.click();
}

addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.save) save(button.closest(".tools"), button.dataset.save);
  if (!button?.dataset.copy) return;
  const copied = copy(button.dataset.copy === "table" ? copiedTable(button) : copiedSentence(button));
  button.dataset.label ??= button.textContent;
  button.textContent = copied ? "Copied" : "Selected: copy it by hand";
  setTimeout(() => (button.textContent = button.dataset.label), 2000);
});
