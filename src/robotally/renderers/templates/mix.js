// The throughput of the reader's mix of items. A test compares it with `throughput(weights=...)`.

const sumValues = (values) => values.reduce((total, value) => total + value, 0);

// Each part is [estimate, low, high]. A null estimate has no cost.
function computeHarmonicMean(parts, shares, fewEvents) {
  const [cost, maxCost, minCost] = [0, 1, 2].map((end) =>
    parts.map((part, i) => (part[end] === null ? 0 : shares[i] / part[end])),
  );
  const total = sumValues(cost);
  const computeDistance = (ends) => Math.hypot(...ends.map((x, i) => x - cost[i]));
  const up = computeDistance(maxCost);
  const down = fewEvents ? sumValues(cost.map((x, i) => x - minCost[i])) : computeDistance(minCost);
  if (parts.some((part) => part[1] === null)) return [1 / total, NaN, NaN];
  return [1 / total, 1 / (total + up), 1 / Math.max(total - down, 0)];
}

function computeFlow(classes, mix) {
  const used = classes.filter((_, i) => mix[i] > 0);
  const shares = mix.filter((share) => share > 0);
  if (!used.length || used.includes(null)) return null;
  const hours = used.map((scores, i) => shares[i] / scores[0]);
  return [
    computeHarmonicMean(used.map((scores) => scores.slice(0, 3)), shares, false),
    computeHarmonicMean(used.map((scores) => scores.slice(3)), hours.map((h) => h / sumValues(hours)), true),
  ];
}

function showEstimate(cell, [value, low, high], digits) {
  const formatNumber = new Intl.NumberFormat("en-US", {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
    roundingMode: "halfEven",
  }).format;
  const aside = document.createElement("small");
  if (isFinite(low)) aside.append(isFinite(high) ? `[${formatNumber(low)}, ${formatNumber(high)}]` : `[≥ ${formatNumber(low)}]`);
  else if (isFinite(high)) aside.append(`[≤ ${formatNumber(high)}]`);
  cell.replaceChildren(isFinite(value) ? formatNumber(value) : "–", " ", aside);
}

function initializeMixCalculator(figure) {
  const policies = JSON.parse(figure.querySelector("script").textContent);
  const fields = [...figure.querySelectorAll("input[type=number]")];
  const sliders = [...figure.querySelectorAll("input[type=range]")];
  const rows = [...figure.querySelectorAll("tbody tr")];
  const updateTable = () => {
    const weights = fields.map((field) => Math.max(field.valueAsNumber || 0, 0));
    const total = sumValues(weights);
    const mix = weights.map((weight) => weight / total || 0);
    figure.querySelectorAll("output").forEach((output, i) => {
      output.value = `${Number((100 * mix[i]).toPrecision(4))}%`;
    });
    const flows = policies.map((classes) => computeFlow(classes, mix));
    const rates = flows.map((flow) => flow?.[0][0] || 0);
    rows.forEach((row, i) => {
      row.querySelector(".bar").style.width = `${(100 * rates[i]) / Math.max(...rates) || 0}%`;
      if (flows[i]) {
        showEstimate(row.cells[1], flows[i][0], 1);
        showEstimate(row.cells[2], flows[i][1], 0);
      } else {
        row.cells[1].textContent = total ? "lacks a class" : "–";
        row.cells[2].textContent = "–";
      }
    });
    const ranking = [...rows.keys()].sort((a, b) => rates[b] - rates[a]);
    figure.querySelector("tbody").append(...ranking.map((i) => rows[i]));
  };
  figure.addEventListener("input", ({ target }) => {
    // The field holds the exact weight. A slider sets it to a whole number.
    if (target.type === "range") fields[sliders.indexOf(target)].value = Math.round(target.value);
    else sliders[fields.indexOf(target)].value = target.value;
    updateTable();
  });
  updateTable();
}

document.querySelectorAll("#mix").forEach(initializeMixCalculator);
