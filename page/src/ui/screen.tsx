// The frame of every screen: a bar, what is wrong with the box, and a body that keeps its place.

import { ArrowDown } from "lucide-preact";
import type { ComponentChildren, RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button } from "./controls";
import { Troubles } from "./troubles";

const MARGIN = 10;
const NEAR_END = 60;
const FAR_FROM_END = 300;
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
  /** For tables and grids. */
  wide?: boolean;
  children: ComponentChildren;
}

export function showEnd(name: string) {
  places.set(name, "end");
  const decision = document.querySelector(".attention");
  if (decision) decision.scrollIntoView();
  else document.querySelector(".scroller")?.scrollTo(0, 1e9);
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

export function Screen({ name, title, subtitle, before, actions, footer, follows, wide, children }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const [away, setAway] = useState(false);
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element?.firstElementChild) return;
    if (!places.has(name)) places.set(name, follows ? "end" : 0);
    // The content may still be on its way, so the place is taken up again each time that it grows.
    let restoring = true;
    let last = 0;
    // A long review is read from its top, where the losses are.
    const decisionTop = () => {
      const top = element.querySelector(".attention")?.getBoundingClientRect().top ?? Infinity;
      return top - element.getBoundingClientRect().top + element.scrollTop - MARGIN;
    };
    const toEnd = () => element.scrollHeight - element.scrollTop - element.clientHeight;
    const isAway = () => Math.min(toEnd(), decisionTop() - element.scrollTop) > FAR_FROM_END;
    const takePlace = () => {
      const place = places.get(name) ?? 0;
      if (place === "end") element.scrollTop = Math.min(element.scrollHeight, decisionTop());
      else if (restoring) element.scrollTop = place;
      restoring &&= place !== "end" && Math.abs(element.scrollTop - place) > 1;
      last = element.scrollTop;
      setAway(isAway());
    };
    element.onscroll = () => {
      setAway(isAway());
      if (element.scrollTop === last) return;
      const wasFollowing = places.get(name) === "end" && element.scrollTop > last;
      const atEnd = wasFollowing || toEnd() < NEAR_END;
      [last, restoring] = [element.scrollTop, false];
      places.set(name, follows && atEnd && last <= decisionTop() ? "end" : last);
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
        <div class={`column ${wide ? "wide" : ""}`}>{children}</div>
      </div>
      {follows && away && (
        <div class="jump">
          <Button icon={ArrowDown} label="Jump to the end" onPress={() => showEnd(name)} />
        </div>
      )}
      {footer}
    </main>
  );
}
