// Names for parts of the daemon's types, which are generated into schema.ts.

import type { Asked, News, Passage, RunSummary } from "./schema";

export type Mode = RunSummary["mode"];
export type Step = Exclude<News["events"][number], Asked>;

/** Where something stands in a document of the library. */
export type Place = Partial<Pick<Passage, "page" | "line">> & { source: string | null; collection: string | null };
