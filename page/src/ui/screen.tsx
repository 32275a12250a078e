// The frame of every screen: a bar, what is wrong with the box, and a body that keeps its place.

import type { ComponentChildren, RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Troubles } from "./troubles";

const NEAR_END = 60;
const places = new Map<string, number | "end">();

interface Props {
  /** Under which name its scroll position is kept. */
  name: string;
  title: string;
  subtitle?: ComponentChildren;
  before?: ComponentChildren;
  actions?: ComponentChildren;
  footer?: ComponentChildren;
  /** Start at the end, and stay there as it grows, unless the reader scrolls away. */
  follows?: boolean;
  children: ComponentChildren;
}

export function showEnd(name: string) {
  places.set(name, "end");
  document.querySelector(".scroller")?.scrollTo(0, 1e9);
}

/** Whether the element has yet come within so many pixels of being seen. */
export function useNear(element: RefObject<HTMLElement | null>, pixels: number) {
  const [near, setNear] = useState(false);
  useEffect(() => {
    const options = { root: element.current?.closest(".scroller"), rootMargin: `${pixels}px` };
    const observer = new IntersectionObserver(
      (entries) => entries.some((each) => each.isIntersecting) && setNear(true),
      options,
    );
    if (element.current) observer.observe(element.current);
    return () => observer.disconnect();
  }, [element, pixels]);
  return near;
}

export function Screen({ name, title, subtitle, before, actions, footer, follows, children }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element?.firstElementChild) return;
    if (!places.has(name)) places.set(name, follows ? "end" : 0);
    // The content may still be on its way, so the place is taken up again each time that it grows.
    let restoring = true;
    let last = 0;
    const takePlace = () => {
      const place = places.get(name) ?? 0;
      if (place === "end") element.scrollTop = element.scrollHeight;
      else if (restoring) element.scrollTop = place;
      restoring &&= place !== "end" && Math.abs(element.scrollTop - place) > 1;
      last = element.scrollTop;
    };
    element.onscroll = () => {
      if (element.scrollTop === last) return;
      const wasFollowing = places.get(name) === "end" && element.scrollTop > last;
      const atEnd = wasFollowing || element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_END;
      [last, restoring] = [element.scrollTop, false];
      places.set(name, follows && atEnd ? "end" : last);
    };
    // Opening a fold makes the content grow, and must not carry it out of sight.
    element.onclick = ({ target }) => {
      if ((target as Element).closest("summary, [aria-expanded]")) places.set(name, element.scrollTop);
    };
    const observer = new ResizeObserver(takePlace);
    observer.observe(element);
    observer.observe(element.firstElementChild);
    takePlace();
    return () => observer.disconnect();
  }, [name, follows]);
  return (
    <main>
      <header class="bar">
        {before}
        <div class="grow">
          <h1 class="clip">{title}</h1>
          {subtitle && <p class="clip faint">{subtitle}</p>}
        </div>
        {actions}
      </header>
      <Troubles />
      <div class="scroller" ref={scroller}>
        <div class="column">{children}</div>
      </div>
      {footer}
    </main>
  );
}
