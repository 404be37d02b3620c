// The entry point of the served page, which owns the whole document.

import { mountExplorer } from "./app.js";
import { setIfChanged } from "./dom.js";
import { createHttpTransport } from "./transport.js";
import { createAddressBar } from "./url-state.js";

mountExplorer(document.body, {
  transport: createHttpTransport(),
  addressBar: createAddressBar(),
  storage: sessionStorage,
  stepsFrameUrl: "steps.html",
}).then((store) => {
  const showTitle = ({ network, revision }) =>
    setIfChanged(document, "title", `${revision.unsaved ? "• " : ""}${network.name} · sepset`);
  showTitle(store);
  store.subscribe(showTitle);
  addEventListener("focus", () => store.synchronise());
  addEventListener("beforeunload", (event) => store.hasUnsavedWork && event.preventDefault());
});
