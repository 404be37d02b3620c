// Opening a file and downloading the network. The server reads and writes no file itself.

import { createElement } from "./dom.js";
import { formatSentence } from "./format.js";
import { sendRequest } from "./requests.js";

const CHUNK_BYTES = 2 ** 19; // in Base64, this is within the limit on a request

export function mountFileActions(store) {
  bindOpening(store);
  bindDownload(store);
}

function bindOpening(store) {
  const [input, dialog] = ["file", "open-failure"].map(store.getElement);
  const form = dialog.querySelector(".fields");

  async function openFile(file, encoding) {
    store.setView({ notice: { text: `Opening ${file.name}` } });
    try {
      const upload = await uploadFile(store.host.transport, file);
      await store.edit("open", { upload, filename: file.name, encoding });
      dialog.close();
    } catch ({ message }) {
      store.setView({ notice: null });
      form.querySelector(".error").textContent = formatSentence(message);
      form.onsubmit = (event) => {
        event.preventDefault();
        openFile(file, form.elements.encoding.value.trim() || undefined);
      };
      if (!dialog.open) dialog.showModal();
    }
  }

  store.getElement("open-file").onclick = () => input.click();
  input.onchange = () => {
    const [file] = input.files;
    if (file) openFile(file).finally(() => (input.value = ""));
  };
}

/** Resolves to the identifier of the upload. */
async function uploadFile(transport, file) {
  let [upload, offset] = [undefined, 0];
  do {
    const data = await encodeBase64(file.slice(offset, offset + CHUNK_BYTES));
    ({ upload } = await sendRequest(transport, "upload", { upload, size: file.size, data }));
    offset += CHUNK_BYTES;
  } while (offset < file.size);
  return upload;
}

const encodeBase64 = (blob) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });

function bindDownload(store) {
  const dialog = store.getElement("download");
  const form = dialog.querySelector(".fields");
  const [{ format, rename }, message] = [form.elements, form.querySelector(".error")];

  store.getElement("show-download").onclick = () => {
    const { formats, default_format: defaultFormat } = store.network;
    const current = format.value || defaultFormat;
    const options = Object.entries(formats).map(([value, title]) =>
      createElement("option", { value, selected: value === current }, title),
    );
    format.replaceChildren(...options);
    message.hidden = !store.hasDraft;
    message.textContent = "The table has refused rows. The file will have their previous values.";
    dialog.showModal();
  };

  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      const fields = { format: format.value, rename: rename.checked };
      const { text, filename } = await store.edit("download", fields);
      const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
      createElement("a", { href, download: filename }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      dialog.close();
    } catch (error) {
      Object.assign(message, { hidden: false, textContent: formatSentence(error.message) });
    }
  };
}
