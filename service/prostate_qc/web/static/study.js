// An open study must not go on showing a verdict that a later image has overtaken.
import { pause } from "/static/forms.js";

const { address, revision } = document.getElementById("study").dataset;

while (true) {
  const response = await fetch(`${address}&after=${revision}&wait=5`).catch(() => null);
  const gone = response?.status === 401 || response?.status === 404;
  if (gone || (response?.ok && (await response.json()).revision > Number(revision))) break;
  if (!response?.ok) await pause(5000);
}
location.reload();
