// A list or a coil's page is a still picture. Left on a shared panel, it would hide every later alarm.
const IDLE_MS = 300000;
let leaving;

function stay() {
  clearTimeout(leaving);
  leaving = setTimeout(leave, IDLE_MS);
}

function leave() {
  // Only if the server answers: a kiosk never comes back from the browser's own error page.
  fetch("/static/icon.svg").then(() => location.assign("/"), () => (leaving = setTimeout(leave, 5000)));
}

for (const kind of ["pointerdown", "keydown", "scroll"]) addEventListener(kind, stay);
stay();
