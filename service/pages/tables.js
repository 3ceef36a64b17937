// A table that is wider than its card is stacked, each row with its own headings, so that no column is out of sight.
function fitTables() {
  for (const holder of document.querySelectorAll(".table")) {
    holder.style.height = `${holder.offsetHeight}px`; // or the page would shrink for a moment, and lose its scroll position
    holder.removeAttribute("data-stacked");
    holder.toggleAttribute("data-stacked", holder.scrollWidth > holder.clientWidth);
    holder.style.height = "";
  }
}

addEventListener("resize", fitTables);
fitTables();
