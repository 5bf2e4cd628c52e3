/** Reads what a saved PNG or PDF really shows, so that a test can compare it with the chart's SVG. */

import type { Page } from "@playwright/test";
import { inflateSync } from "node:zlib";

/** The pixels of one colour: how many there are, and their mean position. */
export interface Patch {
  pixels: number;
  x: number;
  y: number;
}

export interface Comparison {
  /** For each colour, its pixels in the PNG and in the browser's own rendering of the SVG. */
  colours: { colour: string; png: Patch; svg: Patch }[];
  /** For each of the SVG's texts, the share of dark pixels in the PNG where the browser puts that text. */
  texts: { text: string; ink: number }[];
}

/** Has the browser draw the SVG at the PNG's size, and measures both images. It overwrites the page's content. */
export function compareImages(page: Page, svg: string, png: Buffer, colours: string[]): Promise<Comparison> {
  const input = {
    svg,
    png: png.toString("base64"),
    colours,
    width: png.readUInt32BE(16),
    height: png.readUInt32BE(20),
  };
  return page.evaluate(async ({ svg, png, colours, width, height }) => {
    const draw = async (src: string) => {
      const image = Object.assign(new Image(), { src });
      await image.decode();
      const canvas = new OffscreenCanvas(width, height).getContext("2d");
      if (!canvas) throw new Error("there is no canvas");
      canvas.drawImage(image, 0, 0, width, height);
      return canvas;
    };
    const saved = await draw(`data:image/png;base64,${png}`);
    const expected = await draw(`data:image/svg+xml,${encodeURIComponent(svg)}`);
    const pixelsOf = (canvas: typeof saved, box = new DOMRect(0, 0, width, height)) => {
      const bytes = new DataView(canvas.getImageData(box.x, box.y, box.width, box.height).data.buffer);
      return Uint32Array.from({ length: bytes.byteLength / 4 }, (_, index) => bytes.getUint32(4 * index));
    };
    const patch = (pixels: Uint32Array, colour: string) => {
      const [wanted, sum] = [parseInt(`${colour.slice(1)}ff`, 16), { pixels: 0, x: 0, y: 0 }];
      for (let index = pixels.indexOf(wanted); index >= 0; index = pixels.indexOf(wanted, index + 1)) {
        sum.pixels += 1;
        sum.x += index % width;
        sum.y += Math.floor(index / width);
      }
      return { pixels: sum.pixels, x: sum.x / sum.pixels, y: sum.y / sum.pixels };
    };
    const [inPng, inSvg] = [pixelsOf(saved), pixelsOf(expected)];

    document.body.innerHTML = svg;
    const size = `position: absolute; left: 0; top: 0; width: ${width}px; height: ${height}px`;
    document.querySelector("svg")?.setAttribute("style", size);
    const isDark = (rgba: number) => (rgba & 0xff) === 0xff && rgba >>> 24 < 128;
    return {
      colours: colours.map((colour) => ({ colour, png: patch(inPng, colour), svg: patch(inSvg, colour) })),
      texts: [...document.querySelectorAll("text")].map((text) => {
        const pixels = pixelsOf(saved, text.getBoundingClientRect());
        return { text: text.textContent.trim(), ink: pixels.filter(isDark).length / pixels.length };
      }),
    };
  }, input);
}

/** Returns a PDF's text in the order in which it is drawn, and the colours of its lines and shapes as `#RRGGBB`. */
export function readPdf(pdf: Buffer): { text: string; colours: string[] } {
  const streams = [...pdf.toString("latin1").matchAll(/obj\n(<<(?:(?!endobj).)*?)\nstream\n(.*?)\nendstream/gs)];
  const content = streams
    .map(([, header = "", data = ""]) =>
      header.includes("/FlateDecode") ? inflateSync(Buffer.from(data, "latin1")).toString("latin1") : data,
    )
    .join("\n");

  // The embedded font's ToUnicode table maps each two-byte glyph id to a character.
  const table = [...content.matchAll(/beginbfchar(.*?)endbfchar/gs)].map(([, entries]) => entries).join("");
  const characters = new Map<number, string>();
  for (const [, glyph = "", code = ""] of table.matchAll(/<(\w{4})> <(\w{4})>/g)) {
    characters.set(parseInt(glyph, 16), String.fromCharCode(parseInt(code, 16)));
  }
  const escapes: Record<string, string> = { b: "\b", t: "\t", n: "\n", f: "\f", r: "\r" };
  const unescape = (_: string, code: string) =>
    code.length === 3 ? String.fromCharCode(parseInt(code, 8)) : (escapes[code] ?? code);
  const text = [...content.matchAll(/^\((.*)\) Tj$/gm)]
    .map(([, glyph = ""]) => Buffer.from(glyph.replace(/\\([0-7]{3}|.)/g, unescape), "latin1"))
    .map((glyph) => characters.get(glyph.readUInt16BE()))
    .join("");

  const colours = [...content.matchAll(/^([\d.]+) ([\d.]+) ([\d.]+) scn$/gim)].map(([, ...channels]) => {
    const bytes = Buffer.from(channels.map((channel) => Math.round(255 * Number(channel))));
    return `#${bytes.toString("hex").toUpperCase()}`;
  });
  return { text, colours };
}
