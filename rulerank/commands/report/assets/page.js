"use strict";
const normalizeText = (text) => text.normalize("NFKC").toLowerCase();

function makeSearchable(listing, rows) {
  const input = listing.querySelector("input");
  const texts = rows.map((row) => normalizeText([...row.cells].map((cell) => cell.textContent).join(" ")));
  input.parentElement.hidden = rows.length < 2;
  input.addEventListener("input", () => {
    const words = normalizeText(input.value).split(/\s+/).filter(Boolean);
    rows.forEach((row, index) => (row.hidden = !words.every((word) => texts[index].includes(word))));
    const matchCount = rows.filter((row) => !row.hidden).length;
    listing.querySelector("output").value = words.length ? `${matchCount} of ${rows.length} rows match` : "";
  });
}

// Clicks on a header cycle through both sort directions and the original order. Empty cells stay last.
function makeSortable(listing, rows) {
  const headers = [...listing.querySelectorAll("th")];
  const collator = new Intl.Collator("en", { numeric: true });
  headers.forEach((header, column) => {
    const numeric = header.classList.contains("numeric");
    const directions = numeric ? ["descending", "ascending", null] : ["ascending", "descending", null];
    const compare = (a, b) => (numeric ? a.dataset.n - b.dataset.n : collator.compare(a.textContent, b.textContent));
    header.addEventListener("click", () => {
      const direction = directions[(directions.indexOf(header.ariaSort) + 1) % directions.length];
      headers.forEach((other) => (other.ariaSort = other === header ? direction : null));
      const sign = direction === "ascending" ? 1 : -1;
      const compareRows = (first, second) => {
        const [a, b] = [first.cells[column], second.cells[column]];
        return a.textContent && b.textContent ? sign * compare(a, b) : !a.textContent - !b.textContent;
      };
      listing.querySelector("tbody").append(...(direction ? [...rows].sort(compareRows) : rows));
    });
  });
}

for (const listing of document.querySelectorAll(".listing")) {
  const rows = [...listing.querySelectorAll("tbody tr")];
  makeSearchable(listing, rows);
  makeSortable(listing, rows);
}

// Hovering over a rule in the graph dims the other rules.
for (const graph of document.querySelectorAll(".graph-layers")) {
  const highlightRule = (rule) => {
    for (const element of graph.querySelectorAll("[data-rule]")) {
      element.classList.toggle("dimmed", rule !== undefined && element.dataset.rule !== rule);
    }
  };
  graph.addEventListener("pointerover", (event) => highlightRule(event.target.dataset.rule));
  graph.addEventListener("pointerleave", () => highlightRule(undefined));
}
