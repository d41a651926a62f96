// The rehearsal's robot: it carries items from the left tote to the right, and drops some.

import { getElement, setRows } from "./dom.js";

const FLOOR_Y = 70;
const TRAVEL_Y = 26;
const HOME = [150, TRAVEL_Y];
const getSourcePoint = (item) => [40 + 24 * item, FLOOR_Y];
const getTargetPoint = (item) => [212 + 24 * item, FLOOR_Y];

export function renderScene({ items, scene }, time) {
  setRows(getElement("scene-items"), Array(items).fill(0), () => {
    const circle = document.createElementNS(getElement("scene").namespaceURI, "circle");
    circle.setAttribute("r", 8);
    return circle;
  });
  const positions = Array.from({ length: items }, (_, item) => getSourcePoint(item));
  let arm = HOME;
  for (const { item, kind, begin_s, end_s } of scene.filter((move) => move.begin_s <= time)) {
    const progress = Math.min(1, (time - begin_s) / (end_s - begin_s));
    const [from, to] = [getSourcePoint(item), kind === "place" ? getTargetPoint(item) : [138 + 12 * item, FLOOR_Y]];
    const getHoverPoint = ([x]) => [x, TRAVEL_Y];
    const carried = interpolatePath([arm, getHoverPoint(arm), getHoverPoint(from), from, getHoverPoint(from), getHoverPoint(to), to], progress);
    if (progress >= 0.5) positions[item] = carried;
    arm = kind === "drop" && progress > 5 / 6 ? getHoverPoint(to) : carried;
  }
  const moveElement = (element, [x, y]) => element.setAttribute("transform", `translate(${x} ${y})`);
  moveElement(getElement("scene-arm"), arm);
  positions.forEach((position, item) => moveElement(getElement("scene-items").children[item], position));
}

function interpolatePath(points, progress) {
  const segment = Math.min(Math.floor(progress * (points.length - 1)), points.length - 2);
  const fraction = progress * (points.length - 1) - segment;
  return points[segment].map((value, axis) => value + (points[segment + 1][axis] - value) * fraction);
}
