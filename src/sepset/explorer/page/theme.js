// The colour scheme follows the system preference until the theme button overrides it.

export function bindTheme({ root, host, getElement }, onChange) {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  let override = host.storage?.getItem("theme");
  const applyTheme = () => {
    root.style.colorScheme = override ?? (prefersDark.matches ? "dark" : "light");
    onChange();
  };
  getElement("theme").onclick = () => {
    override = root.style.colorScheme === "dark" ? "light" : "dark";
    host.storage?.setItem("theme", override);
    applyTheme();
  };
  prefersDark.onchange = applyTheme;
  applyTheme();
}
