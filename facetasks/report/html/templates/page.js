// Hands each table to DataTables and each chart to Vega, as it nears the screen. The page reads without any of this.
const libraries = document.querySelector("script[data-tables]").dataset;
const words = new Intl.Collator("en", { numeric: true });
const FEWEST_ROWS_TO_FILTER = 5;

// A score may be marked, or have a deviation. Text follows the numbers, and an empty cell comes last, either way.
function comparison(sign) {
  const number = (text) => (text ? Number(text.replace(/^~|!$| ±.*/g, "")) : NaN);
  const rank = (text) => (text ? (Number.isNaN(number(text)) ? 1 : 0) : 2);
  return (a, b) => rank(a) - rank(b) || sign * (rank(a) ? words.compare(a, b) : number(a) - number(b));
}

async function makeSortable(section) {
  const { default: DataTable } = await import(libraries.tables);
  const table = section.querySelector(".sortable table");
  const isLong = table.tBodies[0].rows.length >= FEWEST_ROWS_TO_FILTER;
  DataTable.type("cell", { order: { asc: comparison(1), desc: comparison(-1) } });
  new DataTable(table, {
    autoWidth: false,
    paging: false,
    order: [],
    columnDefs: [{ targets: "_all", type: "cell" }],
    layout: { topStart: isLong ? "search" : null, topEnd: null, bottomStart: isLong ? "info" : null, bottomEnd: null },
    language: {
      search: "",
      searchPlaceholder: "Filter the rows",
      info: "_TOTAL_ rows",
      infoEmpty: "0 rows",
      infoFiltered: "of _MAX_",
    },
  });
}

async function makeLive(section) {
  await import(libraries.charts);
  const { data, panels, config } = JSON.parse(section.querySelector("script").textContent);
  const grid = Object.assign(document.createElement("div"), { className: "panels" });
  const boxes = panels.map(() => grid.appendChild(document.createElement("div")));
  const theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  // With `ast`, Vega interprets its expressions: the page's policy forbids eval.
  const options = { actions: false, ast: true, renderer: "svg", config, tooltip: { theme } };
  section.querySelector(".still").after(grid);

  let [width, drawn] = [0, []];
  async function draw() {
    if ([0, width].includes(boxes[0].clientWidth)) return;
    width = boxes[0].clientWidth;
    drawn.forEach((panel) => panel.finalize());
    const whole = (panel) => ({ ...panel, data: { values: data }, width, autosize: { type: "fit-x", contains: "padding" } });
    drawn = await Promise.all(panels.map((panel, at) => vegaEmbed(boxes[at], whole(panel), options)));
  }
  await draw();
  new ResizeObserver(draw).observe(grid);
}

const nearing = new IntersectionObserver(
  (changes) =>
    changes.forEach(async ({ isIntersecting, target }) => {
      if (!isIntersecting) return;
      nearing.unobserve(target);
      await (target.matches(".table") ? makeSortable : makeLive)(target);
      target.classList.add("is-live");
    }),
  { rootMargin: "400px" },
);
document.querySelectorAll("section.table, section.chart").forEach((section) => nearing.observe(section));
