// A click on a word plays it. Web Audio cuts to the sample, where an <audio> would run on.
let context, word, clicks = 0;

function stopAllBut(player) {
  clicks++;
  word?.stop();
  for (const other of document.querySelectorAll("audio")) if (other !== player) other.pause();
}

document.addEventListener("play", event => stopAllBut(event.target), true);

document.addEventListener("click", async event => {
  const button = event.target.closest("button[data-start]");
  const player = button?.closest("figure").querySelector("audio");
  if (!player) return;
  stopAllBut(null);
  const click = clicks;
  context ??= new AudioContext();
  context.resume();
  const bytes = Uint8Array.from(atob(player.src.split(",")[1]), byte => byte.charCodeAt(0));
  const buffer = await context.decodeAudioData(bytes.buffer);
  if (click !== clicks) return;
  word = new AudioBufferSourceNode(context, {buffer});
  word.connect(context.destination);
  word.start(0, Math.max(0, button.dataset.start), Math.max(0, button.dataset.duration));
});
