// Bundles src/ into the Python package, with the licences of all that went in. With --check it only compares.

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const OUT = "../appliance/server/page";

const { outputFiles, metafile } = await build({
  entryPoints: { app: "src/main.tsx", maths: "src/maths.ts", style: "src/styles/index.css" },
  outdir: OUT,
  bundle: true,
  minify: true,
  lineLimit: 500,
  format: "esm",
  target: ["chrome111", "firefox121", "safari16.4"],
  legalComments: "none",
  banner: { js: "/* Built from page/src by `npm run build`. The libraries' licences are in licences.txt. */" },
  metafile: true,
  write: false,
});

function licence(name) {
  const folder = `node_modules/${name}`;
  const { version } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const file = readdirSync(folder).find((each) => /^licen[cs]e/i.test(each));
  return `${name} ${version}\n\n${readFileSync(`${folder}/${file}`, "utf8").trim()}\n`;
}

const inputs = Object.values(metafile.outputs).flatMap((output) => Object.keys(output.inputs));
const libraries = new Set(inputs.flatMap((path) => path.match(/(?<=^node_modules\/)(?:@[^/]+\/)?[^/]+/) ?? []));
const licences = [...libraries].sort().map(licence);

for (const { path, text } of [...outputFiles, { path: `${OUT}/licences.txt`, text: licences.join("\n\n----\n\n") }]) {
  if (!process.argv.includes("--check")) writeFileSync(path, text);
  else if (readFileSync(path, "utf8") !== text) throw new Error(`${path} is out of date; run \`npm run build\``);
}
