// The light and dark themes. The system preference applies until the user selects one.

import { h } from "dom.js";

const STORAGE_KEY = "streamer-theme";
const root = document.documentElement;
const systemDark = matchMedia("(prefers-color-scheme: dark)");

/** Apply the theme, and return a button that toggles it. `onChange` is called after each change. */
export function createThemeButton(onChange) {
  const button = h("button.button", { type: "button" });
  const getOtherTheme = () => (root.dataset.theme === "dark" ? "light" : "dark");
  const applyTheme = () => {
    root.dataset.theme = localStorage.getItem(STORAGE_KEY) ?? (systemDark.matches ? "dark" : "light");
    button.textContent = getOtherTheme() === "dark" ? "Dark" : "Light";
    button.title = `Switch to the ${getOtherTheme()} theme`;
  };
  const handleChange = () => {
    applyTheme();
    onChange();
  };
  button.addEventListener("click", () => {
    localStorage.setItem(STORAGE_KEY, getOtherTheme());
    handleChange();
  });
  systemDark.addEventListener("change", handleChange);
  applyTheme();
  return button;
}

/** Return the CSS variable `name` as `rgba(...)` with `opacity`. Plotly cannot read CSS variables. */
export function getColor(name, opacity = 1) {
  const probe = root.appendChild(h("i", { style: `color: var(--${name})` }));
  const channels = getComputedStyle(probe).color.match(/\d+/g).slice(0, 3);
  probe.remove();
  return `rgba(${channels}, ${opacity})`;
}
