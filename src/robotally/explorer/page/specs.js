// The Vega-Lite specifications. Each has the parameter `cursor`, and each episode one color.

export const PADDING = { left: 46, right: 12, top: 6, bottom: 22 };

const CURSOR_RULE = { data: { values: [{}] }, encoding: { x: { datum: { expr: "cursor" }, type: "quantitative" } } };
const encodeQuantity = (field, options) => ({ field, type: "quantitative", title: null, ...options });
const encodeTime = (field, duration) =>
  encodeQuantity(field, { scale: { domain: [0, duration], nice: false }, axis: { grid: false } });

export function buildSignalSpec(name, series, duration, theme) {
  const x = encodeTime("time_s", duration);
  const encodeValue = (field) => encodeQuantity(field, { scale: { zero: name.endsWith("speed") }, axis: { tickCount: 3 } });
  const band = { data: { name: "band" }, transform: [{ filter: `datum.time_s <= ${duration}` }] };
  return {
    height: 84,
    layer: [
      {
        ...band,
        mark: { type: "area", color: theme.muted, opacity: 0.2, aria: false },
        encoding: { x, y: encodeValue("low"), y2: { field: "high" } },
      },
      {
        ...band,
        mark: { type: "line", color: theme.muted, strokeWidth: 1, strokeDash: [3, 3], aria: false },
        encoding: { x, y: encodeValue("median") },
      },
      ...series.map(({ rows, color }) => ({
        data: { values: rows },
        mark: { type: "line", color, strokeWidth: 1.8, strokeJoin: "round" },
        encoding: { x, y: encodeValue(name) },
      })),
      { ...CURSOR_RULE, mark: { type: "rule", color: theme.ink, aria: false } },
    ],
  };
}

export function buildTimelineSpec({ episode, color }, duration, width, theme) {
  const phases = episode.phases.map((phase, index) => {
    const label = phase.name.replaceAll("_", " ");
    const fits = ((phase.stop_s - phase.start_s) / duration) * width > 6.5 * label.length + 8;
    return { ...phase, label: fits ? label : "", opacity: index % 2 ? 0.36 : 0.16 };
  });
  const x = encodeTime("start_s", duration);
  return {
    height: 36,
    layer: [
      {
        data: { values: phases },
        mark: { type: "rect", color, y: 14, y2: 36, clip: true },
        encoding: { x, x2: { field: "stop_s" }, opacity: encodeQuantity("opacity", { scale: null }), description: { field: "name" } },
      },
      {
        data: { values: phases },
        mark: { type: "text", align: "left", dx: 4, y: 26, color: theme.ink, aria: false },
        encoding: { x, text: { field: "label" } },
      },
      {
        data: { values: episode.events },
        mark: { type: "point", shape: "triangle-down", filled: true, size: 90, y: 6, color, opacity: 1 },
        encoding: { x: encodeTime("time_s", duration), description: { field: "kind" } },
      },
      { ...CURSOR_RULE, mark: { type: "rule", color: theme.ink, aria: false } },
    ],
  };
}

// The path from above, with one scale for both axes. `bandPaths` are arrays of [x, y].
export function buildPathSpec(series, bandPaths, width, theme) {
  const height = Math.min(width, 250);
  const points = [...bandPaths.flat(), ...series.flatMap(({ rows }) => rows.map(({ x, y }) => [x, y]))];
  const extents = [0, 1].map((axis) => {
    const values = points.map((point) => point[axis]).filter(Number.isFinite);
    return [Math.min(...values), Math.max(...values)];
  });
  const sizes = [width, height];
  const unitsPerPixel = 1.1 * Math.max(1e-6, ...extents.map(([min, max], axis) => (max - min) / sizes[axis]));
  const [x, y] = extents.map(([min, max], axis) => {
    const domain = [-1, 1].map((sign) => (min + max + sign * unitsPerPixel * sizes[axis]) / 2);
    return encodeQuantity("xy"[axis], { scale: { domain, nice: false, zero: false } });
  });
  const order = encodeQuantity("time_s");
  const bandRows = bandPaths.flatMap((path, index) => path.map(([x, y], time_s) => ({ x, y, time_s, index })));
  return {
    height,
    layer: [
      {
        data: { values: bandRows },
        mark: { type: "line", color: theme.muted, opacity: 0.25, strokeWidth: 1, aria: false },
        encoding: { x, y, order, detail: { field: "index" } },
      },
      ...series.flatMap(({ rows, color }) => [
        { data: { values: rows }, mark: { type: "line", color, strokeWidth: 1.8, strokeJoin: "round" }, encoding: { x, y, order } },
        {
          data: { values: rows },
          transform: [{ filter: "datum.time_s <= cursor && cursor < datum.next_time_s" }],
          mark: { type: "circle", color, size: 110, opacity: 1, stroke: theme.paper, aria: false },
          encoding: { x, y },
        },
      ]),
    ],
  };
}
