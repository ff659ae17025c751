for (const table of document.querySelectorAll("table.sortable")) {
  const headers = [...table.tHead.rows[0].cells];
  const words = new Intl.Collator(undefined, { numeric: true });
  headers.forEach((header, column) => {
    header.addEventListener("click", () => {
      const numeric = header.classList.contains("n");
      const before = header.getAttribute("aria-sort");
      const down = before ? before === "ascending" : numeric;
      const value = (row) => parseFloat(row.cells[column].dataset.value) || 0;
      const text = (row) => row.cells[column].textContent;
      const order = (a, b) => (numeric ? value(a) - value(b) : words.compare(text(a), text(b)));
      const body = table.tBodies[0];
      body.append(...[...body.rows].sort((a, b) => (down ? order(b, a) : order(a, b))));
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", down ? "descending" : "ascending");
    });
  });
}
