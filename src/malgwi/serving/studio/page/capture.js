// Audio worklet that posts the microphone's samples to the page in blocks of about 20 ms.

registerProcessor(
  "capture",
  class extends AudioWorkletProcessor {
    block = new Float32Array(128 * Math.round(sampleRate / 50 / 128));
    sampleCount = 0;

    constructor() {
      super();
      this.port.onmessage = () => (this.sampleCount = 0); // a new recording begins
    }

    process([[samples = []]]) {
      for (const sample of samples) {
        this.block[this.sampleCount++] = sample;
        if (this.sampleCount === this.block.length) {
          this.port.postMessage(this.block);
          this.sampleCount = 0;
        }
      }
      return true;
    }
  },
);
