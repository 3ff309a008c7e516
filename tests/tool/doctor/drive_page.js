// Uses the page as a person would, and leaves what it saw in an element for test_browser.py.
function countPixels(red, green, blue) {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0;
  for (let i = 0; i < data.length; i += 4)
    count += data[i] === red && data[i + 1] === green && data[i + 2] === blue;
  return count;
}

function after(action) {
  action();
  return {
    summary: byId("summary").textContent,
    findings: byId("findings").textContent,
    detail: byId("detail").textContent,
    tracks: canvas.getAttribute("aria-label"),
    start: view[0],
    span: view[1] - view[0],
    kernelPixels: countPixels(0x3b, 0x78, 0xc2),
    highlightPixels: countPixels(0xd1, 0x34, 0x2c),
  };
}

// On a kernel in the first stream's row.
function overKernel() {
  const { left, top } = canvas.getBoundingClientRect();
  const kernel = rows[1].events.find((event) => event.start > view[0]);
  return { clientX: left + toX(kernel.start) + 3, clientY: top + AXIS_HEIGHT + 1.5 * ROW_HEIGHT };
}

const seen = {
  opened: after(() => {}),
  chosen: after(() => document.querySelector(".finding").click()),
  hovered: after(() => canvas.dispatchEvent(new PointerEvent("pointermove", overKernel()))),
  zoomed: after(() => byId("zoom-in").click()),
  wheeled: after(() => canvas.dispatchEvent(new WheelEvent("wheel", { ...overKernel(), deltaY: -100 }))),
  panned: after(() => canvas.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }))),
  released: after(() => document.querySelector(".finding").click()),
  images: document.images.length,
  other: after(() => {
    byId("traces").selectedIndex = 1;
    byId("traces").dispatchEvent(new Event("change"));
  }),
  title: document.title,
};
document.body.append(Object.assign(element("pre", JSON.stringify(seen)), { id: "seen" }));
