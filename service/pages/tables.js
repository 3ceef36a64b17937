// A table that is wider than its card is stacked, each row with its own headings, so that no column is out of sight.
function fitTables() {
  for (const holder of document.querySelectorAll(".table")) {
    holder.removeAttribute("data-stacked");
    holder.toggleAttribute("data-stacked", holder.scrollWidth > holder.clientWidth);
  }
}

addEventListener("resize", fitTables);
fitTables();
