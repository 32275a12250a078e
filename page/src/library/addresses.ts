// Where the library's things are, on the box and on the page.

import { url } from "../api/http";

/** A document of the library. */
export interface Opened {
  collection: string;
  source: string;
}

export const collectionUrl = (name: string, rest: string) => `/v1/index/${encodeURIComponent(name)}/${rest}`;

export const documentUrl = ({ collection, source }: Opened, rest: string, query: Parameters<typeof url>[1] = {}) =>
  url(collectionUrl(collection, rest), { path: source, ...query });

export const collectionHash = (name: string) => `#library/collection/${encodeURIComponent(name)}`;
