// From the OpenAPI schema on its input, prints each type that src/ imports. scripts/page_types.py runs it.

import { readdirSync, readFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";

// A title would make a type of each field, and a description would make the file change with every docstring.
const bare = (name, value) =>
  ["title", "description"].includes(name) && typeof value === "string" ? undefined : value;
const { components } = JSON.parse(readFileSync(0, "utf8"), bare);

const sources = readdirSync("src", { recursive: true }).filter((path) => /\.tsx?$/.test(path));
const imported = sources.flatMap((path) =>
  [...readFileSync(`src/${path}`, "utf8").matchAll(/import type \{([^}]*)\} from "[./a-z]*\/schema"/g)].flatMap(
    ([, names]) => names.split(",").flatMap((name) => name.match(/\w+/) ?? []),
  ),
);
const used = [...new Set(imported)].sort();
for (const name of used) if (!components.schemas[name]) throw new Error(`the API has no type named ${name}`);

const titled = Object.entries(components.schemas).map(([name, schema]) => [name, { ...schema, title: name }]);
const root = {
  anyOf: used.map((name) => ({ $ref: `#/components/schemas/${name}` })),
  components: { schemas: Object.fromEntries(titled) },
};
const types = await compile(root, "Schemas", {
  bannerComment: "// Written by `python -m scripts.page_types` from the daemon's OpenAPI schema.",
  ignoreMinAndMaxItems: true,
  style: { printWidth: 120 },
});
process.stdout.write(types.replace(/export type Schemas =[^;]*;\n+/, ""));
