import { createElement } from "./dom.js";

const RETRY_INTERVAL_MS = 2000;
const NYQUIST_HZ = 8000;
const FREQUENCY_TICKS = { 250: "250 Hz", 1000: "1 kHz", 2000: "2 kHz", 4000: "4 kHz" };

// Plays an item's clips one at a time, with a common playback position.
export class Player {
  constructor(assignment) {
    this.itemKey = assignment.item_key;
    this.tracks = assignment.clips.map((clip) => this.#createTrack(clip, assignment));
    this.element = createElement("div.player", {}, ...this.tracks.map((track) => track.element));
    this.currentTrack = this.tracks[0];
    this.retryTimer = setInterval(() => this.#reloadFailedMedia(), RETRY_INTERVAL_MS);
    this.#render();
  }

  dispose() {
    clearInterval(this.retryTimer);
    this.pause();
  }

  toggle() {
    if (this.currentTrack.audio.paused || this.currentTrack.audio.error) this.play();
    else this.pause();
  }

  play() {
    if (this.currentTrack.audio.error) this.currentTrack.audio.load();
    this.shouldPlay = true;
    // play() rejects under the autoplay policy, or when pause() interrupts it.
    this.currentTrack.audio.play().catch(() => {});
  }

  replay() {
    this.#playFrom(this.tracks[0], 0);
  }

  pause() {
    this.shouldPlay = false;
    this.currentTrack.audio.pause();
  }

  switchTrack() {
    const { audio } = this.currentTrack;
    const next = this.tracks[(this.tracks.indexOf(this.currentTrack) + 1) % this.tracks.length];
    this.#playFrom(next, audio.ended ? 0 : audio.currentTime);
  }

  seekBy(seconds) {
    this.#playFrom(this.currentTrack, Math.max(0, this.currentTrack.audio.currentTime + seconds));
  }

  #reloadFailedMedia() {
    for (const track of this.tracks) {
      if (track.audio.error && track === this.currentTrack && this.shouldPlay) this.play();
      else if (track.audio.error) track.audio.load();
      const image = track.timeline.querySelector("img");
      if (image?.complete && !image.naturalWidth) image.setAttribute("src", image.src);
    }
  }

  #playFrom(track, seconds) {
    this.pause();
    this.currentTrack = track;
    track.audio.currentTime = seconds;
    this.play();
    this.#render();
  }

  #createTrack(clip, assignment) {
    const url = `/media/${assignment.item_key}/${clip}`;
    const audio = createElement("audio", { src: `${url}.wav`, preload: "auto" });
    const track = {
      audio,
      playButton: createElement("button.play", { type: "button", tabIndex: -1, ariaLabel: `Play ${clip}` }),
      time: createElement("span.time"),
      playhead: createElement("div.playhead"),
      error: createElement("p.error", { role: "alert" }),
    };
    const spectrogram = assignment.spectrograms
      ? [createElement("img", { src: `${url}.png`, alt: `Spectrogram of ${clip}` }), ...createFrequencyTicks()]
      : [];
    const tag = spectrogram.length ? "div.timeline" : "div.timeline.compact";
    track.timeline = createElement(tag, {}, ...spectrogram, track.playhead);
    const name = createElement("strong", {}, assignment.clips.length > 1 ? clip : "sound");
    const caption = createElement("figcaption", {}, track.playButton, name, track.time);
    track.element = createElement("figure.track", {}, caption, track.timeline, track.error, audio);

    track.element.onmousedown = (event) => event.preventDefault(); // the text field keeps the focus
    track.playButton.onclick = () => (track === this.currentTrack ? this.toggle() : this.switchTrack());
    track.timeline.onclick = (event) => {
      const { left, width } = track.timeline.getBoundingClientRect();
      this.#playFrom(track, ((event.clientX - left) / width) * (audio.duration || 0));
    };
    audio.onplay = () => this.#animate();
    audio.onpause = audio.onloadedmetadata = () => this.#render();
    audio.onerror = () => (track.error.textContent = "This audio cannot be loaded. Retrying…");
    audio.onloadeddata = () => (track.error.textContent = "");
    return track;
  }

  #animate() {
    this.#render();
    cancelAnimationFrame(this.animationFrameId);
    if (!this.currentTrack.audio.paused) this.animationFrameId = requestAnimationFrame(() => this.#animate());
  }

  #render() {
    const maxDuration = Math.max(...this.tracks.map((track) => track.audio.duration || 0));
    for (const track of this.tracks) {
      const duration = track.audio.duration || 0;
      const position = Math.min(this.currentTrack.audio.currentTime, duration);
      track.element.classList.toggle("current", track === this.currentTrack);
      track.element.classList.toggle("playing", !track.audio.paused);
      track.time.textContent = `${position.toFixed(1)} / ${duration.toFixed(1)} s`;
      if (duration) {
        track.timeline.style.width = `${(100 * duration) / maxDuration}%`;
        track.playhead.style.left = `${(100 * position) / duration}%`;
      }
    }
  }
}

function createFrequencyTicks() {
  return Object.entries(FREQUENCY_TICKS).map(([frequencyHz, label]) => {
    const tick = createElement("span.tick", {}, label);
    tick.style.bottom = `${100 * Math.sqrt(frequencyHz / NYQUIST_HZ)}%`;
    return tick;
  });
}
