// A room with presence, which needs nothing from the backend.

import { $, make, onSubmit, showProblem, user } from "./page.js";

const ROOM = "room:demo";

/** @param {import("belfry").MessageBusClient} bus */
export function startChat(bus) {
  /** @type {Map<string, string>} The user of each connection. */
  let members = new Map();

  function showMembers() {
    const users = [...new Set(members.values())].sort();
    $("#members").replaceChildren(...users.map((name) => make("li", {}, name)));
  }

  async function loadMembers() {
    const listed = await bus.members(ROOM);
    members = new Map(listed.members.map((member) => [member.connection, member.user]));
    showMembers();
  }

  bus.subscribe(
    ROOM,
    ({ event, data, from }) => {
      if (event === "member_joined") members.set(data.connection, data.user);
      if (event === "member_left") members.delete(data.connection);
      if (event !== "client-say") return showMembers();
      // The server stamps `from`. Anybody in the room may have written `data`.
      const className = from?.user === user ? "mine" : "";
      $("#messages").append(
        make("p", { className }, make("b", {}, from?.user ?? ""), String(Object(data).text)),
      );
      $("#messages").scrollTop = $("#messages").scrollHeight;
    },
    { onLive: () => loadMembers().catch(showProblem), onError: showProblem },
  );

  onSubmit($("#chat form"), (text) => bus.publish(ROOM, "client-say", { text }));
}
