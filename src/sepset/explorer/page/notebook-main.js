// The entry point inside the iframe that notebook-loader.js creates.

import { mountExplorer } from "./app.js";

// Until the explorer is clicked, the wheel scrolls the notebook instead of zooming the graph.
addEventListener("wheel", (event) => document.hasFocus() || event.stopPropagation(), true);

mountExplorer(document.body, frameElement.explorerHost).then((store) =>
  addEventListener("focus", () => store.synchronise()),
);
