// One user's window.

import { MessageBusClient } from "belfry";
import { startChat } from "./chat.js";
import { startFolder } from "./folder.js";
import { $, backend, showProblem, user } from "./page.js";

const bus = new MessageBusClient({
  url: await backend("gateway"),
  getToken: () => backend("token"),
});
bus.onState((state) => ($("#state").textContent = $("#state").className = state));

$("h1").textContent = document.body.dataset.user = user;
$("belfry-bell").client = bus;
// The demo has one page, so a share's link needs to go nowhere.
$("belfry-bell").route = () => null;

startFolder(bus);
startChat(bus);

// The gate on job: topics lets only admins in.
bus.subscribe(
  "job:backup",
  ({ event, data }) => {
    if (event === "job_run_progress") {
      $("#job progress").value = data.step / data.total;
      $("#job output").value = `${data.step} of ${data.total}`;
    }
    if (event === "job_run_ended") $("#job output").value = data.success ? "Done" : "Failed";
  },
  {
    onLive: () => ($("#job button").hidden = $("#job progress").hidden = false),
    onError: () => ($("#job output").value = "Only admins can follow jobs"),
  },
);
$("#job button").onclick = () => backend("backUp").catch(showProblem);
