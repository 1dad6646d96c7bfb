export const STYLE = `
:host {
  display: inline-block;
  color-scheme: light dark;
  --accent: var(--belfry-accent, light-dark(#3b4fd8, #a3b1ff));
  --background: var(--belfry-background, light-dark(#fff, #1e212b));
  --text: var(--belfry-text, light-dark(#191c26, #eceef5));
  --muted: var(--belfry-muted, light-dark(#5b6172, #a7adbf));
  --border: var(--belfry-border, light-dark(#e1e4ec, #363b4b));
  --radius: var(--belfry-radius, 12px);
  --width: min(var(--belfry-width, 380px), 100vw - 16px);
  --wash: color-mix(in srgb, currentColor 7%, transparent);
}
:host([hidden]), [hidden] { display: none !important; }
* { box-sizing: border-box; }
button, a {
  padding: 0; border: 0; background: none; color: inherit; font: inherit;
  text-align: start; text-decoration: none; cursor: pointer;
}
:focus-visible { outline: 2px solid var(--accent); outline-offset: -2px; }
svg {
  width: 24px; height: 24px; fill: none; stroke: currentColor; stroke-width: 1.8;
  stroke-linecap: round; stroke-linejoin: round;
}
.spoken {
  position: absolute; width: 1px; height: 1px; overflow: hidden;
  clip-path: inset(50%); white-space: nowrap;
}

.bell, .tool { display: grid; place-items: center; flex: none; border-radius: 50%; }
.bell { position: relative; width: 40px; height: 40px; }
.bell:hover, .tool:hover, li:hover { background: var(--wash); }
.badge {
  position: absolute; top: 0; inset-inline-start: 21px; min-width: 18px; padding: 0 5px;
  border-radius: 9px; font: 700 11px/18px system-ui, sans-serif; text-align: center;
  background: var(--belfry-badge, #d1242f); color: var(--belfry-badge-text, #fff);
}

.panel, .toast {
  border: 1px solid var(--border); border-radius: var(--radius);
  background: var(--background); color: var(--text);
  font: var(--belfry-font, 14px/1.4 system-ui, sans-serif); text-align: start; white-space: normal;
  box-shadow: 0 12px 32px rgb(10 15 40 / 0.2);
}
.panel {
  inset: var(--offset) clamp(8px, var(--right), 100% - var(--width) - 8px) auto auto;
  width: var(--width); max-height: min(560px, 100dvh - var(--offset) - 8px);
  margin: 0; padding: 0; overflow: hidden; outline: 0; flex-direction: column;
}
.panel.above { top: auto; bottom: var(--offset); }
.panel:popover-open { display: flex; }
.head { display: flex; align-items: center; justify-content: space-between; padding: 12px 16px; }
h2 { margin: 0; font-size: 1.1em; }
.link { min-height: 24px; color: var(--accent); font-weight: 600; }
.link:hover { text-decoration: underline; }
.older { width: 100%; padding: 12px; border-top: 1px solid var(--border); text-align: center; }
.note { margin: 0; color: var(--muted); text-align: center; }
.note:not(:empty) { padding: 20px 16px; border-top: 1px solid var(--border); }
.scroll { overflow-y: auto; overscroll-behavior: contain; }

ul { margin: 0; padding: 0; list-style: none; }
li {
  position: relative; display: flex; align-items: center; padding-inline-end: 8px;
  border-top: 1px solid var(--border);
  content-visibility: auto; contain-intrinsic-block-size: auto 80px;
}
li:not(.unread) :is(.mark, .flag) { display: none; }
.unread::before {
  content: ""; position: absolute; top: 18px; inset-inline-start: 12px;
  border: 4px solid var(--accent); border-radius: 50%;
}
.open { flex: 1; min-width: 0; padding-block: 12px; padding-inline: 28px 4px; }
.title, .body {
  display: -webkit-box; -webkit-box-orient: vertical; -webkit-line-clamp: 3;
  overflow: hidden; overflow-wrap: anywhere;
}
.unread .title, .toast .title { font-weight: 600; }
.body, time, .tool { color: var(--muted); }
time { display: block; margin-top: 2px; font-size: 0.86em; }
.tool { width: 34px; height: 34px; }
.tool svg { width: 18px; height: 18px; }

.toasts {
  inset: auto 8px 8px auto; width: var(--width); margin: 0; padding: 0;
  border: 0; background: none; overflow: visible;
}
.toast { margin-top: 8px; padding: 12px 16px; cursor: pointer; }
@media (prefers-reduced-motion: no-preference) {
  .toast:last-child { animation: toast 4s both; }
}
@keyframes toast {
  0% { opacity: 0; translate: 0 12px; }
  5%, 93% { opacity: 1; translate: 0; }
  100% { opacity: 0; }
}
`;
