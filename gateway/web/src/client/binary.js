// A binary frame: one byte of flags, one byte of topic length, the topic, then the payload.

import { BelfryError } from "./errors.js";

/** @typedef {{topic: string, data: Uint8Array, fromClient: boolean}} BinaryEvent */

const EXCLUDE_SENDER = 1;
const FROM_CLIENT = 2;

const encoder = new TextEncoder();
const decoder = new TextDecoder();

/** @param {string} topic */
export const isTooLong = (topic) => encoder.encode(topic).length > 255;

/**
 * @param {string} topic
 * @param {ArrayBuffer | ArrayBufferView} data
 * @param {boolean} excludeSelf
 * @returns {Uint8Array}
 */
export function encodeBinary(topic, data, excludeSelf) {
  if (typeof data?.byteLength !== "number") throw new TypeError("data must be bytes");
  const name = encoder.encode(topic);
  if (isTooLong(topic)) throw new BelfryError("topic_too_long", { topic });
  const bytes = ArrayBuffer.isView(data)
    ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
    : new Uint8Array(data);
  const frame = new Uint8Array(2 + name.length + bytes.length);
  frame.set([excludeSelf ? EXCLUDE_SENDER : 0, name.length]);
  frame.set(name, 2);
  frame.set(bytes, 2 + name.length);
  return frame;
}

/**
 * @param {ArrayBuffer} buffer
 * @returns {BinaryEvent}
 */
export function decodeBinary(buffer) {
  const frame = new Uint8Array(buffer);
  const [flags = 0, length = 0] = frame;
  return {
    topic: decoder.decode(frame.subarray(2, 2 + length)),
    // A copy, so that `data.buffer` is the payload and nothing else.
    data: frame.slice(2 + length),
    fromClient: (flags & FROM_CLIENT) !== 0,
  };
}
